//! How a pool starts, feeds, replaces and ends its workers.

use std::sync::atomic::Ordering;
use std::time::Duration;

use ebl_bus::{Client, Context, Result, Workers};
use tokio::task::JoinHandle;

use crate::probe::*;

/// Has `count` workers start, and leaves them idle in the order of their numbers.
async fn warm_up(cx: &Context, count: usize) {
    let gate = Gate::new();
    for _ in 0..count {
        begin(cx, wait_at(&gate)).await;
    }
    gate.open();
    settle().await;
}

async fn workers_of_calls(cx: &Context, count: usize) -> Vec<usize> {
    let mut workers = Vec::new();
    for _ in 0..count {
        workers.push(cx.call(nothing()).await.unwrap());
    }
    workers
}

/// Sends `message` to the first probe from a handler of the second.
async fn begin_nested(cx: &Context, message: Run) -> JoinHandle<Result<usize>> {
    begin(cx, Run::<1>::script(async |cx| cx.call(message).await.map(drop))).await
}

#[tokio::test(start_paused = true)]
async fn workers_start_only_on_demand_and_up_to_the_maximum() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.pool(3)]);
    settle().await;
    assert_eq!(load(&cx), (0, 0, 0));
    assert_eq!(workers_of_calls(&cx, 3).await, [0, 0, 0]);
    for _ in 0..5 {
        begin(&cx, wait_at(&gate)).await;
    }
    assert_eq!(load(&cx), (3, 3, 2));
    assert_eq!(lab.lives.take(), ["init 0", "init 1", "init 2"]);
}

