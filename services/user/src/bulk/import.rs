//! Importing rows. Each is taken whole or reported, and a few dozen share one commit.

use std::collections::HashMap;

use ebl_api::Limits;
use ebl_api::user::{
    CreateUser, ImportUsers, ImportedRow, RowProblem, UpdateUser, UserFields, UserImport,
};
use ebl_bus::{Context, Error, ErrorKind, Handle, MergePatch, Operation, Result};
use ebl_store::{Deferred, Stored, caseless};
use serde_json::{Map, Value};

use super::Bulk;
use super::rows::{self, Row};
use crate::record::UserRecord;
use crate::{rules, users};

/// Keeps the reply, which has a line for each row, to a size that can be held.
const MAX_ROWS: usize = 250_000;
const ROWS_PER_COMMIT: usize = 16;
/// The fields that tell one user from another.
const IDENTIFIERS: [&str; 3] = ["external_id", "username", "email"];

enum Outcome {
    Created(String),
    Updated(String),
    Unchanged(String),
}

/// The line that is about each user, who may go by another identifier in a later one.
#[derive(Default)]
struct Taken(HashMap<String, u64>);

impl Taken {
    fn claim(&mut self, user_id: &str, line: u64) -> Result<()> {
        match *self.0.entry(user_id.into()).or_insert(line) {
            first if first == line => Ok(()),
            first => Err(Error::conflict(format!("line {first} is about the same user"))),
        }
    }
}

impl Handle<ImportUsers> for Bulk {
    async fn handle(&mut self, import: ImportUsers, cx: &Context) -> Result<UserImport> {
        // An import does the work of these, and must not be a way around them.
        cx.require(&CreateUser::SPEC.address().into()).await?;
        cx.require(&UpdateUser::SPEC.address().into()).await?;
        let file = import.file.read_all(Limits::of(cx).import_bytes).await?;
        let mut first_lines = HashMap::new();
        let rows = rows::read(&file, import.charset.as_deref())?;
        let mut rows = rows.map(|row| refuse_repeats(row, &mut first_lines));
        let (mut report, mut taken) = (UserImport::new(), Taken::default());
        while report.rows.len() + report.problems.len() < MAX_ROWS {
            let batch: Vec<Row> = rows.by_ref().take(ROWS_PER_COMMIT).collect();
            if batch.is_empty() {
                return Ok(report);
            }
            let outcomes = take_batch(&batch, &mut taken, import.dry_run, cx).await?;
            for (row, outcome) in batch.iter().zip(outcomes) {
                record(&mut report, row.line, outcome, import.dry_run);
            }
            tokio::task::yield_now().await;
        }
        if let Some(Row { line, .. }) = rows.next() {
            let message =
                format!("an import takes {MAX_ROWS} rows; send those from here on in another");
            report.problems.push(RowProblem::new(line, message));
        }
        Ok(report)
    }
}

