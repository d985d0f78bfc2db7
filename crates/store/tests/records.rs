//! Records, transactions and subscribers, as a service uses them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebl_bus::{
    Bus, Client, Context, Error, Event, Manifest, Paging, Pattern, Result, Service, Workers,
};
use ebl_store::{Cache, Deferred, Index, Kind, Record, SledOptions, Storage, Stored, Tx, Vault};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Note {
    id: String,
    title: String,
    likes: u32,
}

impl Record for Note {
    const KIND: Kind = Kind::new("note");

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.unique("title", [&self.title]);
        index.across_clients("title", [&self.title]);
    }
}

fn note(id: &str, title: &str) -> Note {
    Note { id: id.into(), title: title.into(), likes: 0 }
}

/// Notes each event that it is given, and fails the first time that it sees the record `flaky`.
#[derive(Clone, Default)]
struct Listener(Arc<Mutex<Vec<String>>>);

impl Service for Listener {
    const CONTEXT: &str = "listener";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.subscribe_durably(Pattern::new("notes/created/note"), Self::hear);
    }
}

impl Listener {
    async fn hear(&mut self, event: Event, _: &Context) -> Result<()> {
        let (id, mut heard) = (event.record_id.unwrap(), self.0.lock());
        let fails = id == "flaky" && !heard.contains(&id);
        heard.push(id);
        if fails { Err(Error::unavailable("not now")) } else { Ok(()) }
    }
}

struct Fixture {
    storage: Storage,
    listener: Listener,
    _folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let (folder, vault) =
            (TempDir::new().unwrap(), Vault::new(&Vault::generate_key().unwrap()).unwrap());
        let storage = Storage::open(folder.path(), vault, &SledOptions::default()).unwrap();
        Self { storage, listener: Listener::default(), _folder: folder }
    }

    /// The context of the service `notes` on a bus whose subscribers do not run yet.
    fn notes(&self) -> Context {
        let listener = self.listener.clone();
        let bus =
            self.storage.attach(Bus::builder()).service(Workers::single(move || listener.clone()));
        bus.build().unwrap().context_of("notes")
    }
}

async fn settle(cx: &Context) {
    cx.bus().start();
    cx.storage().unwrap().log().settled(cx.bus()).await;
}

#[tokio::test]
async fn a_service_sees_only_its_own_records_in_the_present_client() {
    let fixture = Fixture::new();
    let cx = fixture.notes();
    cx.records().create(note("1", "a")).await.unwrap();
    for elsewhere in [cx.in_client(Client::new("acme", "acme")), cx.bus().context_of("note")] {
        assert!(elsewhere.records::<Note>().find("1").await.unwrap().is_none());
        assert!(
            elsewhere.records::<Note>().page(&Paging::default()).await.unwrap().items.is_empty()
        );
        elsewhere.records().create(note("1", "a")).await.unwrap();
    }
}

#[tokio::test]
async fn a_failed_transaction_writes_and_logs_nothing() {
    let fixture = Fixture::new();
    let cx = fixture.notes();
    let clash = cx.transact(async |tx| {
        tx.put(&note("1", "a")).await?;
        tx.put(&note("2", "a")).await
    });
    assert_eq!(clash.await.unwrap_err().code(), "already_exists");
    assert_eq!(cx.records::<Note>().all().collect().await.unwrap(), []);
    assert_eq!(cx.storage().unwrap().log().last(), 0);
}

#[tokio::test]
async fn a_transaction_that_writes_nothing_never_sees_half_of_a_commit() {
    let fixture = Fixture::new();
    let cx = fixture.notes();
    let put_both = async |tx: Tx| {
        tx.put(&note("1", "a")).await?;
        tx.put(&note("2", "b")).await
    };
    let seen = cx.transact(async |tx| {
        let first = tx.find::<Note>("1").await?;
        cx.transact(put_both).await?;
        Ok([first.is_some(), tx.find::<Note>("2").await?.is_some()])
    });
    assert_eq!(seen.await.unwrap().value, [true, true]);
}

#[tokio::test]
async fn conflicting_updates_are_retried_until_all_hold_and_revisions_never_return() {
    let fixture = Fixture::new();
    let notes = fixture.notes().records::<Note>();
    let first = notes.create(note("1", "a")).await.unwrap().revision;
    let like = |note: &mut Note| {
        note.likes += 1;
        Ok(())
    };
    try_join_all((0..30).map(|_| notes.update("1", like))).await.unwrap();
    let liked = notes.get("1").await.unwrap();
    assert_eq!(liked.likes, 30);
    notes.delete("1").await.unwrap();
    let again = notes.create(note("1", "a")).await.unwrap().revision;
    assert!(first < liked.revision && liked.revision < again);
}

