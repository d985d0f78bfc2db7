//! A role's `assigns`: who can write it, and that it never reaches whoever uses it.

use ebl::testing::{PASSWORD, json};

use super::{Company, grant, join};
use crate::support::create;

const MANAGING: &[&str] = &["authz/*/*", "user/*/*", "authn/*/*", "client/*/app"];

#[tokio::test]
async fn a_holder_hands_out_what_is_listed_and_nothing_else() {
    let company = Company::start().await;
    let assigns = json!({"roles": ["approver"], "groups": [company.buyers]});
    let lead = company.holder("lead", MANAGING, assigns).await;
    let bob = company.user("bob", &[]).await;
    grant(&lead, &bob, "approver").await.expect(201);
    join(&lead, &company.buyers, &bob).await.expect(201);
    assert!(
        company.may(&bob, "order/approve/order").await
            && company.may(&bob, "order/create/order").await
    );
    assert!(!company.may(lead.id(), "order/approve/order").await);

    grant(&lead, &bob, "admin").await.expect_problem(403, "not_held");
    // The list is a right too, which only one who holds all that it lists can pass on.
    grant(&lead, &bob, "lead").await.expect_problem(403, "not_held");
    // Whom one can appoint one can disable, and cannot become.
    lead.patch(&format!("~/users/{bob}"), json!({"status": "disabled"})).await.expect(200);
    lead.put(&format!("~/users/{bob}/password"), json!({"password": PASSWORD}))
        .await
        .expect_problem(403, "not_held");
    let helpdesk = company.holder("helpdesk", MANAGING, json!({})).await;
    let takeover =
        helpdesk.put(&format!("~/users/{}/password", lead.id()), json!({"password": PASSWORD}));
    takeover.await.expect_problem(403, "not_held");
}

#[tokio::test]
async fn only_one_who_holds_the_rights_writes_the_list() {
    let company = Company::start().await;
    let clerk = company.holder("clerk", MANAGING, json!({})).await;
    let chief = company.holder("chief", &["authz/*/*", "order/*/*"], json!({})).await;
    for assigns in [json!({"roles": ["approver"]}), json!({"groups": [company.buyers]})] {
        let role = json!({"permissions": [], "assigns": assigns});
        clerk.put("~/roles/lead", role.clone()).await.expect_problem(403, "not_held");
        assert!(chief.put("~/roles/lead", role).await.status() < 300);
    }
    let indirect = json!({"permissions": [], "assigns": {"roles": ["lead"]}});
    clerk.put("~/roles/above", indirect).await.expect_problem(403, "not_held");
    let itself =
        json!({"permissions": ["order/approve/order"], "assigns": {"roles": ["approver"]}});
    clerk.put("~/roles/approver", itself).await.expect_problem(403, "not_held");
    for assigns in [json!({"roles": ["nobody"]}), json!({"groups": ["Buyers"]})] {
        chief.put("~/roles/lead", json!({"permissions": [], "assigns": assigns})).await.expect(422);
    }

    // An empty role that is listed must not come to stand for the server's role of its name.
    company
        .admin
        .put("/v1/roles/auditor", json!({"permissions": ["order/list/order"]}))
        .await
        .expect(201);
    clerk.put("~/roles/auditor", json!({"permissions": []})).await.expect(201);
    clerk
        .put("~/roles/mine", json!({"permissions": [], "assigns": {"roles": ["auditor"]}}))
        .await
        .expect(201);
    clerk.delete("~/roles/auditor").await.expect_problem(409, "in_use");
}

