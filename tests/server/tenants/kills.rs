//! SIGKILL in the middle of each long step leaves it done or undone. `ROUNDS` gives it more tries.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use ebl::testing::{Pending, Session, json};
use tempfile::TempDir;

use super::{back_up, delete, restore};
use crate::binary::{Process, serve};
use crate::support::create;

const USERS: usize = 300;
const CONTACTS: usize = 100;

fn rounds() -> u32 {
    std::env::var("ROUNDS").map_or(3, |rounds| rounds.parse().unwrap())
}

async fn fill(operator: &Session) -> Session {
    create(operator, "/v1/clients", json!({"id": "acme", "name": "Acme"})).await;
    let acme = operator.within("acme");
    create(&acme, "~/groups", json!({"name": "Sales"})).await;
    let users: String = (0..USERS).map(|n| format!("user{n},Sales,viewer\n")).collect();
    acme.request("POST", "~/users/import")
        .body("text/csv", format!("username,groups,roles\n{users}"))
        .await
        .expect(200);
    let book = create(&acme, "~/books", json!({"name": "Suppliers"})).await;
    let contacts: String =
        (0..CONTACTS).map(|n| format!("Supplier {n},s{n}@example.com\n")).collect();
    acme.request("POST", &format!("~/books/{book}/import"))
        .body("text/csv", format!("name,email\n{contacts}"))
        .await
        .expect(200);
    acme
}

/// Whether the client is there. If it is, it has its contacts and this many users, each with a grant.
async fn is_whole(client: &Session, users: usize) -> bool {
    if client.get("~").await.status() == 404 {
        return false;
    }
    assert_eq!(
        (client.list("~/users").await.len(), client.list("~/grants").await.len()),
        (users, users)
    );
    let book = &client.list("~/books").await[0];
    assert_eq!(
        client.list(&format!("~/books/{}/contacts", book["id"].as_str().unwrap())).await.len(),
        CONTACTS
    );
    true
}

async fn timed(request: Pending) -> Duration {
    let start = Instant::now();
    assert!(request.await.status() < 300);
    start.elapsed()
}

/// Returns the server after its next start, and whether the request had been answered.
async fn kill_during(
    request: Pending,
    delay: Duration,
    server: Process,
    folder: &Path,
) -> (Process, bool) {
    let kill = async {
        tokio::time::sleep(delay).await;
        drop(server);
    };
    let (reply, ()) = tokio::join!(request.attempt(), kill);
    let mut check = Command::new(env!("CARGO_BIN_EXE_ebl"));
    let check = check.env_clear().arg("check").arg("--data-dir").arg(folder).output().unwrap();
    assert!(check.status.success(), "{}", String::from_utf8_lossy(&check.stdout));
    (Process::start(&mut serve(folder)), reply.is_some_and(|reply| reply.status() < 300))
}

/// What a crash has left is being removed for a moment, which holds the turn to restore.
async fn restore_in_turn(operator: &Session, file: &[u8]) {
    for _ in 0..600 {
        let reply = restore(operator, file, "", None).await;
        if reply.status() != 503 {
            reply.expect(200);
            return;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("the turn to restore never came");
}

#[tokio::test]
async fn a_killed_restore_or_purge_is_done_or_undone() {
    let folder = TempDir::new().unwrap();
    let mut server = Process::start(&mut serve(folder.path()));
    let mut acme = fill(&server.operator().await).await;
    let file = back_up(&acme, None).await;
    delete(&acme, "?purge=true").await;
    let whole_time = timed(restore(&acme, &file, "", None)).await;
    let mut undone = 0;
    for round in 0..rounds() {
        // The purge is still going on in the first part of that time.
        delete(&acme, "?purge=true").await;
        let delay = whole_time * (2 * round + 1) / (2 * rounds());
        let was_answered;
        (server, was_answered) =
            kill_during(restore(&acme, &file, "", None), delay, server, folder.path()).await;
        acme = server.operator().await.within("acme");
        if !is_whole(&acme, USERS).await {
            assert!(!was_answered && acme.list("/v1/users?q=user").await.is_empty());
            undone += 1;
            restore_in_turn(&acme, &file).await;
            assert!(is_whole(&acme, USERS).await);
        }
    }
    println!("{} kills, after {undone} of which the restore was undone", rounds());
}

#[tokio::test]
async fn a_killed_copy_of_a_template_is_done_or_undone() {
    let folder = TempDir::new().unwrap();
    let mut server = Process::start(&mut serve(folder.path()));
    let mut operator = fill(&server.operator().await).await;
    let copy = |operator: &Session, id: &str| {
        let admin = json!({"email": "boss@example.com"});
        operator
            .post("/v1/clients", json!({"id": id, "name": id, "template": "acme", "admin": admin}))
    };
    let whole_time = timed(copy(&operator, "first")).await;
    for round in 0..rounds() {
        let (id, delay) = (format!("copy{round}"), whole_time * (round + 1) / rounds());
        let was_answered;
        (server, was_answered) =
            kill_during(copy(&operator, &id), delay, server, folder.path()).await;
        operator = server.operator().await;
        assert!(is_whole(&operator.within(&id), 1).await || !was_answered);
    }
}