#[tokio::test]
async fn a_change_is_not_lost_because_another_has_just_made_the_same_one() {
    for is_read_by_a_walk in [false, true] {
        let fixture = Fixture::new();
        let (cx, overtaken) = (fixture.notes(), tokio::sync::OnceCell::new());
        let notes = cx.records::<Note>();
        notes.create(note("1", "a")).await.unwrap();
        let like = |note: &mut Note| {
            note.likes += 1;
            Ok(())
        };
        cx.transact(async |tx| {
            let mut note = match is_read_by_a_walk {
                true => tx.records::<Note>().all().collect().await?.remove(0),
                false => tx.get("1").await?,
            };
            overtaken.get_or_try_init(|| notes.update("1", like)).await?;
            like(&mut note)?;
            tx.put(&note).await
        })
        .await
        .unwrap();
        assert_eq!(notes.get("1").await.unwrap().likes, 2);
    }
}

#[tokio::test]
async fn a_durable_subscriber_gets_what_it_missed_in_order_and_again_after_a_failure() {
    let fixture = Fixture::new();
    let before = fixture.notes();
    for id in ["first", "flaky", "last"] {
        before.records().create(note(id, id)).await.unwrap();
    }
    before.storage().unwrap().log().trim(before.bus(), |_| true).await.unwrap();
    settle(&fixture.notes()).await;
    assert_eq!(*fixture.listener.0.lock(), ["first", "flaky", "flaky", "last"]);
}

#[tokio::test]
async fn a_retired_client_takes_no_write_and_is_removed_by_a_later_run() {
    let fixture = Fixture::new();
    let acme = fixture.notes().in_client(Client::new("acme", "acme"));
    try_join_all(
        (0..300).map(|n| n.to_string()).map(async |n| acme.records().create(note(&n, &n)).await),
    )
    .await
    .unwrap();
    acme.transact(async |tx| tx.retire(acme.client().clone())).await.unwrap();
    assert_eq!(
        acme.records().create(note("late", "late")).await.unwrap_err().code(),
        "client_not_found"
    );
    assert_eq!(acme.records::<Note>().across_clients("title").collect().await.unwrap(), []);

    settle(&fixture.notes()).await;
    assert_eq!(acme.records::<Note>().all().collect().await.unwrap(), []);
    assert!(acme.storage().unwrap().log().after(Some("acme"), 0, 1).await.unwrap().is_empty());
}

/// The titles of all notes, and how often they have been worked out.
struct Titles(Cache<(), Vec<String>>, AtomicUsize);

impl Titles {
    async fn read(&self, until: Timestamp, cx: &Context) -> (Vec<String>, usize) {
        let titles = self.0.get((), cx, async |cx| {
            self.1.fetch_add(1, Relaxed);
            let notes = cx.records::<Note>().by("title").collect().await?;
            Ok(notes.into_iter().filter(|_| !cx.is_past(until)).map(|note| note.title).collect())
        });
        (titles.await.unwrap().to_vec(), self.1.load(Relaxed))
    }
}

#[tokio::test]
async fn a_cache_holds_until_a_write_touches_what_it_read_or_would_have_read() {
    let fixture = Fixture::new();
    let (cx, titles) = (fixture.notes(), Titles(Cache::new(1 << 20), AtomicUsize::new(0)));
    let read = || titles.read(Timestamp::MAX, &cx);
    assert_eq!(read().await, (vec![], 1));
    cx.in_client(Client::new("other", "other")).records().create(note("1", "x")).await.unwrap();
    assert_eq!(read().await, (vec![], 1));
    cx.records().create(note("1", "a")).await.unwrap();
    assert_eq!(read().await, (vec!["a".into()], 2));
    assert_eq!(read().await.1, 2);
    cx.records::<Note>().delete("1").await.unwrap();
    assert_eq!(read().await, (vec![], 3));

    let (_deferred, held_back) = Deferred::begin(&cx).unwrap();
    held_back.records().create(note("2", "b")).await.unwrap();
    assert_eq!(titles.read(Timestamp::MAX, &held_back).await, (vec!["b".into()], 4));
    assert_eq!(read().await, (vec![], 4));
}

#[tokio::test]
async fn a_cache_ends_at_a_time_that_its_work_asked_about() {
    let fixture = Fixture::new();
    let (cx, titles) = (fixture.notes(), Titles(Cache::new(1 << 20), AtomicUsize::new(0)));
    cx.records().create(note("1", "a")).await.unwrap();
    let soon = Duration::from_millis(200);
    let until = Timestamp::now() + soon;
    titles.read(until, &cx).await;
    tokio::time::sleep(soon).await;
    assert!(titles.read(until, &cx).await.0.is_empty());
}

