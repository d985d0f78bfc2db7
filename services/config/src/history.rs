//! The earlier versions of a key, written in the same commit as each change.

use ebl_api::config::{Setting, SettingKey, SettingVersion};
use ebl_bus::{Actor, Context, Error, Page, Paging, Resource, Result, Versioned};
use ebl_store::{Kind, Query, Record, Records, Stored, Tx};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::entry::{self, Entry, Layer};
use crate::write::{self, Wish};

const KEPT: u64 = 100;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Version<L> {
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

fn newest_first<L: Layer>(versions: &Records<Version<L>>, key: &str) -> Query<Version<L>> {
    versions.all().starting_with(&format!("{key} ")).reversed()
}

pub(crate) async fn record<L: Layer>(
    key: &SettingKey,
    old: Option<&Entry<L>>,
    new: Option<&Entry<L>>,
    tx: &Tx,
) -> Result<()> {
    if L::HISTORY.is_none() || json!(old) == json!(new) {
        return Ok(());
    }
    let number =
        newest_first::<L>(&tx.records(), key).first().await?.map_or(1, |last| last.number + 1);
    let actor = tx.context().caller().actor();
    tx.put(&Version {
        key: key.clone(),
        number,
        entry: new.cloned(),
        actor,
        time: Timestamp::now(),
    })
    .await?;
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
    Ok(page.map(|Version { number, entry, actor, time, .. }| {
        let mut version = SettingVersion::new(number, actor, time);
        version.setting = entry.as_ref().map(Entry::masked);
        version
    }))
}

/// Sets the key as it was, under today's rules.
pub(crate) async fn restore<L: Layer>(
    key: SettingKey,
    number: u64,
    cx: &Context,
) -> Result<Versioned<Setting>> {
    let Some(entry) = cx.records::<Version<L>>().get(&id(&key, number)).await?.value.entry else {
        return Err(Error::invalid(
            "`version` is one where the key was deleted; delete the key instead",
        ));
    };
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
