//! Makes this version's fixture: `tests/durability/run fixtures`. That of a release is never made again.
//!
//! What expires is made by a server whose clock is far ahead, so that it works whenever it is read.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::Duration;

use data_encoding::BASE64;
use ebl::store::Vault;
use ebl::testing::{PASSWORD, Session, Value, json};
use tempfile::TempDir;

use super::fixtures::{Expected, Fixture, folder};
use super::place::Place;
use super::probe::{Change, Probe};
use super::{orders, outcome, processor, system};
use crate::authn::support::{Authenticator, Mailbox, NEW_PASSWORD};
use crate::binary::Process;
use crate::oidc::support::{Browser, RelyingParty, encoded};
use crate::support::{column, create};

const FAR_AHEAD: [&str; 2] = ["2100-01-01 00:00:00", "2100-01-01 00:01:00"];

/// With the URL of an empty database in `DATABASE`, it makes the fixture of PostgreSQL.
#[tokio::test]
#[ignore = "writes to the repository, and needs libfaketime"]
async fn make_this_versions_fixture() {
    let mut place = Place::new(&Vault::generate_key().unwrap());
    place.database = std::env::var("DATABASE").ok();
    let (expected, backup) = make(&place).await;
    for noun in declared_nouns() {
        let is_held = expected.kinds.iter().any(|kind| kind.ends_with(&format!("/{noun}")));
        assert!(is_held, "the fixture has no `{noun}`; have this test make one");
    }

    let made = TempDir::new().unwrap();
    let file = |name: &str| made.path().join(name);
    fs::write(file("expected.json"), format!("{:#}\n", json!(expected))).unwrap();
    let mut name = env!("CARGO_PKG_VERSION").to_owned();
    if let Some(url) = &place.database {
        system("pg_dump --format=custom --no-owner --file", &[&file("ebl.dump"), url]);
        name += "-postgres";
        expected.verify(&place, None).await;
    } else {
        fs::write(file("ebl.backup"), backup).unwrap();
        system("tar -czf", &[&file("data.tar.gz"), &"-C", &place.data_dir.path(), &"."]);
        let fixture = Fixture { folder: made.path().into(), expected };
        fixture.expected.verify(&fixture.unpacked(), None).await;
        fixture.expected.verify(&fixture.restored(), Some(Change::Restore)).await;
    }
    if folder(&name).exists() {
        println!("{name} has its fixture, which stays as it is");
    } else {
        system("cp -r --no-preserve=mode", &[&made.path(), &folder(&name)]);
    }
}

