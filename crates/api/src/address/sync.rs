//! Books as sync programs see them: collections of vCard files, each under a name of its own.
//!
//! CardDAV is built on these. Each needs the grant of the operation on contacts that it mirrors.

use std::time::Duration;

use derive_new::new;
use ebl_bus::{Operation, Spec, Versioned};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::book::in_book;
use super::{
    Book, CreateContact, DeleteContact, GetContact, ListContacts, UpdateContact, VcardVersion,
};

/// A book with what a sync program needs to know of it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Collection {
    /// The book.
    pub book: Book,
    /// Its name in URLs: its alias, or else its id.
    #[new(into)]
    pub name: String,
    /// Changes whenever one of its contacts does.
    pub token: String,
    /// The verbs that the caller may use on its contacts, of `create`, `update` and `delete`.
    pub verbs: Vec<String>,
}

/// List the client's books whose contacts you may list, for syncing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ListCollections {}

/// Books that a caller can sync.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Collections {
    /// By name.
    pub items: Vec<Collection>,
}

impl Operation for ListCollections {
    type Reply = Collections;
    const SPEC: Spec =
        Spec::new("address/list/collection").filtered().granted_as(ListContacts::SPEC);
}

/// List your personal books, for syncing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ListPersonalCollections {}

impl Operation for ListPersonalCollections {
    type Reply = Collections;
    const SPEC: Spec =
        Spec::new("address/list/personal-collection").own().granted_as(ListContacts::SPEC);
}

/// Find a book for syncing.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"book": "bok_…"})))]
#[non_exhaustive]
pub struct GetCollection {
    /// The book's id, or the alias of a personal one.
    #[new(into)]
    pub book: String,
}

impl Operation for GetCollection {
    type Reply = Collection;
    const SPEC: Spec = in_book("address/get/collection").granted_as(ListContacts::SPEC);
}

/// List the files of a book, or those that changed since a token was given.
///
/// A token that is not this book's, or is from before a restore,
/// is refused with the code `invalid_token`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"book": "bok_…"})))]
#[non_exhaustive]
pub struct ListFiles {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The `token` of an earlier reply.
    pub since: Option<String>,
    /// About this many files: those of one commit stay together. If there are more, ask again with the reply's token.
    #[new(default)]
    pub limit: Option<u32>,
}

impl Operation for ListFiles {
    type Reply = FileChanges;
    const SPEC: Spec = in_book("address/list/file")
        .granted_as(ListContacts::SPEC)
        .timeout(Duration::from_secs(300));
}

/// The files that changed, oldest change first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct FileChanges {
    /// Each file once.
    pub files: Vec<FileState>,
    /// What to send as `since` next time.
    pub token: String,
    /// Whether `limit` held some back.
    pub more: bool,
}

/// The present state of one file.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct FileState {
    /// Its name.
    #[new(into)]
    pub name: String,
    /// Its revision; null if it was deleted.
    pub revision: Option<u64>,
}

/// Get a contact's vCard by its file's name.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"book": "bok_…", "name": "ada.vcf"})))]
#[non_exhaustive]
pub struct GetFile {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The file's name.
    #[new(into)]
    pub name: String,
    /// The version wanted; the stored text unless given.
    pub format: Option<VcardVersion>,
}

impl Operation for GetFile {
    type Reply = Versioned<ContactFile>;
    const SPEC: Spec = in_book("address/get/file").granted_as(GetContact::SPEC);
}

/// A contact as a file.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ContactFile {
    /// The contact's id.
    #[new(into)]
    pub id: String,
    /// Its text. It is what was sent, unless that needed repair.
    #[new(into)]
    pub vcard: String,
}

/// Add a contact from its vCard, under a file name of your choice.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({
    "book": "bok_…",
    "name": "ada.vcf",
    "vcard": "BEGIN:VCARD\r\nVERSION:4.0\r\nUID:ada\r\nFN:Ada Lovelace\r\nEND:VCARD\r\n",
})))]
#[non_exhaustive]
pub struct CreateFile {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The file's name.
    #[new(into)]
    pub name: String,
    /// One card.
    #[new(into)]
    pub vcard: String,
}

impl Operation for CreateFile {
    type Reply = Versioned<ContactFile>;
    const SPEC: Spec = in_book("address/create/file").granted_as(CreateContact::SPEC);
}

/// Replace a contact's vCard.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({
    "book": "bok_…",
    "name": "ada.vcf",
    "vcard": "BEGIN:VCARD\r\nVERSION:4.0\r\nUID:ada\r\nFN:Ada Lovelace\r\nEND:VCARD\r\n",
})))]
#[non_exhaustive]
pub struct UpdateFile {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The file's name.
    #[new(into)]
    pub name: String,
    /// One card.
    #[new(into)]
    pub vcard: String,
}

impl Operation for UpdateFile {
    type Reply = Versioned<ContactFile>;
    const SPEC: Spec = in_book("address/update/file").granted_as(UpdateContact::SPEC);
}

/// Delete a contact by its file's name.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"book": "bok_…", "name": "ada.vcf"})))]
#[non_exhaustive]
pub struct DeleteFile {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The file's name.
    #[new(into)]
    pub name: String,
}

impl Operation for DeleteFile {
    type Reply = ();
    const SPEC: Spec = in_book("address/delete/file").granted_as(DeleteContact::SPEC);
}
