//! Imports a file as it arrives. Each row is taken or reported, and a few share one commit.
//!
//! The file is read on a thread of its own. What was stored before an interruption stays, and
//! counts as unchanged when the import is repeated.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::mem;

use ebl_api::Limits;
use ebl_api::authz::Placement;
use ebl_api::import_memory::ImportMemory;
use ebl_api::user::{
    CreateUser, ImportUsers, UpdateUser, User, UserFields, UserImport, UserStatus,
};
use ebl_bus::{Context, Error, ErrorKind, Handle, MergePatch, Operation, Result, json};
use ebl_store::{Deferred, QUOTA_EXCEEDED, Stored, caseless};
use jiff::Timestamp;
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use super::columns::PARTIAL_NAME;
use super::missing::Missing;
use super::report::{Omission, Outcome, Report, Taken};
use super::rows::{self, Row, Rows};
use super::vacated::Vacated;
use super::{Imports, cells};
use crate::create;
use crate::record::UserRecord;
use crate::rules;

const ROWS_PER_COMMIT: usize = 64;
/// Large rows come in smaller batches.
const WEIGHT_PER_COMMIT: usize = 1 << 20;
/// The bytes of its identifiers' hashes and of its place in the report.
const KEPT_PER_ROW: usize = 192;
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
        let keys = IDENTIFIERS.map(|field| {
            let text = fields.get(field)?.as_str()?;
            let spelling = if field == "external_id" { text.into() } else { caseless(text) };
            Some((field, self.hasher.hash_one((field, spelling))))
        });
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
        let ImportUsers { file, charset, dry_run, disable_missing, max_disabled, .. } = import;
        if max_disabled.is_some() && !disable_missing {
            return Err(Error::invalid("`max_disabled` needs `disable_missing`"));
        }
        let mut missing = disable_missing.then(|| Missing::new(max_disabled, dry_run));
        let file = file.into_blocking_reader(Limits::of(cx).import_bytes);
        let memory = ImportMemory::default();
        let (file, of_reader) = (memory.meter(file, ebl_sheet::MAX_ROW, cx), memory.clone());
        let (sender, mut batches) = mpsc::channel(1);
        let reader = tokio::task::spawn_blocking(move || {
            let rows = rows::read(file, charset.as_deref())?;
            send_batches(Box::new(rows.inspect(move |_| of_reader.end_item(KEPT_PER_ROW))), &sender)
        });
        let (mut report, mut users) = (Report::new(), FirstLines::default());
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
        reader.await.map_err(Error::internal)??;
        let mut reply = report.finish();
        if let Some(missing) = missing {
            missing.disable(|id| users.has_user(id), &mut reply, cx).await?;
        }
        Ok(reply)
    }
}

