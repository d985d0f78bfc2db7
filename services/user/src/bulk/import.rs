//! Imports a file as it arrives. Each row is taken or reported, and a few share one commit.
//!
//! The file is read on a thread of its own. What was stored before an interruption stays, and
//! counts as unchanged when the import is repeated.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::mem;

use ebl_api::Limits;
use ebl_api::import_memory::ImportMemory;
use ebl_api::user::{CreateUser, ImportUsers, UpdateUser, UserImport};
use ebl_bus::{Context, Error, ErrorKind, Handle, Operation, Result, json};
use ebl_store::{Deferred, QUOTA_EXCEEDED, caseless};
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use super::missing::Missing;
use super::report::{Report, Taken};
use super::rows::{self, Row};
use super::take::take;
use super::vacated::Vacated;
use super::{Imports, layout};

const ROWS_PER_COMMIT: usize = 64;
/// Large rows come in smaller batches.
const WEIGHT_PER_COMMIT: usize = 1 << 20;
/// The bytes of its identifiers' hashes and of its place in the report.
const KEPT_PER_ROW: usize = 224;
/// The fields that tell one user from another.
pub(super) const IDENTIFIERS: [&str; 3] = ["external_id", "username", "email"];

/// The first line that has each identifier. These are kept as keyed hashes, which are small.
#[derive(Default)]
struct FirstLines {
    hasher: RandomState,
    lines: HashMap<u64, u64>,
}

impl FirstLines {
    /// Two rows for one user would undo each other each time that the import is repeated.
    fn claim_identifiers(&mut self, fields: &Map<String, Value>, line: u64) -> Result<()> {
        let key = |field, space: &str| {
            let text =
                fields.get(field)?.as_str().filter(|it| field == space || it.contains('@'))?;
            let spelling =
                if ["username", "email"].contains(&field) { caseless(text) } else { text.into() };
            Some((field, self.hasher.hash_one((space, spelling))))
        };
        let [external_id, username, email] = IDENTIFIERS.map(|field| key(field, field));
        // A username with an @ is nobody else's address.
        let keys =
            [external_id, username, email, key("username", "email"), key("subject", "subject")];
        for (field, key) in keys.iter().flatten() {
            if let Some(first) = self.lines.get(key) {
                return Err(Error::conflict(format!("line {first} has the same `{field}`")));
            }
        }
        self.lines.extend(keys.into_iter().flatten().map(|(_, key)| (key, line)));
        Ok(())
    }

    fn has_user(&self, id: &str) -> bool {
        self.lines.contains_key(&self.hasher.hash_one(id))
    }

    /// A user may go by another identifier in a later line.
    fn claim_user(&mut self, id: &str, line: u64) -> Result<()> {
        match *self.lines.entry(self.hasher.hash_one(id)).or_insert(line) {
            first if first == line => Ok(()),
            first => Err(Error::conflict(format!("line {first} is about the same user"))),
        }
    }
}

