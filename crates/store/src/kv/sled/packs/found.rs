//! Packs among entries that a salvage has found, of which any may be broken.

use std::collections::BTreeMap;

use super::pack::Pack;
use super::{END, STATE, pieces};
use crate::keys::Key;
use crate::kv::Cell;
use crate::kv::sled::state::State;

/// sled's keys and values.
pub(in crate::kv::sled) struct Found(pub(in crate::kv::sled) BTreeMap<Vec<u8>, Vec<u8>>);

impl Found {
    pub(in crate::kv::sled) fn state(&self) -> Option<State> {
        State::decode(self.0.get(STATE)?)
    }

    /// In order. Where a pack's removal was lost it overlaps others, and the newer cell wins.
    pub(in crate::kv::sled) fn cells(&self) -> impl Iterator<Item = (Key, Cell)> {
        let mut groups: Vec<(Key, Vec<Pack>)> = Vec::new();
        for pack in self.0.range(..END.to_vec()).filter_map(|(key, first)| self.pack(key, first)) {
            let (apart, end) =
                (groups.partition_point(|(end, _)| *end < pack.first), pack.last.clone());
            let group = groups.drain(apart..).flat_map(|(_, packs)| packs).chain([pack]).collect();
            groups.push((end, group));
        }
        groups.into_iter().flat_map(|(_, group)| {
            let mut cells =
                Vec::from_iter(group.iter().filter_map(|pack| pack.cells().ok()).flatten());
            cells.sort_by_key(|(_, cell)| cell.revision);
            let mut newest = BTreeMap::new();
            newest.extend(cells);
            newest
        })
    }

    fn pack(&self, key: &[u8], first: &[u8]) -> Option<Pack> {
        if !pieces::is_cut(key, first) {
            return Pack::open((key.into(), first.into())).ok();
        }
        let prefix = pieces::prefix(key);
        let rest = self.0.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
        Pack::open((key.into(), pieces::join(first, rest.map(|(_, it)| &it[..]))?.into())).ok()
    }
}
