//! A client's whole life: from a template, through its backup or its archive, to its deletion and back.

mod archive;
mod backup;
mod deletion;
mod forged;
mod kills;
mod template;
mod upgrade;

use ebl::App;
use ebl::store::Stored;
use ebl::testing::{PASSWORD, Pending, Session, TestApp, Value, json};

use crate::authn::support::{Authenticator, set};
use crate::support::create;

pub(crate) const PASSPHRASE: &str = "sieben grüne Äpfel im Korb";

/// Suspends and deletes the session's client, and returns its uid.
pub(crate) async fn delete(client: &Session, query: &str) -> String {
    let uid = client.patch("~", json!({"status": "suspended"})).await.expect(200).text("uid");
    client.delete(&format!("~{query}")).await.expect(204);
    uid
}

pub(crate) async fn back_up(client: &Session, passphrase: Option<&str>) -> Vec<u8> {
    client.post("~/backup", json!({"passphrase": passphrase})).await.expect(200).bytes().into()
}

pub(crate) fn restore(
    operator: &Session,
    file: &[u8],
    query: &str,
    passphrase: Option<&str>,
) -> Pending {
    let request = operator.request("POST", &format!("/v1/restored-clients{query}"));
    let request = request.body("application/octet-stream", file);
    passphrase.into_iter().fold(request, |request, text| request.header("EBL-Passphrase", text))
}

/// Fails on whatever `ebl check` would.
async fn require_sound(app: &TestApp) {
    app.settle().await;
    let report = app.bus().context().storage().unwrap().check().await.unwrap();
    assert_eq!(report.faults, [""; 0]);
}

/// The client `acme`, with something of every kind.
struct Tenant {
    app: TestApp,
    /// The operator, in `acme`.
    acme: Session,
    ada: Session,
    device: Authenticator,
    recovery_codes: Vec<String>,
    key: String,
    /// The id and the secret of an app.
    shop: (String, String),
    group: String,
    book: String,
    personal_book: String,
}

impl Tenant {
    async fn start(app: App) -> Self {
        let app = TestApp::start(app).await;
        let acme = app.client("acme").await;
        let ada = json!({"username": "ada", "email": "ada@example.com", "password": PASSWORD, "display_name": "Ada Lovelace"});
        create(&acme, "~/users", ada).await;
        let ada = app.anonymous().sign_in("acme", "ada", PASSWORD).await;
        let (device, recovery_codes) = Authenticator::enroll(&ada).await;
        let key = ada.post("/v1/me/keys", json!({"name": "Phone"})).await.expect(201).text("token");
        let shop = acme.post("~/apps", json!({"name": "Shop"})).await.expect(201);

        let group = create(&acme, "~/groups", json!({"name": "Sales"})).await;
        acme.put(&format!("~/groups/{group}/members/{}", ada.id()), json!({})).await.expect(201);
        acme.put("~/roles/clerk", json!({"permissions": ["user/list/user"]})).await.expect(201);
        create(&acme, "~/grants", json!({"subject": group, "role": "clerk"})).await;
        set(&acme, "shop.currency", "CHF").await;
        acme.put("~/config/shop.token", json!({"value": "t0p-s3cret", "secret": true}))
            .await
            .expect(201);

        let book = create(&acme, "~/books", json!({"name": "Suppliers"})).await;
        let large = json!({"full_name": "Cy Twombly", "note": "long ".repeat(8000)});
        create(&acme, &format!("~/books/{book}/contacts"), large).await;
        let personal_book = create(&ada, "/v1/me/books", json!({"name": "Friends"})).await;
        create(
            &ada,
            &format!("~/books/{personal_book}/contacts"),
            json!({"full_name": "Mary Somerville"}),
        )
        .await;
        let shop = (shop.text("id"), shop.text("secret"));
        Self { app, acme, ada, device, recovery_codes, key, shop, group, book, personal_book }
    }

    /// What an operator reads of the client, but for its slug.
    async fn contents(&self, client: &Session) -> Vec<Vec<Value>> {
        let (members, contacts) =
            (format!("~/groups/{}/members", self.group), format!("~/books/{}/contacts", self.book));
        let mut lists = Vec::new();
        for path in [
            "~/users",
            "~/users?q=lovel",
            "~/groups",
            &members,
            "~/roles",
            "~/grants",
            "~/apps",
            "~/config?prefix=shop",
            "~/config/shop.currency/history",
            "~/books",
            &contacts,
            &format!("{contacts}?q=twom"),
        ] {
            let mut items = client.list(path).await;
            assert!(!items.is_empty(), "{path}");
            for item in &mut items {
                let slug = item.as_object_mut().unwrap().remove("client");
                assert!(
                    slug.is_none() || slug.as_ref() == Some(&client.get("~").await["id"]),
                    "{path}: {slug:?}"
                );
            }
            lists.push(items);
        }
        lists
    }

    /// Ada's session in `client` on any server, by her password and this code.
    async fn sign_in(app: &TestApp, client: &str, code: &str) -> Session {
        let guest = app.anonymous().within(client);
        let mut proofs = json!({"username": "ada", "password": PASSWORD});
        guest.post("~/sessions", proofs.clone()).await.expect_problem(401, "mfa_required");
        proofs["code"] = code.into();
        guest.with_token(&guest.post("~/sessions", proofs).await.expect(201).text("token"))
    }
}
