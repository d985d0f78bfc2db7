//! Many who miss one key of a cache at the same time.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ebl_bus::{Bus, Context, Error, Result};
use ebl_store::{Cache, SledOptions, Storage, Stored, Vault};
use futures_util::future::{join_all, pending, poll_immediate};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

const WORK: Duration = Duration::from_millis(100);

fn context() -> (Context, TempDir) {
    let (folder, vault) =
        (TempDir::new().unwrap(), Vault::new(&Vault::generate_key().unwrap()).unwrap());
    let storage = Storage::open(folder.path(), vault, &SledOptions::default()).unwrap();
    (storage.attach(Bus::builder()).build().unwrap().context(), folder)
}

/// How often ten callers did the work, and how many times its length they took on the paused clock.
async fn crowd(outcome: fn(&Context) -> Result<u8>) -> (usize, u128) {
    let ((cx, _folder), cache, runs) = (context(), Cache::new(1 << 20), AtomicUsize::new(0));
    let work = async |cx: Context| {
        runs.fetch_add(1, Relaxed);
        let outcome = outcome(&cx);
        sleep(WORK).await;
        outcome
    };
    let started = Instant::now();
    for got in join_all((0..10).map(|_| cache.get("key", &cx, &work))).await {
        assert_eq!(got.ok().as_deref(), outcome(&cx).ok().as_ref());
    }
    (runs.into_inner(), started.elapsed().as_millis() / WORK.as_millis())
}

#[tokio::test(start_paused = true)]
async fn a_crowd_does_the_work_once_and_never_one_at_a_time() {
    assert_eq!(crowd(|_| Ok(7)).await, (1, 1));
    assert_eq!(crowd(|_| Err(Error::not_found("no"))).await, (10, 2));
    let never_kept = |cx: &Context| {
        cx.cache_at_most(Duration::ZERO);
        Ok(7)
    };
    assert_eq!(crowd(never_kept).await, (10, 1));
}

#[tokio::test(start_paused = true)]
async fn one_who_stands_still_or_gives_up_does_not_stop_the_others() {
    let ((cx, _folder), cache) = (context(), Cache::new(1 << 20));
    for (key, gives_up, seconds) in [("a", false, 2), ("b", true, 0)] {
        let mut first = Box::pin(cache.get(key, &cx, |_| pending()));
        assert!(poll_immediate(&mut first).await.is_none());
        let (_first, started) = ((!gives_up).then_some(first), Instant::now());
        assert_eq!(*cache.get(key, &cx, async |_| Ok(7)).await.unwrap(), 7);
        assert_eq!(started.elapsed().as_secs(), seconds);
    }
}
