//! A real server on a temporary store and a free loopback port, for tests.
//!
//! Helpers here panic on a failure, as a test would. With a `postgres://` URL in
//! `EBL_TEST_POSTGRES`, each store is a new schema in that database, and is left there.
//!
//! ```
//! # #[tokio::main] async fn main() {
//! use ebl::testing::{TestApp, json};
//!
//! let app = TestApp::start(ebl::App::new()).await;
//! let acme = app.client("acme").await;
//! let ada = app.user("acme", "ada").await;
//! ada.get("~/users").await.expect(403);
//!
//! acme.grant(ada.id(), &["user/list/user"], None).await;
//! assert_eq!(ada.get("~/users").await.expect(200)["items"][0]["username"], json!("ada"));
//! # }
//! ```

mod http;

use clap::{Args, Command, FromArgMatches};
use ebl_api::Secret;
use ebl_bus::Bus;
use ebl_store::{Storage, new_id};
pub use http::{Events, Pending, Reply, Session};
pub use serde_json::{Value, json};
use tempfile::TempDir;

use crate::App;
use crate::bootstrap::ADMIN;
use crate::data::open_storage;
use crate::server::Server;
use crate::settings::Settings;

/// The password of `admin`, and of every user that [`TestApp::user`] creates.
pub const PASSWORD: &str = "plum orchard at dusk";

/// The same for all, so that several servers of one test can share a store.
const POSTGRES_KEY: &str = "dGhlIGtleSBvZiBFQkwncyB0ZXN0IHNlcnZlcnMuLi4=";

fn new_postgres_store() -> Option<Secret> {
    let url = std::env::var("EBL_TEST_POSTGRES").ok()?;
    let separator = if url.contains('?') { '&' } else { '?' };
    Some(format!("{url}{separator}schema={}", new_id("test")).into())
}

/// A running server. Its data goes when it is dropped.
pub struct TestApp {
    server: Server,
    operator: Session,
    settings: Settings,
    storage: Storage,
    folder: TempDir,
}

impl TestApp {
    /// Starts `app` on an empty store.
    pub async fn start(app: App) -> Self {
        Self::start_with(app, &[]).await
    }

    /// Starts `app` on an empty store, with these flags of `ebl serve`.
    pub async fn start_with(app: App, flags: &[&str]) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        // What the developer has set for a real server must not reach a test.
        let command = Settings::augment_args(Command::new("serve")).mut_args(|flag| flag.env(None));
        let matches =
            command.no_binary_name(true).try_get_matches_from(flags).expect("valid flags");
        let mut settings = Settings::from_arg_matches(&matches).expect("valid flags");
        settings.listen = ([127, 0, 0, 1], 0).into();
        settings.data.data_dir = folder.path().into();
        settings.data.store = settings.data.store.or_else(new_postgres_store);
        settings.data.secret_key = settings.data.store.is_some().then(|| POSTGRES_KEY.into());
        if settings.data.store.is_some() {
            // Where a test of backups finds it on either store.
            std::fs::write(folder.path().join("secret.key"), POSTGRES_KEY).expect("a key file");
        }
        settings.admin_password = Some(PASSWORD.into());

        let storage = open_storage(&settings.data).await.expect("a new store");
        let server = Server::start(app, &settings, &storage).await.expect("the server starts");
        let operator = Session::at(&server.local_url).sign_in("system", ADMIN, PASSWORD).await;
        Self { server, operator, settings, storage, folder }
    }

    /// Stops the server in good order, and starts `app` on the same data and port.
    pub async fn restart(self, app: App) -> Self {
        let Self { server, operator, mut settings, storage, folder } = self;
        settings.listen = server.address;
        server.stop().await;
        let server =
            Server::start(app, &settings, &storage).await.expect("the server starts again");
        Self { server, operator, settings, storage, folder }
    }

    /// The server's URL, without a slash at its end.
    pub fn url(&self) -> &str {
        self.operator.url()
    }

    /// The data folder.
    pub fn data_dir(&self) -> &std::path::Path {
        self.folder.path()
    }

    /// The bus, for calls that skip HTTP.
    pub fn bus(&self) -> &Bus {
        &self.server.bus
    }

    /// Somebody who has not signed in, with `~` standing for `system`.
    pub fn anonymous(&self) -> Session {
        Session::at(self.url())
    }

    /// The first administrator, with `~` standing for `system`.
    pub fn operator(&self) -> Session {
        self.operator.clone()
    }

    /// Creates a client, and returns the operator with `~` standing for it.
    pub async fn client(&self, id: &str) -> Session {
        self.operator.post("/v1/clients", json!({ "id": id, "name": id })).await.expect(201);
        self.operator.within(id)
    }

    /// Creates a user without any grant, and signs them in.
    pub async fn user(&self, client: &str, username: &str) -> Session {
        let user = json!({ "username": username, "password": PASSWORD });
        self.operator.within(client).post("~/users", user).await.expect(201);
        self.anonymous().sign_in(client, username, PASSWORD).await
    }

    /// Creates a user with these permissions in the whole client, and signs them in.
    pub async fn user_with(&self, client: &str, username: &str, permissions: &[&str]) -> Session {
        let user = self.user(client, username).await;
        self.operator.within(client).grant(user.id(), permissions, None).await;
        user
    }

    /// Waits until every subscriber has dealt with every event so far.
    pub async fn settle(&self) {
        let storage: &Storage = self.bus().shared().expect("a server has a store");
        let settled = tokio::time::timeout(http::REPLY_TIMEOUT, storage.log().settled(self.bus()));
        assert!(settled.await.is_ok(), "subscribers are stuck: {:?}", storage.log().lags());
    }
}
