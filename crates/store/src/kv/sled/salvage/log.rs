//! Reads the log of sled 0.34.7 without sled, passing over what is damaged.
//!
//! The log is segments, each a header and then messages: a CRC-32, a kind, the body's length, the
//! segment's number, a page's id, and the body. A page is its last whole version, and the changes
//! that follow. Only leaves are needed, as each names the range of its keys.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const SEGMENT_BYTES: u64 = 512 << 10;
const SEGMENT_HEADER_BYTES: usize = 20;
const TAIL_SEGMENTS: usize = 4;
const TAIL_FILE: &str = "tail";

const FREE: u8 = 4;
const PAGE: u8 = 8;
const CHANGE: u8 = 10;

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

/// The newest segments as they were before sled opened them. It wipes all that follows damage there.
pub(in crate::kv::sled) struct Tail {
    path: PathBuf,
    segments: Vec<u8>,
}

impl Tail {
    /// What cannot be read is left out: that is for sled to find.
    pub(in crate::kv::sled) fn read(generation: &Path) -> Self {
        let read = || {
            let mut file = File::open(generation.join("db"))?;
            let starts = (0..file.metadata()?.len()).step_by(SEGMENT_BYTES as usize);
            let number = |start: u64| {
                let mut first = [0; 32];
                file.read_at(&mut first, start + SEGMENT_HEADER_BYTES as u64).ok()?;
                Some((Header::take(&mut &first[..]).filter(|it| it.kind != 0)?.segment, start))
            };
            let mut newest = Vec::from_iter(starts.filter_map(number));
            newest.sort_unstable();
            let mut segments = Vec::new();
            for (_, start) in newest.into_iter().rev().take(TAIL_SEGMENTS) {
                io::Seek::seek(&mut file, io::SeekFrom::Start(start))?;
                (&file).take(SEGMENT_BYTES).read_to_end(&mut segments)?;
                segments.resize(segments.len().next_multiple_of(SEGMENT_BYTES as usize), 0);
            }
            io::Result::Ok(segments)
        };
        Self { path: generation.join(TAIL_FILE), segments: read().unwrap_or_default() }
    }

    /// Saves it for a salvage, if there is room and no earlier start has done so.
    pub(in crate::kv::sled) fn keep(&self) {
        let _ = File::create_new(&self.path).and_then(|it| it.write_all_at(&self.segments, 0));
    }

    /// Removes a saved one, which writes to a sound store would outdate.
    pub(in crate::kv::sled) fn discard(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

struct Header {
    checksum: u32,
    kind: u8,
    length: usize,
    segment: u64,
    page: u64,
}

impl Header {
    fn take(rest: &mut &[u8]) -> Option<Self> {
        Some(Self {
            checksum: u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?),
            kind: *rest.split_off_first()?,
            length: take_number(rest)?.try_into().ok()?,
            segment: take_number(rest)?,
            page: take_number(rest)?,
        })
    }

    /// The message that `bytes` begin with, and where its body begins, if its checksum holds.
    fn of_message(bytes: &[u8]) -> Option<(Self, usize)> {
        let mut rest = bytes;
        let header = Self::take(&mut rest).filter(|it| (1..=11).contains(&it.kind))?;
        let (body, mut checksum) = (bytes.len() - rest.len(), crc32fast::Hasher::new());
        checksum.update(rest.get(..header.length)?);
        checksum.update(&bytes[4..body]);
        (!checksum.finalize() == header.checksum).then_some((header, body))
    }
}

struct Message<'a> {
    header: Header,
    file: &'a File,
    body_at: u64,
}

impl Message<'_> {
    fn body(&self) -> io::Result<Vec<u8>> {
        let mut body = vec![0; self.header.length];
        self.file.read_exact_at(&mut body, self.body_at).map(|()| body)
    }
}

