//! What works in a client that is over its quotas, and on a nearly full disk.

use std::time::Duration;

use ebl::App;
use ebl::testing::{PASSWORD, Session, TestApp, json};
use tempfile::TempDir;

use super::{QUOTA, USER_QUOTA};
use crate::address::{Book, vcard};
use crate::authn::support::{Authenticator, set};
use crate::binary::{Process, serve};
use crate::oidc::support::{Browser, RelyingParty, returned};
use crate::support::create;

/// Things in the client `acme` to sign in with, to stop and to delete.
pub(crate) struct Stock {
    device: Authenticator,
    shop: RelyingParty,
    /// Paths.
    user: String,
    to_delete: Vec<String>,
}

impl Stock {
    pub(crate) async fn make(acme: &Session) -> Self {
        let user = |name| create(acme, "~/users", json!({"username": name, "password": PASSWORD}));
        let (_, bob) = (user("ada").await, user("bob").await);
        user("mallory").await;
        let (device, _) = Authenticator::enroll(&acme.sign_in("acme", "ada", PASSWORD).await).await;
        let own = acme.sign_in("acme", "bob", PASSWORD).await;
        Book::create(&own, "/v1/me/books").await.add(json!({"full_name": "Grace"})).await;
        let key = create(&own, "/v1/me/keys", json!({"name": "Phone"})).await;
        let grant = create(acme, "~/grants", json!({"subject": bob, "role": "viewer"})).await;
        acme.put("~/config/shop.open", json!({"value": true})).await.expect(201);

        // The group is a large value, which is written anew when a member is deleted.
        let book = Book::create(acme, "~/books").await;
        let group = format!(
            "UID:all\nFN:All\nX-ADDRESSBOOKSERVER-KIND:group\n\
             X-ADDRESSBOOKSERVER-MEMBER:urn:uuid:one\nNOTE:{}",
            "x".repeat(60_000)
        );
        let cards = ["UID:one\nFN:One", "UID:two\nFN:Two", &group].map(vcard).concat();
        assert_eq!(book.import("", cards).await.expect(200)["created"], 3);

        let user = format!("~/users/{bob}");
        let to_delete = vec![
            format!("{user}/keys/{key}"),
            format!("~/grants/{grant}"),
            "~/config/shop.open".into(),
            book.with_uid("one").await,
            book.path(""),
            user.clone(),
        ];
        let shop = RelyingParty::register(acme, "acme", json!({})).await;
        Self { device, shop, user, to_delete }
    }

    /// `refusal` is the status and the code of anything else. The client is deleted in the end.
    pub(crate) async fn sign_in_and_delete(mut self, server: &Session, refusal: (u16, &str)) {
        let acme = server.sign_in("system", "admin", PASSWORD).await.within("acme");
        acme.post("~/groups", json!({"name": "New"})).await.expect_problem(refusal.0, refusal.1);
        let guest = server.within("acme");
        guest.post("~/sessions", json!({"username": "bob", "password": "guess"})).await.expect(401);
        let with_code =
            json!({"username": "ada", "password": PASSWORD, "code": self.device.next()});
        let ada =
            guest.with_token(&guest.post("~/sessions", with_code).await.expect(201).text("token"));
        ada.post("/v1/me/keys", json!({"name": "New"})).await.expect_problem(refusal.0, refusal.1);
        ada.delete("/v1/me/session").await.expect(204);

        let (shop, mut browser) = (self.shop.on(server), Browser::at(server, "acme"));
        browser.open(&shop.link(&[("scope", "openid offline_access")])).await.expect(200);
        let code = returned(&browser.sign_in("bob").await.expect(303), "code").unwrap();
        let tokens = shop.refresh(&shop.redeem(&code).await.expect(200)).await.expect(200);
        shop.post("revoke", &[("token", &tokens.text("access_token"))]).await.expect(200);
        assert!(!shop.is_active(&tokens, "access_token").await);

        let with_more = json!({"status": "disabled", "display_name": "Robert"});
        acme.patch(&self.user, with_more).await.expect_problem(refusal.0, refusal.1);
        acme.patch(&self.user, json!({"status": "disabled"})).await.expect(200);
        for (place, path) in self.to_delete.iter().enumerate() {
            acme.delete(path).header("idempotency-key", &place.to_string()).await.expect(204);
        }
        let is_cleaned_up = async || {
            let usage = acme.get("~/usage").await.expect(200);
            !usage["kinds"].as_object().unwrap().keys().any(|kind| kind.starts_with("address/"))
        };
        let cleanup = async {
            while !is_cleaned_up().await {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), cleanup).await.unwrap();
        acme.patch("~", json!({"status": "suspended"})).await.expect(200);
        acme.delete("~").await.expect(204);
    }
}

/// One user of a [`Stock`] uses up their share of a nearly full disk.
pub(crate) async fn repeat_until_refused(server: &Session) {
    let mallory = server.sign_in("acme", "mallory", PASSWORD).await;
    for round in 0.. {
        let cleared = mallory.delete("/v1/me/sessions?keep_current=true").await;
        if cleared.status() != 204 {
            assert!(cleared.expect_problem(503, "disk_full").text("detail").contains("share"));
            assert!(round > 100, "{round}");
            break;
        }
        assert!(round < 2000);
    }
    let guest = server.within("acme");
    let sign_in =
        |password| guest.post("~/sessions", json!({"username": "mallory", "password": password}));
    sign_in(PASSWORD).await.expect_problem(503, "disk_full");
    // Guesses are still counted, or the refusal above would tell the password.
    for _ in 0..5 {
        sign_in("guess").await.expect(401);
    }
    sign_in(PASSWORD).await.expect(429);
    mallory.delete("/v1/me/session").await.expect(204);
}

#[tokio::test]
async fn far_over_every_quota_one_can_sign_in_revoke_disable_and_delete() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let stock = Stock::make(&acme).await;
    let monthly = ["ebl.store.monthly_quota_bytes", "ebl.store.user_monthly_quota_bytes"];
    for key in [QUOTA, USER_QUOTA].into_iter().chain(monthly) {
        set(&acme, key, 0).await;
        set(&app.operator(), key, 0).await;
    }
    stock.sign_in_and_delete(&app.anonymous(), (409, "quota_exceeded")).await;
}

#[tokio::test]
async fn on_a_nearly_full_disk_one_can_start_sign_in_and_delete_whatever_another_repeats() {
    let folder = TempDir::new().unwrap();
    let server = Process::start(&mut serve(folder.path()));
    let acme = server.operator().await.within("acme");
    create(&acme, "/v1/clients", json!({"id": "acme", "name": "Acme"})).await;
    let stock = Stock::make(&acme).await;
    drop(server);

    let server = Process::start(serve(folder.path()).env("EBL_MIN_FREE_DISK", "1000PiB"));
    let ready = server.anonymous.get("/readyz").await.expect(200);
    assert!(ready.text("warning").contains("nearly full"));
    repeat_until_refused(&server.anonymous).await;
    stock.sign_in_and_delete(&server.anonymous, (503, "disk_full")).await;
}
