//! Whoever knows a passphrase can make any file. These are made on a server of the forger's own,
//! whose records have been written by hand.

use ebl::bus::Client;
use ebl::prelude::*;
use ebl::testing::{PASSWORD, Session, TestApp, Value, json};

use super::{PASSPHRASE, back_up, require_sound, restore};
use crate::support::{column, create};

const KINDS: [(&str, Kind); 7] = [
    ("user", Kind::new("user")),
    ("authz", Kind::new("grant").server_wide()),
    ("authz", Kind::new("member").server_wide()),
    ("authz", Kind::new("group").server_wide()),
    ("event", Kind::new("webhook")),
    ("authn", Kind::new("session")),
    ("address", Kind::new("book")),
];
const USER: usize = 0;
const GRANT: usize = 1;
const MEMBER: usize = 2;
const GROUP: usize = 3;
const WEBHOOK: usize = 4;
const SESSION: usize = 5;
const BOOK: usize = 6;

/// Any JSON under any id, with the index entries by which a backup finds server-wide records.
#[derive(Serialize, Deserialize)]
struct Raw<const KIND: usize> {
    #[serde(skip)]
    place: (String, String),
    #[serde(flatten)]
    json: Value,
}

impl<const KIND: usize> Record for Raw<KIND> {
    const KIND: Kind = KINDS[KIND].1.silent();

    fn id(&self) -> String {
        self.place.1.clone()
    }

    fn index(&self, index: &mut Index) {
        index.add(if KIND == MEMBER { "group" } else { "client" }, [&self.place.0]);
        index.across_clients("source", ["*"]);
    }
}

struct Forger {
    app: TestApp,
    evil: Session,
    uid: String,
    eve: String,
}

impl Forger {
    async fn start() -> Self {
        let app = TestApp::start(App::new()).await;
        let evil = app.client("evil").await;
        let (uid, eve) =
            (evil.get("~").await.text("uid"), app.user("evil", "eve").await.id().into());
        Self { app, evil, uid, eve }
    }

    fn context<const KIND: usize>(&self) -> Context {
        self.app.bus().context_of(KINDS[KIND].0).in_client(Client::new("evil", &*self.uid))
    }

    async fn read<const KIND: usize>(&self, id: &str) -> Value {
        self.context::<KIND>().records::<Raw<KIND>>().get(id).await.unwrap().value.json
    }

    async fn write<const KIND: usize>(&self, id: &str, json: Value) {
        let raw = Raw::<KIND> { place: (self.uid.clone(), id.into()), json };
        self.context::<KIND>().transact(async |tx| tx.put(&raw).await).await.unwrap();
    }

    async fn remove<const KIND: usize>(&self, id: &str) {
        self.context::<KIND>().transact(async |tx| tx.remove::<Raw<KIND>>(id).await).await.unwrap();
    }

    async fn restore_into(&self, app: &TestApp) -> ebl::testing::Reply {
        restore(&app.operator(), &back_up(&self.evil, Some(PASSPHRASE)).await, "", Some(PASSPHRASE))
            .await
    }
}

#[tokio::test]
async fn a_file_gives_no_right_outside_its_client() {
    let (forger, app) = (Forger::start().await, TestApp::start(App::new()).await);
    let (operator, acme) = (app.operator(), app.client("acme").await);
    let staff = create(&operator, "~/groups", json!({"name": "Staff"})).await;
    create(&operator, "~/grants", json!({"subject": staff, "role": "admin"})).await;
    let (eve, system) = (&forger.eve, json!({"id": "system", "uid": "system"}));

    let id = create(&forger.evil, "~/grants", json!({"subject": eve, "role": "admin"})).await;
    let mut grant = forger.read::<GRANT>(&id).await;
    (grant["grant"]["id"], grant["home"]) = (json!(new_id("grt")), system.clone());
    forger.write::<GRANT>("in system", grant).await;
    forger
        .write::<MEMBER>(
            "staff",
            json!({"membership": {"group": staff, "member": eve}, "home": system}),
        )
        .await;
    let mut user = forger.read::<USER>(eve).await;
    user["client_uid"] = "system".into();
    forger.write::<USER>(eve, user).await;
    forger
        .write::<SESSION>("ses_1", json!({"client_uid": "system", "user_id": operator.id()}))
        .await;
    let hook = json!({"url": "https://example.com/", "pattern": "none/of/these"});
    let id = create(&forger.evil, "~/webhooks", hook).await;
    let mut hook = forger.read::<WEBHOOK>(&id).await;
    (hook["webhook"]["all_clients"], hook["client_uid"]) = (true.into(), "system".into());
    hook["webhook"]["owner"]["id"] = operator.id().into();
    forger.write::<WEBHOOK>(&id, hook).await;

    let restored = forger.restore_into(&app).await.expect(200);
    let kinds =
        Vec::from_iter(restored["left_out"].as_array().unwrap().iter().map(|it| &it["kind"]));
    assert_eq!(kinds, ["authn/session", "authz/grant", "authz/member", "event/webhook"]);
    let eve = app.anonymous().sign_in("evil", "eve", PASSWORD).await;
    assert_eq!(eve.get("/v1/me").await["client"], "evil");
    let hook = &eve.list("~/webhooks").await[0];
    assert_eq!((&hook["status"], &hook["all_clients"]), (&json!("disabled"), &json!(false)));
    eve.within("acme").get("~/users").await.expect(403);
    eve.get("/v1/clients").await.expect(403);
    assert!(operator.list(&format!("~/groups/{staff}/members")).await.is_empty());
    assert_eq!(column(&acme, "/v1/users?q=eve", "client").await, ["evil"]);
    require_sound(&app).await;
}

#[tokio::test]
async fn a_file_that_takes_anothers_id_or_holds_nonsense_is_refused_whole() {
    let (forger, app) = (Forger::start().await, TestApp::start(App::new()).await);
    let operator = app.operator();
    let staff = create(&operator, "~/groups", json!({"name": "Staff"})).await;
    let is_absent = async || {
        operator.within("evil").get("~").await.expect(404);
        assert_eq!(operator.get("/v1/me").await.expect(200)["client"], "system");
        assert_eq!(column(&operator, "~/groups", "name").await, ["Staff"]);
    };

    for id in [operator.id(), &staff, "ebl-docs"] {
        let mut user = forger.read::<USER>(&forger.eve).await;
        (user["user"]["id"], user["user"]["username"]) = (id.into(), "twin".into());
        forger.write::<USER>(id, user).await;
        forger.restore_into(&app).await.expect_problem(409, "already_exists");
        forger.remove::<USER>(id).await;
        is_absent().await;
    }
    let id = create(&forger.evil, "~/groups", json!({"name": "Own"})).await;
    let mut group = forger.read::<GROUP>(&id).await;
    (group["group"]["id"], group["group"]["name"]) = (json!(staff), "Twin".into());
    forger.write::<GROUP>(&staff, group).await;
    forger.restore_into(&app).await.expect_problem(409, "already_exists");
    forger.remove::<GROUP>(&staff).await;
    is_absent().await;

    forger.write::<BOOK>("bok_1", json!({"id": 7})).await;
    forger.restore_into(&app).await.expect_problem(422, "invalid_backup");
    forger.remove::<BOOK>("bok_1").await;
    is_absent().await;
    require_sound(&app).await;
    forger.restore_into(&app).await.expect(200);
}
