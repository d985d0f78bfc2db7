//! Books: a client's, shared by grants on `books/{id}`, and personal ones, which only their owner reaches.

use derive_new::new;
use ebl_bus::{MergePatch, Operation, Page, Paging, Spec, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Name;

/// An address book.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Book {
    /// Its id.
    #[new(into)]
    pub id: String,
    /// What can be edited.
    #[serde(flatten)]
    pub fields: BookFields,
    /// The user whose personal book it is; null for a client's.
    pub owner: Option<String>,
    /// When it was made.
    pub created_at: Timestamp,
}

/// What can be edited in a book.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct BookFields {
    /// The name to show.
    pub name: Name,
    /// What it is for.
    #[new(default)]
    pub description: Option<String>,
}

/// Create a book of the client's.
///
/// Share it by a grant whose resource is `books/{id}`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "Suppliers"})))]
#[non_exhaustive]
pub struct CreateBook {
    /// Its name and description.
    #[serde(flatten)]
    pub fields: BookFields,
}

impl Operation for CreateBook {
    type Reply = Versioned<Book>;
    const SPEC: Spec = Spec::new("address/create/book").post("~/books");
}

/// List the client's books, by name.
///
/// A caller whose grants are narrowed sees the books that they cover.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListBooks {
    /// Which page.
    #[serde(flatten)]
    pub paging: Paging,
}

impl Operation for ListBooks {
    type Reply = Page<Book>;
    const SPEC: Spec = Spec::new("address/list/book").get("~/books").filtered();
}

/// Create a personal book.
///
/// It needs no grant, and no grant reaches it. Its owner uses it at the routes of any other book.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "Friends"})))]
#[non_exhaustive]
pub struct CreatePersonalBook {
    /// Its name and description.
    #[serde(flatten)]
    pub fields: BookFields,
    /// A name for it in URLs, which CardDAV programs choose. It is unique among the owner's books.
    #[new(default)]
    pub alias: Option<String>,
}

impl Operation for CreatePersonalBook {
    type Reply = Versioned<Book>;
    const SPEC: Spec = Spec::new("address/create/personal-book").post("/v1/me/books").own();
}

/// List your personal books, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListPersonalBooks {
    /// Which page.
    #[serde(flatten)]
    pub paging: Paging,
}

impl Operation for ListPersonalBooks {
    type Reply = Page<Book>;
    const SPEC: Spec = Spec::new("address/list/personal-book").get("/v1/me/books").own();
}

/// Get a book.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetBook {
    /// The book's id.
    #[new(into)]
    pub book: String,
}

impl Operation for GetBook {
    type Reply = Versioned<Book>;
    const SPEC: Spec = in_book("address/get/book").get("~/books/{book}");
}

/// Rename or describe a book.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"description": "Everyone we buy from"})))]
#[non_exhaustive]
pub struct UpdateBook {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The changes.
    #[serde(flatten)]
    #[schema(value_type = BookFields)]
    pub patch: MergePatch,
}

impl Operation for UpdateBook {
    type Reply = Versioned<Book>;
    const SPEC: Spec = in_book("address/update/book").patch("~/books/{book}");
}

/// Delete a book with all its contacts.
///
/// Their values are erased from the audit trail.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteBook {
    /// The book's id.
    #[new(into)]
    pub book: String,
}

impl Operation for DeleteBook {
    type Reply = ();
    const SPEC: Spec = in_book("address/delete/book").delete("~/books/{book}");
}

/// Fail unless this is a personal book of the caller's.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct CheckOwner {
    /// The book's id or alias.
    #[new(into)]
    pub book: String,
}

impl Operation for CheckOwner {
    type Reply = ();
    const SPEC: Spec = Spec::new("address/check/owner").internal();
}

/// An operation for whoever owns the book, or has a grant on it.
pub(super) const fn in_book(address: &'static str) -> Spec {
    Spec::new(address).resource("books/{book}").or_owner(CheckOwner::SPEC)
}
