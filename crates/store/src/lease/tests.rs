//! Two nodes on one store. Where time is paused, their beats are made by hand.

use ebl_bus::{Address, Bus, Event, Manifest, Service, Workers};
use futures_util::FutureExt;
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio::time::advance;

use super::heartbeat::{SILENCE, TERM};
use super::*;
use crate::Storage;
use crate::keys::Key;
use crate::kv::sled::SledStore;
use crate::kv::{Cell, Cells, Counters, Range, Snapshot};
use crate::{SledOptions, Stored, Vault};
use futures_util::future::BoxFuture;

/// sled, passing for a store that is shared.
struct Shared(SledStore);

impl Store for Shared {
    fn is_shared(&self) -> bool {
        true
    }

    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        self.0.get(key)
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        self.0.range(range)
    }

    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        self.0.commit(commit)
    }

    fn last_event(&self) -> watch::Receiver<u64> {
        self.0.last_event()
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        self.0.snapshot()
    }

    fn load(&self, cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>> {
        self.0.load(cells, counters)
    }
}

struct Member(Context);

impl Member {
    fn node(&self) -> &Arc<Node> {
        &self.0.storage().unwrap().leases().node
    }

    async fn take(&self, name: &str) -> Option<Lease> {
        self.node().take([name.into()].into()).await.unwrap().pop()
    }

    async fn beat(&self) {
        self.node().beat(&mut *self.node().detector.lock().await).await.unwrap();
    }

    async fn write_under(&self, lease: &Lease) -> Result<()> {
        let touch = async |tx: crate::Tx| {
            tx.touch("anything");
            Ok(())
        };
        lease.fence(&self.0)?.transact(touch).await.map(drop)
    }
}

fn shared_storage() -> (Storage, TempDir) {
    let folder = TempDir::new().unwrap();
    let store = Shared(SledStore::open(folder.path(), &SledOptions::default()).unwrap());
    let storage =
        Storage::over(Arc::new(store), Vault::new(&Vault::generate_key().unwrap()).unwrap());
    (storage, folder)
}

fn two_members() -> ([Member; 2], TempDir) {
    let (storage, folder) = shared_storage();
    ([(); 2].map(|()| Member(storage.attach(Bus::builder()).build().unwrap().context())), folder)
}

#[tokio::test(start_paused = true)]
async fn a_lease_has_one_holder_for_as_long_as_that_one_beats() {
    let ([ada, bob], _folder) = two_members();
    let lease = ada.take("a").await.unwrap();
    for _ in 0..5 {
        advance(TERM / 2).await;
        ada.beat().await;
        bob.beat().await;
        assert!(bob.take("a").await.is_none() && ada.take("a").await.is_none());
    }
    assert!(lease.is_held() && lease.lost().now_or_never().is_none());
    ada.write_under(&lease).await.unwrap();
    let roster = bob.node().roster.borrow().clone();
    assert_eq!((roster.holder("a"), roster.nodes().count()), (Some(&*ada.node().id), 2));
}

