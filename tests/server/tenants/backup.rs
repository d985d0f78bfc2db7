//! The backup of one client, restored beside the others on the same server or another.

use ebl::KeyRotation;
use ebl::prelude::*;
use ebl::testing::{Reply, Session, TestApp, Value, json};

use super::{PASSPHRASE, Tenant, back_up, delete, require_sound, restore};
use crate::authn::support::set;
use crate::support::{column, create};

#[record("safe", index = owner)]
struct Safe {
    id: String,
    owner: String,
    sealed_pin: String,
    #[serde(default)]
    upgrades: u32,
}

/// A service of a user's own, in its first release or in a later one.
struct Safes<const IS_LATER: bool>;

/// Put a PIN into the caller's safe, and say what was there.
#[operation("safe/swap/pin" -> Value, own, post = "/v1/me/x-pin")]
struct Swap {
    pin: String,
}

impl<const IS_LATER: bool> Service for Safes<IS_LATER> {
    const CONTEXT: &str = "safe";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<Swap>().annex(KeyRotation::rewrite::<Safe>(|safe, cx| {
            cx.storage()?.vault().reseal(&safe.id, &mut safe.sealed_pin)
        }));
        if IS_LATER {
            manifest.annex(Migration::rewrite::<Safe>(1, "count upgrades", |safe| {
                safe["upgrades"] = json!(safe["upgrades"].as_u64().unwrap() + 1);
                Ok(())
            }));
        }
    }
}

impl<const IS_LATER: bool> Handle<Swap> for Safes<IS_LATER> {
    async fn handle(&mut self, swap: Swap, cx: &Context) -> Result<Value> {
        let (owner, vault) = (cx.caller().id(), cx.storage()?.vault());
        if let Some(safe) = cx.records::<Safe>().by("owner").is(owner).first().await? {
            let pin = String::from_utf8(vault.open(&safe.id, &safe.sealed_pin)?).unwrap();
            return Ok(json!([pin, safe.upgrades]));
        }
        let sealed_pin = vault.seal("1", swap.pin.as_bytes())?;
        cx.records()
            .create(Safe { id: "1".into(), owner: owner.into(), sealed_pin, upgrades: 0 })
            .await?;
        Ok(json!([]))
    }
}

fn with_safes<const IS_LATER: bool>() -> App {
    App::new().service(Workers::pool(1, || Safes::<IS_LATER>))
}

/// Each kind that was left out, with its count.
fn left_out(restored: &Reply) -> Vec<String> {
    let all = restored["left_out"].as_array().unwrap().iter();
    Vec::from_iter(all.map(|it| format!("{} {}", it["count"], it["kind"].as_str().unwrap())))
}

/// What of the trail must be the same wherever the client is.
async fn history(client: &Session) -> Vec<Value> {
    let events = client.list("~/events").await.into_iter();
    Vec::from_iter(events.map(|it| {
        json!([it["time"], it["address"], it["actor"]["id"], it["changes"], it["source"]])
    }))
}

async fn client_credentials(app: &TestApp, client: &str, (id, secret): &(String, String)) -> u16 {
    let form = format!("grant_type=client_credentials&client_id={id}&client_secret={secret}");
    let request = app.anonymous().request("POST", &format!("/oidc/{client}/token"));
    request.body("application/x-www-form-urlencoded", form).await.status()
}

