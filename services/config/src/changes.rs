//! What may have to wait for a schema: changing a client's layer, and checking a value.

use ebl_api::config::{
    CheckAgainstPolicy, DeleteSetting, RestoreSetting, SetSetting, Setting, WriteSettings,
    WrittenSettings,
};
use ebl_api::json_schema::in_turn;
use ebl_bus::{Context, Handle, Manifest, Result, Service, Versioned};

use crate::entry::OfClient;
use crate::{history, schema, settings, write};

pub(crate) struct Changes;

impl Service for Changes {
    const CONTEXT: &str = "config";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<SetSetting>()
            .handle::<DeleteSetting>()
            .handle::<WriteSettings>()
            .handle::<RestoreSetting>()
            .handle::<CheckAgainstPolicy>();
    }
}

impl Handle<SetSetting> for Changes {
    async fn handle(&mut self, set: SetSetting, cx: &Context) -> Result<Versioned<Setting>> {
        write::set::<OfClient>(set.into(), cx).await
    }
}

impl Handle<DeleteSetting> for Changes {
    async fn handle(&mut self, delete: DeleteSetting, cx: &Context) -> Result<()> {
        write::delete::<OfClient>(&delete.key, cx).await
    }
}

impl Handle<WriteSettings> for Changes {
    async fn handle(&mut self, write: WriteSettings, cx: &Context) -> Result<WrittenSettings> {
        let wishes = write.set.into_iter().map(Into::into).collect();
        write::several::<OfClient, SetSetting, DeleteSetting>(wishes, write.delete, cx).await
    }
}

impl Handle<RestoreSetting> for Changes {
    async fn handle(
        &mut self,
        restore: RestoreSetting,
        cx: &Context,
    ) -> Result<Versioned<Setting>> {
        history::restore::<OfClient, DeleteSetting>(restore.key, restore.version, cx).await
    }
}

impl Handle<CheckAgainstPolicy> for Changes {
    async fn handle(&mut self, check: CheckAgainstPolicy, cx: &Context) -> Result<()> {
        let Some(held) = settings::resolve(&check.key, cx).await? else { return Ok(()) };
        in_turn(cx, move || schema::check(&check.field, &check.value, &held)).await
    }
}
