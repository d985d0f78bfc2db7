//! Contacts: the card's own text, and beside it the fields that lists and indexes need.
//!
//! A large text lies apart from its record, so that a list never reads a photo.

use bytesize::ByteSize;
use ebl_api::Limits;
use ebl_api::address::{Contact, ContactFields};
use ebl_bus::{Context, Error, Resource, Result, Versioned};
use ebl_store::{Blob, Index, Kind, Record, Records, Stored, Tx, new_id};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::book::{self, BookRecord};
use crate::vcard::{Card, MAX_PROPERTIES, Version};
use crate::{form, likeness};

const MAX_INLINE_TEXT: usize = 4 << 10;
const MAX_INLINE_FIELDS: usize = 64 << 10;
const MAX_ADDRESSES: usize = 1000;
const MAX_UID: usize = 512;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ContactRecord {
    pub(crate) id: String,
    pub(crate) book: String,
    owner: Option<String>,
    pub(crate) uid: String,
    /// The name that sync programs know it by.
    pub(crate) file: String,
    /// Enough to index and to sort by. All of them, unless `is_abridged`.
    pub(crate) fields: ContactFields,
    is_abridged: bool,
    /// What a search finds it by beyond `fields`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) further_words: Vec<String>,
    address_ids: Vec<String>,
    has_photo: bool,
    text: Text,
    /// The version whose export is the text as it stands.
    exported_as: Option<Version>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Text {
    Inline(String),
    Apart(Blob),
}

impl Record for ContactRecord {
    const KIND: Kind = Kind::new("contact");

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        let (book, order) = (&self.book, &likeness::sort_key(&self.fields.full_name));
        index.unique("uid", [book, &self.uid]);
        index.add("book", [book]);
        index.add("name", [book, order]);
        for word in likeness::words(&self.fields, &self.further_words)
            .into_iter()
            .chain(likeness::digit_runs(&self.fields))
        {
            index.add("word", [book, &word, order]);
        }
        likeness::category_keys(&self.fields)
            .for_each(|category| index.add("category", [book, &category, order]));
        likeness::keys(&self.fields).iter().for_each(|key| index.add("likeness", [book, key]));
    }

    fn resource(&self) -> Resource {
        book::resource(self.owner.as_deref(), &self.book, Some(&self.id))
    }

    fn audited(&self) -> Value {
        let mut fields = if self.owner.is_some() { Value::Null } else { json!(self.fields) };
        if let Value::Object(fields) = &mut fields {
            fields.retain(|_, value| match value {
                Value::Array(items) => !items.is_empty(),
                Value::Object(parts) => !parts.values().all(Value::is_null),
                _ => true,
            });
        }
        fields
    }
}

/// A name in a book, which outlives its contact so that a sync learns of the deletion. It is
/// written with every change of the contact, and so has the same revision.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileRecord {
    book: String,
    pub(crate) name: String,
    /// The contact's id; `None` once that is deleted.
    pub(crate) contact: Option<String>,
    changed_at: Timestamp,
}

impl Record for FileRecord {
    const KIND: Kind = Kind::new("file").silent();

    fn id(&self) -> String {
        Self::key(&self.book, &self.name)
    }
}

impl FileRecord {
    /// The id of a book's file. With an empty `name`, the start of them all.
    pub(crate) fn key(book: &str, name: &str) -> String {
        format!("{book}/{name}")
    }
}

/// Refuses a card that could be stored but not read again, or not indexed.
pub(crate) fn check_limits(card: &Card, max_bytes: usize) -> Result<()> {
    // Folding adds three bytes to every 74.
    let size: usize = card.properties.iter().map(|property| property.size() * 77 / 74 + 2).sum();
    if size + 64 > max_bytes || card.properties.len() + 2 > MAX_PROPERTIES {
        let limit = format!("{} and {MAX_PROPERTIES} properties", ByteSize(max_bytes as u64));
        Err(Error::too_large(format!("a card may have {limit} at most")))
    } else if card.all("ADR").count() > MAX_ADDRESSES {
        Err(Error::too_large(format!("a card may have {MAX_ADDRESSES} postal addresses at most")))
    } else if card.uid().is_some_and(|uid| uid.len() > MAX_UID) {
        Err(Error::too_large(format!("a card's UID may have {MAX_UID} bytes at most")))
    } else {
        Ok(())
    }
}

impl ContactRecord {
    /// The contact with this id, which must be in `book`.
    pub(crate) async fn get(among: Records<Self>, book: &str, id: &str) -> Result<Versioned<Self>> {
        let found = among.find(id).await?.filter(|contact| contact.book == book);
        found.ok_or_else(|| Error::not_found("the book has no such contact"))
    }

    /// [`get`](Self::get) for a write, which the caller's precondition must allow.
    pub(crate) async fn edit(tx: &Tx, book: &str, id: &str) -> Result<Self> {
        let contact = Self::get(tx.records(), book, id).await?;
        tx.context().precondition().check(Some(contact.revision))?;
        Ok(contact.value)
    }

