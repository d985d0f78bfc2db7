//! Finding contacts that are alike, and merging them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::LazyLock;

use ebl_api::address::{Contact, Duplicates, ListDuplicates, MergeContacts};
use ebl_api::{Limits, offload};
use ebl_bus::{Context, Error, FairSemaphore, Handle, Page, Paging, Result, Versioned};
use ebl_store::Stored;
use futures_util::{StreamExt, TryStreamExt};

use super::Bulk;
use super::contacts::view;
use super::list::{ReplySize, views};
use crate::sameness::{self, Traits};
use crate::stored::{Absorbed, BookRecord, ContactRecord, Content, check_limits};
use crate::vcard::Card;
use crate::{likeness, merge};

const MAX_GROUP: usize = 100;

/// A merge holds a card of any size from start to end.
static MERGES: LazyLock<FairSemaphore> = LazyLock::new(|| FairSemaphore::new(8, 2));

impl Handle<ListDuplicates> for Bulk {
    async fn handle(&mut self, list: ListDuplicates, cx: &Context) -> Result<Page<Duplicates>> {
        let book = BookRecord::open(cx, &list.book, None).await?;
        let (size, contacts) = (list.paging.size()?, cx.records::<ContactRecord>());
        // A page can end among the people of one key. Its cursor then starts with their number.
        let position = list.paging.position()?.unwrap_or_default();
        let mut previous = position.trim_start_matches(|c: char| c.is_ascii_digit()).to_owned();
        let mut listed = position[..position.len() - previous.len()].parse().unwrap_or(0);
        let mut keys = contacts
            .by("likeness")
            .is(&book.id)
            .tallies(Some(&*previous).filter(|it| !it.is_empty()));

        let (mut groups, mut reply_size) = (Vec::new(), ReplySize::default());
        // Later keys that all contacts of an earlier one have, with their number. Contacts can
        // share hundreds, and are read for the first only.
        let mut settled = BTreeMap::new();
        while let Some((key, count)) = keys.try_next().await? {
            let (before, skipped) =
                (mem::replace(&mut previous, key.clone()), mem::take(&mut listed));
            if settled.remove(&key) == Some(count) || count < 2 {
                continue;
            }
            let members = contacts.by("likeness").is(&book.id).is(&key).stream().take(MAX_GROUP);
            let members: Vec<_> = members.map_ok(|contact| contact.value).try_collect().await?;
            let work = members
                .iter()
                .map(|it| members.len() * it.fields.phones.len().max(it.fields.emails.len()))
                .sum();
            let (members, traits, people) = offload::run(work, cx, move || {
                let traits =
                    Vec::from_iter(members.iter().map(|contact| Traits::of(&contact.fields)));
                let people = sameness::people(&traits);
                (members, traits, people)
            })
            .await?;
            let shared_by_all = shared_keys(traits.iter());
            settled
                .extend(shared_by_all.iter().filter(|it| **it > key).map(|it| (it.clone(), count)));
            tokio::task::yield_now().await;
            if people.is_empty()
                || is_listed_earlier(&key, &shared_by_all, count, &book.id, cx).await?
            {
                continue;
            }
            for (number, person) in people.iter().enumerate().skip(skipped) {
                let shared = shared_keys(person.iter().map(|place| &traits[*place]));
                if person.len() < members.len()
                    && is_listed_apart(&key, &shared, &shared_by_all, person.len(), &book.id, cx)
                        .await?
                {
                    continue;
                }
                let mut reasons: Vec<_> = shared.iter().map(|key| likeness::kind_of(key)).collect();
                reasons.dedup();
                let person = person.iter().map(|place| &members[*place]);
                let fitting =
                    person.clone().take_while(|contact| reply_size.admit(contact)).count();
                groups.push(Duplicates::new(
                    reasons,
                    views(person.take(fitting.max(2)).cloned().collect(), cx).await?,
                ));
                if groups.len() == size || reply_size.is_full() {
                    let end = if number + 1 < people.len() {
                        format!("{}{before}", number + 1)
                    } else {
                        key
                    };
                    return Ok(Page::new(groups, Some(Paging::cursor_at(&end))));
                }
            }
        }
        Ok(Page::new(groups, None))
    }
}

fn shared_keys<'a>(contacts: impl Iterator<Item = &'a Traits>) -> BTreeSet<String> {
    contacts.map(|it| it.keys.clone()).reduce(|all, next| &all & &next).unwrap_or_default()
}

/// Whether a person who is only some of a key's contacts is listed under another key of theirs.
async fn is_listed_apart(
    key: &str,
    shared: &BTreeSet<String>,
    shared_by_all: &BTreeSet<String>,
    count: usize,
    book: &str,
    cx: &Context,
) -> Result<bool> {
    const MAX_LOOKED_AT: usize = 8;
    for own in shared.difference(shared_by_all).take(MAX_LOOKED_AT) {
        if own.as_str() < key || holders(own, book, cx).await == count {
            return Ok(true);
        }
    }
    Ok(false)
}

/// How many contacts have this key, or else more than a group can.
async fn holders(key: &str, book: &str, cx: &Context) -> usize {
    let holders = cx.records::<ContactRecord>().by("likeness").is(book).is(key);
    holders.tallies(None).take(MAX_GROUP + 1).count().await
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
        if holders(earlier, book, cx).await as u64 == count {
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
            let mut contact = ContactRecord::edit(&tx, &book.id, &input.id).await?;
            let max_bytes = Limits::of(cx).card_bytes;
            let imported = contact.imported.clone();
            let read = |card| (Absorbed::of(&card, imported), card);
            let (own, mut card) = contact.with_card(cx, read).await?;
            let (mut absorbed, mut others) = (mem::take(&mut contact.absorbed), Vec::new());
            absorbed.extend(own);
            for id in &input.others {
                let other = ContactRecord::get(tx.records(), &book.id, id).await?.value;
                if other.is_group() != contact.is_group() {
                    return Err(Error::invalid("a group can be merged only with other groups"));
                }
                let (size, imported) = (card.size(), other.imported.clone());
                let merge = move |other: Card| {
                    let before = Absorbed::of(&other, imported);
                    merge::merge(&mut card, other);
                    check_limits(&card, max_bytes).map(|()| (before, card))
                };
                let before;
                (before, card) = other.with_card_and(size, cx, merge).await??;
                absorbed.extend(other.absorbed.iter().cloned().chain(before));
                others.push(other);
            }
            let content = offload::run(card.size(), cx, move || Content::of(card, None, max_bytes));
            let content = content.await??;
            ContactRecord::delete(&others, Some(&contact.uid), &tx).await?;
            contact.absorbed = absorbed.split_off(absorbed.len().saturating_sub(Absorbed::MAX));
            contact.save(&tx, &content).await
        });
        view(merged.await?, cx).await
    }
}
