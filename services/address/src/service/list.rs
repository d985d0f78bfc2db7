//! Lists and searches of contacts.

use std::collections::{BTreeMap, HashSet};

use ebl_api::address::{Contact, ListContacts};
use ebl_bus::{Context, Error, Handle, Page, Paging, Result};
use ebl_store::{Query, Stored};
use futures_util::TryStreamExt;

use super::Addresses;
use crate::form;
use crate::likeness::{self, PhoneSearch};
use crate::stored::{BookRecord, ContactRecord, groups};

/// A reply takes no further contact once it holds this much memory.
const MAX_REPLY: usize = 8 << 20;

/// The size of a reply so far.
#[derive(Default)]
pub(super) struct ReplySize(usize);

impl ReplySize {
    pub(super) fn is_full(&self) -> bool {
        self.0 >= MAX_REPLY
    }

    /// Counts the contact, and says whether there was still room.
    pub(super) fn admit(&mut self, contact: &ContactRecord) -> bool {
        let had_room = !self.is_full();
        self.0 += contact.view_size();
        had_room
    }
}

pub(super) async fn views(contacts: Vec<ContactRecord>, cx: &Context) -> Result<Vec<Contact>> {
    let mut views = Vec::with_capacity(contacts.len());
    for contact in contacts {
        views.push(contact.view(cx).await?);
    }
    Ok(views)
}

impl Handle<ListContacts> for Addresses {
    async fn handle(&mut self, list: ListContacts, cx: &Context) -> Result<Page<Contact>> {
        let book = BookRecord::open(cx, &list.book, None).await?;
        // An owner has no grants, by which the store would otherwise filter the page.
        let page = select(&book.id, &list, &cx.as_service()).await?;
        Ok(Page::new(views(page.items, cx).await?, page.next_cursor))
    }
}

async fn select(book: &str, list: &ListContacts, cx: &Context) -> Result<Page<ContactRecord>> {
    let by = |index| cx.records::<ContactRecord>().by(index).is(book);
    let text = list.q.as_deref().and_then(form::present);
    let category = list.category.as_deref().and_then(form::present);
    let query = match (text, category.map(|name| likeness::category_key(&name))) {
        (None, None) => by(if list.groups { "group" } else { "name" }),
        _ if list.groups => return Err(Error::invalid("give `groups` without `q` and `category`")),
        (Some(text), None) => search(by("word"), &text),
        (Some(text), Some(category)) => {
            let members = groups::members(book, &category, cx).await?;
            let members: HashSet<_> = members.into_values().collect();
            search(by("word"), &text).filter(move |contact| {
                members.contains(&contact.id)
                    || likeness::category_keys(&contact.fields).any(|key| key == category)
            })
        }
        (None, Some(category)) => {
            let members = groups::members(book, &category, cx).await?;
            let in_category = by("category").is(&category);
            if !members.is_empty() {
                return page_of_both(members, in_category, &list.paging, cx).await;
            }
            in_category
        }
    };
    let mut size = ReplySize::default();
    query.page_while(&list.paging, |contact| size.admit(contact)).await
}

fn search(words: Query<ContactRecord>, text: &str) -> Query<ContactRecord> {
    match PhoneSearch::of(text) {
        Some(phone) => words
            .search(phone.key())
            .filter(move |contact| phone.matches(&contact.fields, &contact.further_words)),
        None => words.search(text),
    }
}

/// A page of the contacts that are among `ids`, which are by position, or that `query` finds.
async fn page_of_both(
    mut ids: BTreeMap<String, String>,
    query: Query<ContactRecord>,
    paging: &Paging,
    cx: &Context,
) -> Result<Page<ContactRecord>> {
    let (limit, mut last) = (paging.size()?, paging.position()?);
    let mut found = query.stream();
    while let Some(contact) = found.try_next().await? {
        ids.insert(contact.position(), contact.value.id);
        tokio::task::coop::consume_budget().await;
    }
    ids.retain(|position, _| Some(position) > last.as_ref());

    let (mut items, mut size) = (Vec::new(), ReplySize::default());
    for (position, id) in ids {
        let Some(contact) = cx.records::<ContactRecord>().find(&id).await? else { continue };
        if items.len() == limit || !size.admit(&contact) {
            return Ok(Page::new(items, last.as_deref().map(Paging::cursor_at)));
        }
        items.push(contact.value);
        last = Some(position);
    }
    Ok(Page::new(items, None))
}
