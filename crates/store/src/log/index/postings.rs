//! The numbers of the events that have a term.
//!
//! A key ends with the last of its numbers. Its value has the distances back to the others, in
//! decimal, each followed by a comma.

use std::collections::VecDeque;
use std::fmt::Write;

use ebl_bus::{Error, Result};

use crate::keys::Key;
use crate::kv::{Cell, Range, Store};

/// The keys that are read at once.
const STEP: usize = 16;

/// The cell for `numbers`, which rise, under a term's `prefix`.
pub(super) fn encode(prefix: Key, numbers: &[u64]) -> Option<(Key, Vec<u8>)> {
    let mut distances = String::new();
    for pair in numbers.windows(2).rev() {
        write!(distances, "{},", pair[1] - pair[0]).ok()?;
    }
    Some((prefix.numbered(*numbers.last()?), distances.into()))
}

/// A cell's numbers, from the last back.
pub(crate) fn decode(key: &Key, cell: &Cell) -> Result<Vec<u64>> {
    let mut number = key.number()?;
    let mut numbers = vec![number];
    for distance in str::from_utf8(&cell.value).map_err(Error::internal)?.split_terminator(',') {
        number = number.saturating_sub(distance.parse().map_err(Error::internal)?);
        numbers.push(number);
    }
    Ok(numbers)
}

/// A walk over one term's numbers, which can skip ahead.
pub(super) struct Postings {
    prefix: Key,
    reverse: bool,
    ahead: VecDeque<u64>,
    has_more: bool,
}

impl Postings {
    pub(super) fn new(prefix: Key, reverse: bool) -> Self {
        Self { prefix, reverse, ahead: VecDeque::new(), has_more: true }
    }

    /// The first number at or beyond `wanted`, which must not go back from call to call.
    pub(super) async fn seek(&mut self, wanted: u64, store: &dyn Store) -> Result<Option<u64>> {
        let reverse = self.reverse;
        let is_passed = |number: u64| if reverse { number > wanted } else { number < wanted };
        loop {
            self.ahead.drain(..self.ahead.partition_point(|&number| is_passed(number)));
            if !self.ahead.is_empty() || !self.has_more {
                return Ok(self.ahead.front().copied());
            }
            self.read(wanted, store).await?;
        }
    }

    async fn read(&mut self, wanted: u64, store: &dyn Store) -> Result<()> {
        tokio::task::coop::consume_budget().await;
        let beyond = |number, reverse, limit| Range {
            prefix: self.prefix.clone(),
            after: Some(self.prefix.clone().numbered(number)),
            reverse,
            limit,
        };
        let (mut cells, step) = if self.reverse {
            // The next key above may list numbers from `wanted` down.
            (store.range(&beyond(wanted, false, 1)).await?, beyond(wanted + 1, true, STEP))
        } else {
            (Vec::new(), beyond(wanted - 1, false, STEP))
        };
        let step = store.range(&step).await?;
        self.has_more = step.len() == STEP;
        cells.extend(step);
        for (key, cell) in &cells {
            let mut numbers = decode(key, cell)?;
            if !self.reverse {
                numbers.reverse();
            }
            self.ahead.extend(numbers);
        }
        Ok(())
    }
}
