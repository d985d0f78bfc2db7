//! The contacts of a book.

use ebl_bus::{ByteStream, MergePatch, Page, Paging, Versioned, model, operation};
use jiff::Timestamp;

use super::CheckOwner;
use super::{ContactFields, VcardVersion};

/// A person or an organisation in a book.
#[model]
#[derive(PartialEq)]
#[non_exhaustive]
pub struct Contact {
    /// Its id.
    pub id: String,
    /// The id of its book.
    pub book: String,
    /// The `UID` of its vCard, by which an import finds it again.
    #[new(required)]
    pub uid: String,
    /// What can be edited.
    #[serde(flatten)]
    pub fields: ContactFields,
    /// Whether its vCard holds a photo.
    pub has_photo: bool,
    /// Whether it is a group of contacts, as phones make them, and no person.
    #[new(default)]
    pub is_group: bool,
    /// When it was added.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

/// Add a contact to a book.
#[operation(
    "address/create/contact" -> Versioned<Contact>,
    post = "~/books/{book}/contacts", resource = "books/{book}", or_owner = CheckOwner::SPEC,
)]
#[non_exhaustive]
pub struct CreateContact {
    /// The book's id.
    pub book: String,
    /// What is known of the contact.
    #[serde(flatten)]
    pub fields: ContactFields,
}

/// List or search the contacts of a book, by name.
///
/// Groups are left out, unless `groups` asks for them. A page of very large contacts ends early.
#[operation(
    "address/list/contact" -> Page<Contact>,
    get = "~/books/{book}/contacts", resource = "books/{book}", or_owner = CheckOwner::SPEC,
)]
#[non_exhaustive]
pub struct ListContacts {
    /// The book's id.
    pub book: String,
    /// The starts of words in a name, organisation, e-mail or town, in any case and with or without
    /// accents; or digits of a phone number, however they are typed.
    pub q: Option<String>,
    /// Only contacts in this category, or in a group of this name.
    pub category: Option<String>,
    /// List the book's groups instead.
    #[serde(default)]
    pub groups: bool,
    /// Which page.
    pub paging: Paging,
}

/// Get a contact.
#[operation(
    "address/get/contact" -> Versioned<Contact>,
    get = "~/books/{book}/contacts/{id}", resource = "books/{book}/contacts/{id}",
    or_owner = CheckOwner::SPEC,
)]
#[non_exhaustive]
pub struct GetContact {
    /// The book's id.
    pub book: String,
    /// The contact's id.
    pub id: String,
}

/// Get a contact as `text/vcard`.
#[operation(
    "address/get/vcard" -> ByteStream,
    get = "~/books/{book}/contacts/{id}/vcard", resource = "books/{book}/contacts/{id}",
    or_owner = CheckOwner::SPEC, granted_as = GetContact::SPEC,
)]
#[non_exhaustive]
pub struct GetVcard {
    /// The book's id.
    pub book: String,
    /// The contact's id.
    pub id: String,
    /// The version of vCard; `vcard4` unless given.
    pub format: Option<VcardVersion>,
}

/// Get a contact's photo as an image.
///
/// A photo that the card only links to is not fetched.
#[operation(
    "address/get/photo" -> ByteStream,
    get = "~/books/{book}/contacts/{id}/photo", resource = "books/{book}/contacts/{id}",
    or_owner = CheckOwner::SPEC, granted_as = GetContact::SPEC,
)]
#[non_exhaustive]
pub struct GetPhoto {
    /// The book's id.
    pub book: String,
    /// The contact's id.
    pub id: String,
}

/// Edit a contact.
///
/// A list that is sent replaces the stored one. Whatever else the contact's vCard holds stays.
#[operation(
    "address/update/contact" -> Versioned<Contact>,
    patch = "~/books/{book}/contacts/{id}", resource = "books/{book}/contacts/{id}",
    or_owner = CheckOwner::SPEC,
)]
#[non_exhaustive]
pub struct UpdateContact {
    /// The book's id.
    pub book: String,
    /// The contact's id.
    pub id: String,
    /// The changes.
    #[schema(value_type = ContactFields)]
    pub patch: MergePatch,
}

/// Delete a contact.
///
/// It leaves its groups, and its values are erased from the audit trail.
#[operation(
    "address/delete/contact" -> (),
    delete = "~/books/{book}/contacts/{id}", resource = "books/{book}/contacts/{id}",
    or_owner = CheckOwner::SPEC,
)]
#[non_exhaustive]
pub struct DeleteContact {
    /// The book's id.
    pub book: String,
    /// The contact's id.
    pub id: String,
}

/// Find contacts that are likely the same person.
///
/// They share an e-mail address, the last nine digits of a phone number, or the words of their name.
/// What colleagues or a household share, such as a switchboard, does not count by itself.
#[operation(
    "address/list/duplicate" -> Page<Duplicates>,
    get = "~/books/{book}/duplicates", resource = "books/{book}", or_owner = CheckOwner::SPEC,
    granted_as = ListContacts::SPEC,
)]
#[non_exhaustive]
pub struct ListDuplicates {
    /// The book's id.
    pub book: String,
    /// Which page.
    pub paging: Paging,
}

/// Contacts that are likely the same person.
#[model]
#[derive(PartialEq)]
#[non_exhaustive]
pub struct Duplicates {
    /// What all of them share.
    pub reasons: Vec<Likeness>,
    /// The contacts, oldest first; at most 100, and fewer if they are very large.
    pub contacts: Vec<Contact>,
}

/// What contacts can share.
#[model]
#[non_exhaustive]
pub enum Likeness {
    /// An e-mail address.
    Email,
    /// Their name.
    Name,
    /// A phone number.
    Phone,
}

/// Merge other contacts into this one, and delete them.
///
/// No value is lost. A name that differs becomes a nickname, and a birthday a line of the note.
/// The contact that stays takes the others' places in their groups.
#[operation(
    "address/merge/contact" -> Versioned<Contact>,
    post = "~/books/{book}/contacts/{id}/merge", resource = "books/{book}",
    or_owner = CheckOwner::SPEC,
)]
#[schema(examples(json!({"others": ["con_…"]})))]
#[non_exhaustive]
pub struct MergeContacts {
    /// The book's id.
    pub book: String,
    /// The id of the contact that stays.
    pub id: String,
    /// The ids of the contacts that go, in the same book.
    pub others: Vec<String>,
}
