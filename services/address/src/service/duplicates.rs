//! Finding contacts that are alike, and merging them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use ebl_api::address::{Contact, Duplicates, ListDuplicates, MergeContacts};
use ebl_api::{Limits, offload};
use ebl_bus::{Context, Error, FairSemaphore, Handle, Page, Paging, Result, Versioned};
use ebl_store::Stored;
use futures_util::{StreamExt, TryStreamExt};

use super::Bulk;
use super::contacts::view;
use super::list::{ReplySize, views};
use crate::stored::{BookRecord, ContactRecord, Content, check_limits};
use crate::vcard::Card;
use crate::{likeness, merge};

const MAX_GROUP: usize = 100;

/// A merge holds a card of any size from start to end.
static MERGES: LazyLock<FairSemaphore> = LazyLock::new(|| FairSemaphore::new(8, 2));

impl Handle<ListDuplicates> for Bulk {
    async fn handle(&mut self, list: ListDuplicates, cx: &Context) -> Result<Page<Duplicates>> {
        let book = BookRecord::open(cx, &list.book, None).await?;
        let (size, contacts) = (list.paging.size()?, cx.records::<ContactRecord>());
        let after = list.paging.position()?;
        let mut keys = contacts.by("likeness").is(&book.id).tallies(after.as_deref());

        let (mut groups, mut reply_size) = (Vec::new(), ReplySize::default());
        // Later keys that all contacts of an earlier one have, with their number. Contacts can
        // share hundreds, and are read for the first only.
        let mut settled = BTreeMap::new();
        while let Some((key, count)) = keys.try_next().await? {
            if settled.remove(&key) == Some(count) || count < 2 {
                continue;
            }
            let members = contacts.by("likeness").is(&book.id).is(&key).stream().take(MAX_GROUP);
            let mut members: Vec<_> = members.map_ok(|contact| contact.value).try_collect().await?;
            let shared = members.iter().map(|contact| likeness::keys(&contact.fields));
            let shared = shared.reduce(|all, next| &all & &next).unwrap_or_default();
            settled.extend(shared.iter().filter(|it| **it > key).map(|it| (it.clone(), count)));
            tokio::task::yield_now().await;
            if members.len() < 2 || is_listed_earlier(&key, &shared, count, &book.id, cx).await? {
                continue;
            }
            let mut reasons: Vec<_> = shared.iter().map(|key| likeness::kind_of(key)).collect();
            reasons.dedup();
            let fitting = members.iter().take_while(|contact| reply_size.admit(contact)).count();
            members.truncate(fitting.max(2));
            groups.push(Duplicates::new(reasons, views(members, cx).await?));
            if groups.len() == size || reply_size.is_full() {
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
        let holders = cx.records::<ContactRecord>().by("likeness").is(book).is(earlier);
        if holders.tallies(None).take(MAX_GROUP + 1).count().await as u64 == count {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Handle<MergeContacts> for Bulk {
    async fn handle(&mut self, input: MergeContacts, cx: &Context) -> Result<Versioned<Contact>> {
        let _permit = MERGES.acquire(cx.client().uid(), 1).await?;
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
            let max_bytes = Limits::of(cx).card_bytes;
            let (mut card, mut others) = (contact.with_card(cx, |card| card).await?, Vec::new());
            for id in &input.others {
                let other = ContactRecord::get(tx.records(), &book.id, id).await?.value;
                if other.is_group() != contact.is_group() {
                    return Err(Error::invalid("a group can be merged only with other groups"));
                }
                let size = card.size();
                let merge = move |other: Card| {
                    merge::merge(&mut card, other);
                    check_limits(&card, max_bytes).map(|()| card)
                };
                card = other.with_card_and(size, cx, merge).await??;
                others.push(other);
            }
            let content = offload::run(card.size(), cx, move || Content::of(card, None, max_bytes));
            let contact = contact.save(&tx, &content.await??).await?;
            ContactRecord::delete(&others, Some(&contact.uid), &tx).await?;
            Ok(contact)
        });
        view(merged.await?, cx).await
    }
}