/// Two rows for one user would undo each other each time that the import is repeated.
fn refuse_repeats(row: Row, first_lines: &mut HashMap<(&'static str, String), u64>) -> Row {
    let Ok(fields) = &row.fields else { return row };
    let spelling =
        |field, text| if field == "external_id" { String::from(text) } else { caseless(text) };
    let keys =
        IDENTIFIERS.map(|field| Some((field, spelling(field, fields.get(field)?.as_str()?))));
    if let Some(((field, _), line)) =
        keys.iter().flatten().find_map(|key| first_lines.get_key_value(key))
    {
        return Row {
            fields: Err(Error::conflict(format!("line {line} has the same `{field}`"))),
            ..row
        };
    }
    first_lines.extend(keys.into_iter().flatten().map(|key| (key, row.line)));
    row
}

/// A dry run does all the same work, and leaves out the commit.
async fn take_batch(
    batch: &[Row],
    taken: &mut Taken,
    dry_run: bool,
    cx: &Context,
) -> Result<Vec<Result<Outcome, String>>> {
    loop {
        let (deferred, cx) = Deferred::begin(cx)?;
        let mut outcomes = Vec::new();
        for Row { line, fields } in batch {
            outcomes.push(match fields {
                Ok(fields) => {
                    match take(fields.clone(), |id| taken.claim(id, *line), dry_run, &cx).await {
                        Err(error) if !is_the_rows_fault(&error) => return Err(error),
                        outcome => outcome.map_err(|error| error.to_string()),
                    }
                }
                Err(unreadable) => Err(unreadable.to_string()),
            });
        }
        if dry_run || deferred.commit().await?.is_some() {
            return Ok(outcomes);
        }
    }
}

fn is_the_rows_fault(error: &Error) -> bool {
    use ErrorKind::{Conflict, Forbidden, Invalid, TooLarge};
    matches!(error.kind(), Conflict | Forbidden | Invalid | TooLarge)
}

async fn take(
    mut fields: Map<String, Value>,
    claim: impl FnOnce(&str) -> Result<()>,
    dry_run: bool,
    cx: &Context,
) -> Result<Outcome> {
    let mut secret = |field| match fields.remove(field) {
        Some(Value::String(text)) => Ok(Some(text.into())),
        None | Some(Value::Null) => Ok(None),
        Some(_) => Err(Error::invalid(format!("`{field}` must be a string"))),
    };
    let (password, password_hash) = (secret("password")?, secret("password_hash")?);
    let existing = find(&fields, cx).await?;
    if existing.is_none() && !fields.contains_key("username") {
        let email = fields.get("email").cloned();
        let missing =
            || Error::invalid("a new user needs a `username`, or an `email` to serve as one");
        fields.insert("username".into(), email.ok_or_else(missing)?);
    }
    let patch = patch(fields)?;
    let Some(id) = existing else {
        let mut create = CreateUser::new(patch.apply(&UserFields::new("-".parse()?))?);
        (create.password, create.password_hash) = (password, password_hash);
        let record = users::prepare(create, dry_run, cx).await?;
        let id = cx.records().create(record).await?.value.user.id;
        return claim(&id).map(|()| Outcome::Created(id));
    };
    claim(&id)?;
    let is_changed = cx.transact(async |tx| {
        let mut record: UserRecord = tx.get(&id).await?;
        let before = record.user.fields.clone();
        rules::change(&mut record, patch.keeping("status")?.apply(&before)?, &tx).await?;
        Ok(record.user.fields != before)
    });
    Ok(if *is_changed.await? { Outcome::Updated(id) } else { Outcome::Unchanged(id) })
}

/// The id of the user that a row is about.
async fn find(fields: &Map<String, Value>, cx: &Context) -> Result<Option<String>> {
    let users = cx.records::<UserRecord>();
    if let Some(id) = fields.get("id").and_then(Value::as_str)
        && users.find(id).await?.is_some()
    {
        return Ok(Some(id.into()));
    }
    let [external_id, username, email] = IDENTIFIERS.map(|field| fields.get(field)?.as_str());
    if let Some(external_id) = external_id
        && let Some(found) = users.find_by("external_id", [external_id]).await?
    {
        return Ok(Some(found.value.user.id));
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
    Ok(Some(user.id))
}

fn patch(fields: Map<String, Value>) -> Result<MergePatch> {
    const WRITABLE: [&str; 8] = [
        "username",
        "email",
        "display_name",
        "locale",
        "preferences",
        "external_id",
        "attributes",
        "status",
    ];
    const READ_ONLY: [&str; 4] = ["id", "client", "created_at", "email_verified"];
    fields.into_iter().try_fold(MergePatch::default(), |patch, (field, value)| match &*field {
        field if WRITABLE.contains(&field) => Ok(patch.set(field, value)),
        field if READ_ONLY.contains(&field) => Ok(patch),
        _ => Err(Error::invalid(format!("`{field}` is not a field; use {}", WRITABLE.join(", ")))),
    })
}

fn record(report: &mut UserImport, line: u64, outcome: Result<Outcome, String>, dry_run: bool) {
    let (count, id) = match outcome {
        Ok(Outcome::Created(id)) => (&mut report.created, (!dry_run).then_some(id)),
        Ok(Outcome::Updated(id)) => (&mut report.updated, Some(id)),
        Ok(Outcome::Unchanged(id)) => (&mut report.unchanged, Some(id)),
        Err(message) => return report.problems.push(RowProblem::new(line, message)),
    };
    *count += 1;
    let mut row = ImportedRow::new(line);
    row.id = id;
    report.rows.push(row);
}
