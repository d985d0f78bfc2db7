//! The entries of one index in the order of their keys, in about ten bytes each.
//!
//! An entry is never spelled out. It is the place of a term in a list, and the list has the parts
//! that all its entries share.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use crate::keys::Key;
use crate::records::index::Terms;

/// A chunk is split when it has twice as many entries, so that an insert moves few.
const CHUNK: usize = 512;

#[derive(Default)]
pub(super) struct TermSet {
    lists: Lists,
    /// The numbers of the lists, by the hashes of their holders.
    holders: BTreeSet<(u32, u32)>,
    /// None is empty.
    chunks: Vec<Vec<Entry>>,
}

#[derive(Default)]
pub(super) struct Lists {
    all: Vec<List>,
    /// The numbers of those that have been removed.
    free: Vec<u32>,
    heads: HashSet<Arc<str>>,
    hasher: RandomState,
    bytes: usize,
}

#[derive(Default)]
struct List {
    head: Arc<str>,
    /// The terms, the tail and the holder.
    text: Box<str>,
    tail_at: u32,
    holder_at: u32,
}

#[derive(Clone, Copy)]
struct Entry {
    list: u32,
    term_at: u32,
}

/// An entry's key from the index's name on: its head, term, tail and holder.
pub(super) type Pieces<'a> = [&'a str; 4];

impl TermSet {
    pub(super) fn of(mut lists: Lists) -> Self {
        lists.all.sort_unstable_by(|a, b| a.with_term("").cmp(&b.with_term("")));
        lists.all.shrink_to_fit();
        let (mut chunks, mut first) = (Vec::new(), 0);
        while let Some(List { head, .. }) = lists.all.get(first) {
            let end = first + lists.all[first..].partition_point(|it| it.head.starts_with(&**head));
            for bucket in lists.by_next_byte(first..end, head.len()) {
                let sorted = lists.sorted(bucket, head.len());
                chunks.extend(
                    sorted.chunks(CHUNK).map(|it| it.iter().map(|(_, entry)| *entry).collect()),
                );
            }
            first = end;
        }
        let holders = lists.all.iter().map(|list| lists.hash(list.holder())).zip(0..).collect();
        Self { lists, holders, chunks }
    }

    /// Roughly the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        self.lists.bytes
    }

    /// Gives `holder` these terms in place of those that it had.
    pub(super) fn replace(&mut self, holder: &Key, terms: &[Terms]) {
        let hash = self.lists.hash(holder.as_str());
        let is_its =
            |(_, number): &(u32, u32)| self.lists.all[*number as usize].holder() == holder.as_str();
        for (_, number) in
            Vec::from_iter(self.holders.extract_if((hash, 0)..=(hash, u32::MAX), is_its))
        {
            for entry in Vec::from_iter(self.lists.entries(number)) {
                let (chunk, place) = self.place_of(entry);
                self.chunks[chunk].remove(place);
                if self.chunks[chunk].is_empty() {
                    self.chunks.remove(chunk);
                }
            }
            self.lists.remove(number);
        }
        for terms in terms {
            let number = self.lists.add(holder, terms);
            self.holders.insert((hash, number));
            Vec::from_iter(self.lists.entries(number)).into_iter().for_each(|it| self.insert(it));
        }
    }

    /// The entries from `start` up to `end`. One that a holder has twice comes twice.
    pub(super) fn range(
        &self,
        start: &[u8],
        end: &[u8],
    ) -> impl DoubleEndedIterator<Item = Pieces<'_>> {
        let place = |bound: &[u8]| {
            self.place(|entry| bytes(&self.lists.pieces(entry)).lt(bound.iter().copied()))
        };
        let (start, end) = (place(start), place(end));
        let chunks = self.chunks.iter().enumerate().take(end.0 + 1).skip(start.0);
        let entries = chunks.flat_map(move |(number, chunk)| {
            let from = if number == start.0 { start.1 } else { 0 };
            let to = if number == end.0 { end.1 } else { chunk.len() };
            chunk.get(from..to).unwrap_or_default()
        });
        entries.map(|entry| self.lists.pieces(*entry))
    }

    fn insert(&mut self, entry: Entry) {
        let (number, place) = self.place_of(entry);
        let Some(chunk) = self.chunks.get_mut(number) else { return self.chunks.push(vec![entry]) };
        chunk.insert(place, entry);
        if chunk.len() == 2 * CHUNK {
            let upper = chunk.split_off(CHUNK);
            self.chunks.insert(number + 1, upper);
        }
    }

    fn place_of(&self, entry: Entry) -> (usize, usize) {
        self.place(|other| self.lists.order(other, entry).is_lt())
    }

    /// The chunk, and the place in it, that follow all entries for which `is_before` holds.
    fn place(&self, is_before: impl Fn(Entry) -> bool) -> (usize, usize) {
        let (_, but_last) = self.chunks.split_last().unzip();
        let ends_before = |chunk: &Vec<Entry>| chunk.last().is_some_and(|last| is_before(*last));
        let number = but_last.unwrap_or_default().partition_point(ends_before);
        let chunk = self.chunks.get(number).map(Vec::as_slice).unwrap_or_default();
        (number, chunk.partition_point(|entry| is_before(*entry)))
    }
}

