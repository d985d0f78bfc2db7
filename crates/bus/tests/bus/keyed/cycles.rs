//! Key sources and output cycles.

use super::*;

#[tokio::test(start_paused = true)]
async fn with_no_message_sent_one_output_cycle_reports_64_squares() {
    let board = Board::default();
    let _cx = board.start(board.squares::<LISTED>());
    pass(11 * SECOND).await;
    assert_eq!(board.reported(), Vec::from_iter(0..64));
}

#[tokio::test(start_paused = true)]
async fn messages_are_answered_while_the_key_source_blocks_and_no_key_is_activated_twice() {
    let (board, gate) = (Board::default(), Gate::new());
    let bus = board.builder(board.squares::<LISTED>()).share(Halfway(gate.clone()));
    let cx = bus.start().unwrap().context();
    settle().await;
    assert_eq!(load(&cx).0, 32);
    for square in ["5", "50"] {
        assert_eq!(cx.call(visit(square)).await.unwrap(), 1);
    }
    gate.open();
    settle().await;
    assert_eq!((load(&cx).0, board.lives.take().len()), (64, 64));
    assert_eq!(cx.call(visit("50")).await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_processor_holds_up_no_cycle_and_catches_up_with_one() {
    let (board, gate) = (Board::default(), Gate::new());
    let cx = board.start(board.squares::<LISTED>());
    begin(&cx, visit_and("0", Then::Wait(gate.clone()))).await;
    pass(35 * SECOND).await;
    assert_eq!(board.reported().len(), 3 * 63);
    gate.open();
    settle().await;
    assert_eq!(board.reported(), [0]);
}

#[tokio::test(start_paused = true)]
async fn output_cycles_do_not_keep_a_processor_alive() {
    let board = Board::default();
    let cx = board.start(board.squares::<LISTED>().idle_timeout(20 * SECOND));
    pass(15 * SECOND).await;
    cx.call(visit("7")).await.unwrap();
    pass(12 * SECOND).await;
    board.reported();
    pass(4 * SECOND).await;
    assert_eq!(board.reported(), [7]);
}
