//! Filling an empty store, wholly or not at all.
//!
//! A load takes many batches. The first writes a mark and the last removes it, and a tree that has
//! the mark is emptied before it is used.

use std::collections::BTreeMap;

use ebl_bus::{Error, Result};

use super::writer::Writer;
use crate::keys::{self, Key};
use crate::kv::{Cell, Counters, Range, not_empty};

/// No [`Key`] has this byte, and it sorts after them all, so emptying the tree removes it last.
const LOADING: &[u8] = &[0xFF];

impl Writer {
    pub(super) fn load(
        &mut self,
        cells: impl Iterator<Item = Result<(Key, Cell)>>,
        counters: Counters,
    ) -> Result<()> {
        if self.tree.packs.db.first().map_err(Error::internal)?.is_some() {
            return Err(not_empty());
        }
        let outcome = self.fill(cells, counters);
        // What cannot be undone now is undone by the next start.
        outcome.and(self.undo_unfinished_load())
    }

    fn fill(
        &mut self,
        cells: impl Iterator<Item = Result<(Key, Cell)>>,
        counters: Counters,
    ) -> Result<()> {
        let mark = |tree: &super::Tree| tree.packs.db.insert(LOADING, &[]);
        self.persist(|tree| mark(tree).map(drop).map_err(Error::internal))?;
        let (mut batch, mut bytes) = (BTreeMap::new(), 0);
        for entry in cells {
            let (key, cell) = entry?;
            bytes += key.as_bytes().len() + cell.value.len();
            batch.insert(key, Some(cell));
            if !self.has_room(batch.len(), bytes) {
                self.check_space()?;
                self.store(std::mem::take(&mut batch))?;
                bytes = 0;
            }
        }
        let cell = Cell { revision: counters.revision, value: keys::number(counters.event) };
        batch.insert(keys::counters(), Some(cell));
        self.store(batch)?;
        self.persist(|tree| tree.packs.db.remove(LOADING).map(drop).map_err(Error::internal))?;
        self.advance_to(counters);
        Ok(())
    }

    pub(super) fn undo_unfinished_load(&mut self) -> Result<()> {
        let tree = self.tree.clone();
        let mut keys = tree.packs.db.iter().keys();
        while tree.packs.db.contains_key(LOADING).map_err(Error::internal)? {
            let mut batch = sled::Batch::default();
            for key in keys.by_ref().take(Range::STEP / 2) {
                batch.remove(key.map_err(Error::internal)?);
            }
            self.persist(|tree| tree.packs.db.apply_batch(batch).map_err(Error::internal))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ebl_bus::Revision;

    use super::*;
    use crate::SledOptions;
    use crate::kv::sled::SledStore;

    #[test]
    fn a_load_that_a_crash_cut_short_is_gone_at_the_next_start() {
        let folder = tempfile::tempdir().unwrap();
        let open = || SledStore::open(folder.path(), &SledOptions::default()).unwrap();
        let cell = Cell { revision: Revision(1), value: [].into() };
        let cells = (0..2000).map(|n| Ok((Key::default().numbered(n), cell.clone())));

        let store = open();
        let cut_short = cells.chain([Err(Error::internal("killed"))]);
        store.writer.lock().fill(cut_short, Counters::default()).unwrap_err();
        assert!(store.tree.packs.db.len() > 1);
        drop(store);
        assert!(open().tree.packs.db.is_empty());
    }
}