#[tokio::test]
async fn a_value_made_from_a_cached_one_ends_with_it() {
    let fixture = Fixture::new();
    let (cx, inner) = (fixture.notes(), Titles(Cache::new(1 << 20), AtomicUsize::new(0)));
    // The first finds the inner cache empty, and the second finds it filled.
    let outers = [Cache::new(1 << 20), Cache::new(1 << 20)];
    let soon = Duration::from_millis(500);
    let read_both = async |until| {
        let mut all = Vec::new();
        for outer in &outers {
            let work = async |cx: Context| Ok(inner.read(until, &cx).await.0.concat());
            all.push(outer.get((), &cx, work).await.unwrap().to_string());
        }
        all
    };
    cx.records().create(note("1", "a")).await.unwrap();
    assert_eq!(read_both(Timestamp::MAX).await, ["a", "a"]);
    assert_eq!(inner.1.load(Relaxed), 1);
    cx.records().create(note("2", "b")).await.unwrap();
    let until = Timestamp::now() + soon;
    assert_eq!(read_both(until).await, ["ab", "ab"]);
    tokio::time::sleep(soon).await;
    assert_eq!(read_both(until).await, ["", ""]);
}

#[tokio::test]
async fn a_cache_keeps_nothing_that_another_node_had_a_hand_in() {
    let fixture = Fixture::new();
    let (cx, runs) = (fixture.notes(), AtomicUsize::new(0));
    for (is_remote, expected) in [(false, 1), (true, 3)] {
        let cache = Cache::new(1 << 20);
        let work = async |cx: Context| {
            if is_remote {
                ebl_store::Storage::note_remote_call(&cx);
            }
            Ok(runs.fetch_add(1, Relaxed))
        };
        cache.get((), &cx, work).await.unwrap();
        cache.get((), &cx, work).await.unwrap();
        assert_eq!(runs.load(Relaxed), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cache_never_gives_what_an_acknowledged_write_has_replaced() {
    let fixture = Fixture::new();
    let (cx, titles) =
        (fixture.notes(), Arc::new(Titles(Cache::new(1 << 20), AtomicUsize::new(0))));
    cx.records().create(note("1", "")).await.unwrap();
    let rival = tokio::spawn({
        let (cx, titles) = (cx.clone(), titles.clone());
        async move {
            loop {
                titles.read(Timestamp::MAX, &cx).await;
                tokio::task::yield_now().await;
            }
        }
    });
    for title in (0..200).map(|n| n.to_string()) {
        cx.transact(async |tx| tx.put(&note("1", &title)).await).await.unwrap();
        assert_eq!(titles.read(Timestamp::MAX, &cx).await.0, [title]);
    }
    rival.abort();
}

/// The ids of the notes whose events still have values, once for each event.
async fn with_values(cx: &Context) -> Vec<String> {
    let (log, mut ids) = (cx.storage().unwrap().log(), Vec::new());
    for entry in log.after(None, 0, 10_000).await.unwrap() {
        let event = log.with_values(entry).await.unwrap();
        if event.changes.iter().any(|change| change.before.is_some() || change.after.is_some()) {
            ids.extend(event.record_id);
        }
    }
    ids
}

#[tokio::test]
async fn an_erasure_takes_the_values_of_one_resource_up_to_its_commit() {
    let fixture = Fixture::new();
    let cx = fixture.notes();
    for id in ["1", "10"] {
        cx.records().create(note(id, id)).await.unwrap();
    }
    let erased = cx.transact(async |tx| {
        let note: Note = tx.get("1").await?;
        tx.delete(&note).await?;
        tx.erase_values(&note.resource(), None).await
    });
    erased.await.unwrap();
    assert_eq!(with_values(&cx).await, ["10"]);
    cx.records().create(note("1", "again")).await.unwrap();
    assert_eq!(with_values(&cx).await, ["10", "1"]);
}

#[tokio::test]
async fn a_large_erasure_hides_the_values_at_once_and_then_removes_them() {
    let fixture = Fixture::new();
    let cx = fixture.notes();
    let written = cx.transact(async |tx| {
        for id in 0..600 {
            tx.put(&note(&id.to_string(), &id.to_string())).await?;
        }
        Ok(())
    });
    written.await.unwrap();
    let all = "notes".parse().unwrap();
    cx.transact(async |tx| tx.erase_values(&all, None).await).await.unwrap();
    cx.records().create(note("later", "later")).await.unwrap();
    assert_eq!(with_values(&cx).await, ["later"]);
    // This also takes the mark away, so a value that was left would show again.
    settle(&cx).await;
    assert_eq!(with_values(&cx).await, ["later"]);
}

#[tokio::test]
async fn an_erasure_up_to_an_event_leaves_later_values_and_those_of_others() {
    let fixture = Fixture::new();
    let cx = fixture.notes();
    for (id, title) in [("1", "a"), ("2", "b"), ("1", "c"), ("1", "d")] {
        cx.transact(async |tx| tx.put(&note(id, title)).await).await.unwrap();
    }
    let latest = cx.storage().unwrap().log().before(None, u64::MAX, 2).await.unwrap();
    ebl_store::Log::erase_values_up_to(&latest[1], &cx).await.unwrap();
    assert_eq!(with_values(&cx).await, ["2", "1"]);
}
