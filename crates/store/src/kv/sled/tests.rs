//! What only the store on sled does. The tests of the whole server damage its files.

use std::collections::BTreeMap;
use std::fs;

use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use super::generation::all_cells;
use super::*;

fn open(folder: &TempDir, adjust: impl FnOnce(&mut SledOptions)) -> SledStore {
    let mut options = SledOptions::default();
    adjust(&mut options);
    SledStore::open(folder.path(), &options).unwrap()
}

fn key(number: u64) -> Key {
    Key::of(["k"]).numbered(number)
}

/// Of a record in the section `r`, and of an index entry in `i`.
fn users_key(section: &str, number: u64) -> Key {
    Key::of(["c", "uid", "user", "user", section]).numbered(number)
}

/// Bytes that do not compress.
fn noise(seed: u64, length: u64) -> Vec<u8> {
    (0..length / 8).flat_map(|n| xxh3_64(&(seed << 32 | n).to_le_bytes()).to_le_bytes()).collect()
}

/// Gives each key `length` bytes, or deletes it.
async fn write(store: &SledStore, keys: std::ops::Range<u64>, length: Option<u64>) {
    let writes = keys.map(|n| (key(n), length.map(|length| noise(n, length).into()))).collect();
    store.commit(Commit { writes, ..Commit::default() }).await.unwrap().unwrap();
}

fn contents(store: &SledStore) -> BTreeMap<Key, Cell> {
    let read = |range: &Range| store.tree.range(range, Level::Committed);
    all_cells(Key::default(), read).map(Result::unwrap).collect()
}

fn contents_of(snapshot: &SledSnapshot) -> BTreeMap<Key, Cell> {
    let read = |range: &Range| snapshot.cells(range);
    all_cells(Key::default(), read).map(Result::unwrap).collect()
}

async fn until_generation(number: u64, store: &SledStore) {
    let switched = async {
        while store.tree.folder.generations().unwrap() != [number] {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), switched).await.unwrap();
}

/// Takes a pack out behind the store's back, as sled does when it passes over damage.
fn lose_a_pack(store: &SledStore) {
    let db = store.tree.view.read().packs.db.clone();
    db.pop_min().unwrap();
    db.flush().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compaction_beside_writers_and_snapshots_changes_nothing_that_they_see() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder, |_| {});
    write(&store, 0..3000, Some(200)).await;
    let (before, snapshot) =
        (contents(&store), SledSnapshot::of(&store.tree, Level::Committed).unwrap());
    let mut expected = before.clone();
    for round in 0..3 {
        let (mut compaction, mut step) = (store.compact(), 0);
        while (&mut compaction).now_or_never().map(Result::unwrap).is_none() {
            step += 1;
            let first = (round + step * 617) % 3000;
            let keys = first..first + [1, 300][step as usize % 2];
            write(&store, keys.clone(), (step % 3 > 0).then_some(step % 9 * 8)).await;
            for key in keys.map(key) {
                expected.remove(&key);
                expected.extend(store.get(&key).await.unwrap().map(|cell| (key, cell)));
            }
        }
        assert!(step > 0 && contents(&store) == expected);
    }
    assert!(contents_of(&snapshot) == before);
    assert_eq!(store.tree.folder.generations().unwrap(), [4]);
    let counters = store.tree.view.read().state.counters;
    drop((store, snapshot));
    let store = open(&folder, |_| {});
    assert!(contents(&store) == expected && store.tree.view.read().state.counters == counters);
}

