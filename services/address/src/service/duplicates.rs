//! Finding contacts that are alike, and merging them.

use std::collections::BTreeSet;

use ebl_api::address::{Contact, Duplicates, ListDuplicates, MergeContacts};
use ebl_bus::{Context, Error, Handle, Page, Paging, Result, Versioned};
use ebl_store::Stored;
use futures_util::{StreamExt, TryStreamExt};

use super::Addresses;
use super::contacts::{view, views};
use crate::stored::{BookRecord, ContactRecord};
use crate::{likeness, merge};

const MAX_GROUP: usize = 100;

impl Handle<ListDuplicates> for Addresses {
    async fn handle(&mut self, list: ListDuplicates, cx: &Context) -> Result<Page<Duplicates>> {
        let book = BookRecord::open(cx, &list.book, None).await?;
        let (size, contacts) = (list.paging.size()?, cx.records::<ContactRecord>());
        let after = list.paging.position()?;
        let mut keys = contacts.by("likeness").is(&book.id).tallies(after.as_deref());

        let mut groups = Vec::new();
        while let Some((key, count)) = keys.try_next().await? {
            if count < 2 {
                continue;
            }
            let members = contacts.by("likeness").is(&book.id).is(&key).stream().take(MAX_GROUP);
            let members: Vec<_> = members.map_ok(|contact| contact.value).try_collect().await?;
            let shared = members.iter().map(|contact| likeness::keys(&contact.fields));
            let shared = shared.reduce(|all, next| &all & &next).unwrap_or_default();
            if members.len() < 2 || is_listed_earlier(&key, &shared, count, &book.id, cx).await? {
                continue;
            }
            let mut reasons: Vec<_> = shared.iter().map(|key| likeness::kind_of(key)).collect();
            reasons.dedup();
            groups.push(Duplicates::new(reasons, views(members, cx).await?));
            if groups.len() == size {
                return Ok(Page::new(groups, Some(Paging::cursor_at(&key))));
            }
        }
        Ok(Page::new(groups, None))
    }
}

/// Whether an earlier key has the very same contacts.
async fn is_listed_earlier(
    key: &str,
    shared: &BTreeSet<String>,
    count: u64,
    book: &str,
    cx: &Context,
) -> Result<bool> {
    for earlier in shared.iter().take_while(|earlier| earlier.as_str() < key) {
        let holders = cx.records::<ContactRecord>().by("likeness").is(book).is(earlier).stream();
        if holders.take(MAX_GROUP + 1).count().await as u64 == count {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Handle<MergeContacts> for Addresses {
    async fn handle(&mut self, input: MergeContacts, cx: &Context) -> Result<Versioned<Contact>> {
        let merged = cx.transact(async |tx| {
            let book = BookRecord::open_in(&tx, &input.book, None).await?;
            let distinct: BTreeSet<_> = input.others.iter().chain([&input.id]).collect();
            if !(1..MAX_GROUP).contains(&input.others.len()) || distinct.len() <= input.others.len()
            {
                let detail =
                    format!("`others` must name 1 to {} other contacts, each once", MAX_GROUP - 1);
                return Err(Error::invalid(detail));
            }
            let contact = ContactRecord::edit(&tx, &book.id, &input.id).await?;
            let (mut card, mut others) = (contact.card(cx).await?, Vec::new());
            for id in &input.others {
                let other = ContactRecord::get(tx.records(), &book.id, id).await?;
                merge::merge(&mut card, &other.card(cx).await?);
                crate::stored::check_limits(&card, ebl_api::Limits::of(cx).card_bytes)?;
                others.push(other);
            }
            let contact = contact.save(&tx, card, None).await?;
            for other in &others {
                other.delete(&tx).await?;
            }
            Ok(contact)
        });
        view(merged.await?, cx).await
    }
}
