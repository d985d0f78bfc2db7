//! What every backend must do.

use std::sync::Arc;

use ebl_bus::Revision;
use futures_util::future::join_all;
use tempfile::TempDir;

use super::sled::SledStore;
use super::{Commit, Range, Staged, Store};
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
