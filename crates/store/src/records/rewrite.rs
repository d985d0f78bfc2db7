//! Changing records as JSON, for migrations.
//!
//! Each step works with today's type, though it was written for an earlier one. So while further
//! steps are to come, a record is stored as the step has left it, and not as that type would write it.

use std::error::Error as _;
use std::sync::Arc;

use ebl_bus::{Context, Error, ErrorKind, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::table::{self, TermKeys};
use super::write::Mode;
use super::{AnyRecord, RecordType, unknown_fields};
use crate::kv::Cell;
use crate::view::View;
use crate::{Index, Kind, Record, Storage, Tx};

/// The nouns of the kinds that later steps will rewrite.
pub(crate) type RewrittenLater = Arc<[&'static str]>;

impl Storage {
    /// The context for a step of a migration, whose records later steps may read as JSON.
    #[doc(hidden)]
    pub fn before_later_steps(rewritten: RewrittenLater, cx: &Context) -> Result<Context> {
        View::layered(cx, |view| view.later_steps = Some(rewritten))
    }
}

fn later_steps(cx: &Context) -> Option<&RewrittenLater> {
    View::of(cx)?.later_steps.as_ref()
}

pub(super) fn has_later_steps(cx: &Context) -> bool {
    later_steps(cx).is_some()
}

/// If so, its records need not be of their type yet.
pub(crate) fn is_rewritten_later(kind: Kind, cx: &Context) -> bool {
    later_steps(cx).is_some_and(|nouns| nouns.contains(&kind.noun))
}

impl Tx {
    /// For migrations: has `change` bring the stored JSON into the shape of `T`, and renews the
    /// index entries. No event is logged. If the JSON stays the same, so does the revision.
    pub async fn rewrite<T: Record>(
        &self,
        id: &str,
        change: impl FnOnce(&mut Value) -> Result<()>,
    ) -> Result<()> {
        self.rewrite_json(RecordType::of::<T>(), id, change, |before, after| before == after).await
    }

    /// [`rewrite`](Self::rewrite) for a change of form and not of meaning, which is stored as by
    /// [`amend`](Self::amend).
    pub async fn rewrite_keeping_revision<T: Record>(
        &self,
        id: &str,
        change: impl FnOnce(&mut Value) -> Result<()>,
    ) -> Result<()> {
        self.rewrite_json(RecordType::of::<T>(), id, change, |_, _| true).await
    }

    /// For migrations, while no other node runs: stores a record that says the same as before,
    /// with the index entries that it has now. It keeps its revision, and no event is logged.
    pub async fn amend<T: Record>(&self, record: &T) -> Result<()> {
        self.write(RecordType::of::<T>(), record, None, Mode::Amend).await
    }

    async fn rewrite_json(
        &self,
        of: RecordType,
        id: &str,
        change: impl FnOnce(&mut Value) -> Result<()>,
        keeps_revision: fn(&Value, &Value) -> bool,
    ) -> Result<()> {
        let Some(stored) = self.visible(of, id).await? else { return Ok(()) };
        let before: Value = table::decode(&stored.value)?;
        let mut json = before.clone();
        change(&mut json)?;
        let mode = if keeps_revision(&before, &json) { Mode::Amend } else { Mode::Rewrite(id) };
        self.store_json(of, id, &stored, &json, mode).await
    }

    /// Boxed, so that it is compiled once.
    fn store_json<'a>(
        &'a self,
        of: RecordType,
        id: &'a str,
        stored: &'a Cell,
        json: &'a Value,
        mode: Mode<'a>,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            // Through text, for which every record has a decoder anyway.
            let (cx, text) = (self.context(), format!("\n{json}"));
            let json = &text.as_bytes()[1..];
            let misfit = match (of.decode)(text.as_bytes()) {
                Ok(record) => {
                    match self.write(of, &*record, later_steps(cx).map(|_| json), mode).await {
                        // Fields that are yet to be filled may all have one default.
                        Err(clash) if clash.kind() == ErrorKind::Conflict => clash.to_string(),
                        written => return written,
                    }
                }
                Err(error) => error.source().map_or_else(String::new, ToString::to_string),
            };
            if !is_rewritten_later(of.kind, cx) {
                let record = describe(of.kind, id, cx);
                return Err(Error::invalid(format!("{record} does not fit its type: {misfit}")));
            }
            self.store_misfit(of.kind, id, stored, json, mode)
        }
        .boxed()
    }

    /// The last rewrite of its kind gives it its index entries, and counts it for its owner.
    fn store_misfit(
        &self,
        kind: Kind,
        id: &str,
        stored: &Cell,
        json: &[u8],
        mode: Mode,
    ) -> Result<()> {
        let (mut index, mut blobs) = (table::decode_index(&stored.value)?, Index::default());
        self.declare_blobs(json, &index, &mut blobs);
        index.entries.extend(blobs.entries.iter().cloned());
        let (table, value) = (self.table(kind), table::encode(json, &index)?);
        if value == stored.value {
            return Ok(());
        }
        self.bill().resize(kind, &stored.value, &value, self.context())?;
        let cells = table.entries(&blobs, id, TermKeys::InMemory).into_iter();
        let cells = cells.chain([(table.record(id), value)]);
        self.pending().writes.extend(cells.map(|(key, value)| (key, Some(value))));
        self.note_amendment(kind, id, Some(stored), mode);
        Ok(())
    }

    /// What a typed write stores in place of `stored`.
    pub(super) fn json_for_later_steps(
        &self,
        of: RecordType,
        id: &str,
        stored: &Cell,
        record: &dyn AnyRecord,
    ) -> Result<Vec<u8>> {
        unknown_fields::keep(of, &stored.value, record)?.ok_or_else(|| {
            Error::invalid(format!(
                "writing {} as today's type would drop fields that a later step may need, such \
                 as one with an alias or in a changed list; change its JSON with `rewrite_each`",
                describe(of.kind, id, self.context())
            ))
        })
    }
}

fn describe(kind: Kind, id: &str, cx: &Context) -> String {
    format!("the {} `{id}` in `{}`", kind.noun, cx.client().uid())
}
