//! What the [cases](super::allowed) need to exist. Each case gets new ones, so none depends on another.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use ebl::App;
use ebl::testing::{PASSWORD, Pending, Session, TestApp, Value, json};
use serde_json::Map;

use crate::address::vcard;
use crate::authn::support::{Authenticator, Mailbox, set};
use crate::sign_in::mock_provider::MockProvider;
use crate::sign_in::security_key::{PUBLIC_URL, SecurityKey};
use crate::support::{column, create};
use crate::tenants::delete;

pub(super) struct World {
    pub(super) app: TestApp,
    /// The operator, in `acme`.
    admin: Session,
    /// Takes any webhook.
    endpoint: String,
    names: AtomicU32,
}

impl World {
    pub(super) async fn start() -> Self {
        let app = TestApp::start_with(App::new(), &[PUBLIC_URL]).await;
        let admin = app.client("acme").await;
        set(&admin, "ebl.authn.self_registration", true).await;
        let loopback = json!({ "value": ["127.0.0.1/32"] });
        admin.put("/v1/config/ebl.webhook.allowed_networks", loopback).await.expect(201);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(async || ())).into_future(),
        );
        Self { app, admin, endpoint, names: AtomicU32::default() }
    }

    /// The caller will be a user of `home`, and with `is_owner` its book will be a personal one.
    pub(super) fn scene(&self, home: &'static str, is_owner: bool) -> Scene<'_> {
        Scene { world: self, home, is_owner, made: HashMap::new(), users: HashMap::new() }
    }

    fn name(&self) -> String {
        format!("name{}", self.names.fetch_add(1, Ordering::Relaxed))
    }

    /// The token in the mail that `request` has sent to `email`.
    async fn mailed_token(&self, email: &str, request: Pending) -> String {
        let mut mailbox = Mailbox::open(&self.admin, self.app.data_dir()).await;
        assert!(request.await.status() < 300);
        loop {
            let mail = mailbox.next().await;
            if mail.header("To").contains(email) {
                return mail.token().to_owned();
            }
        }
    }
}

/// What has been made for one case.
pub(super) struct Scene<'a> {
    pub(super) world: &'a World,
    home: &'static str,
    pub(super) is_owner: bool,
    made: HashMap<String, String>,
    /// `own` is the caller, and `user` the one whom it acts on. Each with their username.
    users: HashMap<String, (Session, String)>,
}

