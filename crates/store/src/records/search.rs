//! Finding records by the starts of their words.
//!
//! The work grows with the number of records that match the rarest word, not with the table.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ebl_bus::{Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::table::{decode_index, read_pointer};
use super::walk::{Positioned, Walk};
use crate::keys::Key;
use crate::kv::{Cell, Range};
use crate::search_words;

const MAX_WORDS: usize = 16;
/// Folding case and Unicode forms can make a text ten times as long.
const MAX_BYTES: usize = 1024;
const LOADED_AT_ONCE: usize = 32;

impl Walk {
    pub(super) fn matches(self, text: String, after: Option<String>) -> Positioned {
        let (reverse, query) = (self.reverse, Arc::new(self));
        let found = async move {
            let words: Arc<[String]> = words_of(&text)?.into();
            let mut pointers = Vec::from_iter(query.candidates(&words).await?);
            if let Some(after) = after {
                pointers.retain(|(at, _)| if reverse { *at < after } else { *at > after });
            }
            pointers.retain(|(at, _)| query.is_within_bounds(at));
            if reverse {
                pointers.reverse();
            }
            let load = move |step: Vec<(String, String)>| {
                let (query, words) = (query.clone(), words.clone());
                async move {
                    tokio::task::coop::consume_budget().await;
                    let pointers = Vec::from_iter(step.iter().map(|(_, pointer)| &**pointer));
                    let records = query.follow(&pointers).await?;
                    let found = step.into_iter().zip(records).filter_map(move |((at, _), cell)| {
                        let cell = cell?;
                        query
                            .has_all(&words, &cell)
                            .map(|has| has.then_some((at, cell)))
                            .transpose()
                    });
                    Ok::<_, Error>(stream::iter(found))
                }
            };
            Ok::<_, Error>(stream::iter(pointers).chunks(LOADED_AT_ONCE).then(load).try_flatten())
        };
        stream::once(found).try_flatten().boxed()
    }

    /// Reads the entries of all words in step, until those of one are exhausted. Returns their
    /// pointers by position, which is what follows the word in an entry.
    async fn candidates(&self, words: &[String]) -> Result<BTreeMap<String, String>> {
        let prefix = self.prefix();
        let start = |word: &String| (Range::of(prefix.clone().start_of(word)), BTreeMap::new());
        let mut scans: VecDeque<_> = words.iter().map(start).collect();
        while let Some((range, mut pointers)) = scans.pop_front() {
            tokio::task::coop::consume_budget().await;
            let entries = self.entries(&range).await?;
            for (key, entry) in &entries {
                let (_, position) = key.after(&prefix).split_once('\0').unwrap_or_default();
                pointers.insert(position.to_owned(), read_pointer(entry)?.to_owned());
            }
            match range.continued(&entries) {
                Some(rest) => scans.push_back((rest, pointers)),
                None => return Ok(pointers),
            }
        }
        Ok(BTreeMap::new())
    }

    fn has_all(&self, words: &[String], record: &Cell) -> Result<bool> {
        let index = decode_index(&record.value)?;
        let entries = Vec::from_iter(index.term_entries().chain(index.entries.iter().cloned()));
        let has = |start: Key| entries.iter().any(|(_, entry)| entry.starts_with(&start));
        Ok(words.iter().all(|word| has(self.parts.clone().start_of(word))))
    }
}

fn words_of(text: &str) -> Result<Vec<String>> {
    let words = (text.len() <= MAX_BYTES).then(|| search_words(text));
    words.filter(|words| words.len() <= MAX_WORDS).ok_or_else(|| {
        Error::invalid(format!("a search may have {MAX_WORDS} words at most, in {MAX_BYTES} bytes"))
    })
}
