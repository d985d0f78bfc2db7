//! Panics, evictions, cancelled callers, full queues and a stop, all at once and from a seed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{
    Bus, Client, Context, Handle, Key, Manifest, Operation, Result, Saving, Service, Spec, Workers,
};
use futures_util::FutureExt;
use futures_util::future::{FusedFuture, poll_immediate};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use utoipa::ToSchema;

use crate::keyed::Shelf;
use crate::probe::*;

const MESSAGES: u32 = 1500;
const ACCOUNTS: u8 = 6;

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
struct Post {
    number: u32,
    account: u8,
    millis: u64,
    panics: bool,
    finishes: bool,
}

impl Operation for Post {
    type Reply = u32;
    const SPEC: Spec = Spec::new("ledger/post/entry");
}

/// Each message that a handler began, in that order.
type Handled = Arc<Mutex<Vec<Post>>>;

#[derive(Default)]
struct Account {
    entries: Vec<u32>,
    is_finished: bool,
}

impl Service for Account {
    const CONTEXT: &str = "ledger";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.keyed_by(|post: &Post| post.account).handle();
        manifest.save_state("account", Saving::AfterEachMessage, |account| &mut account.entries);
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }
}

impl Handle<Post> for Account {
    async fn handle(&mut self, post: Post, cx: &Context) -> Result<u32> {
        cx.bus().shared::<Handled>()?.lock().push(post);
        self.entries.push(post.number);
        self.is_finished = post.finishes;
        // Two pools that call each other, and may well be full.
        let outcome = cx.call(rally(post.millis)).await;
        assert!(["ok", "overloaded"].contains(&&*code(outcome)));
        if post.panics {
            // Unlike `panic!`, this prints nothing.
            std::panic::resume_unwind(Box::new("a bad entry"));
        }
        Ok(post.number)
    }
}

fn rally(millis: u64) -> Run {
    let back = run(async move |_| {
        pass(Duration::from_millis(millis)).await;
        Ok(())
    });
    run(async |cx| {
        cx.call(Run::<1>::script(async |cx| cx.call(back).await.map(drop))).await.map(drop)
    })
}

/// Returns how each message ended for its sender.
async fn storm(bus: &Bus, seed: u64) -> BTreeMap<u32, String> {
    let (cx, mut random) = (bus.context(), fastrand::Rng::with_seed(seed));
    let (mut outcomes, mut calls, mut stop) =
        (BTreeMap::new(), JoinSet::new(), Box::pin(bus.stop().fuse()));
    for number in 0..MESSAGES {
        let post = Post {
            number,
            account: random.u8(..ACCOUNTS),
            millis: random.u64(..4),
            panics: random.u8(..20) == 0,
            finishes: random.u8(..20) == 0,
        };
        let cx = cx.clone();
        if random.u8(..4) == 0 {
            let outcome = cx.send(post).await;
            outcomes.insert(number, outcome.map_or_else(|e| e.code().into(), |()| "sent".into()));
        } else {
            // One poll has it accepted or refused, so the numbers are in the order of acceptance.
            let mut call = Box::pin(async move { code(cx.call(post).await) });
            match poll_immediate(tokio::task::unconstrained(&mut call)).await {
                Some(outcome) => _ = outcomes.insert(number, outcome),
                None if random.u8(..4) == 0 => _ = outcomes.insert(number, "cancelled".into()),
                None => _ = calls.spawn(async move { (number, call.await) }),
            }
        }
        if number == MESSAGES - 100 {
            poll_immediate(&mut stop).await;
        }
        if random.u8(..12) == 0 {
            pass(Duration::from_millis(random.u64(..12))).await;
        }
    }
    if !stop.is_terminated() {
        stop.await;
    }
    outcomes.extend(calls.join_all().await);
    outcomes
}

async fn every_accepted_message_is_handled_once_and_in_order(seed: u64) {
    let (lab, shelf, handled) = (Lab::default(), Shelf::default(), Handled::default());
    let accounts = Workers::keyed(usize::from(ACCOUNTS) - 1, |_| Account::default());
    let bus = Bus::builder()
        .share(handled.clone())
        .states(shelf)
        .service(lab.pool(2))
        .service(Workers::pool(2, lab.probes::<1>()))
        .service(accounts.queue(3).idle_timeout(Duration::from_millis(4)))
        .start()
        .unwrap();
    let outcomes = storm(&bus, seed).await;

    let kinds = BTreeSet::from_iter(outcomes.values().map(String::as_str));
    let expected = ["cancelled", "internal", "ok", "overloaded", "sent", "stopping"];
    assert_eq!(kinds, expected.into(), "seed {seed}");
    let handled = handled.lock().clone();
    let mut numbers = Vec::from_iter(handled.iter().map(|post| post.number));
    numbers.sort_unstable();
    let accepted = outcomes.iter().filter(|(_, o)| !["overloaded", "stopping"].contains(&&***o));
    assert_eq!(numbers, Vec::from_iter(accepted.map(|(number, _)| *number)), "seed {seed}");
    for post in &handled {
        assert_ne!(outcomes[&post.number], if post.panics { "ok" } else { "internal" });
    }
    for account in 0..ACCOUNTS {
        let posts = handled.iter().filter(|post| post.account == account);
        assert!(posts.clone().is_sorted_by_key(|post| post.number), "seed {seed}");
        let kept = Vec::from_iter(posts.filter(|post| !post.panics).map(|post| post.number));
        let key = Key::new(&Client::system(), account);
        assert_eq!(bus.context().saved_state("account", &key).await.unwrap(), Some(kept));
    }
    assert!(bus.loads().iter().all(|load| (load.workers, load.busy, load.queued) == (0, 0, 0)));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_lost_repeated_or_reordered() {
    for seed in 0..8 {
        every_accepted_message_is_handled_once_and_in_order(seed).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn nothing_is_lost_repeated_or_reordered_between_threads() {
    every_accepted_message_is_handled_once_and_in_order(8).await;
}

#[tokio::test(start_paused = true)]
async fn pools_that_call_each_other_keep_making_progress_when_all_are_busy() {
    let lab = Lab::default();
    let cx = lab.start([lab.pool(4), Workers::pool(2, lab.probes::<1>())]);
    let mut calls = JoinSet::new();
    for _ in 0..200 {
        let cx = cx.clone();
        calls.spawn(async move { code(cx.call(rally(10)).await) });
    }
    settle().await;
    assert_eq!(Vec::from_iter(cx.bus().loads().iter().map(|load| load.busy)), [4, 2]);
    assert_eq!(calls.join_all().await, ["ok"; 200]);
}