#[tokio::test]
async fn nobody_uses_the_list_on_an_account_that_they_can_sign_in_to() {
    let company = Company::start().await;
    let assigns = json!({"roles": ["approver"], "groups": [company.buyers]});
    let lead = company.holder("lead", MANAGING, assigns).await;
    let mut own = vec![lead.id().to_owned()];
    own.push(create(&lead, "~/users", json!({"username": "made", "password": PASSWORD})).await);
    own.push(create(&lead, "~/invitations", json!({"email": "alias@example.com"})).await);
    own.push(create(&lead, "~/apps", json!({"name": "Script"})).await);
    for (place, (method, path, body)) in [
        ("PUT", "/password", json!({"password": PASSWORD})),
        ("PATCH", "", json!({"email": "mine@example.com"})),
        ("POST", "/keys", json!({"name": "Mine"})),
    ]
    .into_iter()
    .enumerate()
    {
        let user = company.user(&format!("taken{place}"), &[]).await;
        assert!(
            lead.request(method, &format!("~/users/{user}{path}")).json(&body).await.status() < 300
        );
        own.push(user);
    }
    // One that an account of one's own has made, even when that has gone since.
    company.admin.grant(&own[1], &["user/create/user"], None).await;
    let made = company.app.anonymous().sign_in("acme", "made", PASSWORD).await;
    own[1] =
        create(&made, "~/users", json!({"username": "grandchild", "password": PASSWORD})).await;
    company.admin.delete(&format!("~/users/{}", made.id())).await.expect(204);
    company.app.settle().await;
    let (outer, inner) = (
        create(&lead, "~/groups", json!({"name": "Outer"})).await,
        create(&lead, "~/groups", json!({"name": "Inner"})).await,
    );
    join(&lead, &outer, &inner).await.expect(201);
    join(&lead, &inner, &own[1]).await.expect(201);
    own.push(outer);

    for subject in &own {
        grant(&lead, subject, "approver").await.expect_problem(403, "not_held");
        join(&lead, &company.buyers, subject).await.expect_problem(403, "not_held");
    }
    for placement in [json!({"roles": ["approver"]}), json!({"groups": ["Buyers"]})] {
        let mut invitation = placement;
        invitation["email"] = "second@example.com".into();
        lead.post("~/invitations", invitation).await.expect_problem(403, "not_held");
    }
    assert!(lead.list("~/users?q=second").await.is_empty());

    let empty = create(&lead, "~/groups", json!({"name": "Empty"})).await;
    grant(&lead, &empty, "approver").await.expect(201);
    join(&lead, &empty, lead.id()).await.expect_problem(403, "not_held");
}

#[tokio::test]
async fn the_list_reaches_as_far_and_lasts_as_long_as_its_grant() {
    let company = Company::start().await;
    let role = json!({"permissions": ["authz/*/*"], "assigns": {"roles": ["approver"], "groups": [company.buyers]}});
    company.admin.put("~/roles/lead", role).await.expect(201);
    let (lead, bob) = (
        company.app.user_with("acme", "lead", &["authz/*/*"]).await,
        company.user("bob", &[]).await,
    );
    let bounds = json!({"resource": "orders/east", "expires_at": "2100-01-01T00:00:00Z"});
    let within = |subject: &str, role: &str, without: &str| {
        let mut grant = bounds.clone();
        (grant["subject"], grant["role"], grant[without]) =
            (subject.into(), role.into(), json!(null));
        grant.as_object_mut().unwrap().remove("");
        grant
    };
    company.admin.post("~/grants", within(lead.id(), "lead", "")).await.expect(201);
    for without in ["resource", "expires_at"] {
        lead.post("~/grants", within(&bob, "approver", without))
            .await
            .expect_problem(403, "not_held");
    }
    join(&lead, &company.buyers, &bob).await.expect_problem(403, "not_held");
    lead.post("~/grants", within(&bob, "approver", "")).await.expect(201);
}

#[tokio::test]
async fn an_account_stays_its_makers_whoever_of_the_two_appoints() {
    let company = Company::start().await;
    let (admin, assigns) = (&company.admin, json!({"roles": ["approver"]}));
    let eve = company.holder("eve", &["authz/create/grant"], assigns).await;
    let as_admin = grant(admin, eve.id(), "admin").await.expect(201).text("id");
    let puppet = create(&eve, "~/users", json!({"username": "puppet", "password": PASSWORD})).await;
    grant(admin, &puppet, "eve").await.expect(201);
    admin.delete(&format!("~/grants/{as_admin}")).await.expect(204);

    grant(&eve, &puppet, "approver").await.expect_problem(403, "not_held");
    let puppet = company.app.anonymous().sign_in("acme", "puppet", PASSWORD).await;
    grant(&puppet, eve.id(), "approver").await.expect_problem(403, "not_held");
    grant(&puppet, &company.user("otto", &[]).await, "approver").await.expect(201);
}

#[tokio::test]
async fn a_server_wide_role_stays_while_a_clients_role_assigns_it() {
    let Company { admin, app: _app, .. } = Company::start().await;
    admin.put("/v1/roles/wide", json!({"permissions": []})).await.expect(201);
    admin
        .put("~/roles/lead", json!({"permissions": [], "assigns": {"roles": ["wide"]}}))
        .await
        .expect(201);
    admin.delete("/v1/roles/wide").await.expect_problem(409, "in_use");
    admin.delete("~/roles/lead").await.expect(204);
    admin.delete("/v1/roles/wide").await.expect(204);
}
