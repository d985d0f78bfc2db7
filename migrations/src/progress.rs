//! The record of how far a context has come.

use ebl_bus::{ClientUid, Context, Result};
use ebl_store::{Kind, Record, Stored};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The last step that is complete.
    pub(crate) version: u32,
    /// The last record that the next step has rewritten: its client's uid, and its id.
    pub(crate) rewritten: Option<(ClientUid, String)>,
    /// The steps whose records still have fields that were kept for later steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) untidy: Vec<u32>,
}

impl Progress {
    const ID: &str = "version";

    pub(crate) async fn read(cx: &Context) -> Result<Option<Self>> {
        Ok(cx.records().find(Self::ID).await?.map(|progress| progress.value))
    }

    pub(crate) async fn save(&self, cx: &Context) -> Result<()> {
        cx.transact(async |tx| tx.put(self).await).await.map(drop)
    }
}

impl Record for Progress {
    const KIND: Kind = Kind::new("_migration").server_wide().silent();

    fn id(&self) -> String {
        Self::ID.into()
    }
}
