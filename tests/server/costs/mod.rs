//! Small input buys no large work. These tests run the real binary under a memory cap.

#![cfg(target_os = "linux")]

mod contacts;
mod crowds;
mod json;
mod mail;
mod schemas;
mod sign_in;
mod texts;
mod webhooks;

use ebl::testing::{PASSWORD, Session, json};
use rustix::process::{Resource, Rlimit, prlimit};
use tempfile::TempDir;

use crate::binary::{Process, serve};

/// A server that asks for more than this aborts, so a fault cannot take the machine with it.
const CAP_BYTES: u64 = 2 << 30;
const MAX_PEAK_MB: u64 = 300;

/// A server with the client `acme`, default settings and little memory.
struct Capped {
    process: Process,
    /// The operator, with `~` standing for `acme`.
    acme: Session,
    _folder: TempDir,
}

impl Capped {
    async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let server = Self::of(Process::start(&mut serve(folder.path())), folder).await;
        server.acme.post("/v1/clients", json!({"id": "acme", "name": "Acme"})).await.expect(201);
        server
    }

    async fn of(process: Process, folder: TempDir) -> Self {
        let cap = Rlimit { current: Some(CAP_BYTES), maximum: Some(CAP_BYTES) };
        prlimit(Some(process.pid()), Resource::Data, cap).unwrap();
        let acme = process.operator().await.within("acme");
        Self { process, acme, _folder: folder }
    }

    /// A new user of `acme` without any grant.
    async fn user(&self, username: &str) -> Session {
        let user = json!({"username": username, "password": PASSWORD});
        self.acme.post("~/users", user).await.expect(201);
        self.process.anonymous.sign_in("acme", username, PASSWORD).await
    }

    /// Fails unless the server still answers, and has never held much memory.
    async fn assert_unharmed(&self) {
        self.acme.get("~/users").await.expect(200);
        let status = format!("/proc/{}/status", self.process.pid().as_raw_nonzero());
        let status = std::fs::read_to_string(status).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let peak_mb = peak.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024;
        println!("the server took {peak_mb} MB");
        assert!(peak_mb < MAX_PEAK_MB, "the server took {peak_mb} MB");
    }
}

#[tokio::test]
async fn a_body_past_the_limit_costs_little() {
    let server = Capped::start().await;
    let ada = server.user("ada").await;
    ada.post("/v1/me/books", json!({"name": "x".repeat(2 << 20)})).await.expect(413);
    server.assert_unharmed().await;
}
