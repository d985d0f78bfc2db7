//! Single contacts, and lists of them.

use ebl_api::address::{
    Contact, ContactFields, CreateContact, DeleteContact, GetContact, GetPhoto, GetVcard,
    ListContacts, UpdateContact,
};
use ebl_bus::{ByteStream, Context, Error, Handle, Page, Result, Versioned};
use ebl_store::{Stored, Tx};

use super::Addresses;
use super::export::VCARD;
use crate::form;
use crate::likeness::{self, PhoneSearch};
use crate::stored::{BookRecord, ContactRecord};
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

pub(super) async fn views(contacts: Vec<ContactRecord>, cx: &Context) -> Result<Vec<Contact>> {
    let mut views = Vec::with_capacity(contacts.len());
    for contact in contacts {
        views.push(contact.view(cx).await?);
    }
    Ok(views)
}

async fn get(book: &str, id: &str, cx: &Context) -> Result<Versioned<ContactRecord>> {
    BookRecord::open(cx, book, Some(id)).await?;
    ContactRecord::get(cx.records(), book, id).await
}

async fn edit(book: &str, id: &str, tx: &Tx) -> Result<ContactRecord> {
    BookRecord::open_in(tx, book, Some(id)).await?;
    ContactRecord::edit(tx, book, id).await
}

impl Handle<CreateContact> for Addresses {
    async fn handle(&mut self, create: CreateContact, cx: &Context) -> Result<Versioned<Contact>> {
        let created = cx.transact(async |tx| {
            let book = BookRecord::open_in(&tx, &create.book, None).await?;
            let fields = checked(&ContactFields::default(), create.fields.clone())?;
            if fields == ContactFields::default() {
                return Err(Error::invalid(
                    "the contact is empty; give it a `full_name` or another field",
                ));
            }
            // Every sync program reads 3.0.
            let mut card = Card::new(Version::V3);
            card.set("UID", uuid::Uuid::now_v7().urn().to_string());
            form::apply(&mut card, &fields);
            ContactRecord::blank(&book).save(&tx, card.in_version(Version::V3), None).await
        });
        view(created.await?, cx).await
    }
}

impl Handle<ListContacts> for Addresses {
    async fn handle(&mut self, list: ListContacts, cx: &Context) -> Result<Page<Contact>> {
        let book = BookRecord::open(cx, &list.book, None).await?;
        // An owner has no grants, by which the store would otherwise filter the page.
        let contacts = cx.as_service().records::<ContactRecord>();
        let text = list.q.as_deref().and_then(form::present);
        let category = list
            .category
            .as_deref()
            .and_then(form::present)
            .map(|name| likeness::category_key(&name));

        let query = match (text, category) {
            (None, None) => contacts.by("name").is(&book.id),
            (None, Some(category)) => contacts.by("category").is(&book.id).is(&category),
            (Some(text), category) => {
                let words = contacts.by("word").is(&book.id);
                let found = match PhoneSearch::of(&text) {
                    Some(phone) => words.search(phone.key()).filter(move |contact| {
                        phone.matches(&contact.fields, &contact.further_words)
                    }),
                    None => words.search(&text),
                };
                found.filter(move |contact| {
                    category.as_ref().is_none_or(|wanted| {
                        likeness::category_keys(&contact.fields).any(|key| key == *wanted)
                    })
                })
            }
        };
        let page = query.page(&list.paging).await?;
        Ok(Page::new(views(page.items, cx).await?, page.next_cursor))
    }
}

impl Handle<GetContact> for Addresses {
    async fn handle(&mut self, input: GetContact, cx: &Context) -> Result<Versioned<Contact>> {
        view(get(&input.book, &input.id, cx).await?, cx).await
    }
}

impl Handle<GetVcard> for Addresses {
    async fn handle(&mut self, input: GetVcard, cx: &Context) -> Result<ByteStream> {
        let card = get(&input.book, &input.id, cx).await?.card(cx).await?;
        let text = card.in_version(input.format.unwrap_or_default().into()).to_string();
        Ok(ByteStream::whole(VCARD, text).with_file_name(format!("{}.vcf", input.id)))
    }
}

impl Handle<GetPhoto> for Addresses {
    async fn handle(&mut self, input: GetPhoto, cx: &Context) -> Result<ByteStream> {
        let card = get(&input.book, &input.id, cx).await?.card(cx).await?;
        let (media_type, image) =
            card.photo().ok_or_else(|| Error::not_found("the contact's card holds no photo"))?;
        Ok(ByteStream::whole(media_type, image))
    }
}

impl Handle<UpdateContact> for Addresses {
    async fn handle(&mut self, update: UpdateContact, cx: &Context) -> Result<Versioned<Contact>> {
        let updated = cx.transact(async |tx| {
            let contact = edit(&update.book, &update.id, &tx).await?;
            let mut card = contact.card(cx).await?;
            let old = form::read(&card);
            form::apply(&mut card, &checked(&old, update.patch.apply(&old)?)?);
            if form::read(&card) == old {
                // This writes nothing, and gives the reply its revision.
                return tx.put(&contact).await.map(|()| contact);
            }
            contact.save(&tx, card, None).await
        });
        view(updated.await?, cx).await
    }
}

impl Handle<DeleteContact> for Addresses {
    async fn handle(&mut self, delete: DeleteContact, cx: &Context) -> Result<()> {
        cx.transact(async |tx| edit(&delete.book, &delete.id, &tx).await?.delete(&tx).await)
            .await
            .map(drop)
    }
}
