//! Many users at once, from and to a file.

use std::time::Duration;

use derive_new::new;
use ebl_bus::{ByteStream, Inflow, Operation, Spec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Import users from CSV or JSON Lines.
///
/// A row updates the user with its `external_id`, or else with its username, so an import can be
/// repeated. An empty cell changes nothing, a password counts only for a new user, and no mail is sent.
/// Whatever is left out is reported. This needs `user/create/user` and `user/update/user` as well.
#[derive(Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ImportUsers {
    /// Only report what would happen.
    #[serde(default)]
    #[new(default)]
    pub dry_run: bool,
    /// The file's encoding, such as `windows-1252`, unless it is UTF-8.
    #[new(default)]
    pub charset: Option<String>,
    /// The file.
    #[serde(skip)]
    pub file: ByteStream,
}

impl Operation for ImportUsers {
    type Reply = UserImport;
    const SPEC: Spec = Spec::new("user/import/user")
        .post("~/users/import")
        .upload(&[
            "text/csv",
            "application/jsonl",
            "application/x-ndjson",
            "application/json",
            "text/plain",
            "text/tab-separated-values",
            "application/vnd.ms-excel",
            "application/octet-stream",
            "application/x-www-form-urlencoded",
        ])
        .timeout(Duration::from_secs(3600));

    fn inflow(&mut self) -> Option<&mut dyn Inflow> {
        Some(&mut self.file)
    }
}

/// What an import did, or would do.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct UserImport {
    /// How many users are new.
    #[serde(default)]
    #[new(default)]
    pub created: usize,
    /// How many were changed.
    #[serde(default)]
    #[new(default)]
    pub updated: usize,
    /// How many were as the file has them.
    #[serde(default)]
    #[new(default)]
    pub unchanged: usize,
    /// Each row that was taken.
    #[serde(default)]
    #[new(default)]
    pub rows: Vec<ImportedRow>,
    /// Each row that was not, each column that was not understood, and each value that was left out.
    #[serde(default)]
    #[new(default)]
    pub problems: Vec<RowProblem>,
}

/// A row that an import took.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ImportedRow {
    /// Where it starts in the file.
    pub line: u64,
    /// The user's id; null for a new one in a dry run.
    #[new(default)]
    pub id: Option<String>,
}

/// Something that an import did not take.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct RowProblem {
    /// Where it starts in the file.
    pub line: u64,
    /// What is wrong with it.
    #[new(into)]
    pub message: String,
}

/// Export users as CSV that an import reads back.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ExportUsers {}

impl Operation for ExportUsers {
    type Reply = ByteStream;
    const SPEC: Spec = Spec::new("user/export/user").get("~/users/export");
}
