//! A normal stop.

use ebl_bus::Workers;

use crate::probe::*;

#[tokio::test(start_paused = true)]
async fn a_stop_finishes_all_messages_and_then_reaches_every_worker() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.pool(2)]);
    let relay = run(async |cx| cx.send(note("sent on")).await);
    for message in [wait_at(&gate), wait_at(&gate), note("queued"), relay] {
        cx.send(message).await.unwrap();
    }
    let bus = cx.bus().clone();
    let stop = tokio::spawn(async move { bus.stop().await });
    pass(100 * SECOND).await;
    assert_eq!(code(cx.call(note("too late")).await), "stopping");
    assert_eq!(lab.lives.take(), ["init 0", "init 1"]);

    gate.open();
    stop.await.unwrap();
    assert_eq!(lab.journal.take(), ["queued", "sent on"]);
    assert_eq!(lab.lives.take_sorted(), ["terminate 0", "terminate 1"]);
    assert_eq!(load(&cx), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_terminating_worker_can_call_a_service_that_was_added_before_it() {
    let lab = Lab::default();
    let cx = lab.start([lab.single(), Workers::single(lab.probes::<1>())]);
    cx.call(Run::<1>::default()).await.unwrap();
    *lab.farewell.lock() = Some(note("farewell"));
    cx.bus().stop().await;
    assert_eq!(lab.journal.take(), ["farewell", "ok"]);
    assert_eq!(lab.lives.take(), ["init 0", "init 1", "terminate 0", "terminate 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_second_stop_does_nothing() {
    let lab = Lab::default();
    let cx = lab.start([lab.single()]);
    cx.call(nothing()).await.unwrap();
    cx.bus().stop().await;
    cx.bus().stop().await;
    assert_eq!(lab.lives.take(), ["init 0", "terminate 0"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_gives_up_on_a_stuck_handler_still_ends_the_idle_workers() {
    let (lab, gate) = (Lab::default(), Gate::new());
    let cx = lab.start([lab.pool(2)]);
    cx.send(wait_at(&gate)).await.unwrap();
    cx.call(nothing()).await.unwrap();
    assert!(!cx.bus().stop_within(20 * SECOND).await);
    assert_eq!(lab.lives.take().iter().filter(|life| life.starts_with("terminate")).count(), 1);
}
