//! A processor's state on its way to and from the store.

use std::any::Any;
use std::hash::{BuildHasher, RandomState};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::run::job::state_of;
use crate::run::worker::{caught, isolated};
use crate::{Context, Error, Key, Result, Saving, Service};

/// Stands for a saved state, to tell whether it has changed. `None` is for no state.
pub(super) type Digest = Option<u64>;

type Processor<'a> = &'a mut (dyn Any + Send);

pub(crate) struct Persistence {
    pub(crate) kind: &'static str,
    saving: Saving,
    state: Box<dyn Field>,
    hasher: RandomState,
}

/// The saved part of a processor, without its types.
trait Field: Send + Sync {
    fn read(&self, processor: Processor) -> Result<String>;
    fn write(&self, processor: Processor, json: &str) -> Result<()>;
    fn check(&self, json: &str) -> Result<()>;
}

impl<S: Service, T: Serialize + DeserializeOwned> Field for fn(&mut S) -> &mut T {
    fn read(&self, processor: Processor) -> Result<String> {
        serde_json::to_string(self(state_of(processor)?)).map_err(Error::internal)
    }

    fn write(&self, processor: Processor, json: &str) -> Result<()> {
        *self(state_of(processor)?) = serde_json::from_str(json).map_err(Error::internal)?;
        Ok(())
    }

    fn check(&self, json: &str) -> Result<()> {
        let unreadable = |error| Error::internal(format!("it could not be read back: {error}"));
        serde_json::from_str::<T>(json).map(drop).map_err(unreadable)
    }
}

impl Persistence {
    pub(crate) fn new<S: Service, T: Serialize + DeserializeOwned + 'static>(
        kind: &'static str,
        saving: Saving,
        state: fn(&mut S) -> &mut T,
    ) -> Self {
        Self { kind, saving, state: Box::new(state), hasher: RandomState::new() }
    }

    pub(super) fn saving(&self) -> Saving {
        self.saving
    }

    pub(super) async fn load(&self, key: &Key, cx: &Context) -> Result<(Option<String>, Digest)> {
        let load = async { cx.bus().states()?.load(cx, self.kind, key).await };
        let json = isolated(load).await??;
        let digest = self.digest(json.as_deref());
        Ok((json, digest))
    }

    pub(super) fn restore(&self, processor: Processor, json: &str) -> Result<()> {
        self.state.write(processor, json)
    }

    /// Saves the state unless it is the one that is `saved` already.
    pub(super) async fn save(
        &self,
        processor: Processor<'_>,
        saved: &mut Digest,
        key: &Key,
        epoch: u64,
        cx: &Context,
    ) -> Result<()> {
        let json = Some(caught(|| self.state.read(processor))??).filter(|json| json != "null");
        let digest = self.digest(json.as_deref());
        if digest != *saved {
            let save = async {
                // JSON has no NaN, for one, and such a state would fail every later activation.
                json.iter().try_for_each(|json| self.state.check(json))?;
                cx.bus().states()?.save(cx, self.kind, key, epoch, json).await
            };
            isolated(save).await??;
            *saved = digest;
        }
        Ok(())
    }

    fn digest(&self, json: Option<&str>) -> Digest {
        json.map(|json| self.hasher.hash_one(json))
    }
}