/// The newest that is left of each of sled's entries.
pub(super) fn entries(generation: &Path) -> io::Result<Entries> {
    let [log, tail] = ["db", TAIL_FILE].map(|name| File::open(generation.join(name)).ok());
    // By their places in the log, where those of the tail replace what sled has written since.
    let mut messages = BTreeMap::new();
    for file in [&log, &tail].into_iter().flatten() {
        let found = messages_in(file)?;
        messages.retain(|(segment, _), _| {
            found.range((*segment, 0)..(segment + 1, 0)).next().is_none()
        });
        messages.extend(found);
    }
    let mut pages = HashMap::<_, (_, Vec<_>)>::new();
    for (place, message) in &messages {
        match message.header.kind {
            PAGE => drop(pages.insert(message.header.page, (place, vec![message]))),
            FREE => drop(pages.remove(&message.header.page)),
            CHANGE => drop(pages.entry(message.header.page).and_modify(|it| it.1.push(message))),
            _ => {}
        }
    }
    let mut entries = Entries::new();
    for messages in BTreeMap::from_iter(pages.into_values()).into_values() {
        let bodies = messages.into_iter().map(Message::body).collect::<io::Result<Vec<_>>>()?;
        add_leaf(&bodies, &mut entries);
    }
    Ok(entries)
}

fn messages_in(file: &File) -> io::Result<BTreeMap<(u64, usize), Message<'_>>> {
    let (mut messages, length) = (BTreeMap::new(), file.metadata()?.len());
    for start in (0..length).step_by(SEGMENT_BYTES as usize) {
        let mut segment = vec![0; SEGMENT_BYTES.min(length - start) as usize];
        if let Err(error) = file.read_exact_at(&mut segment, start) {
            tracing::warn!("a part of the store's file cannot be read: {error}");
            continue;
        }
        let mut at = SEGMENT_HEADER_BYTES;
        while at < segment.len() {
            let Some((header, body)) = Header::of_message(&segment[at..]) else {
                at += 1;
                continue;
            };
            let (place, body_at) = ((header.segment, at), start + (at + body) as u64);
            at += body + header.length;
            messages.insert(place, Message { header, file, body_at });
        }
    }
    Ok(messages)
}

/// Puts a page with its changes in the place of whatever older pages had in its range. `None` if
/// it is no leaf.
fn add_leaf(bodies: &[Vec<u8>], entries: &mut Entries) -> Option<()> {
    let (page, changes) = bodies.split_first()?;
    let rest = &mut &page[..];
    let _neighbours = (take_number(rest)?, take_number(rest)?);
    let &[_is_merging, prefix_length] = rest.split_off(..2)? else { return None };
    let (low, high) = (take_bytes(rest)?, take_bytes(rest)?);
    rest.split_off_first().filter(|kind| **kind == 0)?;
    let prefix = low.get(..prefix_length.into())?;
    let is_within = |key: &[u8]| low <= key && (high.is_empty() || key < high);

    let older = entries.range(low.to_vec()..).map(|(key, _)| key.clone());
    for key in Vec::from_iter(older.take_while(|key| is_within(key))) {
        entries.remove(&key);
    }
    let keys: Option<Vec<_>> = (0..take_number(rest)?).map(|_| take_bytes(rest)).collect();
    for key in keys? {
        entries.insert([prefix, key].concat(), take_bytes(rest)?.into());
    }
    for change in changes {
        let Some((kind @ (0 | 1), mut rest)) = change.split_first() else { continue };
        let key = [prefix, take_bytes(&mut rest)?].concat();
        match kind {
            _ if !is_within(&key) => None,
            0 => entries.insert(key, take_bytes(&mut rest)?.into()),
            _ => entries.remove(&key),
        };
    }
    Some(())
}

fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(rest)?.try_into().ok()?;
    rest.split_off(..length)
}

/// sled's numbers, whose first byte tells their length.
fn take_number(rest: &mut &[u8]) -> Option<u64> {
    let first = u64::from(*rest.split_off_first()?);
    let mut next = || rest.split_off_first().copied().map(u64::from);
    match first {
        ..=240 => Some(first),
        241..=248 => Some(240 + 256 * (first - 241) + next()?),
        249 => Some(2288 + 256 * next()? + next()?),
        _ => (0..first - 247).try_fold(0, |sum, place| Some(sum | next()? << (8 * place))),
    }
}
