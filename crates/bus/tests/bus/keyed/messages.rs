//! Activation, order and limits.

use ebl_bus::{Address, Event, Pattern, StartError};

use super::*;

#[tokio::test(start_paused = true)]
async fn the_first_message_for_a_key_activates_its_one_processor() {
    let board = Board::default();
    let cx = board.start(board.squares::<PLAIN>());
    for (square, visits) in [("a1", 1), ("b2", 1), ("a1", 2)] {
        assert_eq!(cx.call(visit(square)).await.unwrap(), visits);
    }
    assert_eq!(board.lives.take(), ["init a1", "init b2"]);
    let elsewhere = cx.in_client(Client::new("acme", "uid-1"));
    assert_eq!(elsewhere.call(visit("a1")).await.unwrap(), 1);
    assert_eq!(cx.bus().live_keys("board").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn one_key_keeps_order_while_others_run_beside_it() {
    let (board, gate) = (Board::default(), Gate::new());
    let cx = board.start(board.squares::<PLAIN>());
    let first = begin(&cx, visit_and("a1", Then::Wait(gate.clone()))).await;
    let (second, third) = (begin(&cx, visit("a1")).await, begin(&cx, visit("a1")).await);
    assert_eq!(cx.call(visit("b2")).await.unwrap(), 1);
    assert_eq!(load(&cx), (2, 1, 2));
    gate.open();
    for (call, visits) in [first, second, third].into_iter().zip(1..) {
        assert_eq!(call.await.unwrap().unwrap(), visits);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_activation_leaves_no_processor() {
    let board = Board::default();
    let cx = board.start(board.squares::<PLAIN>());
    assert_eq!(code(cx.call(visit("off the board")).await), "not_found");
    assert_eq!(code(cx.call(visit(&"x".repeat(Key::MAX_LENGTH + 1))).await), "invalid");
    assert_eq!((load(&cx), board.lives.take()), ((0, 0, 0), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_refuses_only_its_own_key_and_a_full_service_only_new_keys() {
    let board = Board::default();
    let cx = board.start(board.squares::<PLAIN>().queue(1));
    cx.send(visit_and("0", Then::Wait(Gate::new()))).await.unwrap();
    cx.send(visit("0")).await.unwrap();
    assert_eq!(code(cx.send(visit("0")).await), "overloaded");
    for square in 1..64 {
        cx.call(visit(&square.to_string())).await.unwrap();
    }
    assert_eq!(code(cx.call(visit("64")).await), "overloaded");
    assert_eq!(cx.call(visit("1")).await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_fills_the_service_leaves_others_a_small_share_of_a_bounded_reserve() {
    let board = Board::default();
    let cx = board.start(board.squares::<PLAIN>());
    for square in 0..64 {
        cx.call(visit(&square.to_string())).await.unwrap();
    }
    let other = |number: u32| cx.in_client(Client::new("other", format!("uid-{number}")));
    for number in 0..16 {
        assert_eq!(code(other(number).call(visit("a1")).await), "ok");
        assert_eq!(code(other(number).call(visit("b2")).await), "overloaded");
    }
    assert_eq!(code(other(16).call(visit("a1")).await), "overloaded");

    other(0).call(visit_and("a1", Then::Finish)).await.unwrap();
    assert_eq!(code(cx.call(visit("64")).await), "overloaded");
    assert_eq!(code(other(0).call(visit("b2")).await), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_processor_can_call_another_key_but_not_its_own() {
    let board = Board::default();
    let cx = board.start(board.squares::<PLAIN>());
    assert_eq!(code(cx.call(visit_and("a1", Then::Visit("b2"))).await), "ok");
    assert_eq!(code(cx.call(visit_and("a1", Then::Visit("a1"))).await), "call_cycle");
}

struct Tally(String, u32);

impl Service for Tally {
    const CONTEXT: &str = "tally";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .keyed_by(|event: &Event| event.address.context().to_owned())
            .subscribe(Pattern::ALL, Self::count);
    }
}

impl Tally {
    async fn count(&mut self, _: Event, cx: &Context) -> Result<()> {
        self.1 += 1;
        Journal::of(cx).note(format!("{} {}", self.0, self.1));
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_to_events_can_be_keyed() {
    let lab = Lab::default();
    let cx = lab.start([Workers::keyed(8, |key| Tally(key.to_string(), 0))]);
    for address in ["user/created/user", "book/created/book", "user/deleted/user"] {
        cx.publish(&Event::new(Address::new(address), &cx)).unwrap();
    }
    settle().await;
    assert_eq!(lab.journal.take_sorted(), ["book 1", "user 1", "user 2"]);
}

#[tokio::test]
async fn a_service_that_does_not_suit_its_way_of_running_stops_the_start() {
    let refusal = |workers| Bus::builder().service(workers).build().err().unwrap();
    let probes = Lab::default().probes::<0>();
    assert!(matches!(refusal(Workers::keyed(1, move |_| probes())), StartError::MissingKey { .. }));
    let listed = || -> Square<LISTED> { unreachable!() };
    assert!(matches!(refusal(Workers::single(listed)), StartError::NotKeyed { .. }));
}
