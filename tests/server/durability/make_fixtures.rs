//! Makes this version's fixture: `tests/durability/run fixtures`. That of a release is never made again.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::Duration;

use data_encoding::BASE64;
use ebl::store::Vault;
use ebl::testing::{PASSWORD, Session, Value, json};
use tempfile::TempDir;

use super::fixtures::{Expected, Probe, folder};
use super::{ebl, outcome, processor, system};
use crate::authn::support::Authenticator;
use crate::binary::{Process, serve};
use crate::oidc::support::{Browser, RelyingParty, encoded};
use crate::support::create;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

#[tokio::test]
#[ignore = "writes to the repository"]
async fn make_this_versions_fixture() {
    // It takes webhooks. As it never greets in SMTP, mail stays in the queue.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let peer = listener.local_addr().unwrap();
    let busy = axum::routing::any(axum::http::StatusCode::TOO_MANY_REQUESTS);
    let endpoints = axum::Router::new().route("/busy", busy).fallback(async || ());
    tokio::spawn(axum::serve(listener, endpoints).into_future());
    let (data_dir, key) = (TempDir::new().unwrap(), Vault::generate_key().unwrap());
    assert_eq!(processor::visit(data_dir.path(), &key).await, 1);
    let mut command = serve(data_dir.path());
    command.env("EBL_SECRET_KEY", &key).env("EBL_SMTP_URL", format!("smtp://{peer}"));
    let server = Process::start(&mut command);

    let acme = server.operator().await.within("acme");
    acme.put("/v1/bus/services/greeter", json!({})).await;
    let mut paths = fill(&acme, &format!("http://{peer}/")).await;
    let probes = sign_ins(&acme).await;
    paths.extend(["~/events?pattern=user/*/*".into(), "/v1/bus/services".into()]);
    let mut shown = Vec::new();
    for path in paths {
        let reply = acme.get(&path).await.expect(200);
        assert_ne!(reply["items"], json!([]), "{path} shows nothing");
        shown.push((path, reply.json().clone()));
    }
    let mail = acme.list("~/mail").await[0]["id"].as_str().unwrap().into();
    let backup = acme.get("/v1/backup").await.expect(200);
    drop(server);

    let report = outcome(ebl("check", data_dir.path()).env("EBL_SECRET_KEY", &key)).unwrap();
    let kinds = report.split_whitespace().filter(|word| word.contains('/')).map(String::from);
    let expected = Expected { key, kinds: kinds.collect(), shown, probes, mail };
    for noun in declared_nouns() {
        let is_held = expected.kinds.iter().any(|kind| kind.ends_with(&format!("/{noun}")));
        assert!(is_held, "the fixture has no `{noun}`; have this test make one");
    }
    let fixture = folder(env!("CARGO_PKG_VERSION"));
    fs::create_dir_all(&fixture).unwrap();
    fs::write(fixture.join("ebl.backup"), backup.bytes()).unwrap();
    fs::write(fixture.join("expected.json"), format!("{:#}\n", json!(expected))).unwrap();
    system("tar -czf", &[&fixture.join("data.tar.gz"), &"-C", &data_dir.path(), &"store"]);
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
    // This one stands for a history that is never written.
    nouns.filter(|noun| noun != "unkept").collect()
}

/// Makes the records that last, and returns the paths that show them.
async fn fill(acme: &Session, webhook_url: &str) -> Vec<String> {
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
    let mut add = async |path: &str, body: Value| {
        let id = create(acme, path, body).await;
        paths.push(format!("{path}/{id}"));
        id
    };
    let webhook =
        add("~/webhooks", json!({"url": webhook_url, "pattern": "*/created/group"})).await;
    let busy = json!({"url": format!("{webhook_url}busy"), "pattern": "user/created/user"});
    create(acme, "~/webhooks", busy).await;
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
    let members = format!("~/groups/{group}/members");
    assert!(acme.request("PUT", &format!("{members}/{ada}")).await.status() < 300);

    let deliveries = format!("~/webhooks/{webhook}/deliveries");
    let delivered = async {
        while !acme.list(&deliveries).await.iter().any(|it| it["next_attempt_at"].is_null()) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), delivered).await.unwrap();
    paths.extend(
        ["/v1/config/shop.theme/history", "~/config/shop.currency/history"].map(Into::into),
    );
    paths.extend([members, deliveries, format!("{contacts}?q=muller")]);
    paths
}

/// Makes the records that come of signing in, and returns the requests that read them.
async fn sign_ins(acme: &Session) -> Vec<Probe> {
    let guest = Session::at(acme.url()).within("acme");
    let ada = guest.sign_in("acme", "ada", PASSWORD).await;
    let lasting = json!({"name": "Phone", "expires_at": "2125-01-01T00:00:00Z"});
    let operator = acme.post("/v1/me/keys", lasting).await.expect(201).text("token");
    let operator = format!("Bearer {operator}");

    let shop = RelyingParty::register(acme, "acme", json!({})).await;
    let tokens = shop.tokens(&mut Browser::at(&guest, "acme"), "openid offline_access").await;
    shop.post("revoke", &[("token", &tokens.text("access_token"))]).await.expect(200);
    let app = format!("Basic {}", BASE64.encode(format!("{}:{}", shop.id, shop.secret).as_bytes()));
    let refresh = tokens.text("refresh_token");
    let refresh = encoded(&[("grant_type", "refresh_token"), ("refresh_token", &refresh)]);

    let grace = json!({"username": "grace", "password": PASSWORD});
    create(acme, "~/users", grace.clone()).await;
    Authenticator::enroll(&guest.sign_in("acme", "grace", PASSWORD).await).await;
    let invited = create(acme, "~/invitations", json!({"email": "alan@example.com"})).await;
    let book = &acme.list("~/books").await[0]["id"];

    let probe = |reads: &str, request: &str, headers: &[(&str, &str)], body: &str, ok: &[u16]| {
        let (method, path) = request.split_once(' ').unwrap();
        Probe {
            reads: reads.into(),
            request: (method.into(), path.into()),
            headers: headers.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            body: body.into(),
            statuses: ok.into(),
        }
    };
    let (as_operator, json) = (("authorization", &*operator), ("content-type", JSON));
    let (session, sign_in) = (format!("Bearer {}", ada.token()), "POST ~/sessions");
    let once = [as_operator, json, ("idempotency-key", "once")];
    let once = probe("answer", "POST ~/books", &once, r#"{"name": "Once"}"#, &[201]);
    once.send(&guest).await.expect(201);
    let wrong = r#"{"username": "ada", "password": "wrong"}"#;
    let wrong = probe("tally", sign_in, &[json], wrong, &[401]);
    wrong.send(&guest).await.expect(401);
    let (as_app, files) =
        ([("authorization", &*app), ("content-type", FORM)], json!({"book": book}));
    vec![
        once,
        wrong,
        probe("key", "GET /v1/me", &[as_operator], "", &[200]),
        probe("session", "GET /v1/me", &[("authorization", &session)], "", &[200, 401]),
        probe("totp", sign_in, &[json], &grace.to_string(), &[401]),
        probe("link", &format!("POST ~/users/{invited}/invitation"), &[as_operator], "", &[204]),
        probe("signing-key", "GET /oidc/acme/jwks", &[], "", &[200]),
        probe("app-grant", "POST /oidc/acme/token", &as_app, &refresh, &[200, 400]),
        probe("a secret", "POST ~/config/shop.password/reveal", &[as_operator], "", &[200]),
        probe(
            "file",
            "POST ~/bus/address/list/file",
            &[as_operator, json],
            &files.to_string(),
            &[200],
        ),
    ]
}