#[tokio::test(start_paused = true)]
async fn a_paused_holder_lets_go_before_another_takes_over_and_cannot_write_after() {
    let ([ada, bob], _folder) = two_members();
    let old = ada.take("a").await.unwrap();
    bob.beat().await;

    advance(TERM).await;
    bob.beat().await;
    assert!(old.lost().now_or_never().is_some());
    assert!(bob.take("a").await.is_none());

    advance(SILENCE - TERM).await;
    bob.beat().await;
    let new = bob.take("a").await.unwrap();
    assert!(new.epoch() > old.epoch());
    assert_eq!(ada.write_under(&old).await.unwrap_err().code(), "lease_lost");

    // Joining again brings nothing back, and takes nothing away.
    let _other = ada.take("b").await.unwrap();
    assert!(!old.is_held());
    drop(old);
    ada.beat().await;
    bob.write_under(&new).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_lapsed_unnoticed_is_taken_anew_under_a_new_epoch() {
    let ([ada, _], _folder) = two_members();
    let old = ada.take("a").await.unwrap();
    advance(TERM).await;
    let new = ada.take("a").await.unwrap();
    assert_eq!(ada.write_under(&old).await.unwrap_err().code(), "lease_lost");
    drop(old);
    ada.beat().await;
    ada.write_under(&new).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn what_is_dropped_or_left_is_free_without_a_wait() {
    let ([ada, bob], _folder) = two_members();
    let (dropped, kept) = (ada.take("a").await.unwrap(), ada.take("b").await.unwrap());
    drop(dropped);
    ada.beat().await;
    assert!(bob.take("a").await.is_some() && bob.take("b").await.is_none());

    ada.node().leave().await.unwrap();
    assert!(!kept.is_held() && bob.take("b").await.is_some());
    bob.beat().await;
    assert_eq!(bob.node().roster.borrow().nodes().count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_alone_writes_no_lease_and_loses_none() {
    let folder = TempDir::new().unwrap();
    let store = Arc::new(SledStore::open(folder.path(), &SledOptions::default()).unwrap());
    let leases = Leases::new(store.clone());
    let lease = leases.wait_for("a").await.unwrap();
    advance(SILENCE * 10).await;
    assert!(lease.is_held() && leases.take(["a".into()]).await.unwrap().is_empty());
    assert_eq!(store.range(&Range::of(Key::default())).await.unwrap(), []);
}

const RANG: Address = Address::new("chores/rang/beat_now");

/// Tells of each chore: its kind, and the context that it was done in.
struct Chores(mpsc::UnboundedSender<(&'static str, Context)>);

impl Service for Chores {
    const CONTEXT: &str = "chores";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.every(Duration::from_millis(20), Self::tick).subscribe_durably(RANG, Self::hear);
    }
}

impl Chores {
    async fn tick(&mut self, _: jiff::Timestamp, cx: &Context) -> Result<()> {
        self.0.send(("tick", cx.clone())).map_err(|_| ebl_bus::Error::unavailable("it is over"))
    }

    async fn hear(&mut self, _: Event, cx: &Context) -> Result<()> {
        self.0.send(("event", cx.clone())).map_err(|_| ebl_bus::Error::unavailable("it is over"))
    }
}

#[tokio::test]
async fn scheduled_work_and_durable_subscribers_follow_the_duty_and_are_fenced_by_it() {
    let (storage, _folder) = shared_storage();
    let start = || {
        let (tell, told) = mpsc::unbounded_channel();
        let chores = Workers::single(move || Chores(tell.clone()));
        (storage.attach(Bus::builder()).service(chores).start().unwrap(), told)
    };
    let ring = async |cx: &Context| cx.transact(async |tx| tx.log(Event::new(RANG, cx))).await;
    let next = async |kind, told: &mut mpsc::UnboundedReceiver<(&str, Context)>| loop {
        if let Some((_, cx)) = told.recv().await.filter(|(told, _)| *told == kind) {
            return cx;
        }
    };
    // It does not run the service, so it must not take that duty.
    let bystander = storage.attach(Bus::builder()).start().unwrap();
    let (first, mut told_by_first) = start();
    let ticked = next("tick", &mut told_by_first).await;
    let (second, mut told_by_second) = start();
    let leases = second.shared::<Storage>().unwrap().leases();
    leases.roster().wait_for(|roster| roster.nodes().count() == 3).await.unwrap();

    ring(&second.context()).await.unwrap();
    let heard = next("event", &mut told_by_first).await;
    for _ in 0..5 {
        next("tick", &mut told_by_first).await;
    }
    assert!(told_by_second.is_empty());

    first.shared::<Storage>().unwrap().leases().leave().await;
    ring(&bystander.context()).await.unwrap();
    next("event", &mut told_by_second).await;
    next("tick", &mut told_by_second).await;
    for outdated in [ticked, heard] {
        assert_eq!(ring(&outdated).await.unwrap_err().code(), "lease_lost");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fence_holds_on_another_node_and_for_commits_that_are_held_back() {
    let ([ada, bob], _folder) = two_members();
    let (outer, inner) = (ada.take("a").await.unwrap(), ada.take("b").await.unwrap());
    let fence = Fence::of(&inner.fence(&outer.fence(&ada.0).unwrap()).unwrap());
    let write = async |cx: &Context| {
        let touch = async |tx: crate::Tx| {
            tx.touch("anything");
            Ok(())
        };
        fence.clone().apply(cx)?.transact(touch).await
    };
    let write_held_back = async || {
        let (deferred, cx) = crate::Deferred::begin(&bob.0).unwrap();
        write(&cx).await.unwrap();
        deferred.commit().await.unwrap()
    };
    write(&bob.0).await.unwrap();
    assert!(write_held_back().await.is_some());

    drop(outer);
    ada.beat().await;
    assert_eq!(write(&bob.0).await.unwrap_err().code(), "lease_lost");
    assert!(write_held_back().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_fence_holds_under_a_scope_and_a_cache() {
    let ([ada, _], _folder) = two_members();
    let lease = ada.take("a").await.unwrap();
    let fenced = lease.fence(&ada.0).unwrap();
    let touch = async |cx: Context| {
        let touch = async |tx: crate::Tx| {
            tx.touch("anything");
            Ok(())
        };
        cx.transact(touch).await.map(drop)
    };
    let attempts = async || {
        let cache = || crate::Cache::new(1 << 20);
        [
            fenced.dry_run(async |cx| Fence::check(&cx).await).await,
            fenced.atomically(touch).await.map(drop),
            cache().get((), &fenced, touch).await.map(drop),
            cache().get((), &fenced, async |cx| Fence::check(&cx).await).await.map(drop),
        ]
    };
    attempts().await.into_iter().for_each(Result::unwrap);
    drop(lease);
    ada.beat().await;
    for outcome in attempts().await {
        assert_eq!(outcome.unwrap_err().code(), "lease_lost");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fence_is_checked_without_a_commit() {
    let ([ada, _], _folder) = two_members();
    let lease = ada.take("a").await.unwrap();
    let fenced = lease.fence(&ada.0).unwrap();
    let held_back = lease.fence(&crate::Deferred::begin(&ada.0).unwrap().1).unwrap();
    for cx in [&fenced, &held_back] {
        Fence::check(cx).await.unwrap();
    }
    drop(lease);
    ada.beat().await;
    for cx in [&fenced, &held_back] {
        assert_eq!(Fence::check(cx).await.unwrap_err().code(), "lease_lost");
    }
    Fence::check(&ada.0).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_node_is_a_peer_once_it_has_written_after_this_one_joined() {
    let ([ada, bob], _folder) = two_members();
    let is_peer = async |id| bob.0.storage().unwrap().leases().is_peer(id).await.unwrap();
    ada.beat().await;
    bob.beat().await;
    assert!(is_peer(&bob.node().id).await && !is_peer("node_elsewhere").await);
    // So far its row could be one that was copied from another store.
    assert!(timeout_at(Instant::now() + TERM / 2, is_peer(&ada.node().id)).await.is_err());
    ada.beat().await;
    assert!(is_peer(&ada.node().id).await);
}