#[tokio::test]
async fn a_client_moves_to_a_server_with_another_key_and_its_people_sign_in_as_before() {
    let mut tenant = Tenant::start(with_safes::<false>()).await;
    tenant.ada.post("/v1/me/x-pin", json!({"pin": "4711"})).await.expect(200);
    let before = tenant.contents(&tenant.acme).await;
    let other = tenant.app.client("other").await;
    other.grant(tenant.ada.id(), &["user/list/user"], None).await;
    let guest = tenant.app.user("other", "guest").await;
    create(&tenant.acme, "~/grants", json!({"subject": guest.id(), "role": "viewer"})).await;
    set(&tenant.acme, "ebl.store.quota_bytes", 1_u64 << 40).await;
    let file = back_up(&tenant.acme, Some(PASSPHRASE)).await;
    let (uid, past) = (tenant.acme.get("~").await.text("uid"), history(&tenant.acme).await);

    let app = TestApp::start(with_safes::<true>()).await;
    // On PostgreSQL all test servers have one key, and so the same digests.
    let has_same_key = std::env::var("EBL_TEST_POSTGRES").is_ok();
    let operator = app.operator();
    assert!(operator.list("/v1/users?q=ada").await.is_empty());
    restore(&operator, &file, "", None).await.expect_problem(422, "wrong_key");
    restore(&operator, &file, "", Some("not the right one")).await.expect_problem(422, "wrong_key");
    restore(&operator, &file, "?passphrase=in+the+url", None).await.expect(422);
    let restored = restore(&operator, &file, "?id=moved", Some(PASSPHRASE)).await.expect(200);
    let mut expected = vec![
        "1 authn/key",
        "1 authn/session",
        "1 authz/grant",
        "1 authz/grant",
        "1 config/setting",
    ];
    expected.retain(|kind| !has_same_key || *kind != "1 authn/key");
    assert_eq!(left_out(&restored), expected);
    assert_eq!(restored["client"]["uid"], uid);

    let moved = operator.within("moved");
    assert_eq!(history(&moved).await[..past.len()], past);
    assert!(operator.list("/v1/events?pattern=address/*/*").await.is_empty());
    assert_eq!(tenant.contents(&moved).await, before);
    assert_eq!(column(&operator, "/v1/users?q=ada", "id").await, [tenant.ada.id()]);
    assert_eq!(moved.post("~/config/shop.token/reveal", json!({})).await["value"], "t0p-s3cret");
    assert_eq!(moved.get("~/usage").await["quota_bytes"], 4_u64 << 30);
    assert_eq!(client_credentials(&app, "moved", &tenant.shop).await, 200);
    Tenant::sign_in(&app, "moved", &tenant.recovery_codes[0]).await;
    let ada = Tenant::sign_in(&app, "moved", &tenant.device.next()).await;
    assert_eq!(ada.get("/v1/me").await["id"], tenant.ada.id());
    ada.get("~/users").await.expect(200);
    let friends = format!("~/books/{}/contacts", tenant.personal_book);
    assert_eq!(column(&ada, &friends, "full_name").await, ["Mary Somerville"]);
    assert!(ada.get("/v1/me/usage").await["bytes"].as_u64().unwrap() > 0);
    assert_eq!(*ada.post("/v1/me/x-pin", json!({"pin": ""})).await.json(), json!(["4711", 1]));
    require_sound(&app).await;

    let newer = back_up(&moved, Some(PASSPHRASE)).await;
    delete(&tenant.acme, "?purge=true").await;
    restore(&other, &newer, "", Some(PASSPHRASE)).await.expect_problem(422, "invalid_backup");
    let plain = TestApp::start(App::new()).await;
    let restored = restore(&plain.operator(), &file, "", Some(PASSPHRASE)).await.expect(200);
    assert!(left_out(&restored).contains(&"1 safe/safe".into()));
}

#[tokio::test]
async fn a_purged_client_comes_back_as_it_was_and_stays_when_subscribers_read_the_log_anew() {
    let mut tenant = Tenant::start(App::new()).await;
    let (acme, operator) = (tenant.acme.clone(), tenant.app.operator());
    set(&acme, "ebl.store.quota_bytes", 1_u64 << 40).await;
    let (before, file) = (tenant.contents(&acme).await, back_up(&acme, None).await);
    let files = "~/bus/address/list/file";
    let token = acme.post(files, json!({"book": tenant.book})).await.expect(200).text("token");
    create(&acme, "~/users", json!({"username": "later"})).await;
    acme.delete(&format!("~/users/{}", tenant.ada.id())).await.expect(204);

    restore(&operator, &file, "?id=copy", None).await.expect_problem(409, "already_exists");
    let uid = delete(&acme, "").await;
    restore(&operator, &file, "", None).await.expect_problem(409, "already_exists");
    operator.delete(&format!("/v1/deleted-clients/{uid}")).await.expect(204);
    assert_eq!(
        left_out(&restore(&operator, &file, "", None).await.expect(200)),
        ["1 authn/session"]
    );

    acme.post(files, json!({"book": tenant.book, "since": token}))
        .await
        .expect_problem(422, "invalid_token");
    assert_eq!(acme.get("~/usage").await["quota_bytes"], 1_u64 << 40);
    tenant.ada.get("/v1/me").await.expect(401);
    tenant.ada.with_token(&tenant.key).get("~/users").await.expect(200);
    require_sound(&tenant.app).await;

    tenant.app = tenant.app.restart(App::new().service(Workers::single(|| Latecomer))).await;
    tenant.app.settle().await;
    assert_eq!(tenant.contents(&acme).await, before);
    Tenant::sign_in(&tenant.app, "acme", &tenant.device.next()).await;
}

