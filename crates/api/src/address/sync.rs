//! Books as sync programs see them: collections of vCard files, each under a name of its own.
//!
//! CardDAV is built on these. Each needs the grant of the operation on contacts that it mirrors.

use std::time::Duration;

use ebl_bus::{Versioned, model, operation};

use super::CheckOwner;
use super::{
    Book, CreateContact, DeleteContact, GetContact, ListContacts, UpdateContact, VcardVersion,
};

/// A book with what a sync program needs to know of it.
#[model]
#[non_exhaustive]
pub struct Collection {
    /// The book.
    pub book: Book,
    /// Its name in URLs: its alias, or else its id.
    pub name: String,
    /// Changes whenever one of its contacts does.
    #[new(required)]
    pub token: String,
    /// The verbs that the caller may use on its contacts, of `create`, `update` and `delete`.
    pub verbs: Vec<String>,
}

/// List the client's books whose contacts you may list, for syncing.
#[operation("address/list/collection" -> Collections, filtered, granted_as = ListContacts::SPEC)]
#[non_exhaustive]
pub struct ListCollections {}

/// Books that a caller can sync.
#[model]
#[non_exhaustive]
pub struct Collections {
    /// By name.
    pub items: Vec<Collection>,
}

/// List your personal books, for syncing.
#[operation(
    "address/list/personal-collection" -> Collections,
    in_person, own, granted_as = ListContacts::SPEC,
)]
#[non_exhaustive]
pub struct ListPersonalCollections {}

/// Find a book for syncing.
#[operation(
    "address/get/collection" -> Collection,
    resource = "books/{book}", or_owner = CheckOwner::SPEC, granted_as = ListContacts::SPEC,
)]
#[schema(examples(json!({"book": "bok_…"})))]
#[non_exhaustive]
pub struct GetCollection {
    /// The book's id, or the alias of a personal one.
    pub book: String,
}

/// List the files of a book, or those that changed since a token was given.
///
/// A token that is not this book's, or is from before a restore,
/// is refused with the code `invalid_token`.
#[operation(
    "address/list/file" -> FileChanges,
    resource = "books/{book}", or_owner = CheckOwner::SPEC, granted_as = ListContacts::SPEC,
    timeout = Duration::from_secs(300),
)]
#[schema(examples(json!({"book": "bok_…"})))]
#[non_exhaustive]
pub struct ListFiles {
    /// The book's id.
    pub book: String,
    /// The `token` of an earlier reply.
    #[new(required)]
    pub since: Option<String>,
    /// About this many files: those of one commit stay together. If there are more, ask again with the reply's token.
    pub limit: Option<u32>,
}

/// The files that changed, oldest change first.
#[model]
#[non_exhaustive]
pub struct FileChanges {
    /// Each file once.
    pub files: Vec<FileState>,
    /// What to send as `since` next time.
    #[new(required)]
    pub token: String,
    /// Whether `limit` held some back.
    pub more: bool,
}

/// The present state of one file.
#[model]
#[non_exhaustive]
pub struct FileState {
    /// Its name.
    pub name: String,
    /// Its revision; null if it was deleted.
    #[new(required)]
    pub revision: Option<u64>,
}

/// Get a contact's vCard by its file's name.
#[operation(
    "address/get/file" -> Versioned<ContactFile>,
    resource = "books/{book}", or_owner = CheckOwner::SPEC, granted_as = GetContact::SPEC,
)]
#[schema(examples(json!({"book": "bok_…", "name": "ada.vcf"})))]
#[non_exhaustive]
pub struct GetFile {
    /// The book's id.
    pub book: String,
    /// The file's name.
    pub name: String,
    /// The version wanted; the stored text unless given.
    #[new(required)]
    pub format: Option<VcardVersion>,
}

/// A contact as a file.
#[model]
#[non_exhaustive]
pub struct ContactFile {
    /// The contact's id.
    pub id: String,
    /// Its text. It is what was sent, unless that needed repair.
    pub vcard: String,
}

/// Add a contact from its vCard, under a file name of your choice.
#[operation(
    "address/create/file" -> Versioned<ContactFile>,
    resource = "books/{book}", or_owner = CheckOwner::SPEC, granted_as = CreateContact::SPEC,
)]
#[schema(examples(json!({
    "book": "bok_…",
    "name": "ada.vcf",
    "vcard": "BEGIN:VCARD\r\nVERSION:4.0\r\nUID:ada\r\nFN:Ada Lovelace\r\nEND:VCARD\r\n",
})))]
#[non_exhaustive]
pub struct CreateFile {
    /// The book's id.
    pub book: String,
    /// The file's name.
    pub name: String,
    /// One card.
    pub vcard: String,
}

/// Replace a contact's vCard.
#[operation(
    "address/update/file" -> Versioned<ContactFile>,
    resource = "books/{book}", or_owner = CheckOwner::SPEC, granted_as = UpdateContact::SPEC,
)]
#[schema(examples(json!({
    "book": "bok_…",
    "name": "ada.vcf",
    "vcard": "BEGIN:VCARD\r\nVERSION:4.0\r\nUID:ada\r\nFN:Ada Lovelace\r\nEND:VCARD\r\n",
})))]
#[non_exhaustive]
pub struct UpdateFile {
    /// The book's id.
    pub book: String,
    /// The file's name.
    pub name: String,
    /// One card.
    pub vcard: String,
}

/// Delete a contact by its file's name.
#[operation(
    "address/delete/file" -> (),
    resource = "books/{book}", or_owner = CheckOwner::SPEC, granted_as = DeleteContact::SPEC,
)]
#[schema(examples(json!({"book": "bok_…", "name": "ada.vcf"})))]
#[non_exhaustive]
pub struct DeleteFile {
    /// The book's id.
    pub book: String,
    /// The file's name.
    pub name: String,
}
