//! Following the settings of a client, from the event log.

use ebl_api::config::{SettingChange, SettingKey, Source, WatchSettings};
use ebl_bus::{Client, Context, Event, Handle, ItemStream, Pattern, Result};
use ebl_store::Stored;
use futures_util::TryStreamExt;

use crate::effective::{Layers, Viewpoint};
use crate::entry;
use crate::settings::Settings;

const DEFAULTS: Pattern = Pattern::new("config/*/default");
const SETTINGS: Pattern = Pattern::new("config/*/setting");

impl Handle<WatchSettings> for Settings {
    async fn handle(
        &mut self,
        watch: WatchSettings,
        cx: &Context,
    ) -> Result<ItemStream<SettingChange>> {
        let log = cx.storage()?.log();
        let after = log.resume_point(watch.last_event_id.as_deref()).await?;
        // Defaults are logged in `system`.
        let clients = [cx.client().uid(), Client::SYSTEM];
        for client in clients {
            log.require_kept_after(Some(client), after).await?;
        }
        let (prefix, watcher) = (watch.prefix, cx.detached());
        let changes = log.follow(&clients, after).try_filter_map(move |entry| {
            let (key, cx) = (changed_key(&entry.event, &prefix, &watcher), watcher.clone());
            async move {
                let Some(key) = key else { return Ok(None) };
                change(entry.event, key, &cx).await
            }
        });
        Ok(ItemStream::new(changes).with_ids(|change| Some(change.id.clone())))
    }
}

/// The key that an event wrote, if this watcher is to hear of it.
fn changed_key(event: &Event, prefix: &str, cx: &Context) -> Option<SettingKey> {
    let is_own = SETTINGS.matches(&event.address) && event.client_uid == cx.client().uid();
    let is_write = event.address.verb() != "revealed";
    let key = event
        .record_id
        .as_deref()
        .filter(|_| is_write && (is_own || DEFAULTS.matches(&event.address)))?;
    (key.starts_with(prefix) && cx.allowed_resources().covers(&entry::resource(key)))
        .then(|| key.parse().ok())?
}

async fn change(event: Event, key: SettingKey, cx: &Context) -> Result<Option<SettingChange>> {
    let setting = Layers::read(&key, Viewpoint::Client, cx, None).await?.setting()?;
    let is_overridden = setting.as_ref().is_some_and(|setting| setting.source == Source::Client);
    let moves_lock = event.changes.iter().any(|change| change.field == "locked");
    if DEFAULTS.matches(&event.address) && is_overridden && !moves_lock {
        return Ok(None);
    }
    let mut change = SettingChange::new(event.id, key);
    change.setting = setting;
    Ok(Some(change))
}
