//! The storage quotas. The store's writer obeys them and knows no settings, so it is told of each
//! change in the commit that makes it.

use ebl_api::config::{Declaration, Policy, SettingKey};
use ebl_bus::Result;
use ebl_store::{Quota, Tx};
use serde_json::Value;

use crate::effective::{Layers, Viewpoint};

const fn declare(quota: Quota, about: &'static str, default: &'static str) -> (Quota, Declaration) {
    let schema = r#"{"type": "integer", "minimum": 0, "maximum": 1000000000000000}"#;
    let policy = Policy::<u64>::new(quota.setting(), about, default, schema);
    (quota, policy.for_operators().declaration())
}

pub(crate) const QUOTAS: [(Quota, Declaration); 4] = [
    declare(
        Quota::Stored,
        "The bytes that a client may store, with its users' data.",
        "4294967296",
    ),
    declare(
        Quota::StoredByUser,
        "The bytes of personal data that each user may store.",
        "104857600",
    ),
    declare(
        Quota::Monthly,
        "The bytes of events and large values that a client's changes may write in a month.",
        "10737418240",
    ),
    declare(
        Quota::MonthlyByUser,
        "The bytes of events and large values that a user's changes of their own data may write \
         in a month.",
        "268435456",
    ),
];

/// Call it when `tx` holds a change of `key`.
pub(crate) async fn pass_on(key: &SettingKey, tx: &Tx) -> Result<()> {
    let Some(&(quota, _)) = QUOTAS.iter().find(|(_, declared)| declared.key == &**key) else {
        return Ok(());
    };
    let cx = tx.context();
    let layers = Layers::read(key, Viewpoint::Client, cx, Some(tx)).await?;
    // The schema takes 1e9 for an integer too.
    let bytes = |value: Value| value.as_f64().map(|bytes| bytes as u64);
    let default = layers.default.as_ref().map(|entry| entry.value(cx)).transpose()?;
    let own = layers.client_in_effect().map(|entry| entry.value(cx)).transpose()?;
    tx.set_quota(None, quota, default.and_then(bytes)).await?;
    tx.set_quota(Some(cx.client().uid()), quota, own.and_then(bytes)).await
}
