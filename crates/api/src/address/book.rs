//! Books: a client's, shared by grants on `books/{id}`, and personal ones, which only their owner reaches.

use ebl_bus::{MergePatch, Page, Paging, Versioned, model, operation};
use jiff::Timestamp;

use crate::Name;

/// An address book.
#[model]
#[derive(PartialEq)]
#[non_exhaustive]
pub struct Book {
    /// Its id.
    pub id: String,
    /// What can be edited.
    #[serde(flatten)]
    pub fields: BookFields,
    /// The user whose personal book it is; null for a client's.
    #[new(required)]
    pub owner: Option<String>,
    /// When it was made.
    pub created_at: Timestamp,
}

/// What can be edited in a book.
#[model]
#[derive(PartialEq)]
#[non_exhaustive]
pub struct BookFields {
    /// The name to show.
    pub name: Name,
    /// What it is for.
    pub description: Option<String>,
}

/// Create a book of the client's.
///
/// Share it by a grant whose resource is `books/{id}`.
#[operation("address/create/book" -> Versioned<Book>, post = "~/books")]
#[schema(examples(json!({"name": "Suppliers"})))]
#[non_exhaustive]
pub struct CreateBook {
    /// Its name and description.
    #[serde(flatten)]
    pub fields: BookFields,
}

/// List the client's books, by name.
///
/// A caller whose grants are narrowed sees the books that they cover.
#[operation("address/list/book" -> Page<Book>, get = "~/books", filtered)]
#[derive(Default)]
#[non_exhaustive]
pub struct ListBooks {
    /// Only those whose name has this in it.
    pub q: Option<String>,
    /// Which page.
    #[new(required)]
    pub paging: Paging,
}

/// Create a personal book.
///
/// It needs no grant, and no grant reaches it. Its owner uses it at the routes of any other book.
#[operation(
    "address/create/personal-book" -> Versioned<Book>,
    own, in_person, post = "/v1/me/books",
)]
#[schema(examples(json!({"name": "Friends"})))]
#[non_exhaustive]
pub struct CreatePersonalBook {
    /// Its name and description.
    #[serde(flatten)]
    pub fields: BookFields,
    /// A name for it in URLs, which CardDAV programs choose. It is unique among the owner's books.
    pub alias: Option<String>,
}

/// List your personal books, by name.
#[operation("address/list/personal-book" -> Page<Book>, own, in_person, get = "/v1/me/books")]
#[derive(Default)]
#[non_exhaustive]
pub struct ListPersonalBooks {
    /// Which page.
    #[new(required)]
    pub paging: Paging,
}

/// Get a book.
#[operation(
    "address/get/book" -> Versioned<Book>,
    get = "~/books/{book}", resource = "books/{book}", or_owner = CheckOwner::SPEC,
)]
#[non_exhaustive]
pub struct GetBook {
    /// The book's id.
    pub book: String,
}

/// Rename or describe a book.
#[operation(
    "address/update/book" -> Versioned<Book>,
    patch = "~/books/{book}", resource = "books/{book}", or_owner = CheckOwner::SPEC,
)]
#[schema(examples(json!({"description": "Everyone we buy from"})))]
#[non_exhaustive]
pub struct UpdateBook {
    /// The book's id.
    pub book: String,
    /// The changes.
    #[schema(value_type = BookFields)]
    pub patch: MergePatch,
}

/// Delete a book with all its contacts.
///
/// Their values are erased from the audit trail.
#[operation(
    "address/delete/book" -> (),
    delete = "~/books/{book}", resource = "books/{book}", or_owner = CheckOwner::SPEC,
)]
#[non_exhaustive]
pub struct DeleteBook {
    /// The book's id.
    pub book: String,
}

/// Fail unless this is a personal book of the caller's.
#[operation("address/check/owner" -> (), internal)]
#[non_exhaustive]
pub struct CheckOwner {
    /// The book's id or alias.
    pub book: String,
}
