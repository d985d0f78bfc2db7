//! Eviction, passivation and what each way of saving keeps.

use super::*;

#[tokio::test(start_paused = true)]
async fn an_idle_processor_is_saved_and_evicted_and_comes_back_with_its_state() {
    let board = Board::default();
    let cx = board.start(board.squares::<SAVED_AT_THE_END>().idle_timeout(8 * SECOND));
    cx.call(visit("a1")).await.unwrap();
    pass(7 * SECOND).await;
    assert_eq!((load(&cx).0, board.shelf.writes.take()), (1, vec![]));
    pass(4 * SECOND).await;
    assert_eq!((load(&cx).0, board.shelf.writes.take()), (0, vec!["a1=1 in 0".into()]));
    assert_eq!(cx.saved_state("square", &Key::new(cx.client(), "a1")).await.unwrap(), Some(1));
    assert_eq!(cx.call(visit("a1")).await.unwrap(), 2);
    assert_eq!(board.lives.take(), ["init a1", "terminate a1", "init a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_processor_can_ask_for_its_own_eviction() {
    let board = Board::default();
    let cx = board.start(board.squares::<SAVED_AT_THE_END>());
    cx.call(visit_and("a1", Then::Finish)).await.unwrap();
    assert_eq!(load(&cx).0, 0);
    assert_eq!(cx.call(visit("a1")).await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_races_an_eviction_waits_for_it() {
    let (mut board, gate) = (Board::default(), Gate::new());
    board.shelf.gate = Some(gate.clone());
    let cx = board.start(board.squares::<SAVED_AT_THE_END>().idle_timeout(SECOND));
    cx.call(visit("a1")).await.unwrap();
    pass(2 * SECOND).await;
    let racing = begin(&cx, visit("a1")).await;
    assert!(!racing.is_finished());
    gate.open();
    assert_eq!(racing.await.unwrap().unwrap(), 2);
    assert_eq!(board.lives.take(), ["init a1", "terminate a1", "init a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_finishes_the_messages_and_saves_every_processor() {
    let board = Board::default();
    let cx = board.start(board.squares::<SAVED_AT_THE_END>());
    for square in ["a1", "a1", "b2"] {
        cx.send(visit(square)).await.unwrap();
    }
    cx.bus().stop().await;
    assert_eq!(board.shelf.writes.take_sorted(), ["a1=2 in 0", "b2=1 in 0"]);
    assert_eq!(code(cx.call(visit("a1")).await), "stopping");
}

#[tokio::test(start_paused = true)]
async fn a_panic_loses_all_since_the_activation_or_only_the_message_in_hand() {
    let board = Board::default();
    let ways = [board.squares::<SAVED_AT_THE_END>(), board.squares::<SAVED_EACH_TIME>()];
    for (squares, visits) in ways.into_iter().zip([1, 2]) {
        let cx = board.start(squares);
        cx.call(visit("a1")).await.unwrap();
        assert_eq!(code(cx.call(visit_and("a1", Then::Panic)).await), "internal");
        assert_eq!(cx.call(visit("a1")).await.unwrap(), visits);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_cannot_be_saved_fails_and_leaves_no_trace() {
    let board = Board::default();
    let cx = board.start(board.squares::<SAVED_EACH_TIME>());
    cx.call(visit("a1")).await.unwrap();
    board.shelf.is_broken.store(true, Ordering::SeqCst);
    assert_eq!(code(cx.call(visit("a1")).await), "unavailable");
    board.shelf.is_broken.store(false, Ordering::SeqCst);
    assert_eq!(cx.call(visit("a1")).await.unwrap(), 2);
    cx.bus().stop().await;
    assert_eq!(board.shelf.writes.take(), ["a1=1 in 0", "a1=2 in 0"]);
}

#[tokio::test(start_paused = true)]
async fn a_processor_that_cannot_be_saved_is_not_evicted() {
    let board = Board::default();
    let cx = board.start(board.squares::<SAVED_AT_THE_END>().idle_timeout(SECOND));
    board.shelf.is_broken.store(true, Ordering::SeqCst);
    cx.call(visit("a1")).await.unwrap();
    pass(5 * SECOND).await;
    assert_eq!(load(&cx).0, 1);
    board.shelf.is_broken.store(false, Ordering::SeqCst);
    pass(SECOND).await;
    assert_eq!((load(&cx).0, board.shelf.writes.take()), (0, vec!["a1=1 in 0".into()]));
}
