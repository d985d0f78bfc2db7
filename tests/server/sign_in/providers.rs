use ebl::testing::{PASSWORD, Value, json};

use super::allow_loopback;
use super::mock_provider::MockProvider;
use crate::authn::support::{Acme, Authenticator, status_of};
use crate::oidc::support::{Browser, RelyingParty, part, returned};
use crate::support::{column, create};

const LINK: &str = "sign-in?connection=staff";

struct Company {
    acme: Acme,
    provider: MockProvider,
}

impl Company {
    async fn start(connection: Value) -> Self {
        let (acme, provider) = (Acme::start().await, MockProvider::start().await);
        allow_loopback(&acme.admin).await;
        let boss = acme.app.user_with("acme", "boss", &["*/*/*"]).await;
        provider.connect(&boss, "staff", connection).await.expect(201);
        Self { acme, provider }
    }

    fn browser(&self) -> Browser {
        Browser::at(&self.acme.guest, "acme")
    }

    /// The username that `person` is signed in as, or else the page's problem.
    async fn arrive(&self, person: Value) -> String {
        let mut browser = self.browser();
        self.provider.sign_in(&mut browser, LINK, person).await;
        browser.user().await.or_else(|| browser.between(r#"role="alert">"#, "<")).unwrap()
    }

    async fn change(&self, patch: Value) {
        self.acme.admin.patch("~/connections/staff", patch).await.expect(200);
    }

    async fn link_ada(&self) {
        self.acme
            .admin
            .put(&self.acme.of_ada("/identities/staff"), json!({ "subject": "ada-there" }))
            .await
            .expect(200);
    }
}

#[tokio::test]
async fn a_person_gets_a_user_at_their_first_sign_in_and_keeps_it() {
    let company = Company::start(json!({})).await;
    let (admin, mut browser) = (&company.acme.admin, company.browser());
    let shop = RelyingParty::register(admin, "acme", json!({})).await;
    browser
        .open(&shop.link(&[("state", "s"), ("scope", "openid profile email")]))
        .await
        .expect(200);
    let button = browser.between(r#"secondary" href=""#, "\"").unwrap();
    let grace = json!({ "sub": "1", "email": "grace@example.com", "email_verified": true, "name": "Grace" });
    let back = company.provider.sign_in(&mut browser, &button, grace).await;
    assert_eq!(returned(&back, "state").unwrap(), "s");
    let claims = part(&shop.redeem(&returned(&back, "code").unwrap()).await.text("id_token"), 1);
    assert_eq!([&claims["name"], &claims["email_verified"]], [&json!("Grace"), &json!(true)]);

    company.provider.rotate_key();
    assert_eq!(
        company.arrive(json!({ "sub": "1", "email": "new@example.com" })).await,
        "grace@example.com"
    );
    let user = format!("~/users/{}", claims["sub"].as_str().unwrap());
    assert_eq!(column(admin, &format!("{user}/identities"), "subject").await, ["1"]);
    admin.patch(&user, json!({ "status": "disabled" })).await.expect(200);
    assert!(company.arrive(json!({ "sub": "1" })).await.starts_with("You have no account"));
    assert!(!admin.get("~/connections/staff").await.json().to_string().contains("a secret"));
    assert!(!json!(company.acme.events("*/*/*").await).to_string().contains("a secret"));
}

#[tokio::test]
async fn neither_an_address_nor_another_providers_subject_takes_an_account() {
    let company = Company::start(json!({})).await;
    for claims in [
        json!({ "sub": "2", "email": "ADA@example.com", "email_verified": true }),
        json!({ "sub": "2", "preferred_username": "ada" }),
    ] {
        assert!(company.arrive(claims).await.starts_with("Another account here has your address"));
    }
    assert_eq!(company.acme.events("federation/refused/sign-in").await[0]["data"]["subject"], "2");
    company.link_ada().await;
    assert_eq!(company.arrive(json!({ "sub": "ada-there" })).await, "ada");

    let (second, mut browser) = (MockProvider::start().await, company.browser());
    second
        .connect(&company.acme.admin, "second", json!({ "create_users": false }))
        .await
        .expect(201);
    for iss in [&second.issuer, &company.provider.issuer] {
        second
            .sign_in(
                &mut browser,
                "sign-in?connection=second",
                json!({ "sub": "ada-there", "iss": iss }),
            )
            .await
            .expect(400);
    }
    assert_eq!(browser.user().await, None);
}

#[tokio::test]
async fn a_user_whom_scim_has_made_is_matched_by_entras_object_id_and_no_other_user_is() {
    let company = Company::start(json!({ "create_users": false })).await;
    let admin = &company.acme.admin;
    admin
        .post("/scim/acme/v2/Users", json!({ "userName": "grace", "externalId": "oid-1" }))
        .await
        .expect(201);
    admin.post("/scim/acme/v2/Users", json!({ "userName": "joan@example.com" })).await.expect(201);
    admin.patch(&company.acme.of_ada(""), json!({ "external_id": "oid-2" })).await.expect(200);
    let entra = |oid, name| json!({ "sub": "pairwise", "tid": "tenant", "oid": oid, "preferred_username": name });
    assert_eq!(company.arrive(entra("oid-1", "")).await, "grace");
    for stranger in [entra("oid-2", "ada"), entra("oid-3", "joan@example.com")] {
        assert!(company.arrive(stranger).await.starts_with("You have no account"));
    }
    company.change(json!({ "match_by": "scim_username" })).await;
    assert_eq!(company.arrive(entra("oid-3", "Joan@example.com")).await, "joan@example.com");
    assert!(
        company.arrive(entra("oid-4", "joan@example.com")).await.starts_with("You have no account")
    );
    company.change(json!({ "match_by": "external_id" })).await;
    assert_eq!(company.arrive(entra("oid-2", "")).await, "ada");
}

#[tokio::test]
async fn mapped_groups_follow_the_provider_unless_it_does_not_say() {
    let company = Company::start(json!({})).await;
    let admin = &company.acme.admin;
    let buyers = create(admin, "~/groups", json!({ "name": "Buyers" })).await;
    company.change(json!({ "groups": { "purchasing": buyers } })).await;
    company.link_ada().await;
    let overage = json!({ "_claim_names": { "groups": "src1" } });
    for (mut claims, userinfo, members) in [
        (json!({ "groups": ["purchasing", "other"] }), json!({}), 1),
        (overage, json!({ "sub": "ada-there" }), 1),
        (json!({}), json!({ "sub": "somebody else", "groups": [] }), 1),
        (json!({ "groups": [] }), json!({}), 0),
        (json!({}), json!({ "sub": "ada-there", "groups": ["purchasing"] }), 1),
    ] {
        (claims["sub"], company.provider.state.lock().userinfo) = (json!("ada-there"), userinfo);
        assert_eq!(company.arrive(claims.clone()).await, "ada");
        assert_eq!(admin.list(&format!("~/users?group={buyers}")).await.len(), members, "{claims}");
    }
}

#[tokio::test]
async fn each_fault_of_a_provider_gets_a_page_that_names_it() {
    let company = Company::start(json!({})).await;
    let (provider, now) = (&company.provider, jiff::Timestamp::now().as_second());
    assert_eq!(
        company.arrive(json!({ "sub": "1", "exp": now - 200, "nbf": now + 200 })).await,
        "staff-1"
    );
    for (claims, words) in [
        (json!({ "sub": "1", "exp": now - 900 }), "The clocks"),
        (json!({ "sub": "1", "nbf": now + 900 }), "The clocks"),
        (json!({ "sub": "1", "aud": "another" }), "was not accepted"),
        (json!({ "sub": "1", "nonce": "another" }), "was not accepted"),
        (json!({}), "was not accepted"),
    ] {
        assert!(company.arrive(claims.clone()).await.contains(words), "{claims}");
    }

    let mut browser = company.browser();
    let mut set_out = async || {
        browser
            .open(LINK)
            .await
            .header("location")
            .map(|url| provider.approve(url, json!({ "sub": "1" })))
    };
    let [cancelled, forged, down, sound] =
        [set_out().await, set_out().await, set_out().await, set_out().await].map(Option::unwrap);
    browser.open(&cancelled.replace("code=", "error=access_denied&x=")).await.expect(400);
    browser.shows("The sign-in was cancelled");
    company.browser().open(&sound).await.expect(400);
    browser.clone().open(&sound).await.expect(303);
    browser.open(&sound).await.expect(400);
    provider.rotate_key();
    browser.open(&forged).await.expect(400);
    browser.shows("was not accepted");
    provider.state.lock().is_down = true;
    for link in [&down, LINK] {
        browser.open(link).await;
        browser.shows("cannot be reached");
    }
    browser.sign_in("ada").await.expect(303);
}

#[tokio::test]
async fn a_trial_shows_what_would_happen_and_changes_nothing() {
    let company = Company::start(json!({ "enabled": false })).await;
    let (admin, mut browser) = (&company.acme.admin, company.browser());
    browser.open("sign-in").await.expect(200);
    assert!(!browser.html.contains("Staff"));
    browser.open(LINK).await.expect(200);
    let url = admin.post("~/connections/staff/trial", json!({})).await.expect(200).text("url");
    browser
        .open(
            &company.provider.approve(&url, json!({ "sub": "1", "preferred_username": "<grace>" })),
        )
        .await
        .expect(200);
    for words in ["The connection works", "&lt;grace&gt;", "created"] {
        browser.shows(words);
    }
    assert_eq!((browser.user().await, admin.list("~/users").await.len()), (None, 2));
}

#[tokio::test]
async fn an_exclusive_provider_is_the_only_way_in_but_for_named_users() {
    let company = Company::start(json!({})).await;
    let (acme, mut browser) = (&company.acme, company.browser());
    let boss = acme.guest.sign_in("acme", "boss", PASSWORD).await;
    boss.patch("~/connections/staff", json!({ "exclusive": true }))
        .await
        .expect_problem(409, "would_lock_out");
    boss.patch("~/connections/staff", json!({ "exclusive": true, "exceptions": [boss.id()] }))
        .await
        .expect(200);
    assert_eq!([status_of(&acme.ada).await, status_of(&boss).await], [401, 200]);
    acme.try_sign_in("ada", PASSWORD).await.expect_problem(401, "provider_required");
    acme.try_sign_in("ada", "a guess").await.expect_problem(401, "invalid_credentials");

    browser.open("sign-in").await.expect(200);
    assert!(!browser.html.contains("password"));
    browser.open("sign-in?otherwise=1").await.expect(200);
    browser.sign_in("ada").await.expect(400);
    browser.sign_in("boss").await.expect(303);
    company.link_ada().await;
    company.provider.sign_in(&mut browser, LINK, json!({ "sub": "ada-there" })).await.expect(303);
    assert_eq!(browser.user().await.unwrap(), "ada");

    boss.post("~/invitations", json!({ "email": "joe@example.com" }))
        .await
        .expect_problem(409, "provider_required");

    company.change(json!({ "enabled": false })).await;
    assert_eq!(browser.user().await, None);
    acme.ada_again().await;
}

#[tokio::test]
async fn a_provider_does_not_pass_a_users_second_factor() {
    let company = Company::start(json!({})).await;
    let (mut device, _) = Authenticator::enroll(&company.acme.ada).await;
    company.link_ada().await;
    let mut browser = company.browser();
    company.provider.sign_in(&mut browser, LINK, json!({ "sub": "ada-there" })).await.expect(200);
    assert_eq!(browser.user().await, None);
    browser.submit(&[("code", &device.next())]).await.expect(303);
    assert_eq!(browser.user().await.unwrap(), "ada");
}

#[tokio::test]
async fn a_connection_is_no_way_up() {
    let company = Company::start(json!({})).await;
    let (acme, provider) = (&company.acme, &company.provider);
    let clerk = acme.app.user_with("acme", "clerk", &["federation/*/*"]).await;
    provider.connect(&clerk, "own", json!({})).await.expect(403);
    clerk.patch("~/connections/staff", json!({ "match_by": "external_id" })).await.expect(403);
    acme.admin.grant(acme.ada.id(), &["user/*/user"], None).await;
    clerk.put(&acme.of_ada("/identities/staff"), json!({ "subject": "clerk" })).await.expect(403);

    company.link_ada().await;
    assert_eq!(company.arrive(json!({ "sub": "ada-there" })).await, "ada");
    let other = acme.app.client("other").await;
    other.grant(acme.ada.id(), &["user/list/user"], None).await;
    assert!(company.arrive(json!({ "sub": "ada-there" })).await.starts_with("You have no account"));
    other
        .grant(acme.guest.sign_in("acme", "boss", PASSWORD).await.id(), &["user/list/user"], None)
        .await;
    assert_eq!(company.arrive(json!({ "sub": "ada-there" })).await, "ada");
}

#[tokio::test]
async fn an_issuer_that_is_private_or_shared_by_strangers_is_refused() {
    let (acme, provider) = (Acme::start().await, MockProvider::start().await);
    provider.connect(&acme.admin, "staff", json!({})).await.expect(422);
    for (issuer, words) in [
        ("http://idp.example", "https"),
        ("https://login.microsoftonline.com/common/v2.0", "tenant's own"),
        ("accounts.google.com", "hosted_domain"),
    ] {
        let connection = json!({ "id": "a", "name": "A", "issuer": issuer, "client_id": "a", "client_secret": "a" });
        assert!(
            acme.admin
                .post("~/connections", connection)
                .await
                .expect(422)
                .text("detail")
                .contains(words),
            "{issuer}"
        );
    }

    allow_loopback(&acme.admin).await;
    provider
        .connect(&acme.admin, "staff", json!({ "hosted_domain": "example.com" }))
        .await
        .expect(201);
    let mut browser = Browser::at(&acme.guest, "acme");
    provider
        .sign_in(&mut browser, LINK, json!({ "sub": "1", "email": "a@example.com" }))
        .await
        .expect(400);
    provider
        .sign_in(&mut browser, LINK, json!({ "sub": "1", "hd": "example.com" }))
        .await
        .expect(303);
    acme.admin.delete("/v1/config/ebl.webhook.allowed_networks").await.expect(204);
    browser.open(LINK).await;
    browser.shows("cannot be reached");
}

#[tokio::test]
async fn what_a_person_is_matched_by_is_changed_only_by_one_who_may_become_that_user() {
    let company = Company::start(json!({})).await;
    let (acme, admin) = (&company.acme, &company.acme.admin);
    let directory = admin.with_token(&admin.post("~/scim-tokens", json!({})).await.text("token"));
    let clerk = acme.app.user_with("acme", "clerk", &["user/*/user"]).await;
    for (name, is_chief) in [("chief", true), ("joan", false)] {
        let id = create(&directory, "/scim/acme/v2/Users", json!({ "userName": name })).await;
        if is_chief {
            admin.grant(&id, &["*/*/*"], None).await;
        }
        let by_both = async |field: &str, attribute: &str| {
            let patch = json!({ "Operations": [{ "op": "replace", "path": attribute, "value": format!("{name}-2") }] });
            let by_clerk =
                clerk.patch(&format!("~/users/{id}"), json!({ field: format!("{name}-1") })).await;
            [
                by_clerk.status(),
                directory.patch(&format!("/scim/acme/v2/Users/{id}"), patch).await.status(),
            ]
        };
        let expected = if is_chief { [403; 2] } else { [200; 2] };
        assert_eq!(by_both("external_id", "externalId").await, expected);
        company.change(json!({ "match_by": "scim_id" })).await;
        assert_eq!(by_both("username", "userName").await, [200; 2]);
        admin.patch(&format!("~/users/{id}"), json!({ "username": name })).await.expect(200);
        company.change(json!({ "match_by": "scim_username" })).await;
        assert_eq!(by_both("username", "userName").await, expected);
    }
}

#[tokio::test]
async fn a_mailbox_gives_no_way_into_a_providers_user_and_unlinking_ends_their_sessions() {
    let company = Company::start(json!({})).await;
    let (acme, mut browser) = (&company.acme, company.browser());
    assert_eq!(
        company.arrive(json!({ "sub": "eve", "email": "joan@example.com" })).await,
        "staff-eve"
    );
    assert!(acme.admin.list("~/users?q=eve").await[0]["email"].is_null());

    let grace = json!({ "sub": "1", "email": "grace@example.com", "email_verified": true });
    company.provider.sign_in(&mut browser, LINK, grace).await.expect(303);
    let mut mailbox = acme.mailbox().await;
    for username in ["grace@example.com", "ada"] {
        acme.guest.post("~/password-resets", json!({ "username": username })).await.expect(204);
    }
    assert!(mailbox.next().await.header("To").contains("ada@"));
    assert_eq!(acme.events("mail/queued/message").await.len(), 1);

    let id = column(&acme.admin, "~/users?q=grace", "id").await.remove(0);
    acme.admin.delete(&format!("~/users/{id}/identities/staff")).await.expect(204);
    assert_eq!(browser.user().await, None);
}
