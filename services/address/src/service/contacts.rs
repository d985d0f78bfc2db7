//! Single contacts.

use ebl_api::address::{
    Contact, ContactFields, CreateContact, DeleteContact, GetContact, GetPhoto, GetVcard,
    UpdateContact,
};
use ebl_api::{Limits, offload};
use ebl_bus::{ByteStream, Context, Error, Handle, Result, Versioned};
use ebl_store::{Stored, Tx};

use super::Addresses;
use super::export::VCARD;
use crate::form;
use crate::stored::{BookRecord, ContactRecord, Content, json_size};
use crate::vcard::{Card, Version};

/// The fields as they will read back, unless a value that is not in `old` is wrong.
pub(super) fn checked(old: &ContactFields, mut new: ContactFields) -> Result<ContactFields> {
    form::tidy(&mut new);
    form::check(old, &new).map_err(Error::invalid)?;
    Ok(new)
}

pub(super) async fn view(
    contact: Versioned<ContactRecord>,
    cx: &Context,
) -> Result<Versioned<Contact>> {
    let view = contact.value.clone().view(cx).await?;
    Ok(contact.map(|_| view))
}

async fn get(book: &str, id: &str, cx: &Context) -> Result<Versioned<ContactRecord>> {
    BookRecord::open(cx, book, Some(id)).await?;
    ContactRecord::get(cx.records(), book, id).await
}

async fn edit(book: &str, id: &str, tx: &Tx) -> Result<ContactRecord> {
    BookRecord::open_in(tx, book, Some(id)).await?;
    ContactRecord::edit(tx, book, id).await
}

fn new_content(fields: ContactFields, max_bytes: usize) -> Result<Content> {
    let fields = checked(&ContactFields::default(), fields)?;
    if fields == ContactFields::default() {
        return Err(Error::invalid("the contact is empty; give it a `full_name` or another field"));
    }
    // Every sync program reads 3.0.
    let mut card = Card::new(Version::V3);
    card.set("UID", uuid::Uuid::now_v7().urn().to_string());
    form::apply(&mut card, &fields);
    Content::of(card.in_version(Version::V3), None, max_bytes)
}

impl Handle<CreateContact> for Addresses {
    async fn handle(&mut self, create: CreateContact, cx: &Context) -> Result<Versioned<Contact>> {
        let max_bytes = Limits::of(cx).card_bytes;
        let created = cx.transact(async |tx| {
            let book = BookRecord::open_in(&tx, &create.book, None).await?;
            let fields = create.fields.clone();
            let content =
                offload::run(json_size(&fields), cx, move || new_content(fields, max_bytes));
            ContactRecord::blank(&book).save(&tx, &content.await??).await
        });
        view(created.await?, cx).await
    }
}

impl Handle<GetContact> for Addresses {
    async fn handle(&mut self, input: GetContact, cx: &Context) -> Result<Versioned<Contact>> {
        view(get(&input.book, &input.id, cx).await?, cx).await
    }
}

impl Handle<GetVcard> for Addresses {
    async fn handle(&mut self, input: GetVcard, cx: &Context) -> Result<ByteStream> {
        let contact = get(&input.book, &input.id, cx).await?;
        let text = contact.export(input.format.unwrap_or_default().into(), cx).await?;
        Ok(ByteStream::whole(VCARD, text).with_file_name(format!("{}.vcf", input.id)))
    }
}

impl Handle<GetPhoto> for Addresses {
    async fn handle(&mut self, input: GetPhoto, cx: &Context) -> Result<ByteStream> {
        let contact = get(&input.book, &input.id, cx).await?;
        let photo = contact.with_card(cx, |card| card.photo()).await?;
        let (media_type, image) =
            photo.ok_or_else(|| Error::not_found("the contact's card holds no photo"))?;
        Ok(ByteStream::whole(media_type, image))
    }
}

impl Handle<UpdateContact> for Addresses {
    async fn handle(&mut self, update: UpdateContact, cx: &Context) -> Result<Versioned<Contact>> {
        let updated = cx.transact(async |tx| {
            let contact = edit(&update.book, &update.id, &tx).await?;
            let _permit = contact.edit_permit(cx).await?;
            let (patch, max_bytes) = (update.patch.clone(), Limits::of(cx).card_bytes);
            let apply = move |mut card: Card| {
                let old = form::read(&card);
                form::apply(&mut card, &checked(&old, patch.apply(&old)?)?);
                let is_changed = form::read(&card) != old;
                drop(old);
                is_changed.then(|| Content::of(card, None, max_bytes)).transpose()
            };
            match contact.with_card_and(json_size(&update.patch), cx, apply).await?? {
                Some(content) => contact.save(&tx, &content).await,
                // This writes nothing, and gives the reply its revision.
                None => tx.put(&contact).await.map(|()| contact),
            }
        });
        view(updated.await?, cx).await
    }
}

impl Handle<DeleteContact> for Addresses {
    async fn handle(&mut self, delete: DeleteContact, cx: &Context) -> Result<()> {
        let deleted = cx.transact(async |tx| {
            ContactRecord::delete(&[edit(&delete.book, &delete.id, &tx).await?], None, &tx).await
        });
        deleted.await.map(drop)
    }
}
