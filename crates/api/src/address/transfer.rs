//! Whole files, in and out.

use std::time::Duration;

use derive_new::new;
use ebl_bus::{ByteStream, Inflow, Operation, Spec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::book::in_book;

/// Import a vCard or CSV file.
///
/// It takes vCard 2.1, 3.0 and 4.0, and CSV from Google, Outlook or a spreadsheet with plain column
/// titles. A card or row that cannot be read is listed in `problems`, and the rest is imported.
/// Importing the same file again changes nothing.
#[derive(Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ImportContacts {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The file's encoding, such as `windows-1252`. Unless given, it is that of the media type, or UTF-8.
    #[new(default)]
    pub charset: Option<String>,
    /// How to read a date such as 12/04/1980. Unless given, such a date is reported.
    #[new(default)]
    pub date_order: Option<DateOrder>,
    /// Only say what would happen.
    #[serde(default)]
    #[new(default)]
    pub dry_run: bool,
    /// The file.
    #[serde(skip)]
    pub file: ByteStream,
}

impl Operation for ImportContacts {
    type Reply = ContactImport;
    const SPEC: Spec = in_book("address/import/contact")
        .post("~/books/{book}/import")
        .timeout(Duration::from_secs(3600))
        // After the first two come those that browsers and curl send for such files.
        .upload(&[
            "text/vcard",
            "text/csv",
            "text/x-vcard",
            "text/directory",
            "text/plain",
            "text/tab-separated-values",
            "text/comma-separated-values",
            "text/x-csv",
            "application/csv",
            "application/vnd.ms-excel",
            "application/octet-stream",
            "application/x-www-form-urlencoded",
        ]);

    fn inflow(&mut self) -> Option<&mut dyn Inflow> {
        Some(&mut self.file)
    }
}

/// Which number of a date comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DateOrder {
    /// The day.
    Dmy,
    /// The month.
    Mdy,
}

/// What an import of contacts did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ContactImport {
    /// Contacts that the book did not have.
    pub created: u64,
    /// Contacts that it had, with other values.
    pub updated: u64,
    /// Contacts that it had as they are in the file.
    pub unchanged: u64,
    /// Cards and rows that were left out. `problems` says why.
    pub skipped: u64,
    /// What could not be taken as it stood, by line.
    pub problems: Vec<ContactProblem>,
    /// What was taken but looks wrong, by line; the first 1000.
    pub warnings: Vec<ContactProblem>,
}

/// Something to know about one line of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ContactProblem {
    /// The line, counted from 1.
    pub line: u64,
    /// What is wrong, and what to do.
    #[new(into)]
    pub message: String,
}

/// Export a book as a file.
///
/// A vCard file has all that the contacts hold. A CSV file has the fields of their JSON form.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ExportContacts {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// `vcard4` unless given.
    pub format: Option<ContactFormat>,
}

impl Operation for ExportContacts {
    type Reply = ByteStream;
    const SPEC: Spec = in_book("address/export/contact").get("~/books/{book}/export");
}

/// A format for a file of contacts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ContactFormat {
    /// vCard 4.0.
    #[default]
    Vcard4,
    /// vCard 3.0.
    Vcard3,
    /// CSV.
    Csv,
}

/// A version of vCard that EBL writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum VcardVersion {
    /// 4.0.
    #[default]
    Vcard4,
    /// 3.0.
    Vcard3,
}
