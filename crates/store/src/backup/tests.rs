//! The reader against files that are damaged, and against files that are wrong on purpose.

use std::io::Cursor;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::frames::Chain;
use super::*;
use crate::keys;
use crate::kv::Cell;

type Contents = Vec<(Key, Cell)>;

const LAST: u64 = 1000;

/// Nothing here ever waits, as all is in memory.
fn run<T>(work: impl Future<Output = T>) -> T {
    futures_util::FutureExt::now_or_never(work).unwrap()
}

fn pieces(cells: Contents) -> Vec<Vec<u8>> {
    let header = Header {
        created_at: Timestamp::UNIX_EPOCH,
        key_fingerprint: String::new(),
        last_revision: Revision(LAST),
        last_event: 7,
    };
    run(format::write(&header, stream::iter(cells).map(Ok).boxed()).unwrap().try_collect()).unwrap()
}

fn read(file: &[u8]) -> Result<Contents> {
    run(async { format::read(Cursor::new(file)).await?.1.try_collect().await })
}

fn cell(name: &str, revision: u64, value: Vec<u8>) -> (Key, Cell) {
    (Key::of([name]), Cell { revision: Revision(revision), value: value.into() })
}

fn contents() -> impl Strategy<Value = Contents> {
    btree_map("[a-zé]{1,6}", (0..=LAST, vec(any::<u8>(), 0..24)), 0..8).prop_map(|cells| {
        cells.into_iter().map(|(name, (revision, value))| cell(&name, revision, value)).collect()
    })
}

/// Each is a place, how many bytes go there, and what comes instead.
fn edits() -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let byte = prop_oneof![Just(0), Just(0xFF), any::<u8>()];
    vec((any::<Index>(), 0..4_usize, vec(byte, 0..4)), 1..4)
}

fn edited(mut bytes: Vec<u8>, edits: &[(Index, usize, Vec<u8>)]) -> Vec<u8> {
    for (place, length, instead) in edits {
        let start = place.index(bytes.len() + 1);
        bytes.splice(start..bytes.len().min(start + length), instead.iter().copied());
    }
    bytes
}

fn payload(frame: &[u8]) -> Vec<u8> {
    frame[4..frame.len() - 32].to_vec()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_file_reads_back_and_any_change_to_it_is_refused(cells in contents(), edits in edits()) {
        let sound = pieces(cells.clone()).concat();
        prop_assert_eq!(read(&sound).unwrap(), cells);
        let changed = edited(sound.clone(), &edits);
        if changed != sound {
            let error = read(&changed).unwrap_err();
            prop_assert_eq!(error.code(), "invalid_backup");
        }
    }

    #[test]
    fn right_checksums_get_no_nonsense_through(
        cells in contents(),
        edits in edits(),
        frame in any::<Index>(),
    ) {
        let mut frames = pieces(cells);
        frames[0].drain(.."EBL backup 1\n".len());
        let mut payloads: Vec<_> = frames.iter().map(|frame| payload(frame)).collect();
        let victim = frame.get_mut(&mut payloads);
        *victim = edited(victim.clone(), &edits);

        let mut chain = Chain::default();
        let mut file = chain.begin(&payloads[0]).unwrap();
        payloads[1..].iter().for_each(|payload| file.extend(chain.frame(payload).unwrap()));
        match read(&file) {
            Ok(cells) => prop_assert!(cells.is_sorted_by(|a, b| a.0 < b.0)),
            Err(error) => prop_assert_eq!(error.code(), "invalid_backup"),
        }
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_called_truncated() {
    let file = pieces(vec![cell("a", 1, vec![1]), cell("b", 2, vec![])]).concat();
    for length in "EBL backup ".len()..file.len() {
        assert!(read(&file[..length]).unwrap_err().detail().contains("truncated"), "{length}");
    }
}

#[test]
fn whole_frames_cannot_be_lost_repeated_or_moved() {
    let frames = pieces(["a", "b", "c"].map(|name| cell(name, 1, vec![0; 70_000])).into());
    let file = |order: &[usize]| Vec::from_iter(order.iter().flat_map(|&n| frames[n].clone()));
    assert_eq!(read(&file(&[0, 1, 2, 3, 4])).unwrap().len(), 3);
    for order in [&[0, 1, 3, 4][..], &[0, 1, 2, 4], &[0, 2, 1, 3, 4], &[0, 1, 2, 3, 4, 4]] {
        assert!(read(&file(order)).unwrap_err().detail().contains("damaged"), "{order:?}");
    }
}

#[test]
fn cells_that_no_store_could_have_had_are_refused() {
    let (a, b) = (cell("a", 1, vec![]), cell("b", 1, vec![]));
    let (counters, too_new) = ((keys::counters(), a.1.clone()), cell("a", LAST + 1, vec![]));
    for cells in [vec![b, a.clone()], vec![a.clone(), a], vec![counters], vec![too_new]] {
        assert!(read(&pieces(cells).concat()).unwrap_err().detail().contains("out of place"));
    }
}

#[test]
fn a_newer_format_is_told_from_another_kind_of_file() {
    assert!(read(b"EBL backup 2\n").unwrap_err().detail().contains("newer format"));
    assert!(read(b"\x1f\x8b").unwrap_err().detail().contains("not a backup"));
}
