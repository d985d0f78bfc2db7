//! Whole files, in and out.

use std::time::Duration;

use ebl_bus::{ByteStream, model, operation};

use super::{CheckOwner, ContactFields};
use crate::columns::{Columns, MappedColumn};

/// Import a file of contacts.
///
/// It takes vCard 2.1, 3.0 and 4.0, LDIF, and tables as CSV or `.xlsx`: those of mail programs and CRMs,
/// and those with plain column titles. A card or row that cannot be read is listed in `problems`, and the rest is imported.
/// Importing the same file again changes nothing.
#[operation(
    "address/import/contact" -> ContactImport,
    post = "~/books/{book}/import", resource = "books/{book}", or_owner = CheckOwner::SPEC,
    timeout = Duration::from_secs(3600),
    // After the first two come those that browsers and curl send for such files.
    upload = &[
        "text/vcard", "text/csv", "text/x-vcard", "text/directory", "text/plain",
        "text/tab-separated-values", "text/comma-separated-values", "text/x-csv", "application/csv",
        "application/vnd.ms-excel", "application/octet-stream", "application/x-www-form-urlencoded",
        "text/x-ldif", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ],
)]
#[non_exhaustive]
pub struct ImportContacts {
    /// The book's id.
    pub book: String,
    /// The file's encoding, such as `windows-1252`. Unless given, it is that of the media type, or UTF-8.
    pub charset: Option<String>,
    /// How to read a date such as 12/04/1980. Unless given, such a date is reported.
    pub date_order: Option<DateOrder>,
    /// What its columns hold.
    #[serde(flatten)]
    #[new(default)]
    pub columns: Columns,
    /// Only say what would happen.
    #[serde(default)]
    pub dry_run: bool,
    /// The file.
    pub file: ByteStream,
}

/// Which number of a date comes first.
#[model]
#[non_exhaustive]
pub enum DateOrder {
    /// The day.
    Dmy,
    /// The month.
    Mdy,
}

/// What an import of contacts did.
#[model]
#[derive(PartialEq, Eq)]
#[non_exhaustive]
pub struct ContactImport {
    /// Contacts that the book did not have.
    #[new(default)]
    pub created: u64,
    /// Contacts that it had, with other values.
    #[new(default)]
    pub updated: u64,
    /// Contacts that it had as they are in the file.
    #[new(default)]
    pub unchanged: u64,
    /// Cards and rows that were left out. `problems` says why.
    #[new(default)]
    pub skipped: u64,
    /// What could not be taken as it stood, by line.
    #[new(default)]
    pub problems: Vec<ContactProblem>,
    /// What was taken but looks wrong, by line; the first 1000.
    #[new(default)]
    pub warnings: Vec<ContactProblem>,
    /// What each column of a table was taken for.
    #[serde(default)]
    pub columns: Vec<MappedColumn>,
    /// In a dry run, the first ten contacts as they were read.
    #[serde(default)]
    pub preview: Vec<PreviewedContact>,
}

/// A contact as a file has it.
#[model]
#[derive(PartialEq, Eq)]
#[non_exhaustive]
pub struct PreviewedContact {
    /// Where it starts in the file.
    pub line: u64,
    /// Its fields.
    #[serde(flatten)]
    pub fields: ContactFields,
}

/// Something to know about one line of a file.
#[model]
#[derive(PartialEq, Eq)]
#[non_exhaustive]
pub struct ContactProblem {
    /// The line, counted from 1.
    pub line: u64,
    /// What is wrong, and what to do.
    pub message: String,
}

/// Export a book as a file.
///
/// A vCard file has all that the contacts hold. A CSV file has the fields of their JSON form.
#[operation(
    "address/export/contact" -> ByteStream,
    get = "~/books/{book}/export", resource = "books/{book}", or_owner = CheckOwner::SPEC,
)]
#[non_exhaustive]
pub struct ExportContacts {
    /// The book's id.
    pub book: String,
    /// `vcard4` unless given.
    #[new(required)]
    pub format: Option<ContactFormat>,
}

/// A format for a file of contacts.
#[model]
#[derive(Default)]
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
#[model]
#[derive(Default)]
#[non_exhaustive]
pub enum VcardVersion {
    /// 4.0.
    #[default]
    Vcard4,
    /// 3.0.
    Vcard3,
}
