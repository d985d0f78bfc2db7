//! The earlier versions of a key, written in the same commit as each change.

use ebl_api::Subject;
use ebl_api::config::{Setting, SettingKey, SettingVersion};
use ebl_bus::{Actor, Context, Operation, Page, Paging, Resource, Result, Versioned};
use ebl_migrations::KeyRotation;
use ebl_store::{Kind, Query, Record, Records, Stored, Tx};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::effective::not_set;
use crate::entry::{self, Content, Entry, Layer};
use crate::write::{self, Wish};

const KEPT: u64 = 100;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Version<L> {
    key: SettingKey,
    number: u64,
    /// `None` where the key was deleted.
    entry: Option<Entry<L>>,
    actor: Actor,
    time: Timestamp,
}

fn id(key: &str, number: u64) -> String {
    format!("{key} {number:016x}")
}

impl<L: Layer> Record for Version<L> {
    const KIND: Kind = match L::HISTORY {
        Some(kind) => kind,
        None => Kind::new("unkept"),
    };

    fn id(&self) -> String {
        id(&self.key, self.number)
    }

    fn resource(&self) -> Resource {
        entry::resource(&self.key)
    }
}

pub(crate) fn key_rotation<L: Layer>() -> KeyRotation {
    KeyRotation::rewrite::<Version<L>>(|version, cx| {
        version.entry.as_mut().map_or(Ok(()), |entry| entry.reseal(cx))
    })
}

fn newest_first<L: Layer>(versions: &Records<Version<L>>, key: &str) -> Query<Version<L>> {
    versions.all().starting_with(&format!("{key} ")).reversed()
}

/// The number of the version that comes of a change, unless the history is to have none.
pub(crate) async fn next_number<L: Layer>(
    key: &str,
    old: Option<&Entry<L>>,
    new: Option<&Entry<L>>,
    tx: &Tx,
) -> Result<Option<u64>> {
    if L::HISTORY.is_none() || old.zip(new).is_some_and(|(old, new)| old.is_as(new)) {
        return Ok(None);
    }
    // A restored file can name any number.
    if let Some(next) = old.and_then(|old| old.version?.checked_add(1))
        && tx.find::<Version<L>>(&id(key, next)).await?.is_none()
    {
        return Ok(Some(next));
    }
    let last = newest_first::<L>(&tx.records(), key).first().await?;
    Ok(Some(last.map_or(1, |last| last.number + 1)))
}

/// `number` is from [`next_number`].
pub(crate) async fn record<L: Layer>(
    key: &SettingKey,
    number: Option<u64>,
    new: Option<Entry<L>>,
    tx: &Tx,
) -> Result<()> {
    let Some(number) = number else { return Ok(()) };
    let entry = new.map(|entry| Entry { version: None, ..entry });
    let (actor, time) = (tx.context().caller().actor(), Timestamp::now());
    tx.put(&Version { key: key.clone(), number, entry, actor, time }).await?;
    if number > KEPT {
        tx.remove::<Version<L>>(&id(key, number - KEPT)).await?;
    }
    Ok(())
}

pub(crate) async fn list<L: Layer>(
    key: &str,
    paging: &Paging,
    cx: &Context,
) -> Result<Page<SettingVersion>> {
    let page = newest_first::<L>(&cx.records(), key).page(paging).await?;
    let mut page = page.map(|Version { number, entry, actor, time, .. }| {
        let mut version = SettingVersion::new(number, actor, time);
        version.setting = entry.as_ref().map(Entry::masked);
        version
    });
    for version in &mut page.items {
        // A restored file can name any id, so people of other clients get no name.
        Subject::name(&mut version.actor, Some(cx.client().uid()), &cx.as_service()).await?;
    }
    Ok(page)
}

/// Erases the clear values of the versions before this one, and their schemas, which may spell them out.
pub(crate) async fn erase_clear<L: Layer>(key: &str, before: u64, tx: &Tx) -> Result<()> {
    let mut versions = newest_first::<L>(&tx.records(), key).stream();
    while let Some(Versioned { value: mut version, .. }) = versions.try_next().await? {
        if let Some(entry) = version.entry.as_mut().filter(|entry| !entry.is_secret())
            && version.number < before
        {
            (entry.content, entry.schema) = (Content::Erased, None);
            tx.put(&version).await?;
        }
        // A write of several keys can have thousands of large versions to go through.
        tokio::task::coop::consume_budget().await;
    }
    Ok(())
}

/// [`erase_clear`] for each key of the layer, up to its last secret version.
pub(crate) async fn erase_clear_before_secrets<L: Layer>(cx: &Context) -> Result<()> {
    let mut versions = cx.records::<Version<L>>().all().reversed().stream();
    let mut done = None;
    while let Some(version) = versions.try_next().await? {
        let Version { key, number, entry, .. } = version.value;
        if done.as_ref() != Some(&key) && entry.as_ref().is_some_and(Entry::is_secret) {
            cx.transact(async |tx| erase_clear::<L>(&key, number, &tx).await).await?;
            done = Some(key);
        }
    }
    Ok(())
}

/// Sets the key as it was, under today's rules. Before the first version, it had no value.
pub(crate) async fn restore<L: Layer, Delete: Operation>(
    key: SettingKey,
    number: u64,
    cx: &Context,
) -> Result<Versioned<Setting>> {
    let versions = cx.records::<Version<L>>();
    let entry = match number {
        0 => newest_first(&versions, &key).first().await?.ok_or_else(not_set).map(|_| None)?,
        _ => versions.get(&id(&key, number)).await?.value.entry,
    };
    let Some(entry) = entry else { return write::unset::<L, Delete>(&key, cx).await };
    let wish = Wish {
        key,
        value: entry.value(cx)?,
        secret: Some(entry.is_secret()),
        locked: Some(entry.locked && L::KIND.is_server_wide()),
        open_to_users: Some(entry.open_to_users),
        schema: Some(entry.schema.unwrap_or(true.into())),
    };
    write::set::<L>(wish, cx).await
}
