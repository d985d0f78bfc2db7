//! Many users at once, from and to a file.

use std::time::Duration;

use ebl_bus::{ByteStream, model, operation};

use super::UserFields;
use crate::authz::Placement;
use crate::columns::{Columns, MappedColumn};

/// Import users from CSV, `.xlsx`, JSON Lines or a JSON list.
///
/// A row updates the user with its `external_id`, or else with its username, so an import can be
/// repeated. An empty cell changes nothing, a password counts only for a new user and a hash only
/// for one who has no password, and no mail is sent. Whatever is left out is reported. This needs `user/create/user` and `user/update/user` as well.
#[operation(
    "user/import/user" -> UserImport,
    post = "~/users/import", timeout = Duration::from_secs(3600),
    upload = &[
        "text/csv", "application/jsonl", "application/x-ndjson", "application/json", "text/plain",
        "text/tab-separated-values", "application/vnd.ms-excel", "application/octet-stream",
        "application/x-www-form-urlencoded",
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ],
)]
#[non_exhaustive]
pub struct ImportUsers {
    /// Only report what would happen.
    #[serde(default)]
    pub dry_run: bool,
    /// Also disable the users whom the file does not have. Nobody is if a row is refused.
    #[serde(default)]
    pub disable_missing: bool,
    /// The most users that this may disable; unless given, half of the users.
    pub max_disabled: Option<usize>,
    /// The file's encoding, such as `windows-1252`, unless it is UTF-8.
    pub charset: Option<String>,
    /// What its columns hold.
    #[serde(flatten)]
    #[new(default)]
    pub columns: Columns,
    /// The file.
    pub file: ByteStream,
}

/// What an import did, or would do.
#[model]
#[non_exhaustive]
pub struct UserImport {
    /// How many users are new.
    #[serde(default)]
    pub created: usize,
    /// How many were changed.
    #[serde(default)]
    pub updated: usize,
    /// How many were as the file has them.
    #[serde(default)]
    pub unchanged: usize,
    /// The users whom `disable_missing` has disabled.
    #[serde(default)]
    pub disabled: Vec<DisabledUser>,
    /// Each row that was taken.
    #[serde(default)]
    pub rows: Vec<ImportedRow>,
    /// Each row that was not, each column that was not understood, and each value that was left out.
    #[serde(default)]
    pub problems: Vec<RowProblem>,
    /// What each column was taken for.
    #[serde(default)]
    pub columns: Vec<MappedColumn>,
    /// In a dry run, the first ten users as they would be stored.
    #[serde(default)]
    pub preview: Vec<PreviewedUser>,
}

/// A user as an import would leave them.
#[model]
#[non_exhaustive]
pub struct PreviewedUser {
    /// Where their row starts in the file.
    pub line: u64,
    /// Their username and the rest.
    #[serde(flatten)]
    pub fields: UserFields,
    /// Whether the e-mail address is known to be theirs.
    pub email_verified: bool,
    /// The groups and roles that the row names.
    #[serde(flatten)]
    pub placement: Placement,
}

/// A user whom a file no longer has.
#[model]
#[non_exhaustive]
pub struct DisabledUser {
    /// Their id.
    pub id: String,
    /// Their username.
    pub username: String,
}

/// A row that an import took.
#[model]
#[non_exhaustive]
pub struct ImportedRow {
    /// Where it starts in the file.
    pub line: u64,
    /// The user's id; null for a new one in a dry run.
    pub id: Option<String>,
}

/// Something that an import did not take.
#[model]
#[non_exhaustive]
pub struct RowProblem {
    /// Where it starts in the file; 0 for what is not in it.
    pub line: u64,
    /// What is wrong with it.
    pub message: String,
}

/// Export users as CSV that an import reads back.
#[operation("user/export/user" -> ByteStream, get = "~/users/export")]
#[non_exhaustive]
pub struct ExportUsers {}