/// Fills the store, and returns its backup too.
async fn make(place: &Place) -> (Expected, Vec<u8>) {
    // It takes webhooks. As it never greets in SMTP, mail stays in the queue.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let peer = listener.local_addr().unwrap();
    let busy = axum::routing::any(axum::http::StatusCode::TOO_MANY_REQUESTS);
    let endpoints = axum::Router::new().route("/busy", busy).fallback(async || ());
    tokio::spawn(axum::serve(listener, endpoints).into_future());

    let server = Process::start(&mut place.serve());
    let acme = server.operator().await.within("acme");
    acme.put("/v1/bus/services/greeter", json!({})).await;
    let (mut paths, webhook) = fill(&acme, &format!("http://{peer}/")).await;
    let mut probes = second_factor(&acme).await;
    let acme_uid = acme.get("~").await.text("uid");
    server.stop();

    let storage = place.storage().await;
    assert_eq!(processor::visit(&storage).await, 1);
    orders::write(&storage, &acme_uid).await.unwrap();
    let orders = Some(orders::read(&storage, &acme_uid).await.unwrap());
    drop(storage);

    let server = Process::start(&mut place.serve_at(FAR_AHEAD[0]));
    let acme = server.operator().await.within("acme");
    probes.push(invitation(&acme, place).await);
    probes.extend(with_a_key(&acme).await);
    probes.extend(of_an_app(&acme).await);
    probes.extend(sign_ins(&acme).await);
    server.stop();

    let mut command = place.serve_at(FAR_AHEAD[1]);
    let server = Process::start(command.env("EBL_SMTP_URL", format!("smtp://{peer}")));
    let acme = server.operator().await.within("acme");
    let busy = json!({"url": format!("http://{peer}/busy"), "pattern": "user/created/user"});
    create(&acme, "~/webhooks", busy).await;
    create(&acme, "~/invitations", json!({"email": "joan@example.com"})).await;
    let mail = column(&acme, "~/mail", "id").await.pop().unwrap();
    let lists = paths.iter().filter(|it| it.ends_with("/contacts") || it.ends_with("/users"));
    let lists = Vec::from_iter(lists.cloned().chain(["~/events".into()]));
    for list in lists {
        let cursor = acme.get(&format!("{list}?limit=1")).await.text("next_cursor");
        paths.push(format!("{list}?limit=2&{}", encoded(&[("cursor", &cursor)])));
    }
    let events =
        ["user", "authz", "address", "config"].map(|it| format!("~/events?pattern={it}/*/*"));
    paths.extend(events.into_iter().chain(["/v1/bus/services".into()]));
    let (mut shown, mut etags) = (Vec::new(), Vec::new());
    for path in paths {
        let reply = acme.get(&path).await.expect(200);
        assert_ne!(reply["items"], json!([]), "{path} shows nothing");
        etags.extend(reply.header("etag").map(|etag| (path.clone(), etag.into())));
        shown.push((path, reply.json().clone()));
    }
    let backup = acme.get("/v1/backup").await.expect(200).bytes().into();
    drop(server);

    let (key, kinds) = (place.key.clone(), place.kinds());
    (Expected { key, kinds, shown, etags, probes, expired: None, webhook, mail, orders }, backup)
}

/// The noun of each kind in the sources of the built-in services.
fn declared_nouns() -> BTreeSet<String> {
    let mut search = Command::new("git");
    search.current_dir(env!("CARGO_MANIFEST_DIR"));
    search.args(["grep", "-hF", "Kind::new(\"", "src", "services", "migrations/src"]);
    let lines = outcome(&mut search).unwrap();
    let code = lines.lines().filter(|line| !line.trim_start().starts_with("//"));
    let nouns = code.flat_map(|line| line.split("Kind::new(\"").skip(1));
    let nouns = nouns.map(|rest| rest.split('"').next().unwrap().to_owned());
    // The first stands for a history that is never written. The second comes with a new key, the
    // third lasts only until a webhook's queue has caught up, and the fourth comes half an hour
    // after a deletion.
    nouns
        .filter(|noun| !["unkept", "_rotation", "former-selection", "horizon"].contains(&&**noun))
        .collect()
}

