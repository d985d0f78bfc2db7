//! Contacts: the card's own text, and beside it the fields that lists and indexes need.
//!
//! A large text lies apart from its record, so that a list never reads a photo.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ebl_api::address::{Contact, ContactFields};
use ebl_api::offload::Permit;
use ebl_bus::{
    Context, Error, FairPermit, FairSemaphore, Precondition, Resource, Result, Revision, Versioned,
};
use ebl_store::{
    Blob, DISK_FULL, Index, Kind, QUOTA_EXCEEDED, Record, Records, Stored, Tx, new_id,
};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::book::{self, BookRecord};
use super::content::{self, Content, MAX_INLINE_TEXT};
use super::{FileRecord, Imported, groups};
use crate::vcard::{Card, Version};
use crate::{card_date, form, likeness};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ContactRecord {
    pub(crate) id: String,
    pub(crate) book: String,
    owner: Option<String>,
    pub(crate) uid: String,
    /// The UID that its card came with, if another card had that too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    original_uid: Option<String>,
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
    /// A group has these, and a person has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    member_hashes: Option<BTreeSet<u8>>,
    /// A group's revision before deletions took members out of it, if nothing else has changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pruned_from: Option<Revision>,
    /// The cards that were merged into it, its own included, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) absorbed: Vec<Absorbed>,
    #[serde(default, skip_serializing_if = "Imported::is_empty")]
    pub(crate) imported: Imported,
    text: Text,
    /// The version whose export is the text as it stands.
    exported_as: Option<Version>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

/// A card as it was before a merge. Its UID now finds the contact that stayed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Absorbed {
    pub(crate) uid: String,
    pub(crate) fingerprint: String,
    #[serde(default, skip_serializing_if = "Imported::is_empty")]
    pub(crate) imported: Imported,
}

impl Absorbed {
    pub(crate) const MAX: usize = 128;

