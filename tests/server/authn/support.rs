//! What the tests of sign-in, OpenID Connect and mail share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::hmac;
use ebl::App;
use ebl::testing::{Events, PASSWORD, Pending, Reply, Session, TestApp, Value, json};

pub(crate) const NEW_PASSWORD: &str = "quince hedge at dawn";

/// A server with the client `acme` and its user `ada`.
pub(crate) struct Acme {
    pub(crate) app: TestApp,
    /// The operator.
    pub(crate) admin: Session,
    pub(crate) guest: Session,
    pub(crate) ada: Session,
}

impl Acme {
    pub(crate) async fn start() -> Self {
        Self::start_with(&[]).await
    }

    pub(crate) async fn start_with(flags: &[&str]) -> Self {
        let app = TestApp::start_with(App::new(), flags).await;
        let admin = app.client("acme").await;
        let ada = json!({ "username": "ada", "email": "ada@example.com", "password": PASSWORD });
        admin.post("~/users", ada).await.expect(201);
        let guest = app.anonymous().within("acme");
        let ada = guest.sign_in("acme", "ada", PASSWORD).await;
        Self { app, admin, guest, ada }
    }

    pub(crate) fn try_sign_in(&self, username: &str, password: &str) -> Pending {
        self.guest.post("~/sessions", json!({ "username": username, "password": password }))
    }

    pub(crate) async fn ada_again(&self) -> Session {
        self.guest.sign_in("acme", "ada", PASSWORD).await
    }

    /// The path of Ada's user, and then `rest`.
    pub(crate) fn of_ada(&self, rest: &str) -> String {
        format!("~/users/{}{rest}", self.ada.id())
    }

    pub(crate) async fn set_ada(&self, status: &str) {
        self.admin.patch(&self.of_ada(""), json!({ "status": status })).await.expect(200);
    }

    pub(crate) async fn set_client(&self, status: &str) {
        self.admin.patch("~", json!({ "status": status })).await.expect(200);
    }

    pub(crate) async fn set(&self, key: &str, value: impl Into<Value>) {
        set(&self.admin, key, value).await;
    }

    pub(crate) async fn events(&self, pattern: &str) -> Vec<Value> {
        self.admin.list(&format!("~/events?pattern={pattern}")).await
    }

    /// Whether `work` takes just so many commits, by the revisions of two writes around it.
    /// Subscribers commit now and then too, so it is given many rounds to show that.
    pub(crate) async fn takes_commits(&self, commits: u64, work: impl AsyncFn(u8)) -> bool {
        let revision = async |name: String| {
            let group = self.admin.post("~/groups", json!({ "name": name })).await.expect(201);
            group.header("etag").unwrap().trim_matches('"').parse::<u64>().unwrap()
        };
        for round in 0..50 {
            let before = revision(format!("before {round}")).await;
            work(round).await;
            if revision(format!("after {round}")).await == before + commits + 1 {
                return true;
            }
        }
        false
    }

    pub(crate) async fn mailbox(&self) -> Mailbox {
        Mailbox::open(&self.admin, self.app.data_dir()).await
    }
}

pub(crate) async fn set(admin: &Session, key: &str, value: impl Into<Value>) {
    let reply = admin.put(&format!("~/config/{key}"), json!({ "value": value.into() })).await;
    assert!(matches!(reply.status(), 200 | 201), "{}", reply.json());
}

/// The status with which the API answers this caller.
pub(crate) async fn status_of(caller: &Session) -> u16 {
    caller.get("/v1/me").await.status()
}

/// For what only the clock brings about.
pub(crate) async fn pass(seconds: f32) {
    tokio::time::sleep(Duration::from_secs_f32(seconds)).await;
}

pub(crate) async fn at_once(requests: impl IntoIterator<Item = Pending>) -> Vec<Reply> {
    futures_util::future::join_all(requests.into_iter().map(IntoFuture::into_future)).await
}

pub(crate) fn count(replies: &[Reply], status: u16) -> usize {
    replies.iter().filter(|reply| reply.status() == status).count()
}

/// The mail of one client, as it is written to the data folder.
pub(crate) struct Mailbox {
    sent: Events,
    folder: PathBuf,
}

pub(crate) struct Mail(pub(crate) String);

impl Mailbox {
    pub(crate) async fn open(admin: &Session, data_dir: &Path) -> Self {
        let sent = admin.get("~/events?pattern=mail/sent/message").events().await;
        Self { sent, folder: data_dir.join("mail") }
    }

    /// Passes over the notices of a changed password, passkey or second factor.
    pub(crate) async fn next(&mut self) -> Mail {
        loop {
            let mail = self.next_of_any_kind().await;
            if !["was changed", "were changed"]
                .iter()
                .any(|it| mail.header("Subject").ends_with(it))
            {
                return mail;
            }
        }
    }

    pub(crate) async fn next_of_any_kind(&mut self) -> Mail {
        let id = self.sent.next().await.unwrap()["record_id"].as_str().unwrap().to_owned();
        Mail(std::fs::read_to_string(self.folder.join(id + ".eml")).unwrap())
    }
}

impl Mail {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
    }

    pub(crate) fn link(&self) -> &str {
        self.0.lines().find(|line| line.starts_with("http")).unwrap()
    }

    pub(crate) fn token(&self) -> &str {
        self.link().split_once("token=").unwrap().1
    }
}

/// An authenticator app.
pub(crate) struct Authenticator {
    key: hmac::Key,
    /// The time step of the last code.
    step: i64,
}

impl Authenticator {
    pub(crate) fn new(secret: &str) -> Self {
        let key = data_encoding::BASE32_NOPAD.decode(secret.replace(' ', "").as_bytes()).unwrap();
        Self { key: hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &key), step: 0 }
    }

    /// Sets one up for `user`, and returns it with the recovery codes.
    pub(crate) async fn enroll(user: &Session) -> (Self, Vec<String>) {
        let secret = user.post("/v1/me/totp", json!({ "password": PASSWORD })).await.expect(201);
        let mut device = Self::new(&secret.text("secret"));
        let confirmed = user.post("/v1/me/totp/confirm", json!({ "code": device.next() })).await;
        (device, serde_json::from_value(confirmed.expect(200)["recovery_codes"].clone()).unwrap())
    }

    /// A code that it has not given before. The server takes two without any wait.
    pub(crate) fn next(&mut self) -> String {
        self.step = (self.step + 1).max(jiff::Timestamp::now().as_second() / 30);
        let tag = hmac::sign(&self.key, &self.step.to_be_bytes());
        let bytes = &tag.as_ref()[usize::from(tag.as_ref()[19] % 16)..];
        let number = u32::from_be_bytes(*bytes.first_chunk().unwrap()) << 1 >> 1;
        format!("{:06}", number % 1_000_000)
    }
}