/// Ends early when nobody takes them any more.
fn send_batches(rows: Rows, sender: &mpsc::Sender<Vec<Row>>) -> Result<()> {
    let (mut batch, mut weight, mut identifiers) = (Vec::new(), 0, FirstLines::default());
    for row in rows {
        let mut row = row?;
        row.fields = row.fields.and_then(|fields| {
            identifiers.claim_identifiers(&fields, row.line)?;
            weight += fields.values().map(json::weight_of).sum::<usize>();
            Ok(fields)
        });
        batch.push(row);
        if batch.len() == ROWS_PER_COMMIT || weight >= WEIGHT_PER_COMMIT {
            weight = 0;
            if sender.blocking_send(mem::take(&mut batch)).is_err() {
                return Ok(());
            }
        }
    }
    let _ = sender.blocking_send(batch);
    Ok(())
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

async fn take(
    mut fields: Map<String, Value>,
    claim: impl FnOnce(&str) -> Result<()>,
    dry_run: Option<&mut Vacated>,
    cx: &Context,
) -> Result<Taken> {
    let mut names =
        |field| fields.shift_remove(field).and_then(|it| serde_json::from_value(it).ok());
    let mut placement = Placement::new();
    (placement.groups, placement.roles) =
        (names("groups").unwrap_or_default(), names("roles").unwrap_or_default());
    let mut remove = |field| match fields.shift_remove(field) {
        Some(Value::String(text)) => Ok(Some(text)),
        None | Some(Value::Null) => Ok(None),
        Some(_) => Err(Error::invalid(format!("`{field}` must be a string"))),
    };
    let (password, password_hash) = (remove("password")?, remove("password_hash")?);
    let (mut id, created_at) = (remove("id")?, remove("created_at")?);
    let partial_name = remove(PARTIAL_NAME)?;
    let is_ours =
        |name: &str| name.eq_ignore_ascii_case(cx.client().id()) || cx.client().uid() == name;
    if let Some(client) = remove("client")?.filter(|it| !is_ours(it)) {
        return Err(Error::invalid(format!(
            "the row is meant for the client `{client:.63}`, and this is `{}`; import it there, \
             or remove that column",
            cx.client().id()
        )));
    }
    // Only a UUID is sure to mean the same person in the next file. Other ids may count rows.
    if let Some(id) = id.take_if(|id| cells::is_uuid(id) && !fields.contains_key("external_id")) {
        fields.insert("external_id".into(), id.into());
    }
    if let Some(vacated) = &dry_run {
        vacated.release(&fields, cx).await?;
    }
    let existing = find(id.as_deref(), &fields, cx).await?;
    let is_other_time = |time: String| {
        existing.as_ref().is_none_or(|user| time.parse::<Timestamp>().ok() != Some(user.created_at))
    };
    let omissions = [
        (Omission::Id, id.is_some_and(|id| existing.as_ref().is_none_or(|user| user.id != id))),
        (Omission::CreatedAt, created_at.is_some_and(is_other_time)),
        (Omission::Password, password.is_some() && existing.is_some()),
        (Omission::PasswordHash, password_hash.is_some() && existing.is_some()),
    ];
    let omissions = omissions.into_iter().filter_map(|(it, is_so)| is_so.then_some(it)).collect();
    let Some(user) = existing else {
        fields.extend(partial_name.map(|name| ("display_name".into(), name.into())));
        let mut create = new_user(fields)?;
        (create.password, create.password_hash) =
            (password.map(Into::into), password_hash.map(Into::into));
        create.placement = placement;
        let id = create::create(create, dry_run.is_some(), cx).await?.value.id;
        claim(&id)?;
        let user_id = dry_run.is_none().then_some(id);
        return Ok(Taken { outcome: Outcome::Created, user_id, was_enabled: false, omissions });
    };
    claim(&user.id)?;
    let outcome = update(&user.id, &patch(fields.clone()), &placement, cx).await?;
    if let Some(vacated) = dry_run {
        vacated.note(&user, &fields);
    }
    let was_enabled = user.fields.status != UserStatus::Disabled;
    Ok(Taken { outcome, user_id: Some(user.id), was_enabled, omissions })
}

fn new_user(mut fields: Map<String, Value>) -> Result<CreateUser> {
    if !fields.contains_key("username") {
        let email = fields.get("email").cloned();
        let missing =
            || Error::invalid("a new user needs a `username`, or an `email` to serve as one");
        fields.insert("username".into(), email.ok_or_else(missing)?);
    }
    patch(fields).apply(&CreateUser::new(UserFields::new("-".parse()?)))
}

async fn update(
    id: &str,
    patch: &MergePatch,
    placement: &Placement,
    cx: &Context,
) -> Result<Outcome> {
    let outcome = cx.transact(async |tx| {
        let mut record: UserRecord = tx.get(id).await?;
        let (old, new) = (&record.user, rules::patched(&record.user, patch)?);
        let has_changed = (&new.fields, new.email_verified) != (&old.fields, old.email_verified);
        if has_changed {
            rules::change(&mut record, new, &tx).await?;
        }
        let is_placed = create::place(id, placement, false, &tx).await?;
        Ok(if has_changed || is_placed { Outcome::Updated } else { Outcome::Unchanged })
    });
    Ok(outcome.await?.value)
}

/// The user that a row is about.
async fn find(id: Option<&str>, fields: &Map<String, Value>, cx: &Context) -> Result<Option<User>> {
    let users = cx.records::<UserRecord>();
    if let Some(id) = id
        && let Some(found) = users.find(id).await?
    {
        return Ok(Some(found.value.user));
    }
    let [external_id, username, email] = IDENTIFIERS.map(|field| fields.get(field)?.as_str());
    if let Some(external_id) = external_id
        && let Some(found) = users.find_by("external_id", [external_id]).await?
    {
        let known = &found.user.fields;
        let is = |given: Option<&str>, known: Option<&str>| {
            given.is_some() && given.map(caseless) == known.map(caseless)
        };
        let is_confirmed = is(username, Some(&known.username)) || is(email, known.email.as_deref());
        if cells::may_be_cut_off(external_id) && !is_confirmed {
            return Err(Error::conflict(
                "`external_id` may be a number that a spreadsheet rounded, and its user has another \
                 name and address; export the file again, and open that column as text",
            ));
        }
        return Ok(Some(found.value.user));
    }
    let found = match (username, email) {
        (Some(username), _) => users.find_by("username", [caseless(username)]).await?,
        (None, Some(email)) => UserRecord::by_login(&users, email).await?,
        (None, None) => None,
    };
    let Some(user) = found.map(|found| found.value.user) else { return Ok(None) };
    if external_id.is_some() && user.fields.external_id.is_some() {
        return Err(Error::conflict("this name belongs to a user with another `external_id`"));
    }
    Ok(Some(user))
}

fn patch(fields: Map<String, Value>) -> MergePatch {
    fields.into_iter().fold(MergePatch::default(), |patch, (field, value)| patch.set(&field, value))
}
