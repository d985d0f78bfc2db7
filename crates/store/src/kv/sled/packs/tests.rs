use ebl_bus::Revision;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

type Changes = BTreeMap<Key, Option<Cell>>;

fn packs() -> Packs {
    Packs::over(sled::Config::new().temporary(true).flush_every_ms(None).open().unwrap())
}

fn key(table: u8, row: u64) -> Key {
    Key::of([format!("é{table}")]).numbered(row)
}

fn write(packs: &Packs, changes: Changes) -> Changes {
    let mut batch = packs.prepare(changes).unwrap();
    let replaced = std::mem::take(&mut batch.replaced);
    packs.apply(batch).unwrap();
    replaced
}

fn stored(packs: &Packs) -> Vec<Pack> {
    packs.db.range(..END).map(|entry| Pack::open(entry.unwrap()).unwrap()).collect()
}

/// Half of it does not compress.
fn cell(seed: u64, length: usize) -> Cell {
    let noise = |n: usize| xxhash_rust::xxh3::xxh3_64_with_seed(&n.to_le_bytes(), seed) as u8;
    let value = (0..length).map(|n| if n % 64 < 32 { noise(n) } else { b'x' }).collect();
    Cell { revision: Revision(seed), value }
}

/// Runs of neighbours that are written or deleted.
fn changes() -> impl Strategy<Value = Changes> {
    let length = prop_oneof![4 => 0..40usize, 2 => 0..900usize];
    let run = (0..3u8, 0..200u64, prop_oneof![1..3u64, 1..90u64], proptest::option::of(length));
    (proptest::collection::vec(run, 1..5), any::<u64>()).prop_map(|(runs, seed)| {
        let cells = |(table, first, count, length): (u8, u64, u64, Option<usize>)| {
            (first..first + count)
                .map(move |row| (key(table, row), length.map(|it| cell(seed ^ row, it))))
        };
        runs.into_iter().flat_map(cells).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn packs_read_as_a_sorted_map_does(
        steps in proptest::collection::vec((changes(), 0..3u8, 0..290u64, 1..120usize), 1..16),
    ) {
        let (packs, mut model) = (packs(), BTreeMap::new());
        for (changes, table, row, limit) in steps {
            let before = changes.keys().map(|key| (key.clone(), model.get(key).cloned())).collect();
            prop_assert_eq!(write(&packs, changes.clone()), before);
            for (key, cell) in changes {
                prop_assert_eq!(&packs.get(&key).unwrap(), &cell);
                model.remove(&key);
                model.extend(cell.map(|cell| (key, cell)));
            }
            for prefix in [Key::default(), Key::of([format!("é{table}")])] {
                for after in [None, Some(key(table, row))] {
                    for reverse in [false, true] {
                        let (prefix, after) = (prefix.clone(), after.clone());
                        let range = Range { prefix, after, reverse, limit };
                        let all = range.within(&model).map(|(k, c)| (k.clone(), c.clone()));
                        let all = Vec::from_iter(all);
                        let expected = Vec::from_iter(range.in_order(all.into_iter()).take(limit));
                        prop_assert_eq!(packs.scan(&range, |_, _| true).unwrap(), expected);
                    }
                }
            }
        }
        prop_assert!(stored(&packs).is_sorted_by(|one, next| one.last < next.first));
        prop_assert!(stored(&packs).iter().all(|pack| pack.stored.len() <= MAX_STORED));
    }
}

#[test]
fn bulk_lies_in_large_packs_and_a_cell_that_keeps_changing_in_a_small_one() {
    let (packs, alike) = (packs(), cell(1, 200));
    write(&packs, (0..1000).map(|row| (key(0, row), Some(alike.clone()))).collect());
    assert!(stored(&packs).len() <= 10);
    assert!(stored(&packs).iter().map(|pack| pack.stored.len()).sum::<usize>() < 10_000);

    (0..10).for_each(|n| drop(write(&packs, [(key(0, 500), Some(cell(n, 200)))].into())));
    assert!(packs.at_or_after(key(0, 500).as_bytes()).unwrap().unwrap().size() <= 2 * SMALL);
    assert!(stored(&packs).len() <= 20);
}

#[test]
fn a_broken_pack_is_an_error() {
    for length in [20, 2000] {
        let whole = pack::encode(&[(key(0, 1), cell(1, length))]).unwrap();
        for cut in 0..whole.len() {
            let entry = (key(0, 1).as_bytes().into(), whole[..cut].into());
            assert!(Pack::open(entry).and_then(|pack| pack.cells()).is_err(), "{cut}");
        }
    }
}
