//! The saved states of keyed processors, as records of their service in their client.

use ebl_bus::{Context, Error, Key, Result, States};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::log::CLIENT_GONE;
use crate::{Kind, Record, Stored};

#[derive(Serialize, Deserialize)]
struct SavedState {
    id: String,
    state: Box<RawValue>,
}

impl Record for SavedState {
    const KIND: Kind = Kind::new("_processor").silent().shared();

    fn id(&self) -> String {
        self.id.clone()
    }
}

fn id(kind: &str, key: &Key) -> String {
    format!("{kind}/{key}")
}

/// Where keys change hands, the bus saves through a context that is fenced.
pub(crate) struct StoredStates;

impl States for StoredStates {
    fn load<'a>(
        &'a self,
        cx: &'a Context,
        kind: &'static str,
        key: &'a Key,
    ) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move {
            let saved = cx.records::<SavedState>().find(&id(kind, key)).await?;
            Ok(saved.map(|saved| saved.value.state.get().to_owned()))
        })
    }

    fn save<'a>(
        &'a self,
        cx: &'a Context,
        kind: &'static str,
        key: &'a Key,
        _epoch: u64,
        state: Option<String>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let state = state.map(RawValue::from_string).transpose().map_err(Error::internal)?;
            let saved = state.map(|state| SavedState { id: id(kind, key), state });
            let written = cx.transact(async |tx| match &saved {
                Some(saved) => tx.put(saved).await,
                None => tx.remove::<SavedState>(&id(kind, key)).await.map(drop),
            });
            match written.await {
                // A deleted client keeps nothing, and a failure would keep its processor alive.
                Err(error) if error.code() == CLIENT_GONE => Ok(()),
                outcome => outcome.map(drop),
            }
        })
    }
}