/// Small and bulk writes, steps of folds and restarts come in any order.
#[tokio::test]
async fn the_journal_changes_nothing_that_readers_snapshots_or_a_restart_see() {
    let (folder, mut random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(7));
    let (mut store, mut model) = (open(&folder, |_| {}), BTreeMap::new());
    let key = |number: u64| users_key(["i", "r", "r"][number as usize % 3], number);
    let mut snapshots = Vec::new();
    for turn in 0..400 {
        let first = random.u64(..600);
        let (keys, length) = match random.u8(..20) {
            0..2 => (first..first + 100, Some(1000)),
            2..6 => (first..first + 40, None),
            _ => (first..first + 20, Some(random.u64(..9) * 8)),
        };
        // Bulk commits delete too.
        let value = |n| length.filter(|_| (n + turn) % 7 > 0).map(|it| noise(n, it).into());
        let writes = keys.clone().map(|number| (key(number), value(number))).collect();
        store.commit(Commit { writes, ..Commit::default() }).await.unwrap().unwrap();
        let revision = store.tree.view.read().state.counters.revision;
        for number in keys {
            let cell = value(number).map(|value| Cell { revision, value });
            assert_eq!(store.get(&key(number)).await.unwrap(), cell);
            model.remove(&key(number));
            model.extend(cell.map(|cell| (key(number), cell)));
        }
        if turn % 23 == 0 {
            assert!(store.upkeep.writer.lock().fold_up_to(revision).unwrap());
        }
        for other in std::iter::repeat_with(|| key(random.u64(..720))).take(30) {
            assert_eq!(store.get(&other).await.unwrap().as_ref(), model.get(&other));
        }
        let (after, reverse) = (Some(key(random.u64(..700))), random.bool());
        let range = Range { prefix: Key::default(), after, reverse, limit: random.usize(1..90) };
        let expected = range.in_order(range.within(&model)).map(|(k, c)| (k.clone(), c.clone()));
        assert!(store.range(&range).await.unwrap().into_iter().eq(expected.take(range.limit)));
        if turn % 7 == 0 {
            let at = |level| SledSnapshot::of(&store.tree, level).unwrap();
            snapshots.push((at(Level::Committed), at(Level::Packed), model.clone()));
        }
        if turn % 37 == 0 {
            for (snapshot, packed, expected) in snapshots.drain(..) {
                assert!(contents_of(&snapshot) == expected);
                let cells = all_cells(Key::default(), |range| packed.cells(range));
                generation::verify(packed.state().digest, cells).unwrap();
            }
            drop(store);
            store = open(&folder, |_| {});
            assert!(contents(&store) == model);
        }
    }
    store.upkeep.fold().unwrap();
    let packed = all_cells(Key::default(), |range| store.tree.range(range, Level::Packed));
    assert!(packed.map(Result::unwrap).eq(model), "no entry is left");
}

#[tokio::test]
async fn of_a_bulk_commit_only_the_index_entries_go_to_the_journal() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder, |_| {});
    let cells = (0..100)
        .flat_map(|n| [(users_key("r", n), noise(n, 800)), (users_key("i", n), noise(n, 8))]);
    let writes = cells.map(|(key, value)| (key, Some(value.into()))).collect();
    store.commit(Commit { writes, ..Commit::default() }).await.unwrap().unwrap();
    let written = contents(&store);
    assert_eq!(written.len(), 200);

    let journal = journal::Journal::default();
    let cells = written.iter().map(|(key, cell)| (key.clone(), Some(cell.clone()))).collect();
    let (_, step) = journal.plan(cells, Revision(1), true, crate::quota::Space::Ample).unwrap();
    assert!(step.keys().cloned().eq((0..100).map(|n| users_key("i", n))));
    drop(store);
    assert!(contents(&open(&folder, |_| {})) == written);
}

/// A fold of many small cells must keep up with few large ones.
#[tokio::test]
async fn the_journal_stays_bounded_under_writes_that_never_pause() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder, |_| {});
    for turn in 0..80 {
        write(&store, turn * 1000..turn * 1000 + 1000, Some(8)).await;
    }
    for turn in 0..1100 {
        write(&store, 100_000 + turn..100_001 + turn, Some(50_000)).await;
        let view = store.tree.view.read();
        let large = view.journal.layers().map(|it| it.range(key(100_000)..).count());
        assert!((large[0] + large[1]) * 50_000 < 36 << 20, "{large:?} after {turn} commits");
    }
}

