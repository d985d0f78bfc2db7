//! A grant for the members of a group, and lists by group.

use ebl::testing::json;

use super::{Company, join};
use crate::support::{column, create};

#[tokio::test]
async fn a_manager_lists_edits_invites_and_disables_just_the_members() {
    let company = Company::start().await;
    let (admin, buyers) = (&company.admin, &company.buyers);
    let juniors = create(admin, "~/groups", json!({"name": "Juniors"})).await;
    join(admin, buyers, &juniors).await.expect(201);
    let (bea, jo) =
        (company.user("bea", &["Buyers"]).await, company.user("jo", &["juniors"]).await);
    let outsider = company.user("otto", &[]).await;
    let manager = company.app.user_with("acme", "manager", &["order/create/order"]).await;
    let permissions = ["user/*/user", "authn/create/invitation", "event/list/event"];
    admin.grant(manager.id(), &permissions, Some(&format!("users/{buyers}"))).await;

    assert_eq!(column(&manager, "~/users", "username").await, ["bea", "jo"]);
    assert_eq!(column(&manager, "~/events?pattern=user/*/*", "record_name").await, ["bea", "jo"]);
    let change = json!({"display_name": "Changed", "status": "disabled"});
    manager.patch(&format!("~/users/{jo}"), change.clone()).await.expect(200);
    manager.patch(&format!("~/users/{outsider}"), change).await.expect(403);
    manager.get(&format!("~/users/{outsider}")).await.expect(403);

    let invite = |groups| {
        manager.post("~/invitations", json!({"email": "new@example.com", "groups": groups}))
    };
    create(admin, "~/groups", json!({"name": "Others"})).await;
    for groups in [json!([]), json!(["Others"]), json!(["Buyers", "Others"])] {
        invite(groups).await.expect(403);
    }
    let new = invite(json!(["Juniors"])).await.expect(201).text("id");
    assert!(company.may(&bea, "order/create/order").await);
    manager.get(&format!("~/users/{new}")).await.expect(200);

    for (user, is_covered) in [(&bea, true), (&outsider, false)] {
        let (permission, resource) = ("user/update/user", format!("users/{user}"));
        let check =
            json!({"subject": manager.id(), "permission": permission, "resource": resource});
        assert_eq!(admin.post("~/checks", check).await["allowed"], is_covered);
        let holders = column(
            admin,
            &format!("~/holders?permission={permission}&resource={resource}"),
            "subject",
        )
        .await;
        assert_eq!(holders.contains(&manager.id().into()), is_covered);
    }
    admin.delete(&format!("~/groups/{buyers}/members/{bea}")).await.expect(204);
    manager.get(&format!("~/users/{bea}")).await.expect(403);
}

#[tokio::test]
async fn a_manager_cannot_pull_others_under_their_grant() {
    let company = Company::start().await;
    let (admin, team) =
        (&company.admin, create(&company.admin, "~/groups", json!({"name": "Team"})).await);
    let manager = company.app.user_with("acme", "manager", &["authz/set/member"]).await;
    admin.grant(manager.id(), &["user/*/user"], Some(&format!("users/{team}"))).await;
    let (outsider, inner) = (
        company.user("otto", &[]).await,
        create(admin, "~/groups", json!({"name": "Inner"})).await,
    );
    join(&manager, &team, &outsider).await.expect_problem(403, "not_held");
    join(&manager, &team, &inner).await.expect_problem(403, "not_held");
    join(admin, &team, &inner).await.expect(201);
    join(&manager, &inner, &outsider).await.expect_problem(403, "not_held");

    // One who holds every right on a group itself has none on its members.
    let keeper = company.app.user("acme", "keeper").await;
    admin.grant(keeper.id(), &["*/*/*"], Some(&format!("groups/{team}"))).await;
    let on =
        |resource: String| json!({"subject": keeper.id(), "role": "viewer", "resource": resource});
    keeper.post("~/grants", on(format!("users/{team}"))).await.expect(403);
    admin.post("~/grants", on(format!("users/{team}/card"))).await.expect(422);
    admin.post("~/grants", on("users/grp_0".into())).await.expect(422);
}

