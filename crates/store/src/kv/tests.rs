//! What every backend must do.

use std::sync::Arc;

use ebl_bus::{Error, Revision};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tempfile::TempDir;

use super::sled::SledStore;
use super::{Cell, Commit, Counters, Range, Snapshot, Staged, Store};
use crate::keys::Key;
use crate::{OpenError, SledOptions};

fn open() -> (Arc<dyn Store>, TempDir) {
    let folder = TempDir::new().unwrap();
    (Arc::new(SledStore::open(folder.path(), &SledOptions::default()).unwrap()), folder)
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
    let (store, _folder) = open();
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
    let (store, _folder) = open();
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
    let (store, _folder) = open();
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
async fn ranges_go_both_ways_and_see_staged_writes() {
    let (store, _folder) = open();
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
    let (store, _folder) = open();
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
    let (store, _folder) = open();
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
    let (store, _folder) = open();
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
    let (store, _folder) = open();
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
    let (store, _folder) = open();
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
    let (store, _folder) = open();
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
    assert_eq!(store.commit(putting(&["a"], "1")).await.unwrap_err().code(), "disk_full");
    assert_eq!(store.get(&key("a")).await.unwrap(), None);
}

#[test]
fn a_second_opener_is_told_that_the_folder_is_in_use() {
    let (_store, folder) = open();
    let second = SledStore::open(folder.path(), &SledOptions::default());
    assert!(matches!(second, Err(OpenError::Locked(_))));
}
