//! Indexes that a migration has emptied, and not yet filled again.

use ebl_bus::{Context, Result};
use futures_util::TryStreamExt;

use super::Check;
use crate::keys::{self, Key};
use crate::kv::Commit;
use crate::{Record, Storage};

impl Storage {
    /// For migrations: tells checks whether records of kind `T` may lack entries in `indexes`.
    #[doc(hidden)]
    pub async fn note_renewal<T: Record>(
        indexes: &[&str],
        is_under_way: bool,
        cx: &Context,
    ) -> Result<()> {
        let mark = |index| keys::renewals().parts([cx.service(), T::KIND.noun, index]);
        let writes = indexes.iter().map(|index| (mark(index), is_under_way.then(|| [].into())));
        let commit = Commit { writes: writes.collect(), ..Commit::default() };
        Self::store_for(cx)?.commit(commit).await.map(drop)
    }
}

impl Check {
    pub(super) async fn renewals(&mut self) -> Result<()> {
        let name = |key: Key| Vec::from_iter(key.parts_after(&keys::renewals())).join("/");
        let names = self.walk(keys::renewals()).map_ok(|(key, _)| name(key));
        self.report.unfinished = names.try_collect().await?;
        Ok(())
    }

    pub(super) fn is_being_renewed(&self, entry: &Key) -> bool {
        let parts = Vec::from_iter(entry.parts_after(&Key::default()));
        match Vec::from_iter(parts.iter().map(String::as_str))[..] {
            ["c", _, context, noun, _, index, ..] | ["s", context, noun, _, index, ..] => {
                self.report.unfinished.contains(&[context, noun, index].join("/"))
            }
            _ => false,
        }
    }
}