#[tokio::test]
async fn users_are_listed_by_group_at_any_depth_and_members_have_names() {
    let company = Company::start().await;
    let (admin, buyers) = (&company.admin, &company.buyers);
    let juniors = create(admin, "~/groups", json!({"name": "Juniors"})).await;
    let shop = create(admin, "~/apps", json!({"name": "Shop"})).await;
    for member in [&juniors, &shop] {
        join(admin, buyers, member).await.expect(201);
    }
    let mut ids = Vec::new();
    for (name, groups) in [
        ("a", &["Juniors"][..]),
        ("b", &[]),
        ("c", &["Buyers"]),
        ("d", &["Buyers", "Juniors"]),
        ("e", &["Juniors"]),
    ] {
        ids.push(company.user(name, groups).await);
    }
    admin
        .patch(&format!("~/users/{}", ids[2]), json!({"display_name": "Cy", "status": "disabled"}))
        .await
        .expect(200);
    let of_group = format!("~/users?group={buyers}");
    for (query, expected) in [("", "acde"), ("&status=active", "ade"), ("&q=cy", "c"), ("&q=b", "")]
    {
        let (mut names, mut cursor) = (String::new(), String::new());
        loop {
            let page = admin.get(&format!("{of_group}{query}&limit=1{cursor}")).await.expect(200);
            names.extend(
                page["items"].as_array().unwrap().iter().map(|it| it["username"].as_str().unwrap()),
            );
            let Some(next) = page["next_cursor"].as_str() else { break };
            cursor = format!("&cursor={next}");
        }
        assert_eq!(names, expected, "{query}");
    }
    company.app.client("other").await.get(&of_group).await.expect(404);
    let members = admin.list(&format!("~/groups/{buyers}/members")).await;
    let names = Vec::from_iter(members.iter().map(|it| json!([it["name"], it["username"]])));
    assert_eq!(json!(names), json!([["Shop", null], ["Juniors", null], ["Cy", "c"], ["d", "d"]]));
}

#[tokio::test]
async fn a_manager_whose_role_assigns_the_group_disables_members_who_hold_more() {
    let company = Company::start().await;
    let (admin, buyers) = (&company.admin, &company.buyers);
    let (bea, manager) =
        (company.user("bea", &["Buyers"]).await, company.app.user("acme", "maria").await);
    let role =
        |assigns| json!({"permissions": ["user/*/user", "authn/*/invitation"], "assigns": assigns});
    admin.put("~/roles/manager", role(json!({}))).await.expect(201);
    let grant =
        json!({"subject": manager.id(), "role": "manager", "resource": format!("users/{buyers}")});
    admin.post("~/grants", grant).await.expect(201);
    let disable = || manager.patch(&format!("~/users/{bea}"), json!({"status": "disabled"}));
    disable().await.expect_problem(403, "not_held");
    admin.put("~/roles/manager", role(json!({"groups": [buyers]}))).await.expect(200);
    disable().await.expect(200);
    // The address may be her own.
    let invitation = json!({"email": "maria@example.com", "groups": [buyers]});
    manager.post("~/invitations", invitation).await.expect_problem(403, "not_held");
}

#[tokio::test]
async fn a_manager_cannot_come_under_their_own_grant() {
    let company = Company::start().await;
    let team = create(&company.admin, "~/groups", json!({"name": "Team"})).await;
    let manager = company.holder("maria", &["authz/set/member"], json!({"groups": [team]})).await;
    company.admin.grant(manager.id(), &["user/*/user"], Some(&format!("users/{team}"))).await;
    join(&manager, &team, manager.id()).await.expect_problem(403, "not_held");
    join(&manager, &team, &company.user("otto", &[]).await).await.expect(201);
}
