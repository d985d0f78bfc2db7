//! Overload is shed with 503, ends with its cause, and falls on the client that causes it.

use ebl::testing::{Reply, Session, TestApp, json};
use futures_util::future::join_all;
use tokio::task::JoinHandle;

use super::{Wire, eventually, gated};
use crate::support::statuses;

async fn admin_of(client: &str, app: &TestApp) -> Session {
    app.client(client).await;
    app.user_with(client, "admin", &["*/*/*"]).await
}

fn at_the_gate(caller: &Session, count: usize) -> Vec<JoinHandle<Reply>> {
    (0..count).map(|_| tokio::spawn(caller.post("~/gate", json!({})).into_future())).collect()
}

async fn until_answered(calls: &[JoinHandle<Reply>], count: usize) {
    eventually(async || calls.iter().filter(|call| call.is_finished()).count() == count).await;
}

async fn replies(calls: Vec<JoinHandle<Reply>>) -> Vec<Reply> {
    join_all(calls).await.into_iter().map(Result::unwrap).collect()
}

#[tokio::test]
async fn a_busy_client_is_shed_while_another_is_served_and_then_recovers() {
    let (app, gate) = gated(&["--max-requests=8"]).await;
    let (busy, quiet) = (admin_of("busy", &app).await, admin_of("quiet", &app).await);
    let flood = at_the_gate(&busy, 20);
    until_answered(&flood, 16).await;

    let shed = busy.get("~/users").await.expect_problem(503, "overloaded");
    assert_eq!(shed.header("retry-after"), Some("1"));
    quiet.get("~/users").await.expect(200);
    app.user("quiet", "newcomer").await;
    app.anonymous().get("/readyz").await.expect(200);

    gate.passes.add_permits(4);
    assert_eq!(statuses(&replies(flood).await), [&[204; 4][..], &[503; 16]].concat());
    busy.get("~/users").await.expect(200);
}

#[tokio::test]
async fn a_client_that_fills_a_queue_neither_shuts_another_out_nor_makes_it_wait_for_all() {
    let (app, gate) = gated(&[]).await;
    let (busy, quiet) = (admin_of("busy", &app).await, admin_of("quiet", &app).await);
    let flood = at_the_gate(&busy, 20);
    until_answered(&flood, 11).await;
    let modest = at_the_gate(&quiet, 1);
    eventually(async || app.bus().loads().iter().any(|l| l.context == "gate" && l.queued == 9))
        .await;

    gate.passes.add_permits(10);
    assert_eq!(statuses(&replies(modest).await), [204]);
    assert_eq!(statuses(&replies(flood).await), [&[204; 9][..], &[503; 11]].concat());
    assert_eq!(gate.served.lock()[..4], ["busy", "busy", "quiet", "busy"]);
}

#[tokio::test]
async fn one_client_cannot_take_all_streams_and_a_closed_one_frees_its_place() {
    let (app, _) = gated(&["--max-streams=4"]).await;
    let (busy, quiet) = (admin_of("busy", &app).await, admin_of("quiet", &app).await);
    let open = [busy.get("~/events").events().await, busy.get("~/events").events().await];
    let third = || busy.get("~/events").header("accept", "text/event-stream");
    third().await.expect_problem(503, "too_many_streams");
    busy.get("~/events").await.expect(200);
    quiet.get("~/events").events().await;

    drop(open);
    let live = "GET /v1/clients/busy/events?live=true";
    eventually(async || Wire::ask(&app, &busy, live, "").await.status().await == 200).await;
}

#[tokio::test]
async fn the_spec_says_which_replies_count_as_streams() {
    let (app, _) = gated(&["--max-streams=1"]).await;
    let operator = app.operator();
    let _open = operator.get("~/callers").events().await;
    operator.get("~/callers?follow=true").await.expect_problem(503, "too_many_streams");
    operator.get("~/flood?live=false").await.expect_problem(503, "too_many_streams");
    operator.get("~/callers?follow=false").await.expect(200);
    operator.get("/metrics").await.expect(200);
}

/// Other systems have only one loopback address.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn one_source_cannot_take_all_connections() {
    let (app, _) = gated(&["--max-connections=9"]).await;
    let probe = async |source| {
        let mut wire = Wire::from(source, &app).await;
        wire.send("GET /healthz HTTP/1.1\r\nHost: ebl\r\n\r\n").await;
        (wire.status().await, wire)
    };
    let mut held = Vec::new();
    let refused = loop {
        match probe(2).await {
            (200, wire) => held.push(wire),
            (status, wire) => break (status, wire.rest().await),
        }
        assert!(held.len() <= 5);
    };
    assert!(refused.0 == 503 && refused.1.contains("too_many_connections"), "{refused:?}");
    assert_eq!(probe(3).await.0, 200);
    drop(held);
    eventually(async || probe(2).await.0 == 200).await;
}
