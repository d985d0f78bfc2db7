//! The server-wide records in a client's backup. They wait apart from the stored ones until they
//! are checked, so only a migration that edits their JSON can reach them.

use std::collections::BTreeSet;

use ebl_bus::{Context, Error, Result};
use serde_json::Value;

use super::{RECORDS_PER_COMMIT, senseless};
use crate::keys;
use crate::kv::{Commit, Range};
use crate::view::View;
use crate::{Kind, Storage, Stored};

/// The context and the noun of each kind that has such records.
pub(crate) type Arriving = BTreeSet<(&'static str, &'static str)>;

impl Storage {
    /// Fails if work on the stored records of this kind would miss those of a backup.
    #[doc(hidden)]
    pub fn require_none_arriving(kind: Kind, cx: &Context) -> Result<()> {
        let (context, noun) = (cx.service(), kind.noun());
        let arriving = || View::of(cx)?.arriving.as_ref()?.get(&(context, noun));
        if kind.is_server_wide() && arriving().is_some() {
            return Err(Error::invalid(format!(
                "a migration of `{context}` cannot reach the backup's server-wide `{noun}`; \
                 have it use `rewrite_each` for them"
            )));
        }
        Ok(())
    }

    /// Has `change` work on those with this noun.
    #[doc(hidden)]
    pub async fn rewrite_arrivals(
        noun: &str,
        change: &(dyn Fn(&mut Value, &Context) -> Result<()> + Sync),
        cx: &Context,
    ) -> Result<()> {
        let store = Self::store_for(cx)?;
        for uid in cx.storage()?.client_uids().await? {
            let first = Range::of(keys::staged(&uid).parts([cx.service(), noun]));
            let mut next = Some(Range { limit: RECORDS_PER_COMMIT, ..first });
            while let Some(range) = next {
                let (cells, mut commit) = (store.range(&range).await?, Commit::default());
                next = range.continued(&cells);
                for (key, cell) in cells {
                    let fields = serde_json::from_slice(&cell.value).map_err(|_| senseless())?;
                    let mut json = Value::Object(fields);
                    change(&mut json, cx)?;
                    commit.put(key, json.to_string().into_bytes());
                }
                if !commit.changes_nothing() {
                    store.commit(commit).await?;
                }
            }
        }
        Ok(())
    }
}
