//! What every backend must do. It runs on sled, or on the PostgreSQL database at the URL in
//! `EBL_TEST_POSTGRES`.

use std::sync::Arc;

use ebl_bus::{Error, Revision};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tempfile::TempDir;
use tokio::time::Instant;

use super::postgres::{PostgresStore, REVISIONS_IN_FEED};
use super::sled::SledStore;
use super::{Cell, Commit, Counters, Range, Snapshot, Staged, Store};
use crate::keys::{self, Key};
use crate::quota::Charges;
use crate::{OpenError, SledOptions, Storage, Vault, new_id};

/// Two handles on one new store. On PostgreSQL they are as two nodes.
async fn open_twice() -> ([Arc<dyn Store>; 2], TempDir) {
    let folder = TempDir::new().unwrap();
    let Ok(url) = std::env::var("EBL_TEST_POSTGRES") else {
        let store: Arc<dyn Store> =
            Arc::new(SledStore::open(folder.path(), &SledOptions::default()).unwrap());
        return ([store.clone(), store], folder);
    };
    let separator = if url.contains('?') { '&' } else { '?' };
    let url = format!("{url}{separator}schema={}", new_id("test"));
    let (one, other) = tokio::join!(PostgresStore::open(&url), PostgresStore::open(&url));
    ([Arc::new(one.unwrap()), Arc::new(other.unwrap())], folder)
}

pub(crate) async fn open_storage(vault: &Vault) -> ([Storage; 2], TempDir) {
    let (stores, folder) = open_twice().await;
    (stores.map(|store| Storage::over(store, vault.clone())), folder)
}

async fn open() -> (Arc<dyn Store>, TempDir) {
    let ([store, _], folder) = open_twice().await;
    (store, folder)
}

fn key(name: &str) -> Key {
    Key::of(["t", name])
}

fn putting(names: &[&str], value: &str) -> Commit {
    let mut commit = Commit::default();
    names.iter().for_each(|name| commit.put(key(name), value.as_bytes()));
    commit
}

async fn names(store: &dyn Store, range: Range) -> Vec<String> {
    let cells = store.range(&range).await.unwrap();
    cells.iter().flat_map(|(key, _)| key.parts_after(&range.prefix)).collect()
}

#[tokio::test]
async fn a_failed_check_writes_nothing() {
    let (store, _folder) = open().await;
    let first = store.commit(putting(&["a"], "1")).await.unwrap();
    for (expected, passes) in [(None, false), (Some(Revision(99)), false), (first, true)] {
        let mut commit = putting(&["b"], "2");
        commit.checks.insert(key("a"), expected);
        assert_eq!(store.commit(commit).await.unwrap().is_some(), passes);
        assert_eq!(store.get(&key("b")).await.unwrap().is_some(), passes);
    }
}

#[tokio::test]
async fn of_many_commits_in_one_group_that_want_a_key_absent_one_wins() {
    let (store, _folder) = open().await;
    let claims = (0..200).map(|_| {
        let mut commit = putting(&["a"], "mine");
        commit.checks.insert(key("a"), None);
        store.commit(commit)
    });
    let winners = join_all(claims).await.into_iter().filter_map(Result::unwrap).count();
    assert_eq!(winners, 1);
}

#[tokio::test]
async fn events_are_numbered_without_gaps_whatever_fails() {
    let (store, _folder) = open().await;
    let commits = (0..100).map(|n| {
        let mut commit = Commit::default();
        commit.events.push(vec![(Key::of(["log"]), Arc::default())]);
        commit.checks.insert(key("absent"), (n % 2 == 0).then_some(Revision(1)));
        store.commit(commit)
    });
    join_all(commits).await;
    let log = store.range(&Range::of(Key::of(["log"]))).await.unwrap();
    assert!(log.iter().map(|(key, _)| key.number().unwrap()).eq(1..=50));
    assert_eq!(*store.last_event().borrow(), 50);
}

