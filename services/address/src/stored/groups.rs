//! The members of groups, which are written in each group's card and nowhere else.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::digest::{SHA256, digest};
use ebl_bus::{Context, Result};
use ebl_store::{Stored, Tx};
use futures_util::TryStreamExt;

use super::content::MAX_UID;
use super::{ContactRecord, Content};
use crate::vcard::{Card, member_key};

/// What a group is indexed by, if the card is one. A hash has one byte, so that a group of
/// thousands needs few entries. A lookup may therefore find other groups too.
pub(super) fn member_hashes(card: &Card) -> Option<BTreeSet<u8>> {
    card.is_group().then(|| card.members().map(|member| hash(&member)).collect())
}

fn hash(uid: &str) -> u8 {
    digest(&SHA256, member_key(uid).as_bytes()).as_ref()[0]
}

/// The ids of the people in the book's groups of this name, by their [positions](ContactRecord::position).
pub(crate) async fn members(
    book: &str,
    name_key: &str,
    cx: &Context,
) -> Result<BTreeMap<String, String>> {
    let (contacts, mut members) = (cx.records::<ContactRecord>(), BTreeMap::new());
    let mut groups = contacts.by("group").is(book).is(name_key).stream();
    while let Some(group) = groups.try_next().await? {
        for key in group.with_card(cx, |card| possible_members(&card)).await? {
            let upper = uuid::Uuid::try_parse(&key).ok().map(|_| key.to_ascii_uppercase());
            let spellings = upper.into_iter().chain([key]);
            for uid in Vec::from_iter(spellings.flat_map(|key| [format!("urn:uuid:{key}"), key])) {
                let member = contacts.find_by("uid", [book, &uid]).await?;
                let person = member.map(|member| member.value).filter(|it| !it.is_group());
                members.extend(person.map(|person| (person.position(), person.id)));
            }
            tokio::task::coop::consume_budget().await;
        }
    }
    Ok(members)
}

fn possible_members(card: &Card) -> BTreeSet<String> {
    card.members().filter(|key| key.len() <= MAX_UID).collect()
}

/// Takes the contacts with the UIDs `gone` out of the book's groups, and puts `successor` in
/// their place.
pub(crate) async fn replace_members(
    book: &str,
    gone: &[String],
    successor: Option<&str>,
    tx: &Tx,
) -> Result<()> {
    let mut ids = BTreeSet::new();
    for hash in BTreeSet::from_iter(gone.iter().map(|uid| hash(uid))) {
        let groups = tx.records::<ContactRecord>().by("member").is(book).is(&hash.to_string());
        let mut groups = groups.stream();
        while let Some(group) = groups.try_next().await? {
            ids.insert(group.value.id);
        }
    }
    for id in ids {
        let group = ContactRecord::get(tx.records(), book, &id).await?;
        let _permit = group.edit_permit(tx.context()).await?;
        let successor = successor.filter(|uid| *uid != group.uid).map(str::to_owned);
        let (gone, is_merge) = (gone.to_vec(), successor.is_some());
        let edit = move |mut card: Card| {
            let is_changed = card.replace_members(&gone, successor.as_deref());
            is_changed.then(|| Content::unchecked(card, None)).transpose()
        };
        let Some(content) = group.with_card(tx.context(), edit).await?? else { continue };
        if is_merge {
            group.value.save(tx, &content).await?;
        } else {
            ContactRecord::save_pruned(group, tx, &content).await?;
        }
    }
    Ok(())
}
