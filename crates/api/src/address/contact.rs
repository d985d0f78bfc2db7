//! The contacts of a book.

use derive_new::new;
use ebl_bus::{ByteStream, MergePatch, Operation, Page, Paging, Spec, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::book::in_book;
use super::{ContactFields, VcardVersion};

/// A person or an organisation in a book.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Contact {
    /// Its id.
    #[new(into)]
    pub id: String,
    /// The id of its book.
    #[new(into)]
    pub book: String,
    /// The `UID` of its vCard, by which an import finds it again.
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
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct CreateContact {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// What is known of the contact.
    #[serde(flatten)]
    pub fields: ContactFields,
}

impl Operation for CreateContact {
    type Reply = Versioned<Contact>;
    const SPEC: Spec = in_book("address/create/contact").post("~/books/{book}/contacts");
}

/// List or search the contacts of a book, by name.
///
/// Groups are left out, unless `groups` asks for them. A page of very large contacts ends early.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListContacts {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The starts of words in a name, organisation, e-mail or town, in any case and with or without
    /// accents; or digits of a phone number, however they are typed.
    #[new(default)]
    pub q: Option<String>,
    /// Only contacts in this category, or in a group of this name.
    #[new(default)]
    pub category: Option<String>,
    /// List the book's groups instead.
    #[serde(default)]
    #[new(default)]
    pub groups: bool,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListContacts {
    type Reply = Page<Contact>;
    const SPEC: Spec = in_book("address/list/contact").get("~/books/{book}/contacts");
}

/// Get a contact.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetContact {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The contact's id.
    #[new(into)]
    pub id: String,
}

impl Operation for GetContact {
    type Reply = Versioned<Contact>;
    const SPEC: Spec = on_contact("address/get/contact").get("~/books/{book}/contacts/{id}");
}

/// Get a contact as `text/vcard`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetVcard {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The contact's id.
    #[new(into)]
    pub id: String,
    /// The version of vCard; `vcard4` unless given.
    #[new(default)]
    pub format: Option<VcardVersion>,
}

impl Operation for GetVcard {
    type Reply = ByteStream;
    const SPEC: Spec = on_contact("address/get/vcard")
        .get("~/books/{book}/contacts/{id}/vcard")
        .granted_as(GetContact::SPEC);
}

/// Get a contact's photo as an image.
///
/// A photo that the card only links to is not fetched.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetPhoto {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The contact's id.
    #[new(into)]
    pub id: String,
}

impl Operation for GetPhoto {
    type Reply = ByteStream;
    const SPEC: Spec = on_contact("address/get/photo")
        .get("~/books/{book}/contacts/{id}/photo")
        .granted_as(GetContact::SPEC);
}

/// Edit a contact.
///
/// A list that is sent replaces the stored one. Whatever else the contact's vCard holds stays.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct UpdateContact {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The contact's id.
    #[new(into)]
    pub id: String,
    /// The changes.
    #[serde(flatten)]
    #[schema(value_type = ContactFields)]
    pub patch: MergePatch,
}

impl Operation for UpdateContact {
    type Reply = Versioned<Contact>;
    const SPEC: Spec = on_contact("address/update/contact").patch("~/books/{book}/contacts/{id}");
}

/// Delete a contact.
///
/// It leaves its groups, and its values are erased from the audit trail.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteContact {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The contact's id.
    #[new(into)]
    pub id: String,
}

impl Operation for DeleteContact {
    type Reply = ();
    const SPEC: Spec = on_contact("address/delete/contact").delete("~/books/{book}/contacts/{id}");
}

/// Find contacts that are likely the same person.
///
/// They share an e-mail address, the last nine digits of a phone number, or the words of their name.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListDuplicates {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListDuplicates {
    type Reply = Page<Duplicates>;
    const SPEC: Spec = in_book("address/list/duplicate")
        .get("~/books/{book}/duplicates")
        .granted_as(ListContacts::SPEC);
}

/// Contacts that are likely the same person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Duplicates {
    /// What all of them share.
    pub reasons: Vec<Likeness>,
    /// The contacts, oldest first; at most 100, and fewer if they are very large.
    pub contacts: Vec<Contact>,
}

/// What contacts can share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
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
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"others": ["con_…"]})))]
#[non_exhaustive]
pub struct MergeContacts {
    /// The book's id.
    #[new(into)]
    pub book: String,
    /// The id of the contact that stays.
    #[new(into)]
    pub id: String,
    /// The ids of the contacts that go, in the same book.
    pub others: Vec<String>,
}

impl Operation for MergeContacts {
    type Reply = Versioned<Contact>;
    const SPEC: Spec = in_book("address/merge/contact").post("~/books/{book}/contacts/{id}/merge");
}

const fn on_contact(address: &'static str) -> Spec {
    in_book(address).resource("books/{book}/contacts/{id}")
}