#[tokio::test]
async fn of_two_writers_that_each_delete_what_the_other_counts_on_one_wins() {
    let (stores, _folder) = open_twice().await;
    for _ in 0..50 {
        let revision = stores[0].commit(putting(&["a", "b"], "admin")).await.unwrap();
        let deletes = stores.iter().zip([("a", "b"), ("b", "a")]).map(|(store, (gone, kept))| {
            let mut commit = Commit::default();
            commit.checks.insert(key(kept), revision);
            commit.delete(key(gone));
            store.commit(commit)
        });
        assert_eq!(join_all(deletes).await.into_iter().filter_map(Result::unwrap).count(), 1);
        assert_eq!(names(&*stores[1], Range::of(Key::of(["t"]))).await.len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_event_shows_before_an_earlier_one_and_every_handle_hears_of_the_last() {
    let (stores, _folder) = open_twice().await;
    let writers = (0..8).map(|n| {
        let store = stores[n % 2].clone();
        tokio::spawn(async move {
            for _ in 0..30 {
                let events = vec![vec![(Key::of(["log"]), Arc::default())]];
                store.commit(Commit { events, ..Commit::default() }).await.unwrap();
            }
        })
    });
    let writers = tokio::spawn(join_all(Vec::from_iter(writers)));
    while !writers.is_finished() {
        let heard = *stores[0].last_event().borrow();
        let log = stores[0].range(&Range::of(Key::of(["log"]))).await.unwrap();
        assert!(log.iter().map(|(key, _)| key.number().unwrap()).eq(1..=log.len() as u64));
        assert!(log.len() as u64 >= heard);
    }
    writers.await.unwrap().into_iter().for_each(Result::unwrap);
    for store in stores {
        store.last_event().wait_for(|last| *last == 240).await.unwrap();
    }
}

#[tokio::test]
async fn many_keys_are_read_in_their_order_and_checked_like_one() {
    let (store, _folder) = open().await;
    store.commit(putting(&["a", "c"], "old")).await.unwrap();
    let staged = Staged::over(store.clone());
    staged.pending().put(key("c"), *b"new");
    let cells = staged.get_many(&["c", "b", "a", "a"].map(key)).await.unwrap();
    let values = Vec::from_iter(cells.iter().map(|cell| cell.as_ref().map(|cell| &*cell.value)));
    assert_eq!(values, [Some(&b"new"[..]), None, Some(b"old"), Some(b"old")]);

    store.commit(putting(&["b"], "")).await.unwrap();
    assert_eq!(staged.finish().await.unwrap(), None);
}

#[tokio::test]
async fn ranges_go_both_ways_and_see_staged_writes() {
    let (store, _folder) = open().await;
    store.commit(putting(&["a", "b", "c", "d"], "")).await.unwrap();
    let staged = Staged::over(store.clone());
    staged.pending().delete(key("b"));
    staged.pending().put(key("cc"), []);
    let all = Range::of(Key::of(["t"]));
    let after_a = Range { after: Some(key("a")), limit: 2, ..all.clone() };
    let before_d = Range { after: Some(key("d")), reverse: true, ..all };
    assert_eq!(names(&*store, after_a.clone()).await, ["b", "c"]);
    assert_eq!(names(&*store, before_d.clone()).await, ["c", "b", "a"]);
    assert_eq!(names(&staged, after_a).await, ["c", "cc"]);
    assert_eq!(names(&staged, before_d).await, ["cc", "c", "a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_never_sees_half_a_commit() {
    let (store, _folder) = open().await;
    let all: Vec<String> = (0..100).map(|n| n.to_string()).collect();
    let writer = tokio::spawn({
        let store = store.clone();
        async move {
            let all: Vec<&str> = all.iter().map(String::as_str).collect();
            for round in 0..100 {
                store.commit(putting(&all, &round.to_string())).await.unwrap();
            }
        }
    });
    while !writer.is_finished() {
        let cells = store.range(&Range::of(Key::of(["t"]))).await.unwrap();
        assert!(matches!(cells.len(), 0 | 100));
        assert!(cells.iter().all(|(_, cell)| *cell == cells[0].1));
    }
    writer.await.unwrap();
}

/// Whether each of `names` may have been written between two moments, as `reader` knows it.
async fn noticed<const N: usize>(
    reader: &dyn Store,
    names: [&str; N],
    write: impl Future<Output = ()>,
) -> [bool; N] {
    reader.catch_up(Instant::now()).await.unwrap();
    let changes = reader.changes().unwrap();
    let stamps = names.map(|name| changes.stamp(&key(name)));
    write.await;
    reader.catch_up(Instant::now()).await.unwrap();
    stamps.map(|stamp| !changes.is_current(stamp))
}

#[tokio::test]
async fn every_handle_learns_of_each_write_and_of_no_other() {
    let (stores, _folder) = open_twice().await;
    for (reader, writer) in [(0, 1), (0, 0), (1, 0), (1, 1)].repeat(10) {
        let write = async {
            stores[writer].commit(putting(&["a"], "")).await.unwrap();
            stores[1 - writer].commit(putting(&["b"], "")).await.unwrap();
        };
        assert_eq!(noticed(&*stores[reader], ["a", "b", "c"], write).await, [true, true, false]);
    }
}

#[tokio::test]
async fn after_its_own_commit_a_handle_knows_all_earlier_ones() {
    let ([reader, other], _folder) = open_twice().await;
    let long_ago = Instant::now();
    for _ in 0..20 {
        reader.catch_up(Instant::now()).await.unwrap();
        let stamp = reader.changes().unwrap().stamp(&key("a"));
        other.commit(putting(&["a"], "")).await.unwrap();
        reader.commit(putting(&["b"], "")).await.unwrap();
        reader.catch_up(long_ago).await.unwrap();
        assert!(!reader.changes().unwrap().is_current(stamp));
    }
}

#[tokio::test]
async fn the_feed_is_bounded_and_a_handle_that_missed_a_part_of_it_misses_no_write() {
    let ([reader, writer], _folder) = open_twice().await;
    let lose_an_entry = async {
        let revision = writer.commit(putting(&["a"], "")).await.unwrap().unwrap();
        let mut loss = Commit::default();
        loss.delete(keys::feed().numbered(revision.0 - 1));
        writer.commit(loss).await.unwrap();
    };
    assert_eq!(noticed(&*reader, ["a"], lose_an_entry).await, [true]);

    let many = (0..REVISIONS_IN_FEED + 10).map(|_| writer.commit(putting(&["b"], "")));
    let last = join_all(many).await.into_iter().filter_map(Result::unwrap).max().unwrap();
    let entries = writer.range(&Range::of(keys::feed())).await.unwrap();
    assert_eq!(entries.is_empty(), !writer.is_shared());
    assert!(entries.iter().all(|(key, _)| key.number().unwrap() + REVISIONS_IN_FEED >= last.0));
}

/// All that a snapshot holds, read in steps of three.
async fn contents(snapshot: &dyn Snapshot) -> Vec<(Key, Cell)> {
    let (mut cells, mut next) = (Vec::new(), Some(Range::of(Key::default())));
    while let Some(range) = next.map(|range| Range { limit: 3, ..range }) {
        let read = snapshot.range(&range).await.unwrap();
        next = range.continued(&read);
        cells.extend(read);
    }
    cells
}

#[tokio::test]
async fn a_snapshot_keeps_its_moment_while_commits_go_on() {
    let (store, _folder) = open().await;
    let mut first = putting(&["a", "c", "e", "g", "i", "k", "m"], "old");
    first.events.push(vec![(key("log"), Arc::default())]);
    let revision = store.commit(first).await.unwrap().unwrap();
    let before = store.range(&Range::of(Key::of(["t"]))).await.unwrap();
    let snapshot = store.snapshot().await.unwrap();

    let mut second = putting(&["b", "c", "d", "f", "z"], "new");
    ["a", "e", "g", "m"].into_iter().for_each(|name| second.delete(key(name)));
    store.commit(second).await.unwrap();
    store.commit(putting(&["a", "c"], "newer")).await.unwrap();

    assert_eq!(snapshot.counters(), Counters { revision, event: 1 });
    assert_eq!(contents(&*snapshot).await, before);
    let last_two = Range { reverse: true, limit: 2, ..Range::of(Key::of(["t"])) };
    assert!(snapshot.range(&last_two).await.unwrap().iter().eq(before.iter().rev().take(2)));
    for (key, cell) in before {
        assert_eq!(snapshot.get(&key).await.unwrap(), Some(cell));
    }
    assert_eq!(snapshot.get(&key("b")).await.unwrap(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_never_holds_half_a_commit() {
    let (store, _folder) = open().await;
    let writer = tokio::spawn({
        let store = store.clone();
        async move {
            for _ in 0..100 {
                store.commit(putting(&["a", "b", "c", "d", "e", "f", "g"], "")).await.unwrap();
            }
        }
    });
    while !writer.is_finished() {
        let snapshot = store.snapshot().await.unwrap();
        let (cells, revision) = (contents(&*snapshot).await, snapshot.counters().revision);
        assert_eq!(cells.len(), if revision == Revision(0) { 0 } else { 7 });
        assert!(cells.iter().all(|(_, cell)| cell.revision == revision));
    }
    writer.await.unwrap();
}

/// More cells than a backend writes at once.
fn many_cells() -> Vec<(Key, Cell)> {
    let cell = |n| Cell { revision: Revision(n), value: [0, 0xFF, n as u8].into() };
    (1..=1500).map(|n| (key("n").numbered(n), cell(n))).collect()
}

const LOADED: Counters = Counters { revision: Revision(1 << 51), event: 1 << 50 };

#[tokio::test]
async fn a_load_keeps_revisions_and_commits_go_on_from_its_counters() {
    let (store, _folder) = open().await;
    store.load(stream::iter(many_cells()).map(Ok).boxed(), LOADED).await.unwrap();
    let snapshot = store.snapshot().await.unwrap();
    assert_eq!((snapshot.counters(), *store.last_event().borrow()), (LOADED, LOADED.event));
    assert_eq!(contents(&*snapshot).await, many_cells());

    let mut commit = Commit::default();
    commit.events.push(vec![(key("log"), Arc::default())]);
    assert!(store.commit(commit).await.unwrap() > Some(LOADED.revision));
    assert!(store.get(&key("log").numbered(LOADED.event + 1)).await.unwrap().is_some());
}

#[tokio::test]
async fn a_load_that_fails_leaves_the_store_empty_for_the_next() {
    let (store, _folder) = open().await;
    let cut_short = many_cells().into_iter().map(Ok).chain([Err(Error::invalid("cut short"))]);
    let error = store.load(stream::iter(cut_short).boxed(), LOADED).await.unwrap_err();
    assert_eq!(error.to_string(), Error::invalid("cut short").to_string());
    let snapshot = store.snapshot().await.unwrap();
    assert_eq!((snapshot.counters(), contents(&*snapshot).await), Default::default());
    drop(snapshot);
    store.load(stream::iter(many_cells()).map(Ok).boxed(), LOADED).await.unwrap();
}

#[tokio::test]
async fn a_store_that_has_been_written_to_refuses_a_load() {
    let (store, _folder) = open().await;
    store.commit(putting(&["a"], "1")).await.unwrap();
    let refused = store.load(stream::iter(many_cells()).map(Ok).boxed(), LOADED).await;
    assert_eq!(refused.unwrap_err().code(), "store_not_empty");
    assert_eq!(names(&*store, Range::of(Key::of(["t"]))).await, ["a"]);
}

#[tokio::test]
async fn a_nearly_full_disk_refuses_writes_and_still_reads() {
    let folder = TempDir::new().unwrap();
    let options = SledOptions { min_free_bytes: u64::MAX, ..SledOptions::default() };
    let store = SledStore::open(folder.path(), &options).unwrap();
    let limited = Commit { charges: Charges::limited(), ..putting(&["a"], "1") };
    let (before, refused, after) = tokio::join!(
        store.commit(putting(&["b"], "1")),
        store.commit(limited),
        store.commit(putting(&["c"], "1"))
    );
    assert_eq!(refused.unwrap_err().code(), "disk_full");
    assert!(before.unwrap().is_some() && after.unwrap().is_some());
    assert_eq!(store.get(&key("a")).await.unwrap(), None);
}

#[test]
fn a_second_opener_is_told_that_the_folder_is_in_use() {
    let folder = TempDir::new().unwrap();
    let _first = SledStore::open(folder.path(), &SledOptions::default()).unwrap();
    let second = SledStore::open(folder.path(), &SledOptions::default());
    assert!(matches!(second, Err(OpenError::Locked(_))));
}