/// Makes the records that last. Returns the paths that show them, and a webhook's path and secret.
async fn fill(acme: &Session, webhook_url: &str) -> (Vec<String>, (String, String)) {
    create(acme, "/v1/clients", json!({"id": "acme", "name": "Acme"})).await;
    let mut paths = vec!["~".to_owned()];
    for (path, body) in [
        ("/v1/config/ebl.event.retention_seconds", json!({"value": 3_153_600_000_u32})),
        ("/v1/config/ebl.webhook.allowed_networks", json!({"value": ["127.0.0.1/32"]})),
        ("/v1/config/shop.theme", json!({"value": "light", "open_to_users": true})),
        ("/v1/me/config/shop.theme", json!({"value": "dark"})),
        ("~/config/shop.currency", json!({"value": "CHF"})),
        ("~/config/shop.password", json!({"value": "hunter2", "secret": true})),
        ("/v1/roles/reader", json!({"permissions": ["user/get/*"]})),
        ("~/roles/clerk", json!({"permissions": ["address/*/*"]})),
        ("~/card", json!({"full_name": "Acme Ltd"})),
    ] {
        let reply = acme.put(path, body).await;
        assert!(reply.status() < 300, "{path}: {}", reply.json());
        paths.push(path.into());
    }
    let webhook = json!({"url": webhook_url, "pattern": "*/created/group"});
    let webhook = acme.post("~/webhooks", webhook).await.expect(201);
    let webhook = (format!("~/webhooks/{}", webhook.text("id")), webhook.text("secret"));
    let mut add = async |path: &str, body: Value| {
        let id = create(acme, path, body).await;
        paths.push(format!("{path}/{id}"));
        id
    };
    let ada = json!({"username": "ada", "email": "ada@example.com", "password": PASSWORD});
    let ada = add("~/users", ada).await;
    add("~/apps", json!({"name": "Till"})).await;
    let group = add("~/groups", json!({"name": "Sales"})).await;
    add("~/grants", json!({"subject": group, "role": "clerk"})).await;
    let book = add("~/books", json!({"name": "Customers"})).await;
    let contacts = format!("~/books/{book}/contacts");
    add(&contacts, json!({"full_name": "Zoë Müller", "emails": [{"value": "z@example.com"}]}))
        .await;
    add(&contacts, json!({"full_name": "Long", "note": "In chunks. ".repeat(450)})).await;
    let team = "BEGIN:VCARD\r\nVERSION:4.0\r\nUID:team\r\nKIND:group\r\nFN:Team\r\n\
                MEMBER:urn:uuid:03a0e51f-d1aa-4385-8a53-e29025acd8af\r\nEND:VCARD\r\n";
    let import = acme.request("POST", &format!("~/books/{book}/import"));
    import.body("text/vcard", team).await.expect(200);
    let team = &column(acme, &format!("{contacts}?groups=true"), "id").await[0];
    paths.push(format!("{contacts}/{team}"));
    let members = format!("~/groups/{group}/members");
    assert!(acme.request("PUT", &format!("{members}/{ada}")).await.status() < 300);

    let deliveries = format!("{}/deliveries", webhook.0);
    let delivered = async {
        while !acme.list(&deliveries).await.iter().any(|it| it["next_attempt_at"].is_null()) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), delivered).await.unwrap();
    paths.extend(
        ["/v1/config/shop.theme/history", "~/config/shop.currency/history"].map(Into::into),
    );
    paths.extend([members, deliveries, format!("{contacts}?q=muller"), contacts]);
    paths.extend(["~/users".into(), "~/users?q=ada".into(), webhook.0.clone()]);
    (paths, webhook)
}

/// It is set up by the true clock, as no code of an earlier time than the last is taken.
async fn second_factor(acme: &Session) -> Vec<Probe> {
    create(acme, "~/users", json!({"username": "grace", "password": PASSWORD})).await;
    let grace = acme.sign_in("acme", "grace", PASSWORD).await;
    let secret = grace.post("/v1/me/totp", json!({"password": PASSWORD})).await.text("secret");
    let code = Authenticator::new(&secret).next();
    let confirmed = grace.post("/v1/me/totp/confirm", json!({"code": code})).await.expect(200);
    // The code of the present half minute is used up.
    tokio::time::sleep(Duration::from_secs(30)).await;
    let with = |needs: &str, code: &Value, status| {
        let body = json!({"username": "grace", "password": PASSWORD, "code": code});
        Probe::new(needs, "POST ~/sessions", status).json(body)
    };
    vec![
        with("authn/totp", &Value::Null, 401).showing(json!({"code": "mfa_required"})),
        Probe { authenticator: Some(secret), ..with("authn/login", &json!("CODE"), 201) },
        with("authn/login", &confirmed["recovery_codes"][0], 201),
    ]
}

