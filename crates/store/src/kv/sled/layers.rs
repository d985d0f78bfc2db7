//! Reading packs through changes that lie over them.

use ebl_bus::Result;

use super::packs::Packs;
use crate::keys::{self, Key};
use crate::kv::{Cell, CellChanges, Range};

/// The uppermost comes first.
pub(super) struct Layers<'a>(pub(super) &'a [&'a CellChanges]);

impl Layers<'_> {
    /// `None` unless a layer has the key.
    pub(super) fn get(&self, key: &Key) -> Option<Option<Cell>> {
        self.0.iter().find_map(|layer| layer.get(key)).cloned()
    }

    /// The first cells in the range that `keep` accepts, up to its limit, and the number of
    /// deleted keys that it has passed over.
    pub(super) fn scan(
        &self,
        packs: &Packs,
        range: &Range,
        keep: impl Fn(&Key, &Cell) -> bool,
    ) -> Result<(Vec<(Key, Cell)>, usize)> {
        let shows = |depth: usize, key: &Key, cell: &Cell| {
            keep(key, cell) && !self.0[..depth].iter().any(|upper| upper.contains_key(key))
        };
        let mut found = packs.scan(range, |key, cell| shows(self.0.len(), key, cell))?;
        let mut skips = 0;
        for (depth, layer) in self.0.iter().enumerate() {
            let present = range.in_order(range.within(layer)).filter_map(|(key, cell)| {
                skips += usize::from(cell.is_none());
                let cell = cell.as_ref().filter(|cell| shows(depth, key, cell))?;
                Some((key.clone(), cell.clone()))
            });
            found = range.union(found, present.take(range.limit).collect());
        }
        Ok((found, skips))
    }
}

/// Which cells a read is to see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Level {
    /// As they were committed.
    Committed,
    /// As the packs hold them and the digest covers them: with the journal's entries in place of
    /// what those say.
    Packed,
}

impl Level {
    /// `journal` are the journal's two layers.
    pub(super) fn layers<'a>(
        self,
        [open, folding]: [&'a CellChanges; 2],
        below: &'a CellChanges,
    ) -> [&'a CellChanges; 3] {
        static NONE: CellChanges = CellChanges::new();
        if self == Self::Committed { [open, folding, below] } else { [&NONE, &NONE, below] }
    }

    pub(super) fn shows(self, key: &Key) -> bool {
        self == Self::Packed || !keys::is_in_journal(key)
    }
}