#[tokio::test]
async fn reading_the_front_of_a_queue_does_not_pass_over_ever_more_deleted_keys() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder, |_| {});
    write(&store, 0..1000, Some(100)).await;
    for number in 0..600 {
        let front = store.range(&Range { limit: 1, ..Range::of(Key::of(["k"])) }).await.unwrap();
        assert_eq!(front[0].0, key(number));
        write(&store, number..number + 1, None).await;
        let deleted = store.tree.view.read().journal.layers().map(BTreeMap::len);
        assert!(deleted[0] + deleted[1] < 200, "{deleted:?}");
    }
}

#[tokio::test]
async fn a_deletion_is_followed_by_one_compaction_also_after_a_restart() {
    let (folder, soon) = (TempDir::new().unwrap(), Duration::from_millis(20));
    let store = open(&folder, |_| {});
    write(&store, 0..2, Some(64)).await;
    write(&store, 0..1, None).await;
    drop(store);
    let holds = |generation: &str, number| {
        let log = fs::read(folder.path().join(generation).join("db")).unwrap();
        memchr::memmem::find(&log, &noise(number, 64)).is_some()
    };
    assert!(holds("1", 0));

    let store = open(&folder, |options| options.forget_after = soon);
    until_generation(2, &store).await;
    assert!(!holds("2", 0) && holds("2", 1));
    tokio::time::sleep(soon * 10).await;
    assert_eq!(store.tree.folder.generations().unwrap(), [2]);
}

#[tokio::test]
async fn a_folder_that_is_mostly_dead_is_compacted() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder, |_| {});
    write(&store, 0..2000, Some(4000)).await;
    write(&store, 10..2000, None).await;
    store.threads[1].thread().unpark();
    until_generation(2, &store).await;
    assert!(folder::size_of(folder.path()).unwrap() < 2 << 20);
    assert_eq!(contents(&store).len(), 10);
}

#[tokio::test]
async fn a_compaction_may_use_the_space_that_is_kept_free_but_does_not_begin_without_room() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder, |options| options.min_free_bytes = u64::MAX);
    for (bytes, reserve) in [(0, rewrite::Reserve::Keep), (u64::MAX, rewrite::Reserve::Use)] {
        let fresh = rewrite::Fresh::of(std::iter::empty(), bytes, reserve, &store.tree.folder);
        assert_eq!(fresh.err().unwrap().code(), "disk_full");
    }
    assert_eq!(store.tree.folder.generations().unwrap(), [1]);
    store.compact().await.unwrap();
    assert_eq!(store.tree.folder.generations().unwrap(), [2]);
}

#[tokio::test]
async fn damage_in_a_large_store_closes_it_and_stops_the_next_start() {
    let folder = TempDir::new().unwrap();
    let as_large = SledOptions { verify_at_once_bytes: 0, ..SledOptions::default() };
    write(&open(&folder, |_| {}), 0..100, Some(4000)).await;
    let store = SledStore::open(folder.path(), &as_large).unwrap();
    store.verified().await.unwrap();
    lose_a_pack(&store);
    drop(store);

    let store = SledStore::open(folder.path(), &as_large).unwrap();
    let errors = [
        store.verified().await.unwrap_err(),
        store.get(&key(50)).await.unwrap_err(),
        store.commit(Commit::default()).await.unwrap_err(),
        store.snapshot().await.err().unwrap(),
        store.compact().await.unwrap_err(),
    ];
    assert!(errors.iter().all(|it| it.code() == "store_damaged" && it.detail().contains("backup")));
    assert!(store.changes().is_none());
    drop(store);
    assert!(matches!(SledStore::open(folder.path(), &as_large), Err(OpenError::Damaged(..))));
}