    pub(crate) fn of(card: &Card, imported: Imported) -> Option<Self> {
        Some(Self { uid: card.uid()?.into(), fingerprint: card.fingerprint(), imported })
    }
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
        let uids = self.absorbed.iter().map(|it| &it.uid).chain([&self.uid]);
        BTreeSet::from_iter(uids).into_iter().for_each(|uid| index.unique("uid", [book, uid]));
        index.add("book", [book]);
        self.original_uid.iter().for_each(|uid| index.add("original_uid", [book, uid]));
        let derived =
            BTreeSet::from_iter(self.imports().filter_map(|(_, it)| it.derived_uid.as_ref()));
        derived.into_iter().for_each(|uid| index.add("derived_uid", [book, uid]));
        if let Text::Apart(blob) = &self.text {
            index.blob(blob);
        }
        if let Some(hashes) = &self.member_hashes {
            index.add("group", [book, &likeness::category_key(&self.fields.full_name)]);
            hashes.iter().for_each(|hash| index.add("member", [book, &hash.to_string()]));
            return;
        }
        index.add("name", [book, order]);
        let words = likeness::words(&self.fields, &self.further_words);
        let words = words.into_iter().chain(likeness::digit_runs(&self.fields));
        index.terms("word", book, words, Some(order));
        likeness::category_keys(&self.fields)
            .for_each(|category| index.add("category", [book, &category, order]));
        index.terms("likeness", book, likeness::keys(&self.fields), None);
    }

    fn resource(&self) -> Resource {
        book::resource(self.owner.as_deref(), &self.book, Some(&self.id))
    }

    fn owner(&self) -> Option<String> {
        self.owner.clone()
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

impl ContactRecord {
    /// What the audit trail calls it, which never shows what a personal book holds.
    pub(crate) async fn shown_name(self, cx: Context) -> Result<Option<String>> {
        // The contacts of a deleted book go a moment later.
        let book = cx.records::<BookRecord>().find(&self.book).await?;
        Ok((self.owner.is_none() && book.is_some()).then_some(self.fields.full_name))
    }

    /// The check of a client's backup, whose revisions mean nothing here.
    pub(crate) async fn arrive(self, _: ebl_store::Arrival) -> Result<Option<Self>> {
        Ok(Some(Self { pruned_from: None, ..self }))
    }

    /// The contact with this id, which must be in `book`.
    pub(crate) async fn get(among: Records<Self>, book: &str, id: &str) -> Result<Versioned<Self>> {
        let found = among.find(id).await?.filter(|contact| contact.book == book);
        found.ok_or_else(|| Error::not_found("the book has no such contact"))
    }

    /// The contact of `book` that has this UID, or into which one with it was merged.
    pub(crate) async fn with_uid(book: &str, uid: &str, tx: &Tx) -> Result<Option<Self>> {
        Ok(tx.records().find_by("uid", [book, uid]).await?.map(|contact| contact.value))
    }

    /// [`get`](Self::get) for a write, which the caller's precondition must allow.
    pub(crate) async fn edit(tx: &Tx, book: &str, id: &str) -> Result<Self> {
        let contact = Self::get(tx.records(), book, id).await?;
        tx.context().precondition().check(Some(contact.revision))?;
        Ok(contact.value)
    }

    /// [`edit`](Self::edit) for a sync program. One sends its deletions first and then its groups,
    /// and would drop its edit of a group that its own deletions had made stale.
    pub(crate) async fn edit_in_sync(tx: &Tx, book: &str, id: &str) -> Result<Self> {
        let contact = Self::get(tx.records(), book, id).await?;
        match (tx.context().precondition(), contact.pruned_from) {
            (Precondition::OneOf(known), Some(first))
                if known.iter().any(|known| (first..contact.revision).contains(known)) => {}
            (precondition, _) => precondition.check(Some(contact.revision))?,
        }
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
            original_uid: None,
            fields: ContactFields::default(),
            is_abridged: false,
            further_words: Vec::new(),
            address_ids: Vec::new(),
            has_photo: false,
            member_hashes: None,
            pruned_from: None,
            absorbed: Vec::new(),
            imported: Imported::default(),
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

    pub(crate) fn is_group(&self) -> bool {
        self.member_hashes.is_some()
    }

    /// The UID of its own card and of each that was merged into it, with what it remembers of them.
    pub(crate) fn imports(&self) -> impl Iterator<Item = (&String, &Imported)> {
        let absorbed = self.absorbed.iter().map(|it| (&it.uid, &it.imported));
        absorbed.chain([(&self.uid, &self.imported)])
    }

    pub(crate) fn imports_mut(&mut self) -> impl Iterator<Item = (&String, &mut Imported)> {
        let absorbed = self.absorbed.iter_mut().map(|it| (&it.uid, &mut it.imported));
        absorbed.chain([(&self.uid, &mut self.imported)])
    }

    /// Its two times are taken a moment apart when it is created.
    pub(crate) fn is_as_created(&self) -> bool {
        self.updated_at.duration_since(self.created_at) < SignedDuration::from_secs(1)
    }

    /// Sorts as the lists do.
    pub(crate) fn position(&self) -> String {
        format!("{}\0{}", likeness::sort_key(&self.fields.full_name), self.id)
    }

    /// The bytes of its text.
    pub(crate) fn size(&self) -> usize {
        match &self.text {
            Text::Inline(text) => text.len(),
            Text::Apart(blob) => blob.size(),
        }
    }

    /// About the memory that its [view](Self::view) takes, at most.
    pub(crate) fn view_size(&self) -> usize {
        match self.is_abridged {
            true => 16 * self.size(),
            false => content::json_size(&self.fields) + 64 * content::entries(&self.fields),
        }
    }

    /// To be held from reading its card until the new one is saved. Saving is slower than editing,
    /// so large cards would otherwise pile up in between.
    pub(crate) async fn edit_permit(&self, cx: &Context) -> Result<Option<FairPermit>> {
        const LARGE: usize = 256 << 10;
        static EDITS: LazyLock<FairSemaphore> = LazyLock::new(|| FairSemaphore::new(4, 1));
        if self.size() < LARGE {
            Ok(None)
        } else {
            EDITS.acquire(cx.client().uid(), 1).await.map(Some)
        }
    }

    /// Has `work` done on its card, off the runtime's threads if that is large.
    pub(crate) async fn with_card<T: Send + 'static>(
        &self,
        cx: &Context,
        work: impl FnOnce(Card) -> T + Send + 'static,
    ) -> Result<T> {
        self.with_card_and(0, cx, work).await
    }

    /// [`with_card`](Self::with_card) for `work` that also takes in `other_bytes`.
    pub(crate) async fn with_card_and<T: Send + 'static>(
        &self,
        other_bytes: usize,
        cx: &Context,
        work: impl FnOnce(Card) -> T + Send + 'static,
    ) -> Result<T> {
        let permit = Permit::acquire(self.size() + other_bytes, cx).await?;
        let (text, ids) = (self.text(cx).await?, self.address_ids.clone());
        let done = permit.run(move || {
            let mut card = Card::parse(text.as_bytes())?;
            drop(text);
            let addresses = card.properties.iter_mut().filter(|property| property.is("ADR"));
            addresses.zip(ids).for_each(|(address, id)| address.id = Some(id));
            Some(work(card))
        });
        done.await?.ok_or_else(|| Error::internal(format!("the text of {} is no card", self.id)))
    }

    /// The card as valid text of this version.
    pub(crate) async fn export(&self, version: Version, cx: &Context) -> Result<String> {
        if self.exported_as == Some(version) {
            return self.text(cx).await;
        }
        self.with_card(cx, move |card| card.in_version(version).to_string()).await
    }

    /// Its own text if that is of this version, and else an [export](Self::export).
    pub(crate) async fn text_in(&self, version: Version, cx: &Context) -> Result<String> {
        if self.exported_as.is_some() {
            return self.export(version, cx).await;
        }
        let convert = move |card: Card| {
            let is_right = card.version == version && !card.is_misspelled_group();
            (!is_right).then(|| card.in_version(version).to_string())
        };
        match self.with_card(cx, convert).await? {
            Some(converted) => Ok(converted),
            None => self.text(cx).await,
        }
    }

    pub(crate) async fn view(self, cx: &Context) -> Result<Contact> {
        let is_group = self.is_group();
        let fields = match self.is_abridged {
            true => self.with_card(cx, |card| form::read(&card)).await?,
            false => self.fields,
        };
        let Self { id, book, uid, has_photo, created_at, updated_at, .. } = self;
        let mut contact = Contact::new(id, book, uid, fields, has_photo, created_at, updated_at);
        contact.is_group = is_group;
        Ok(contact)
    }

    /// Stores `content` as this contact.
    pub(crate) async fn save(self, tx: &Tx, content: &Content) -> Result<Self> {
        self.release_text(tx);
        let text = self.write_text(tx, content).await?;
        Self { pruned_from: None, ..self }.store(tx, content, text).await
    }

    /// Stores `content`, which is `group` without members that are deleted. Where there is no room
    /// for that, the group goes on naming them, as a deletion must always work.
    pub(super) async fn save_pruned(
        group: Versioned<Self>,
        tx: &Tx,
        content: &Content,
    ) -> Result<()> {
        let text = match group.write_text(tx, content).await {
            Err(error) if matches!(error.code(), QUOTA_EXCEEDED | DISK_FULL) => return Ok(()),
            text => text?,
        };
        group.release_text(tx);
        let pruned_from = group.pruned_from.or(Some(group.revision));
        Self { pruned_from, ..group.value }.store(tx, content, text).await.map(drop)
    }

    async fn write_text(&self, tx: &Tx, content: &Content) -> Result<Text> {
        if content.text.len() <= MAX_INLINE_TEXT {
            return Ok(Text::Inline(content.text.clone()));
        }
        Blob::write_for(self.owner.as_deref(), tx, content.text.as_bytes()).await.map(Text::Apart)
    }

    async fn store(self, tx: &Tx, content: &Content, text: Text) -> Result<Self> {
        let contact = Self {
            uid: content.uid.clone().unwrap_or(self.uid),
            original_uid: content.original_uid.clone(),
            fields: content.fields.clone(),
            is_abridged: content.is_abridged,
            further_words: content.further_words.clone(),
            address_ids: content.address_ids.clone(),
            has_photo: content.has_photo,
            member_hashes: content.member_hashes.clone(),
            text,
            exported_as: content.exported_as,
            updated_at: Timestamp::now(),
            ..self
        };
        tx.put(&contact).await?;
        contact.note_change(tx, Some(contact.id.clone())).await?;
        Ok(contact)
    }

    /// A migration: works out again what the record holds of its card. The card stays as it is,
    /// and so does the revision. No event is logged.
    pub(crate) async fn reread(mut self, tx: &Tx) -> Result<()> {
        let read = |card: Card| {
            let uids = (content::original_uid(&card), card_date::other_derived_uid(&card));
            (groups::member_hashes(&card), likeness::further_words(&card), uids)
        };
        let (member_hashes, further_words, uids) = self.with_card(tx.context(), read).await?;
        let (fields, is_abridged) = content::within_bounds(std::mem::take(&mut self.fields))?;
        let is_as_before = member_hashes == self.member_hashes && !is_abridged;
        if is_as_before && further_words == self.further_words && uids == (None, None) {
            return Ok(());
        }
        (self.original_uid, self.imported.derived_uid) = uids;
        let exported_as = self.exported_as.filter(|_| is_as_before);
        let is_abridged = is_abridged || self.is_abridged;
        tx.amend(&Self { fields, is_abridged, further_words, member_hashes, exported_as, ..self })
            .await
    }

    /// Deletes `contacts`, which are of one book. The one with the UID `successor` takes their
    /// places in groups.
    pub(crate) async fn delete(contacts: &[Self], successor: Option<&str>, tx: &Tx) -> Result<()> {
        let Some(Self { book, .. }) = contacts.first() else { return Ok(()) };
        for contact in contacts {
            contact.purge(tx).await?;
            contact.note_change(tx, None).await?;
        }
        let uids = Vec::from_iter(contacts.iter().map(|contact| contact.uid.clone()));
        groups::replace_members(book, &uids, successor, tx).await
    }

    /// Deletes it and the values of its events, without a trace for sync programs.
    pub(crate) async fn purge(&self, tx: &Tx) -> Result<()> {
        self.release_text(tx);
        tx.delete(self).await?;
        tx.erase_values(&self.resource(), None).await
    }

    fn release_text(&self, tx: &Tx) {
        if let Text::Apart(blob) = &self.text {
            blob.release(tx);
        }
    }

    async fn note_change(&self, tx: &Tx, contact: Option<String>) -> Result<()> {
        tx.touch(&BookRecord::clock(&self.book));
        tx.put(&FileRecord::new(&self.book, &self.file, contact, self.owner.clone())).await
    }
}