/// A durable subscriber that begins at the log's start, as one that a later release adds does.
struct Latecomer;

#[service("latecomer")]
impl Latecomer {
    fn declare(manifest: &mut Manifest<Self>) {
        manifest.subscribe_durably(ebl::api::user::DELETED, Self::clean_up);
    }

    async fn clean_up(&mut self, event: Event, cx: &Context) -> Result<()> {
        cx.call(ebl::api::user::DeleteUser::new(event.record_id.unwrap())).await
    }
}

#[tokio::test]
async fn a_broken_file_restores_nothing_and_a_whole_one_then_does() {
    let tenant = Tenant::start(App::new()).await;
    let rows: String = (0..1500).map(|n| format!("user{n}\n")).collect();
    let import =
        tenant.acme.request("POST", "~/users/import").body("text/csv", format!("username\n{rows}"));
    import.await.expect(200);
    let file = back_up(&tenant.acme, Some(PASSPHRASE)).await;
    let whole_server = tenant.acme.get("/v1/backup").await.expect(200);

    let app = TestApp::start(App::new()).await;
    let operator = app.operator();
    let mut flipped = file.clone();
    flipped[file.len() - 200] ^= 1;
    for broken in [&file[..file.len() - 1], &flipped, whole_server.bytes(), b"username\nada\n"] {
        restore(&operator, broken, "", Some(PASSPHRASE))
            .await
            .expect_problem(422, "invalid_backup");
        operator.within("acme").get("~").await.expect(404);
        assert!(operator.list("/v1/users?q=user").await.is_empty());
    }
    require_sound(&app).await;
    restore(&operator, &file, "", Some(PASSPHRASE)).await.expect(200);
    assert_eq!(operator.list("/v1/users?q=user").await.len(), 1500);
    assert_eq!(
        operator.within("acme").list("~/events?pattern=user/created/user").await.len(),
        1501
    );
    require_sound(&app).await;
}

#[tokio::test]
async fn a_passphrase_and_a_restore_are_for_those_who_hold_everything() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let boss = app.user_with("acme", "boss", &["*/*/*"]).await;
    let staff = app.user_with("system", "staff", &["store/*/*"]).await.within("acme");
    boss.post("~/backup", json!({})).await.expect(403);
    staff.post("~/backup", json!({"passphrase": PASSPHRASE})).await.expect(403);
    acme.post("~/backup", json!({"passphrase": "short"})).await.expect(422);
    app.operator().post("~/backup", json!({})).await.expect_problem(409, "built_in");
    restore(&staff, &back_up(&staff, None).await, "", None).await.expect(403);
}

#[tokio::test]
async fn a_move_changes_nobodys_rights_and_tells_of_a_quota_that_is_too_small() {
    let (old, new) = (TestApp::start(App::new()).await, TestApp::start(App::new()).await);
    let (acme, eve, operator) =
        (old.client("acme").await, old.user("acme", "eve").await, new.operator());
    let define = async |server: &Session, name: &str, permission: &str| {
        server
            .put(&format!("/v1/roles/{name}"), json!({"permissions": [permission]}))
            .await
            .expect(201);
    };
    for name in ["alike", "other", "absent", "unused"] {
        define(&acme, name, &format!("shop/get/{name}")).await;
    }
    for role in ["alike", "other", "absent"] {
        create(&acme, "~/grants", json!({"subject": eve.id(), "role": role})).await;
    }
    define(&operator, "alike", "shop/get/alike").await;
    define(&operator, "other", "*/*/*").await;
    operator.put("/v1/config/ebl.store.quota_bytes", json!({"value": 1})).await.expect(201);

    let file = back_up(&acme, Some(PASSPHRASE)).await;
    let restored = restore(&operator, &file, "", Some(PASSPHRASE)).await.expect(200);
    assert_eq!(left_out(&restored), ["1 authn/session", "2 authz/server-role", "1 store/quota"]);
    let rights = format!("~/subjects/{}/rights", eve.id());
    let moved = column(&operator.within("acme"), &rights, "permission").await;
    assert_eq!(moved, column(&acme, &rights, "permission").await);
    assert_eq!(moved.len(), 3);
}