#[tokio::test]
async fn a_compaction_does_not_make_damage_look_sound() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder, |_| {});
    write(&store, 0..100, Some(4000)).await;
    lose_a_pack(&store);
    assert_eq!(store.compact().await.unwrap_err().code(), "store_damaged");
    assert_eq!(store.tree.folder.generations().unwrap(), [1]);
}

#[tokio::test]
async fn large_cells_need_none_of_the_files_that_sled_never_syncs() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder, |_| {});
    for length in [6000, 300_000, 12_000] {
        write(&store, 0..20, Some(length)).await;
        assert_eq!(*store.get(&key(7)).await.unwrap().unwrap().value, noise(7, length));
        assert_eq!(fs::read_dir(folder.path().join("1/blobs")).unwrap().count(), 0);
    }
    write(&store, 0..20, None).await;
    store.upkeep.fold().unwrap();
    let view = store.tree.view.read();
    assert!(view.state.packed_bytes == 0 && view.packs.db.range(..[0xFE]).next().is_none());
}

#[tokio::test]
async fn a_salvage_reads_what_sled_would_and_passes_over_damage() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder, |_| {});
    for step in 0..120 {
        let first = step * 617 % 2000;
        let length = [Some(1000), Some(40), None][step as usize % 3];
        write(&store, first..first + 150, length).await;
    }
    // sled applies a batch in random order, so which packs share a page varies. These are more
    // than a page holds, and keep the small cells off the one that is damaged.
    write(&store, 4000..4064, Some(50_000)).await;
    write(&store, 5000..5002, Some(50_000)).await;
    let before = contents(&store);
    drop(store);
    let salvaged = |is_whole| {
        let salvage = salvage(folder.path(), &SledOptions::default()).unwrap().unwrap();
        assert_eq!(salvage.is_whole, is_whole);
        let mut cells = contents(&open(&folder, |_| {}));
        cells.retain(|key, _| !key.starts_with(&crate::keys::restores()));
        cells
    };
    assert!(salvaged(true) == before);

    let path = folder.path().join("2/db");
    let mut log = fs::read(&path).unwrap();
    let lost = noise(5001, 64);
    Vec::from_iter(memchr::memmem::find_iter(&log, &lost)).into_iter().for_each(|at| log[at] ^= 1);
    fs::write(path, log).unwrap();
    assert!(SledStore::open(folder.path(), &SledOptions::default()).is_err());
    let left = salvaged(false);
    // Each version of its page is gone, and with it some neighbours.
    assert!(before.range(..key(4000)).all(|(key, _)| left.contains_key(key)));
    assert!(!left.contains_key(&key(5001)));
    assert!(left.iter().all(|(key, cell)| before[key] == *cell));
}

#[tokio::test]
async fn a_salvage_puts_a_lost_keyring_back() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder, |_| {});
    let writes = [(crate::keys::spare_keyring(), Some(noise(1, 64).into()))].into();
    store.commit(Commit { writes, ..Commit::default() }).await.unwrap().unwrap();
    drop(store);
    assert!(salvage(folder.path(), &SledOptions::default()).unwrap().unwrap().has_keyring);
    let cells = contents(&open(&folder, |_| {}));
    assert_eq!(*cells[&crate::keys::keyring()].value, noise(1, 64));
}

#[test]
fn what_a_crash_has_left_half_made_is_removed_at_the_next_start() {
    let folder = TempDir::new().unwrap();
    drop(open(&folder, |_| {}));
    fs::create_dir(folder.path().join("2")).unwrap();
    fs::write(folder.path().join("1/snap.0000000000FFFFFF.generating"), "half").unwrap();
    assert_eq!(open(&folder, |_| {}).tree.folder.generations().unwrap(), [1]);
}

#[test]
fn sled_itself_refuses_the_folder() {
    let folder = TempDir::new().unwrap();
    drop(open(&folder, |_| {}));
    assert!(sled::open(folder.path()).is_err() && !folder.path().join("db").exists());
    open(&folder, |_| {});
}