impl Lists {
    /// Returns the list's number.
    pub(super) fn add(&mut self, holder: &Key, Terms { head, terms, tail, .. }: &Terms) -> u32 {
        let head = self.heads.get(head.as_str()).cloned().unwrap_or_else(|| {
            let head = Arc::<str>::from(head.as_str());
            self.heads.insert(head.clone());
            head
        });
        let text = [terms, tail, holder].map(Key::as_str).concat().into();
        let tail_at = terms.as_str().len() as u32;
        let list = List { head, text, tail_at, holder_at: tail_at + tail.as_str().len() as u32 };
        self.bytes += list.bytes();
        let Some(number) = self.free.pop() else {
            self.all.push(list);
            return self.all.len() as u32 - 1;
        };
        self.all[number as usize] = list;
        number
    }

    fn hash(&self, holder: &str) -> u32 {
        self.hasher.hash_one(holder) as u32
    }

    fn remove(&mut self, number: u32) {
        self.bytes -= std::mem::take(&mut self.all[number as usize]).bytes();
        self.free.push(number);
    }

    fn entries(&self, number: u32) -> impl Iterator<Item = Entry> {
        let List { text, tail_at, .. } = &self.all[number as usize];
        text[..*tail_at as usize].split_inclusive('\0').scan(0, move |next, term| {
            let term_at = std::mem::replace(next, *next + term.len() as u32);
            Some(Entry { list: number, term_at })
        })
    }

    fn pieces(&self, entry: Entry) -> Pieces<'_> {
        let list = &self.all[entry.list as usize];
        let term = list.text[entry.term_at as usize..].split_inclusive('\0').next();
        list.with_term(term.unwrap_or_default())
    }

    fn order(&self, a: Entry, b: Entry) -> Ordering {
        compare(self.pieces(a), self.pieces(b)).then((a.list, a.term_at).cmp(&(b.list, b.term_at)))
    }

    /// The eight bytes of an entry that follow the `shared` ones of its head.
    fn start_of(&self, entry: Entry, shared: usize) -> [u8; 8] {
        let mut pieces = self.pieces(entry);
        pieces[0] = &pieces[0][shared..];
        let mut start = [0; 8];
        start.iter_mut().zip(bytes(&pieces)).for_each(|(place, byte)| *place = byte);
        start
    }

    /// The entries of `lists`, whose heads share so many bytes. Sorting takes twice their memory,
    /// so it is done for one of these buckets at a time.
    fn by_next_byte(&self, lists: Range<usize>, shared: usize) -> impl Iterator<Item = Vec<Entry>> {
        let mut buckets = BTreeMap::<u8, Vec<Entry>>::new();
        for entry in lists.flat_map(|number| self.entries(number as u32)) {
            let List { head, text, .. } = &self.all[entry.list as usize];
            let next =
                head.as_bytes().get(shared).unwrap_or(&text.as_bytes()[entry.term_at as usize]);
            buckets.entry(*next).or_default().push(entry);
        }
        buckets.into_values()
    }

    /// Entries of lists that are in order, and whose heads share so many bytes.
    ///
    /// Comparing two entries reads from all over memory. So they are sorted by their next eight
    /// bytes and their lists first, which leaves nearly all of them in place.
    fn sorted(&self, entries: Vec<Entry>, shared: usize) -> Vec<(u64, Entry)> {
        let with_start = |entry| (u64::from_be_bytes(self.start_of(entry, shared)), entry);
        let mut entries = Vec::from_iter(entries.into_iter().map(with_start));
        entries.sort_unstable_by_key(|(start, entry)| (*start, entry.list));
        for alike in entries.chunk_by_mut(|a, b| a.0 == b.0) {
            alike.sort_unstable_by(|a, b| self.order(a.1, b.1));
        }
        entries
    }
}