#[tokio::test(start_paused = true)]
async fn messages_go_round_robin_and_pass_over_a_busy_worker() {
    let lab = Lab::default();
    let cx = lab.start([lab.pool(3)]);
    warm_up(&cx, 3).await;
    assert_eq!(workers_of_calls(&cx, 6).await, [0, 1, 2, 0, 1, 2]);
    begin(&cx, wait_at(&Gate::new())).await;
    assert_eq!(workers_of_calls(&cx, 4).await, [1, 2, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_one_message_and_those_that_waited_get_a_new_worker() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.single()]);
    let held = gate.clone();
    let doomed = run(async move |_| {
        held.pass().await;
        panic!("a secret")
    });
    let (doomed, waiting) = (begin(&cx, doomed).await, begin(&cx, nothing()).await);
    gate.open();
    let error = doomed.await.unwrap().unwrap_err();
    assert_eq!(error.code(), "internal");
    assert!(!error.detail().contains("secret") && format!("{error:#}").contains("secret"));
    assert_eq!(waiting.await.unwrap().unwrap(), 1);
    assert_eq!(lab.lives.take(), ["init 0", "init 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_costs_only_its_own_worker_which_is_not_replaced_until_needed() {
    let lab = Lab::default();
    let cx = lab.start([lab.pool(3)]);
    warm_up(&cx, 3).await;
    assert_eq!(code(cx.call(run(async |_| panic!("at once"))).await), "internal");
    assert_eq!(workers_of_calls(&cx, 4).await, [1, 2, 1, 2]);
    assert_eq!(load(&cx), (2, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_failing_init_is_reported_and_tried_again_after_growing_pauses() {
    let lab = Lab::default();
    let cx = lab.start([lab.pool(4)]);
    lab.init_fails.store(true, Ordering::SeqCst);
    for pause in [100, 200, 400].map(Duration::from_millis) {
        for _ in 0..50 {
            let error = cx.call(nothing()).await.unwrap_err();
            assert_eq!((error.code(), error.retry_after()), ("unavailable", Some(pause)));
        }
        pass(pause).await;
        assert_eq!((lab.lives.take().len(), load(&cx)), (1, (0, 0, 0)));
    }
    lab.init_fails.store(false, Ordering::SeqCst);
    cx.call(nothing()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn while_no_worker_can_start_messages_wait_for_those_that_live() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.pool(2)]);
    begin(&cx, wait_at(&gate)).await;
    lab.init_fails.store(true, Ordering::SeqCst);
    assert_eq!(code(cx.call(nothing()).await), "unavailable");
    let waiting = begin(&cx, nothing()).await;
    gate.open();
    assert_eq!(waiting.await.unwrap().unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_panicking_factory_is_a_failed_start() {
    let cx = Lab::default().start([Workers::single(|| -> Probe { panic!("no parts") })]);
    assert_eq!(code(cx.call(nothing()).await), "unavailable");
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_opts_out_terminates_and_is_replaced_on_demand() {
    let lab = Lab::default();
    let cx = lab.start([lab.pool(2)]);
    assert_eq!(cx.call(last()).await.unwrap(), 0);
    assert_eq!(load(&cx), (0, 0, 0));
    assert_eq!(cx.call(nothing()).await.unwrap(), 1);
    assert_eq!(lab.lives.take(), ["init 0", "terminate 0", "init 1"]);
}

#[tokio::test(start_paused = true)]
async fn each_worker_ends_after_its_own_idle_time() {
    let lab = Lab::default();
    let cx = lab.start([lab.pool(2).idle_timeout(10 * SECOND)]);
    warm_up(&cx, 2).await;
    lab.lives.take();
    pass(6 * SECOND).await;
    assert_eq!(cx.call(nothing()).await.unwrap(), 0);
    pass(6 * SECOND).await;
    assert_eq!(lab.lives.take(), ["terminate 1"]);
    pass(6 * SECOND).await;
    assert_eq!((lab.lives.take(), load(&cx)), (vec!["terminate 0".into()], (0, 0, 0)));
    assert_eq!(cx.call(nothing()).await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_refuses_and_recovers() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.pool(1).queue(2)]);
    for message in [wait_at(&gate), note("a"), note("b")] {
        cx.send(message).await.unwrap();
    }
    assert_eq!(code(cx.send(note("refused")).await), "overloaded");
    assert_eq!(code(cx.call(note("refused")).await), "overloaded");
    gate.open();
    settle().await;
    cx.call(note("c")).await.unwrap();
    assert_eq!(lab.journal.take(), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_to_a_full_pool_borrows_from_a_bounded_reserve() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.pool(1).reserve(1), Workers::pool(8, lab.probes::<1>())]);
    begin(&cx, wait_at(&gate)).await;
    let borrower = begin_nested(&cx, wait_at(&gate)).await;
    assert_eq!(load(&cx), (2, 2, 0));
    assert_eq!(code(begin_nested(&cx, nothing()).await.await.unwrap()), "overloaded");
    gate.open();
    borrower.await.unwrap().unwrap();
    settle().await;
    assert_eq!(load(&cx), (1, 0, 0));
    assert!(lab.lives.take().contains(&"terminate 2".into()));
}

#[tokio::test(start_paused = true)]
async fn nested_calls_that_keep_a_pool_over_its_size_do_not_starve_its_queue() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.pool(1), Workers::pool(8, lab.probes::<1>())]);
    begin(&cx, wait_at(&gate)).await;
    cx.send(note("queued")).await.unwrap();
    begin_nested(&cx, wait_at(&Gate::new())).await;
    gate.open();
    settle().await;
    assert_eq!(lab.journal.take(), ["queued"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_gets_a_worker_while_another_holds_them_all() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.pool(2)]);
    let [busy, second, third] = ["a", "b", "c"].map(|uid| cx.in_client(Client::new(uid, uid)));
    for _ in 0..4 {
        begin(&busy, wait_at(&Gate::new())).await;
    }
    begin(&second, wait_at(&gate)).await;
    assert_eq!(load(&cx), (3, 3, 2));

    // Half of the reserve is lent, and goes next to those who have no worker.
    third.send(note("third")).await.unwrap();
    second.send(note("second")).await.unwrap();
    settle().await;
    assert_eq!(load(&cx), (3, 3, 4));
    gate.open();
    settle().await;
    assert_eq!(lab.journal.take(), ["third", "second"]);
    assert_eq!(load(&cx), (2, 2, 2));
}

#[tokio::test(start_paused = true)]
async fn each_call_in_the_queue_ends_at_its_own_deadline_also_once_it_runs() {
    let (lab, first, second) = (Lab::default(), Gate::new(), Gate::new());
    let cx = lab.start([lab.single()]);
    begin(&cx, wait_at(&first)).await;
    let mut calls = Vec::new();
    for seconds in [9, 2, 5, 20] {
        calls.push(begin(&cx.with_timeout(seconds * SECOND), wait_at(&second)).await);
    }
    let ended = || Vec::from_iter(calls.iter().map(JoinHandle::is_finished));
    pass(3 * SECOND).await;
    assert_eq!((ended(), load(&cx).2), (vec![false, true, false, false], 3));
    pass(3 * SECOND).await;
    assert_eq!(ended(), [false, true, true, false]);
    first.open();
    pass(4 * SECOND).await;
    assert_eq!((ended(), load(&cx)), (vec![true, true, true, false], (1, 1, 1)));
    second.open();
    let outcomes = futures_util::future::try_join_all(calls).await.unwrap();
    let late = "deadline_exceeded";
    assert_eq!(Vec::from_iter(outcomes.into_iter().map(code)), [late, late, late, "ok"]);
}
