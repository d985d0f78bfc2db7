//! The reader against files that are damaged, and against files that are wrong on purpose.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::cipher::BatchCipher;
use super::frames::{Chain, FORMAT, MAX_PAYLOAD};
use super::*;
use crate::vault::ServerKey;
use crate::{Vault, keys};

type Entries = Vec<(Key, Cell)>;

const LAST: u64 = 1000;

/// Nothing here ever waits, as all is in memory.
fn run<T>(work: impl Future<Output = T>) -> T {
    futures_util::FutureExt::now_or_never(work).unwrap()
}

fn key() -> ServerKey {
    Vault::new(&("A".repeat(43) + "=")).unwrap().server_key()
}

/// The first has the first line too.
fn pieces(cells: Entries) -> Vec<Vec<u8>> {
    let moment =
        Moment { created_at: Timestamp::UNIX_EPOCH, last_revision: Revision(LAST), last_event: 7 };
    let cells = stream::iter(cells).map(Ok).boxed();
    run(format::write(moment, cells, &key()).unwrap().try_collect()).unwrap()
}

fn payloads(cells: Entries) -> Vec<Vec<u8>> {
    let mut frames = pieces(cells);
    frames[0].drain(.."EBL backup 2\n".len());
    frames.iter().map(|frame| frame[4..frame.len() - 32].to_vec()).collect()
}

/// A file with right checksums, which take no key.
fn framed(payloads: &[Vec<u8>]) -> Vec<u8> {
    let mut chain = Chain::default();
    let mut file = chain.begin(FORMAT, &payloads[0]).unwrap();
    payloads[1..].iter().for_each(|payload| file.extend(chain.frame(payload).unwrap()));
    file
}

/// A file that someone with the key has made of one frame's plain text.
fn encrypted(packed: Vec<u8>) -> Vec<u8> {
    let header = payloads(vec![]).remove(0);
    let mut cipher = BatchCipher::new(&key().derive(format::PURPOSE), &header).unwrap();
    framed(&[header, cipher.encrypt(packed).unwrap(), cipher.seal(&[]).unwrap()])
}

fn read(file: &[u8]) -> Result<Entries> {
    run(async { Frames::open(file).await?.decrypt_with(&key()).await?.cells.try_collect().await })
}

fn cell(name: &str, revision: u64, value: Vec<u8>) -> (Key, Cell) {
    (Key::of([name]), Cell { revision: Revision(revision), value: value.into() })
}

fn contents() -> impl Strategy<Value = Entries> {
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
        prop_assert!(run(verify_backup(&*sound)).is_ok());
        let changed = edited(sound.clone(), &edits);
        if changed != sound {
            for error in [read(&changed).err(), run(verify_backup(&*changed)).err()] {
                prop_assert_eq!(error.as_ref().map(Error::code), Some("invalid_backup"));
            }
        }
    }

    #[test]
    fn right_checksums_get_no_change_through(
        cells in contents(),
        edits in edits(),
        frame in any::<Index>(),
    ) {
        let sound = payloads(cells);
        let mut changed = sound.clone();
        let payload = frame.get_mut(&mut changed);
        *payload = edited(payload.clone(), &edits);
        prop_assert_eq!(read(&framed(&changed)).is_ok(), changed == sound);
    }

    #[test]
    fn the_right_key_gets_no_nonsense_through(cells in contents(), edits in edits()) {
        let batches = cells::encode(stream::iter(cells).map(Ok).boxed());
        let batch = edited(run(batches.try_concat()).unwrap(), &edits);
        let file = encrypted(zstd::bulk::compress(&batch, 1).unwrap());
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
    let cells = Vec::from(["a", "b", "c"].map(|name| cell(name, 1, vec![0; 300_000])));
    let (frames, payloads, other) =
        (pieces(cells.clone()), payloads(cells.clone()), payloads(cells));
    let as_they_are =
        |order: &[usize]| Vec::from_iter(order.iter().flat_map(|&n| frames[n].clone()));
    let reframed =
        |order: &[usize]| framed(&Vec::from_iter(order.iter().map(|&n| payloads[n].clone())));
    assert_eq!(read(&reframed(&[0, 1, 2, 3, 4])).unwrap().len(), 3);
    for order in [&[0, 1, 3, 4][..], &[0, 1, 2, 4], &[0, 2, 1, 3, 4], &[0, 1, 2, 3, 4, 4]] {
        let without_key = run(verify_backup(&*as_they_are(order))).unwrap_err();
        for refusal in [without_key, read(&reframed(order)).unwrap_err()] {
            assert!(refusal.detail().contains("damaged"), "{order:?}");
        }
    }
    let spliced = framed(&[&payloads[..2], &other[2..]].concat());
    assert!(read(&spliced).unwrap_err().detail().contains("changed after it was made"));
}

#[test]
fn a_file_is_small_and_shows_nothing() {
    let cells = (1000..3000).map(|n| cell(&format!("user {n}"), 1, b"Ada Lovelace ".repeat(9)));
    let file = pieces(cells.collect()).concat();
    assert!(file.len() < 2000 * 10, "{}", file.len());
    assert!(!file.windows(8).any(|bytes| bytes == b"Lovelace"));

    let other = Vault::new(&Vault::generate_key().unwrap()).unwrap().server_key();
    let opened = run(async { Frames::open(&*file).await?.decrypt_with(&other).await });
    assert_eq!(opened.err().unwrap().code(), "wrong_key");
}

#[test]
fn no_frame_unpacks_past_the_limit() {
    let too_much = vec![0; MAX_PAYLOAD + 1];
    let honest = zstd::bulk::compress(&too_much, 1).unwrap();
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    std::io::Write::write_all(&mut encoder, &too_much).unwrap();
    let of_unknown_size = encoder.finish().unwrap();
    let behind_a_small_one = [zstd::bulk::compress(b"a", 1).unwrap(), honest.clone()].concat();
    for packed in [honest, of_unknown_size, behind_a_small_one] {
        let refusal = read(&encrypted(packed)).unwrap_err();
        assert!(refusal.detail().contains("does not unpack"), "{refusal}");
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
    assert!(read(b"EBL backup 3\n").unwrap_err().detail().contains("newer format"));
    assert!(read(b"\x1f\x8b").unwrap_err().detail().contains("not a backup"));
}
