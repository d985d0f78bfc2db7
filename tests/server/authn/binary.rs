//! What takes the real program: recovery from the command line, and a look at all that it writes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use ebl::testing::{PASSWORD, Session, Value, json};
use tempfile::TempDir;

use super::support::{Authenticator, Mailbox, NEW_PASSWORD, status_of};
use crate::durability::remains::Remains;
use crate::oidc::support::{Browser, RelyingParty};

fn ebl(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ebl"));
    command.env_clear().env("EBL_DATA_DIR", folder.join("data")).args(arguments);
    command
}

/// A server that logs all it can to a file in `folder`.
struct Running(Child, Session);

impl Running {
    fn start(folder: &Path) -> Self {
        let mut child = ebl(folder, &["serve", "--listen", "127.0.0.1:0"])
            .envs([("EBL_ADMIN_PASSWORD", PASSWORD), ("EBL_LOG", "debug")])
            .stdout(Stdio::piped())
            .stderr(File::create(folder.join("log")).unwrap())
            .spawn()
            .unwrap();
        let mut greeting = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let url = greeting.next().unwrap().rsplit(' ').next().unwrap().to_owned();
        let running = Self(child, Session::at(url));
        assert!(greeting.any(|line| line.contains("written as .eml files")));
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[tokio::test]
async fn recover_lets_a_locked_out_operator_back_in_and_is_audited() {
    let folder = TempDir::new().unwrap();
    let recover = |username| ebl(folder.path(), &["admin", "recover", username]).output().unwrap();
    let refusal = |username| {
        let output = recover(username);
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal("admin").contains("there is no store"));

    let server = Running::start(folder.path());
    let admin = server.1.sign_in("system", "admin", PASSWORD).await;
    let ada = json!({ "username": "ada", "password": PASSWORD });
    let user = format!("~/users/{}", admin.post("~/users", ada).await.expect(201).text("id"));
    let ada = server.1.sign_in("system", "ada", PASSWORD).await;
    Authenticator::enroll(&ada).await;
    admin.patch(&user, json!({ "status": "disabled" })).await.expect(200);
    assert_eq!(refusal("ada").lines().count(), 1, "the running server has the store");
    drop(server);

    assert!(refusal("nobody").contains("no user `nobody`"));
    let said = String::from_utf8(recover("ada").stdout).unwrap();
    let server = Running::start(folder.path());
    assert_eq!(status_of(&server.1.with_token(ada.token())).await, 401);
    let ada = server.1.sign_in("system", "ada", said.split_whitespace().last().unwrap()).await;
    let events = ada.list("~/events?pattern=authn/recovered/account").await;
    assert_eq!(
        (&events[0]["record_id"], &events[0]["actor"]["id"]),
        (&json!(ada.id()), &json!("admin-recover"))
    );
}

/// All files below `folder`, end to end.
fn contents(folder: &Path) -> Vec<u8> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_none_or(|extension| extension != "eml"));
    paths
        .flat_map(|path| if path.is_dir() { contents(&path) } else { fs::read(path).unwrap() })
        .collect()
}

#[tokio::test]
async fn no_password_token_or_secret_is_written_in_clear() {
    let folder = TempDir::new().unwrap();
    let server = Running::start(folder.path());
    let (guest, admin) = (&server.1, server.1.sign_in("system", "admin", PASSWORD).await);
    let mut mailbox = Mailbox::open(&admin, &folder.path().join("data")).await;
    let mistyped = "a password typed as the username";
    let mut secrets =
        vec![PASSWORD.into(), NEW_PASSWORD.into(), mistyped.into(), admin.token().into()];

    guest
        .post("~/sessions", json!({ "username": mistyped, "password": mistyped }))
        .await
        .expect(401);
    admin
        .post("~/invitations", json!({ "email": "ada@example.com", "username": "ada" }))
        .await
        .expect(201);
    let invitation = mailbox.next().await;
    let mut browser = Browser::at(guest, "system");
    browser.open(invitation.link()).await;
    browser.submit(&[("password", PASSWORD)]).await.expect(200);

    let shop = RelyingParty::register(&admin, "system", json!({})).await;
    let code = shop.code(&mut browser, &[]).await;
    let tokens = shop.redeem(&code).await.expect(200);
    let refreshed = shop.refresh(&tokens).await.expect(200);
    for name in ["access_token", "refresh_token", "id_token"] {
        secrets.extend([tokens.text(name), refreshed.text(name)]);
    }
    secrets.extend([
        code,
        shop.secret.clone(),
        invitation.token().into(),
        browser.cookie("ebl_session"),
    ]);

    let ada = guest.sign_in("system", "ada", PASSWORD).await;
    let key = ada.post("/v1/me/keys", json!({ "name": "Phone" })).header("idempotency-key", "1");
    secrets.push(key.await.expect(201).text("token"));
    let totp = ada.post("/v1/me/totp", json!({ "password": PASSWORD })).await.text("secret");
    let code = json!({ "code": Authenticator::new(&totp).next() });
    let confirmed = ada.post("/v1/me/totp/confirm", code).await.expect(200);
    let codes = confirmed["recovery_codes"].as_array().unwrap().iter().flat_map(Value::as_str);
    secrets.extend(codes.flat_map(|it| [it.into(), it.replace('-', "")]).chain([totp]));
    guest.post("~/password-resets", json!({ "username": "ada" })).await.expect(204);
    let reset = mailbox.next().await;
    let body = json!({ "token": reset.token(), "password": NEW_PASSWORD });
    guest.post("~/password-resets/confirm", body).await.expect(204);
    secrets.push(reset.token().into());
    secrets.push(shop.as_itself("").await.expect(200).text("access_token"));
    secrets.push(ada.token().into());

    // A name is stored as it is, so a search that works finds this one.
    let planted = format!("ebl_key_{}", "5".repeat(48));
    admin.post("~/groups", json!({ "name": planted })).await.expect(201);
    secrets.push(planted.clone());
    drop(server);

    let written = contents(folder.path());
    let written = String::from_utf8_lossy(&written);
    assert!(written.contains("DEBUG"), "the log is searched");
    // The end of a token is random, and would give it away without its prefix too.
    let stored = Remains::of(&folder.path().join("data/store"));
    let is_written = |end: &str| written.contains(end) || stored.has(end);
    secrets.retain(|secret| is_written(&secret[secret.len().saturating_sub(32)..]));
    assert_eq!(secrets, [planted]);
}