impl Handle<ImportUsers> for Imports {
    async fn handle(&mut self, import: ImportUsers, cx: &Context) -> Result<UserImport> {
        // An import does the work of these, and must not be a way around them.
        cx.require(&CreateUser::SPEC.address().into()).await?;
        cx.require(&UpdateUser::SPEC.address().into()).await?;
        let ImportUsers { file, charset, columns, dry_run, disable_missing, max_disabled, .. } =
            import;
        if max_disabled.is_some() && !disable_missing {
            return Err(Error::invalid("`max_disabled` needs `disable_missing`"));
        }
        let mapping = columns.mapping(|field| layout::column(field).is_some())?;
        let mut missing = disable_missing.then(|| Missing::new(max_disabled, dry_run));
        let file = file.into_blocking_reader(Limits::of(cx).import_bytes);
        let memory = ImportMemory::default();
        let (file, of_reader) = (memory.meter(file, ebl_sheet::MAX_ROW, cx), memory.clone());
        let (sender, mut batches) = mpsc::channel(1);
        let reader = tokio::task::spawn_blocking(move || {
            let mut batcher = Batcher {
                sender,
                batch: Vec::new(),
                weight: 0,
                identifiers: FirstLines::default(),
            };
            let hold = |bytes| of_reader.end_item(bytes);
            let columns = rows::read(file, charset.as_deref(), &mapping, hold, |row| {
                of_reader.end_item(KEPT_PER_ROW);
                batcher.add(row)
            })?;
            batcher.send().map(|()| columns)
        });
        let (mut report, mut users) = (Report::new(dry_run), FirstLines::default());
        let mut dry_run = dry_run.then(Vacated::default);
        while let Some(batch) = batches.recv().await {
            if let Some((first, limit)) = batch.first().zip(report.limit()) {
                report.refused(first.line, &limit);
                return Ok(report.finish());
            }
            let outcomes = take_batch(&batch, &mut users, dry_run.as_mut(), cx).await;
            let outcomes = outcomes.map_err(|error| match batch.first() {
                Some(first) if error.code() == QUOTA_EXCEEDED => report.stopped(first.line, &error),
                _ => error,
            })?;
            for (row, outcome) in batch.iter().zip(outcomes) {
                match outcome {
                    Ok(taken) => {
                        missing
                            .iter_mut()
                            .filter(|_| taken.was_enabled)
                            .for_each(Missing::keep_one);
                        report.taken(row.line, taken);
                    }
                    Err(message) => {
                        memory.keep(message.len());
                        report.refused(row.line, &message);
                        missing
                            .iter_mut()
                            .filter(|_| row.is_user)
                            .for_each(|it| it.doubt(row.line));
                    }
                }
            }
            tokio::task::yield_now().await;
        }
        let mut reply = report.finish();
        reply.columns = reader.await.map_err(Error::internal)??;
        if let Some(missing) = missing {
            missing.disable(|id| users.has_user(id), &mut reply, cx).await?;
        }
        Ok(reply)
    }
}

/// Gathers rows into the batches that share a commit.
struct Batcher {
    sender: mpsc::Sender<Vec<Row>>,
    batch: Vec<Row>,
    weight: usize,
    identifiers: FirstLines,
}

impl Batcher {
    fn add(&mut self, mut row: Row) -> Result<()> {
        row.fields = row.fields.and_then(|fields| {
            self.identifiers.claim_identifiers(&fields, row.line)?;
            self.weight += fields.values().map(json::weight_of).sum::<usize>();
            Ok(fields)
        });
        self.batch.push(row);
        if self.batch.len() == ROWS_PER_COMMIT || self.weight >= WEIGHT_PER_COMMIT {
            self.send()?;
        }
        Ok(())
    }

    /// Fails when nobody takes them any more.
    fn send(&mut self) -> Result<()> {
        self.weight = 0;
        self.sender
            .blocking_send(mem::take(&mut self.batch))
            .map_err(|_| Error::internal("the import has ended"))
    }
}

/// A dry run does all the same work, and leaves out the commit.
async fn take_batch(
    batch: &[Row],
    users: &mut FirstLines,
    mut dry_run: Option<&mut Vacated>,
    cx: &Context,
) -> Result<Vec<Result<Taken, String>>> {
    loop {
        let (deferred, cx) = Deferred::begin(cx)?;
        let mut outcomes = Vec::new();
        for Row { line, fields, omissions, .. } in batch {
            let claim = |id: &str| users.claim_user(id, *line);
            outcomes.push(match fields {
                Ok(fields) => {
                    match take(fields.clone(), claim, dry_run.as_deref_mut(), &cx).await {
                        Ok(mut taken) => {
                            taken.omissions.extend(omissions);
                            Ok(taken)
                        }
                        Err(error) if is_the_rows_fault(&error) => Err(error.to_string()),
                        Err(error) => return Err(error),
                    }
                }
                Err(unreadable) => Err(unreadable.to_string()),
            });
        }
        if dry_run.is_some() || deferred.commit().await?.is_some() {
            return Ok(outcomes);
        }
    }
}

pub(super) fn is_the_rows_fault(error: &Error) -> bool {
    use ErrorKind::{Conflict, Forbidden, Invalid, TooLarge};
    matches!(error.kind(), Conflict | Forbidden | Invalid | TooLarge)
}
