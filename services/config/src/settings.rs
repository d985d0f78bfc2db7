//! Reading a client's layer.

use std::sync::Arc;

use ebl_api::config::{
    GetSetting, ListSettingHistory, ListSettings, ResolveSetting, Resolved, RevealSetting, Setting,
    SettingKey, SettingVersion, WatchSettings,
};
use ebl_bus::{ClientUid, Context, Handle, Manifest, Page, Result, Service, Versioned};
use ebl_store::Cache;
use serde_json::Value;

use crate::effective::{self, Layers, Viewpoint};
use crate::entry::{self, Entry, OfClient};
use crate::{history, quota, secrecy, transfer};

#[derive(Clone)]
pub(crate) struct Settings {
    /// By the client's uid, the user and the key.
    in_effect: Cache<(ClientUid, Option<String>, SettingKey), Versioned<Setting>>,
    /// By the client's uid and the key.
    resolved: Cache<(ClientUid, String), Option<Value>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { in_effect: Cache::new(16 << 20), resolved: Cache::new(4 << 20) }
    }
}

impl Service for Settings {
    const CONTEXT: &str = "config";
    const ABOUT: &str = "Settings: the server's defaults, each client's, and each user's.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<GetSetting>()
            .handle::<ListSettings>()
            .handle::<RevealSetting>()
            .handle::<ListSettingHistory>()
            .handle::<WatchSettings>()
            .handle::<ResolveSetting>()
            .annex(secrecy::migration());
        for rotation in secrecy::key_rotations() {
            manifest.annex(rotation);
        }
        for transfer in transfer::all() {
            manifest.annex(transfer);
        }
        for (_, declaration) in quota::QUOTAS {
            manifest.annex(declaration);
        }
    }
}

impl Handle<GetSetting> for Settings {
    async fn handle(&mut self, get: GetSetting, cx: &Context) -> Result<Versioned<Setting>> {
        let (key, from) = (&get.key, Viewpoint::of(get.user.as_deref()));
        let read = async |cx| Layers::read(key, from, &cx, None).await?.versioned();
        let place = (cx.client().uid().into(), get.user.clone(), key.clone());
        self.in_effect.get(place, cx, read).await.map(Arc::unwrap_or_clone)
    }
}

impl Handle<ListSettings> for Settings {
    async fn handle(&mut self, list: ListSettings, cx: &Context) -> Result<Page<Setting>> {
        let is_reachable =
            |setting: &Setting| cx.allowed_resources().covers(&entry::resource(&setting.key));
        effective::list(
            &list.prefix,
            Viewpoint::of(list.user.as_deref()),
            &list.paging,
            is_reachable,
            cx,
        )
        .await
    }
}

impl Handle<RevealSetting> for Settings {
    async fn handle(&mut self, reveal: RevealSetting, cx: &Context) -> Result<Setting> {
        Entry::<OfClient>::reveal(&reveal.key, cx).await
    }
}

impl Handle<ListSettingHistory> for Settings {
    async fn handle(
        &mut self,
        list: ListSettingHistory,
        cx: &Context,
    ) -> Result<Page<SettingVersion>> {
        history::list::<OfClient>(&list.key, &list.paging, cx).await
    }
}

pub(crate) async fn resolve(key: &str, cx: &Context) -> Result<Option<Value>> {
    Layers::read(&key.parse()?, Viewpoint::Client, cx, None).await?.value(cx)
}

impl Handle<ResolveSetting> for Settings {
    async fn handle(&mut self, ask: ResolveSetting, cx: &Context) -> Result<Resolved> {
        let place = (cx.client().uid().into(), ask.key.clone());
        let value = self.resolved.get(place, cx, async |cx| resolve(&ask.key, &cx).await).await?;
        Ok(Resolved::new(Arc::unwrap_or_clone(value)))
    }
}
