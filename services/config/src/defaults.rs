//! The server's layer.

use ebl_api::config::{
    DeleteDefault, GetDefault, ListDefaultHistory, ListDefaults, RestoreDefault, RevealDefault,
    SetDefault, Setting, SettingVersion, WriteDefaults, WrittenSettings,
};
use ebl_bus::{Client, Context, Handle, Manifest, Page, Result, Service, Versioned};

use crate::effective::{self, Layers, Viewpoint};
use crate::entry::{Entry, OfServer};
use crate::{history, write};

pub(crate) struct Defaults;

impl Service for Defaults {
    const CONTEXT: &str = "config";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<SetDefault>()
            .handle::<GetDefault>()
            .handle::<DeleteDefault>()
            .handle::<ListDefaults>()
            .handle::<WriteDefaults>()
            .handle::<RevealDefault>()
            .handle::<ListDefaultHistory>()
            .handle::<RestoreDefault>();
    }
}

/// The generic route can name any client, but rights over defaults are held in `system`.
fn in_system(cx: &Context) -> Context {
    cx.in_client(Client::system())
}

impl Handle<SetDefault> for Defaults {
    async fn handle(&mut self, set: SetDefault, cx: &Context) -> Result<Versioned<Setting>> {
        write::set::<OfServer>(set.into(), &in_system(cx)).await
    }
}

impl Handle<GetDefault> for Defaults {
    async fn handle(&mut self, get: GetDefault, cx: &Context) -> Result<Versioned<Setting>> {
        Layers::read(&get.key, Viewpoint::Server, cx, None).await?.versioned()
    }
}

impl Handle<DeleteDefault> for Defaults {
    async fn handle(&mut self, delete: DeleteDefault, cx: &Context) -> Result<()> {
        write::delete::<OfServer>(&delete.key, &in_system(cx)).await
    }
}

impl Handle<ListDefaults> for Defaults {
    async fn handle(&mut self, list: ListDefaults, cx: &Context) -> Result<Page<Setting>> {
        effective::list(&list.prefix, Viewpoint::Server, &list.paging, |_| true, cx).await
    }
}

impl Handle<WriteDefaults> for Defaults {
    async fn handle(&mut self, write: WriteDefaults, cx: &Context) -> Result<WrittenSettings> {
        let wishes = write.set.into_iter().map(Into::into).collect();
        write::several::<OfServer, SetDefault, DeleteDefault>(wishes, write.delete, &in_system(cx))
            .await
    }
}

impl Handle<RevealDefault> for Defaults {
    async fn handle(&mut self, reveal: RevealDefault, cx: &Context) -> Result<Setting> {
        Entry::<OfServer>::reveal(&reveal.key, &in_system(cx)).await
    }
}

impl Handle<ListDefaultHistory> for Defaults {
    async fn handle(
        &mut self,
        list: ListDefaultHistory,
        cx: &Context,
    ) -> Result<Page<SettingVersion>> {
        history::list::<OfServer>(&list.key, &list.paging, cx).await
    }
}

impl Handle<RestoreDefault> for Defaults {
    async fn handle(
        &mut self,
        restore: RestoreDefault,
        cx: &Context,
    ) -> Result<Versioned<Setting>> {
        history::restore::<OfServer, DeleteDefault>(restore.key, restore.version, &in_system(cx))
            .await
    }
}
