//! Keys that come to this node and leave it.

use std::ops::Range;

use ebl_bus::Ownership;

use super::*;

/// The squares that are this node's, and the epoch.
#[derive(Clone)]
struct Lease(Arc<Mutex<(Range<u32>, u64)>>);

struct Fence(u64);

impl Ownership for Lease {
    fn epoch(&self, _: &'static str, key: &Key) -> Option<u64> {
        let (squares, epoch) = &*self.0.lock();
        squares.contains(&key.name().parse().ok()?).then_some(*epoch)
    }

    fn fence(&self, cx: Context, _: &Key, epoch: u64) -> Result<Context> {
        Ok(cx.with_baggage(Fence(epoch)))
    }
}

fn start(board: &Board, squares: Range<u32>) -> (Context, Lease) {
    let lease = Lease(Arc::new(Mutex::new((squares, 1))));
    let bus = board.builder(board.squares::<LISTED>()).ownership(lease.clone());
    (bus.start().unwrap().context(), lease)
}

#[tokio::test(start_paused = true)]
async fn another_nodes_keys_are_skipped_and_refused_until_they_come_here() {
    let board = Board::default();
    let (cx, lease) = start(&board, 0..8);
    pass(11 * SECOND).await;
    assert_eq!(board.reported(), Vec::from_iter(0..8));
    assert_eq!(code(cx.call(visit("8")).await), "not_owner");

    lease.0.lock().0 = 4..16;
    cx.bus().rebalance().await;
    pass(10 * SECOND).await;
    assert_eq!(board.reported(), Vec::from_iter(4..16));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_leaves_is_drained_and_saved_under_its_epoch() {
    let (board, gate) = (Board::default(), Gate::new());
    let (cx, lease) = start(&board, 0..1);
    begin(&cx, visit_and("0", Then::Wait(gate.clone()))).await;
    let waiting = begin(&cx, visit("0")).await;

    lease.0.lock().0 = 0..0;
    let bus = cx.bus().clone();
    let rebalance = tokio::spawn(async move { bus.rebalance().await });
    settle().await;
    assert!(!rebalance.is_finished());
    gate.open();
    rebalance.await.unwrap();
    assert_eq!(waiting.await.unwrap().unwrap(), 2);
    assert_eq!((load(&cx).0, board.shelf.writes.take()), (0, vec!["0=2 in 1".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_has_been_elsewhere_starts_from_what_was_saved_there() {
    let board = Board::default();
    let (cx, lease) = start(&board, 0..1);
    cx.call(visit("0")).await.unwrap();
    board.shelf.states.lock().insert(Key::new(cx.client(), 0), "40".into());
    lease.0.lock().1 = 3;
    assert_eq!(cx.call(visit("0")).await.unwrap(), 41);
    cx.bus().stop().await;
    assert_eq!(board.shelf.writes.take(), ["0=41 in 3"]);
}

/// Notes the fence of each context that it is given.
struct Witness(Journal);

impl Witness {
    fn note(&self, what: &str, cx: &Context) {
        self.0.note(format!("{what} in {}", cx.baggage::<Fence>().map_or(0, |fence| fence.0)));
    }

    async fn output(&mut self, _: Timestamp, cx: &Context) -> Result<()> {
        self.note("output", cx);
        Ok(())
    }
}

impl Service for Witness {
    const CONTEXT: &str = "board";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.keyed_by(|visit: &Visit| visit.square.clone()).handle();
        manifest.every(10 * SECOND, Self::output);
    }

    async fn init(&mut self, cx: &Context) -> Result<()> {
        self.note("init", cx);
        Ok(())
    }

    async fn terminate(&mut self, cx: &Context) {
        self.note("terminate", cx);
    }
}

impl Handle<Visit> for Witness {
    async fn handle(&mut self, _: Visit, cx: &Context) -> Result<u32> {
        self.note("message", cx);
        Ok(0)
    }
}

#[tokio::test(start_paused = true)]
async fn all_that_a_processor_does_is_fenced_by_the_epoch_of_its_activation() {
    let (board, lease) = (Board::default(), Lease(Arc::new(Mutex::new((0..1, 7)))));
    let lives = board.lives.clone();
    let bus = board.builder(Workers::keyed(1, move |_| Witness(lives.clone())));
    let cx = bus.ownership(lease.clone()).start().unwrap().context();
    cx.call(visit("0")).await.unwrap();
    pass(11 * SECOND).await;
    *lease.0.lock() = (0..0, 8);
    cx.bus().rebalance().await;
    assert_eq!(board.lives.take(), ["init in 7", "message in 7", "output in 7", "terminate in 7"]);
}
