//! Lets the service that declared a setting refuse a change that would harm its author.

use ebl_api::config::{SettingKey, Source};
use ebl_bus::Result;
use ebl_store::Tx;

use crate::effective::{self, Layers, Viewpoint};
use crate::entry::Layer;

/// Call it when `tx` holds the change. `before` is for the declaration.
pub(crate) async fn consult<L: Layer>(key: &SettingKey, before: &Layers, tx: &Tx) -> Result<()> {
    let Some(declared) = before.declared else { return Ok(()) };
    let Some(guard) = declared.guard else { return Ok(()) };
    let home = tx.context().caller().client();
    if L::SOURCE != Source::Default && home.uid() != tx.context().client().uid() {
        return Ok(());
    }
    let tx = &tx.in_client(home.clone());
    let cx = tx.context();
    let value = Layers::read(key, Viewpoint::Client, cx, Some(tx)).await?.value(cx)?;
    guard(value.map_or_else(|| effective::parse(declared.default), Ok)?, cx).await
}