impl List {
    fn with_term<'a>(&'a self, term: &'a str) -> Pieces<'a> {
        [
            &self.head,
            term,
            &self.text[self.tail_at as usize..self.holder_at as usize],
            self.holder(),
        ]
    }

    fn holder(&self) -> &str {
        &self.text[self.holder_at as usize..]
    }

    fn bytes(&self) -> usize {
        let entries = memchr::memchr_iter(0, self.text.as_bytes()).count();
        64 + self.text.len() + entries * size_of::<Entry>()
    }
}

fn bytes<'a>(pieces: &'a [&str]) -> impl Iterator<Item = u8> + 'a {
    pieces.iter().flat_map(|piece| piece.bytes())
}

/// As the joined pieces compare.
fn compare(a: Pieces, b: Pieces) -> Ordering {
    let Some(first) = (0..a.len()).find(|&place| a[place] != b[place]) else {
        return Ordering::Equal;
    };
    let length = a[first].len().min(b[first].len());
    let starts = a[first].as_bytes()[..length].cmp(&b[first].as_bytes()[..length]);
    starts.then_with(|| bytes(&a[first..]).cmp(bytes(&b[first..])))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::records::index::Scope;

    fn record() -> impl Strategy<Value = (Key, Vec<Terms>)> {
        let part = || "(aaaaaaaa)?[ab\0é]{0,2}";
        let terms = (vec("[ab]", 0..2), vec(part(), 1..40), vec(part(), 0..2));
        let terms = terms.prop_map(|(group, terms, order)| Terms {
            scope: Scope::Shared,
            head: Key::of(["word"]).parts(group),
            terms: Key::of(terms),
            tail: Key::of(order),
        });
        ("[a-h]{1,2}".prop_map(|id| Key::of([id])), vec(terms, 0..3))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 12, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_set_reads_as_its_spelled_out_keys_do(
            loaded in vec(record(), 0..80),
            changes in vec(record(), 0..150),
            bounds in vec("word\0[ab\0]{0,3}", 8),
        ) {
            let (mut records, mut lists) = (BTreeMap::from_iter(loaded), Lists::default());
            for (holder, terms) in &records {
                terms.iter().for_each(|terms| _ = lists.add(holder, terms));
            }
            let mut set = TermSet::of(lists);
            for (holder, terms) in changes {
                set.replace(&holder, &terms);
                records.insert(holder, terms);
            }
            let mut keys = Vec::from_iter(records.iter().flat_map(|(holder, lists)| {
                let entries = lists.iter().flat_map(Terms::entries);
                entries.map(|entry| entry.followed_by(holder).as_str().to_owned())
            }));
            keys.sort();
            let bounds = [&bounds[..], &[String::new(), "x".into()]].concat();
            for pair in bounds.windows(2) {
                let within = keys.iter().filter(|key| (&pair[0]..&pair[1]).contains(key));
                let range = || set.range(pair[0].as_bytes(), pair[1].as_bytes()).map(|it| it.concat());
                prop_assert!(range().eq(within.clone().cloned()));
                prop_assert!(range().rev().eq(within.rev().cloned()));
            }
        }
    }
}