impl Scene<'_> {
    pub(super) async fn caller(&mut self) -> Session {
        self.user("own").await.0
    }

    /// The case with each `$thing` replaced by the id or value of one.
    pub(super) async fn resolve(&mut self, case: &Map<String, Value>) -> Map<String, Value> {
        let mut text = json!(case).to_string();
        while let Some((_, rest)) = text.split_once("\"$") {
            let thing = rest.split('"').next().unwrap().to_owned();
            text =
                text.replace(&format!("\"${thing}\""), &json!(self.get(&thing).await).to_string());
        }
        serde_json::from_str(&text).unwrap()
    }

    async fn user(&mut self, who: &str) -> (Session, String) {
        if !self.users.contains_key(who) {
            let (app, name) = (&self.world.app, self.world.name());
            let client = if who == "own" { self.home } else { "acme" };
            let user = json!({ "username": name, "email": email(&name), "password": PASSWORD });
            create(&app.operator().within(client), "~/users", user).await;
            self.users
                .insert(who.into(), (app.anonymous().sign_in(client, &name, PASSWORD).await, name));
        }
        self.users[who].clone()
    }

    async fn get(&mut self, thing: &str) -> String {
        if !self.made.contains_key(thing) {
            let value = Box::pin(self.make(thing)).await;
            self.made.insert(thing.into(), value);
        }
        self.made[thing].clone()
    }

    async fn make(&mut self, thing: &str) -> String {
        let world = self.world;
        let (admin, guest, name) =
            (&world.admin, world.app.anonymous().within("acme"), world.name());
        let put = async |caller: &Session, path: &str, body: Value| {
            let reply = caller.put(&format!("{path}/{name}"), body).await;
            assert!(reply.status() < 300, "{thing}: {}", reply.json());
            name.clone()
        };
        let named = json!({ "name": name });
        match Vec::from_iter(thing.split(' '))[..] {
            ["name"] => name,
            ["email"] => email(&name),
            ["password"] => PASSWORD.into(),
            ["endpoint"] => world.endpoint.clone(),
            ["user"] => self.user("user").await.0.id().into(),
            ["username"] => self.user("user").await.1,
            ["app"] => create(admin, "~/apps", named).await,
            ["group"] => create(admin, "~/groups", named).await,
            ["service"] => put(admin, "/v1/bus/services", json!({})).await,
            ["role"] => put(admin, "~/roles", json!({ "permissions": [] })).await,
            ["server", "role"] => put(admin, "/v1/roles", json!({ "permissions": [] })).await,
            ["grant"] => admin.grant(&self.get("user").await, &[], Some("books/1")).await,
            ["member"] => {
                let (group, user) = (self.get("group").await, self.get("user").await);
                assert!(
                    admin
                        .put(&format!("~/groups/{group}/members/{user}"), json!({}))
                        .await
                        .status()
                        < 300
                );
                user
            }
            ["deleted", "client"] => delete(&world.app.client(&name).await, "").await,
            ["client", ref rest @ ..] => {
                let admin = world.app.client(&name).await;
                if rest == ["with", "totp"] {
                    world.app.user(&name, "ada").await;
                    set(&admin, "ebl.authn.require_totp", true).await;
                } else {
                    admin.patch("~", json!({ "status": "suspended" })).await.expect(200);
                }
                name
            }

            [ref secret @ .., kind @ ("setting" | "default")] => {
                let path = if kind == "setting" { "~/config" } else { "/v1/config" };
                put(admin, path, json!({ "value": 1, "secret": !secret.is_empty() })).await;
                put(admin, path, json!({ "value": 2 })).await
            }
            ["preference"] => {
                put(admin, "~/config", json!({ "value": 1, "open_to_users": true })).await;
                put(&self.caller().await, "/v1/me/config", json!({ "value": 2, "secret": true }))
                    .await
            }

            ["book"] if self.is_owner => create(&self.caller().await, "/v1/me/books", named).await,
            ["book"] => create(admin, "~/books", named).await,
            ["contact", ..] => {
                let writer = if self.is_owner { self.caller().await } else { admin.clone() };
                let card = vcard(&format!("FN:{name}\nPHOTO;ENCODING=b:iVBORw=="));
                let file = json!({ "book": self.get("book").await, "name": name, "vcard": card });
                self.made.insert("file".into(), name);
                writer.post("~/bus/address/create/file", file).await.expect(200).text("id")
            }
            ["file"] => {
                self.get("contact").await;
                self.made["file"].clone()
            }

            ["app", "key"] => {
                create(admin, &format!("~/apps/{}/keys", self.get("app").await), named).await
            }
            [who, "key"] => create(&self.user(who).await.0, "/v1/me/keys", named).await,
            [who, "session"] => {
                column(&self.user(who).await.0, "/v1/me/sessions", "id").await.remove(0)
            }
            [who, "totp"] => Authenticator::enroll(&self.user(who).await.0).await.1.remove(0),
            [who, "passkey"] => SecurityKey::add_to(&self.user(who).await.0).await.1,
            ["state" | "credential"] => {
                let begun = self
                    .caller()
                    .await
                    .post("/v1/me/passkey-options", json!({ "password": PASSWORD }))
                    .await
                    .expect(200);
                self.made.insert("state".into(), begun.text("state"));
                self.made.insert(
                    "credential".into(),
                    SecurityKey::new().answer(&begun["options"]).to_string(),
                );
                self.made[thing].clone()
            }
            ["issuer"] => MockProvider::start().await.issuer,
            ["connection"] => MockProvider::start()
                .await
                .connect(admin, &name, json!({}))
                .await
                .expect(201)
                .text("id"),
            ["linked", "connection"] => {
                let (user, connection) = (self.get("user").await, self.get("connection").await);
                admin
                    .put(
                        &format!("~/users/{user}/identities/{connection}"),
                        json!({ "subject": name }),
                    )
                    .await
                    .expect(200);
                connection
            }
            ["code"] => {
                let begun =
                    self.caller().await.post("/v1/me/totp", json!({ "password": PASSWORD }));
                Authenticator::new(&begun.await.expect(201).text("secret")).next()
            }
            ["invited", "user"] => {
                create(admin, "~/invitations", json!({ "email": email(&name) })).await
            }
            [kind @ ("invitation" | "registration"), "token"] => {
                let caller = if kind == "invitation" { admin } else { &guest };
                let request = caller.post(&format!("~/{kind}s"), json!({ "email": email(&name) }));
                world.mailed_token(&email(&name), request).await
            }
            [kind, "token"] => {
                let (user, name) = self.user("user").await;
                let request = match kind {
                    "reset" => guest.post("~/password-resets", json!({ "username": name })),
                    _ => user.post("/v1/me/email/verification", json!({})),
                };
                world.mailed_token(&email(&name), request).await
            }

            ["webhook"] => {
                let webhook = json!({ "url": world.endpoint, "pattern": "authz/created/group" });
                create(admin, "~/webhooks", webhook).await
            }
            ["delivery"] => {
                let path = format!("~/webhooks/{}/deliveries", self.get("webhook").await);
                self.get("group").await;
                // Deliveries log no event to wait for.
                for _ in 0..3000 {
                    if let Some(id) = column(admin, &path, "event_id").await.pop() {
                        return id;
                    }
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                panic!("nothing was delivered")
            }
            _ => panic!("there is no way to make `${thing}`"),
        }
    }
}

fn email(name: &str) -> String {
    format!("{name}@example.com")
}
