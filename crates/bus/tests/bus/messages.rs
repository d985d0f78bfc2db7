//! Calls and sends: what they inherit, and how they fail.

use ebl_bus::{Address, Caller, CallerKind, Client, Context, Error, Output, Precondition, Workers};
use futures_util::FutureExt;
use serde_json::json;
use tokio::time::Instant;

use crate::probe::*;

#[tokio::test(start_paused = true)]
async fn a_call_returns_the_reply_or_the_error() {
    let lab = Lab::default();
    let cx = lab.start([lab.single()]);
    assert_eq!(cx.call(nothing()).await.unwrap(), 0);
    let refusal = run(async |_| Err(Error::conflict("taken").with_code("name_taken")));
    assert_eq!(code(cx.call(refusal).await), "name_taken");
    assert_eq!(cx.call(nothing()).await.unwrap(), 0, "an error costs no worker");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_address_fails_at_once() {
    let (cx, start) = (Lab::default().start([]), Instant::now());
    assert_eq!(code(cx.call(nothing()).await), "unknown_address");
    assert_eq!(code(cx.send(nothing()).await), "unknown_address");
    assert_eq!(Instant::now(), start);
}

#[tokio::test(start_paused = true)]
async fn sends_do_not_wait_and_reach_a_single_worker_in_order() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.single()]);
    cx.send(wait_at(&gate)).await.unwrap();
    for entry in ["a", "b", "c"] {
        cx.send(note(entry)).await.unwrap();
    }
    // Longer than a call may take: a sent message has no deadline.
    pass(100 * SECOND).await;
    assert!(lab.journal.take().is_empty());
    gate.open();
    settle().await;
    assert_eq!(lab.journal.take(), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_inherits_all_but_the_precondition() {
    let lab = Lab::default();
    let acme = Client::new("acme", "uid-1");
    let cx = lab.start([lab.pool(2)]).in_client(acme.clone()).with_request_id("r-1");
    let cx = cx.as_caller(Caller::new(CallerKind::User, "ann", acme)).with_timeout(SECOND);
    let deadline = cx.deadline();
    let inner = run(async move |cx| {
        assert_eq!((cx.client().id(), cx.caller().id(), cx.request_id()), ("acme", "ann", "r-1"));
        assert_eq!((cx.deadline(), cx.precondition()), (deadline, &Precondition::None));
        Ok(())
    });
    let outer = run(async |cx| {
        assert_eq!(cx.precondition(), &Precondition::Exists);
        cx.call(inner).await.map(drop)
    });
    cx.with_precondition(Precondition::Exists).call(outer).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_call_ends_at_its_deadline_and_the_handler_goes_on() {
    let (lab, start) = (Lab::default(), Instant::now());
    let cx = lab.start([lab.single()]);
    let slow = run(async |cx| {
        pass(40 * SECOND).await;
        Journal::of(&cx).note("done");
        Ok(())
    });
    assert_eq!(code(cx.call(slow).await), "deadline_exceeded");
    assert_eq!(start.elapsed(), 30 * SECOND);
    cx.call(note("next")).await.unwrap();
    assert_eq!(lab.journal.take(), ["done", "next"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_deadline_passes_in_the_queue_is_not_handled() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.single()]);
    cx.send(wait_at(&gate)).await.unwrap();
    assert_eq!(code(cx.with_timeout(SECOND).call(note("late")).await), "deadline_exceeded");
    gate.open();
    cx.call(note("in time")).await.unwrap();
    assert_eq!(lab.journal.take(), ["in time"]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_goes_away_does_not_stop_the_handler() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.single()]);
    let callers = [begin(&cx, wait_at(&gate)).await, begin(&cx, note("queued")).await];
    callers.iter().for_each(|caller| caller.abort());
    settle().await;
    assert_eq!(load(&cx), (1, 1, 1));
    gate.open();
    settle().await;
    assert_eq!((lab.journal.take(), load(&cx)), (vec!["queued".into()], (1, 0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_call_back_to_the_waiting_single_worker_fails_at_once() {
    let (lab, start) = (Lab::default(), Instant::now());
    let cx = lab.start([lab.single(), Workers::pool(2, lab.probes::<1>())]);
    let direct = run(async |cx| cx.call(nothing()).await.map(drop));
    assert_eq!(code(cx.call(direct).await), "call_cycle");
    let back = Run::<1>::script(async |cx| cx.call(nothing()).await.map(drop));
    assert_eq!(code(cx.call(run(async |cx| cx.call(back).await.map(drop))).await), "call_cycle");
    assert_eq!(Instant::now(), start);

    cx.call(run(async |cx| cx.send(note("sent to itself")).await)).await.unwrap();
    settle().await;
    assert_eq!(lab.journal.take(), ["sent to itself"]);
}

#[tokio::test(start_paused = true)]
async fn a_single_worker_that_calls_itself_while_it_ends_is_refused_at_once() {
    let lab = Lab::default();
    let cx = lab.start([lab.single().idle_timeout(SECOND)]);
    for message in [last(), nothing()] {
        *lab.farewell.lock() = Some(nothing());
        cx.call(message).await.unwrap();
        pass(2 * SECOND).await;
        assert_eq!(lab.journal.take(), ["call_cycle"]);
    }
}

#[tokio::test(start_paused = true)]
async fn two_single_workers_that_wait_for_each_other_are_freed_by_the_deadline() {
    let lab = Lab::default();
    let cx = lab.start([lab.single(), Workers::single(lab.probes::<1>())]);
    let first = run(async |cx| {
        settle().await;
        cx.call(Run::<1>::default()).await.map(drop)
    });
    let second = Run::<1>::script(async |cx| cx.call(nothing()).await.map(drop));
    let hurried = cx.with_timeout(SECOND);
    let (first, second) = tokio::join!(hurried.call(first), hurried.call(second));
    assert_eq!([code(first), code(second)], ["deadline_exceeded"; 2]);
    cx.call(nothing()).await.unwrap();
    cx.call(Run::<1>::default()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn endless_recursion_is_cut_short() {
    fn deeper() -> Run {
        run(|cx: Context| async move { cx.call(deeper()).await.map(drop) }.boxed())
    }
    let lab = Lab::default();
    assert_eq!(code(lab.start([lab.pool(100)]).call(deeper()).await), "call_cycle");
}

#[tokio::test(start_paused = true)]
async fn an_edge_calls_by_address_with_json() {
    let lab = Lab::default();
    let cx = lab.start([lab.single()]);
    let address = Address::new("probe/run/first");
    let call = |input| cx.call_json(&address, serde_json::from_value(input).unwrap(), None);
    let output = call(json!({ "is_last": false })).await.unwrap().encode().unwrap();
    assert!(matches!(output, Output::Json { body, .. } if body == b"0"));
    assert_eq!(code(call(json!({ "is_lost": false })).await), "unknown_field");
    let error = call(json!({ "is_last": 1 })).await.err().unwrap();
    assert_eq!(error.detail(), "`is_last` must be true or false");
}