    /// All contacts of a book, in the order in which they were added.
    pub(crate) fn all(book: &str, cx: &Context) -> BoxStream<'static, Result<Self>> {
        let share_the_thread = async |contact: Versioned<Self>| {
            tokio::task::coop::consume_budget().await;
            Ok(contact.value)
        };
        cx.records::<Self>().by("book").is(book).stream().and_then(share_the_thread).boxed()
    }

    /// A contact that is yet to be [saved](Self::save).
    pub(crate) fn blank(book: &BookRecord) -> Self {
        let (id, now) = (new_id("con"), Timestamp::now());
        Self {
            file: format!("{id}.vcf"),
            id,
            book: book.id.clone(),
            owner: book.owner.clone(),
            uid: String::new(),
            fields: ContactFields::default(),
            is_abridged: false,
            further_words: Vec::new(),
            address_ids: Vec::new(),
            has_photo: false,
            text: Text::Inline(String::new()),
            exported_as: None,
            created_at: now,
            updated_at: now,
        }
    }

    pub(crate) async fn text(&self, cx: &Context) -> Result<String> {
        match &self.text {
            Text::Inline(text) => Ok(text.clone()),
            Text::Apart(blob) => String::from_utf8(blob.read(cx).await?).map_err(Error::internal),
        }
    }

    pub(crate) async fn card(&self, cx: &Context) -> Result<Card> {
        let text = self.text(cx).await?;
        let parse = move || Card::parse(text.as_bytes());
        let card = match self.text {
            Text::Inline(_) => parse(),
            Text::Apart(_) => tokio::task::spawn_blocking(parse).await.map_err(Error::internal)?,
        };
        let mut card =
            card.ok_or_else(|| Error::internal(format!("the text of {} is no card", self.id)))?;
        let addresses = card.properties.iter_mut().filter(|property| property.is("ADR"));
        addresses.zip(&self.address_ids).for_each(|(address, id)| address.id = Some(id.clone()));
        Ok(card)
    }

    /// The card as valid text of this version.
    pub(crate) async fn export(&self, version: Version, cx: &Context) -> Result<String> {
        if self.exported_as == Some(version) {
            return self.text(cx).await;
        }
        Ok(self.card(cx).await?.in_version(version).to_string())
    }

    pub(crate) async fn view(self, cx: &Context) -> Result<Contact> {
        let fields = if self.is_abridged { form::read(&self.card(cx).await?) } else { self.fields };
        Ok(Contact::new(
            self.id,
            self.book,
            self.uid,
            fields,
            self.has_photo,
            self.created_at,
            self.updated_at,
        ))
    }

    /// Stores `card` as this contact. `verbatim` is a text that reads as `card`, to keep in place of EBL's own.
    pub(crate) async fn save(
        mut self,
        tx: &Tx,
        mut card: Card,
        verbatim: Option<&str>,
    ) -> Result<Self> {
        check_limits(&card, Limits::of(tx.context()).card_bytes)?;
        let addresses = card.properties.iter_mut().filter(|property| property.is("ADR"));
        self.address_ids = addresses
            .map(|address| address.id.get_or_insert_with(|| new_id("adr")).clone())
            .collect();
        self.uid = card.uid().unwrap_or_default().to_owned();
        self.has_photo = card.has_photo();
        (self.fields, self.is_abridged) = within_bounds(form::read(&card))?;
        self.further_words = likeness::further_words(&card);
        self.updated_at = Timestamp::now();

        self.release_text(tx);
        let text = verbatim.map_or_else(|| card.to_string(), str::to_owned);
        let is_exportable =
            text.len() <= MAX_INLINE_TEXT && card.in_version(card.version).to_string() == text;
        self.exported_as = is_exportable.then_some(card.version);
        self.text = if text.len() > MAX_INLINE_TEXT {
            Text::Apart(Blob::write(tx, text.as_bytes()).await?)
        } else {
            Text::Inline(text)
        };
        tx.put(&self).await?;
        self.note_change(tx, Some(self.id.clone())).await?;
        Ok(self)
    }

    pub(crate) async fn delete(&self, tx: &Tx) -> Result<()> {
        self.purge(tx).await?;
        self.note_change(tx, None).await
    }

    /// Deletes it without a trace for sync programs, as its book is gone.
    pub(crate) async fn purge(&self, tx: &Tx) -> Result<()> {
        self.release_text(tx);
        tx.delete(self).await
    }

    fn release_text(&self, tx: &Tx) {
        if let Text::Apart(blob) = &self.text {
            blob.release(tx);
        }
    }

    async fn note_change(&self, tx: &Tx, contact: Option<String>) -> Result<()> {
        tx.touch(&BookRecord::clock(&self.book));
        tx.put(&FileRecord {
            book: self.book.clone(),
            name: self.file.clone(),
            contact,
            changed_at: Timestamp::now(),
        })
        .await
    }
}

/// The fields, or where they would make the record large, the start of each text and list.
fn within_bounds(fields: ContactFields) -> Result<(ContactFields, bool)> {
    fn abridge(value: &mut Value, entries: usize) {
        match value {
            Value::String(text) => text.truncate(text.floor_char_boundary(100)),
            Value::Array(items) => {
                items.truncate(entries);
                items.iter_mut().for_each(|item| abridge(item, 4));
            }
            Value::Object(members) => {
                members.values_mut().for_each(|member| abridge(member, entries))
            }
            _ => {}
        }
    }

    if serde_json::to_vec(&fields).map_err(Error::internal)?.len() <= MAX_INLINE_FIELDS {
        return Ok((fields, false));
    }
    let mut json = json!(fields);
    abridge(&mut json, 20);
    Ok((serde_json::from_value(json).map_err(Error::internal)?, true))
}
