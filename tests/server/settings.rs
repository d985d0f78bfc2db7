//! Where the real `ebl serve` takes its settings from, what it logs, and the headers they decide.

use std::fs::{self, File};
use std::process::Command;

use ebl::App;
use ebl::testing::{PASSWORD, TestApp, json};
use tempfile::TempDir;

use crate::binary::{Process, refusal, serve};

fn with_file(folder: &TempDir, text: &str) -> Command {
    let path = folder.path().join("ebl.toml");
    fs::write(&path, text).unwrap();
    let mut command = serve(&folder.path().join("data"));
    command.arg("--config").arg(path);
    command
}

#[tokio::test]
async fn a_flag_goes_before_its_variable_and_that_before_the_file() {
    let file = "\u{feff}public_url = 'http://file.test'\r\nmax-json-depth = 4\r\n\
                CORS-Origin = ['https://a.test', 'https://b.test']\r\n";
    for (variable, flag, host) in
        [(false, false, "file"), (true, false, "env"), (true, true, "flag")]
    {
        let folder = TempDir::new().unwrap();
        let mut command = with_file(&folder, file);
        command.envs(variable.then_some(("EBL_PUBLIC_URL", "http://env.test")));
        let server = Process::start(command.args(flag.then_some("--public-url=http://flag.test")));
        let discovery = server.anonymous.get("/oidc/system/.well-known/openid-configuration").await;
        assert_eq!(discovery["issuer"], format!("http://{host}.test/oidc/system"));
        let reply = server.anonymous.get("/v1/me").header("origin", "https://b.test").await;
        assert_eq!(reply.header("access-control-allow-origin"), Some("https://b.test"));
    }
}

#[test]
fn a_fault_in_the_file_is_named_and_stops_the_start() {
    let folder = TempDir::new().unwrap();
    for (file, expected) in [
        ("max-json-sise = 1", "`max-json-sise` is not a setting; did you mean `max-json-size`?"),
        ("[limits]\nmax-streams = 1", "`limits` is not a setting"),
        ("max-json-size = 'big'", "`max-json-size`: give a size such as"),
        ("request-timeout = 30", "`request-timeout`: give a time"),
        ("log = 'debgu'", "`log`: give error, warn"),
        ("log-format = 'xml'", "`log-format`: this value does not fit; see --log-format"),
        ("max-streams = 1\nmax_streams = 2", "is given twice"),
        ("secret-key = 'hunter2'", "give it as the variable EBL_SECRET_KEY"),
        ("\nsmtp-url = smtp://me:hunter2@localhost", "line 2"),
    ] {
        let message = refusal(&mut with_file(&folder, file));
        assert!(message.contains("ebl.toml") && message.contains(expected), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn another_command_takes_its_share_of_the_servers_file() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("ebl.toml"), "data-dir = 'elsewhere'\nmax-streams = 9").unwrap();
    let mut recover = Command::new(env!("CARGO_BIN_EXE_ebl"));
    recover
        .env_clear()
        .env("EBL_CONFIG", "ebl.toml")
        .current_dir(&folder)
        .args(["admin", "recover"]);
    assert!(refusal(&mut recover).contains("elsewhere"));
}

#[tokio::test]
async fn the_log_names_stray_variables_and_requests_but_no_secret_or_person() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("log");
    let mut command = serve(&folder.path().join("data"));
    command.envs([("EBL_LOG", "trace"), ("EBL_LOG_FORMAT", "json")]);
    command.envs(
        ["EBL_DATADIR", "EBL_PORT", "EBL_TOKEN", "EBL_BACKUP_PASSPHRASE", "EBL_X_OWN"]
            .map(|name| (name, "Lovelace")),
    );
    let server = Process::start(command.stderr(File::create(&path).unwrap()));
    let admin = server.operator().await;
    let ada =
        json!({"username": "Lovelace", "email": "Lovelace@example.com", "password": PASSWORD});
    admin.post("~/users", ada.clone()).header("x-request-id", "first").await.expect(201);
    admin.post("~/users", ada).await.expect(409);
    admin.get("~/users?q=Lovelace").await.expect(200);
    admin.get("/Lovelace").await.expect(404);

    drop(server);
    let log = fs::read_to_string(path).unwrap();
    for private in ["Lovelace", "lovelace", PASSWORD, admin.token()] {
        assert!(!log.contains(private), "{private} in {log}");
    }
    let lines: Vec<serde_json::Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    let first = lines.iter().find(|line| line["request_id"] == "first").unwrap();
    assert_eq!(first["route"], "/v1/clients/*/users");
    assert_eq!(first["status"], 201);
    let messages = lines.iter().filter_map(|line| line["message"].as_str());
    assert_eq!(
        Vec::from_iter(messages.filter(|message| message.contains("not a setting"))),
        [
            "EBL_DATADIR is not a setting and is ignored; did you mean EBL_DATA_DIR?",
            "EBL_PORT is not a setting and is ignored"
        ]
    );
}

#[tokio::test]
async fn only_a_listed_origin_may_read_answers() {
    let app = TestApp::start_with(App::new(), &["--cors-origin=HTTPS://Portal.test:443/"]).await;
    for (origin, allowed) in [("https://portal.test", true), ("https://portal.test.example", false)]
    {
        let preflight = app.anonymous().request("OPTIONS", "~/users").header("origin", origin);
        let preflight = preflight
            .header("access-control-request-method", "POST")
            .header("access-control-request-headers", "authorization,if-match")
            .await
            .expect(200);
        assert_eq!(
            preflight.header("access-control-allow-headers"),
            Some("authorization,if-match")
        );
        let refused = app.anonymous().get("~/users").header("origin", origin).await.expect(401);
        let lost = app.anonymous().get("/nowhere").header("origin", origin).await.expect(404);
        for reply in [preflight, refused, lost] {
            assert_eq!(reply.header("access-control-allow-origin"), allowed.then_some(origin));
            assert_eq!(reply.header("access-control-allow-credentials"), None);
        }
    }
    assert!(app.anonymous().request("OPTIONS", "/dav/").await.header("dav").is_some());
}

#[tokio::test]
async fn every_answer_has_the_security_headers_and_hsts_only_behind_https() {
    for (url, hsts) in
        [("http://portal.test", None), ("https://portal.test", Some("max-age=31536000"))]
    {
        let app = TestApp::start_with(App::new(), &["--public-url", url]).await;
        for path in ["/docs", "/v1/me", "/nowhere", "/dav/", "/oidc/system/authorize"] {
            let reply = app.anonymous().get(path).await;
            assert_eq!(reply.header("strict-transport-security"), hsts);
            assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
            assert!(reply.header("content-security-policy").unwrap().contains("frame-ancestors"));
            assert_eq!(reply.header("access-control-allow-origin"), None);
        }
    }
}