async fn invitation(acme: &Session, place: &Place) -> Probe {
    let mut mailbox = Mailbox::open(acme, place.data_dir.path()).await;
    create(acme, "~/invitations", json!({"email": "alan@example.com"})).await;
    let accept = json!({"token": mailbox.next().await.token(), "password": NEW_PASSWORD});
    Probe::new("authn/link", "POST ~/invitations/accept", 204).json(accept)
}

async fn with_a_key(acme: &Session) -> Vec<Probe> {
    let key = acme.post("/v1/me/keys", json!({"name": "Phone"})).await.expect(201).text("token");
    let probe = |needs, request, status| Probe::new(needs, request, status).bearing(&key);
    let book = &column(acme, "~/books", "id").await[0];
    let files = |since: Option<&str>| {
        let probe = probe("address/file", "POST ~/bus/address/list/file", 200);
        probe.json(json!({"book": book, "since": since}))
    };
    let token = files(None).send(acme).await.text("token");
    create(acme, &format!("~/books/{book}/contacts"), json!({"full_name": "Later"})).await;
    let changes = Probe { ends_with: Some(Change::Restore), ..files(Some(&token)) };
    let once = probe("gateway/answer", "POST ~/books", 201).header("idempotency-key", "once");

    let mut probes = vec![
        probe("authn/key", "GET /v1/me", 200),
        probe("config/setting", "POST ~/config/shop.password/reveal", 200)
            .showing(json!({"value": "hunter2"})),
    ];
    for (probe, field) in
        [(once.json(json!({"name": "Once"})), "id"), (files(None), "files"), (changes, "files")]
    {
        let reply = probe.send(acme).await.expect(probe.status);
        probes.push(probe.showing(json!({field: reply[field]})));
    }
    probes
}

async fn of_an_app(acme: &Session) -> Vec<Probe> {
    let shop = RelyingParty::register(acme, "acme", json!({})).await;
    let mut browser = Browser::at(acme, "acme");
    let first = shop.tokens(&mut browser, "openid offline_access").await;
    let tokens = shop.refresh(&first).await.expect(200);
    shop.post("revoke", &[("token", &first.text("access_token"))]).await.expect(200);

    let userinfo = |needs, status, token: String| {
        Probe::new(needs, "GET /oidc/acme/userinfo", status).bearing(&token)
    };
    let signed = userinfo("authn/signing-key", 200, tokens.text("access_token"));
    let cookie = format!("ebl_session={}", browser.cookie("ebl_session"));
    let authorize = Probe::new("authn/session", &format!("GET {}", shop.link(&[])), 303);
    let app = BASE64.encode(format!("{}:{}", shop.id, shop.secret).as_bytes());
    let refresh = Probe::new("authn/app-grant", "POST /oidc/acme/token", 200)
        .header("authorization", &format!("Basic {app}"))
        .header("content-type", "application/x-www-form-urlencoded");
    let token = tokens.text("refresh_token");
    let body = encoded(&[("grant_type", "refresh_token"), ("refresh_token", &token)]);
    vec![
        Probe { ends_with: Some(Change::KeyRotation), ..signed },
        userinfo("authn/revocation", 401, first.text("access_token")),
        Probe { leads_to: Some("code=".into()), ..authorize.header("cookie", &cookie) },
        Probe { body, ..refresh },
    ]
}

async fn sign_ins(acme: &Session) -> Vec<Probe> {
    let ada = acme.sign_in("acme", "ada", PASSWORD).await;
    let books = format!("GET ~/books/{}/contacts", column(acme, "~/books", "id").await[0]);
    let guess = json!({"username": "nobody", "password": "a guess"});
    let guess = Probe::new("authn/tally", "POST ~/sessions", 429).json(guess);
    while guess.send(acme).await.status() == 401 {}
    vec![
        Probe::new("authn/session", "GET /v1/me", 200).bearing(ada.token()),
        Probe::new("authz/grant", &books, 200).bearing(ada.token()),
        guess,
    ]
}
