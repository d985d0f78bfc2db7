//! What a keyed service declares besides its messages: their keys, its state and its key sources.

use std::any::Any;
use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::run::{KeyOf, Persistence};
use crate::service::check_context;
use crate::{
    Callback, Captures, Context, Event, Handle, Key, Manifest, Operation, Pattern, Result, Saving,
    Service,
};

/// These are for services that run as [`Workers::keyed`](crate::Workers::keyed).
impl<S: Service> Manifest<S> {
    /// Declares a message together with the way that it names its key. The same service can still
    /// run as a single worker or a pool, which ignore keys.
    pub fn keyed_by<M: Any, K: Display>(
        &mut self,
        key: impl Fn(&M) -> K + Send + Sync + 'static,
    ) -> KeyedBy<'_, S, M> {
        let key_of = Arc::new(move |message: &dyn Any| {
            message.downcast_ref().map(|message| key(message).to_string())
        });
        KeyedBy { manifest: self, key_of, message: PhantomData }
    }

    /// Saves the part of each processor that `state` picks, as JSON, and puts it back before the
    /// `init` of its next activation. A state that is `None` is forgotten.
    ///
    /// `kind` names the saved states within the service's context, and so must never change.
    pub fn save_state<T: Serialize + DeserializeOwned + 'static>(
        &mut self,
        kind: &'static str,
        saving: Saving,
        state: fn(&mut S) -> &mut T,
    ) -> &mut Self {
        self.declared.persistence = Some(Persistence::new(kind, saving, state));
        self
    }

    /// Activates a processor for each key that `source` lists, so that it takes part in output
    /// cycles before any message arrives. This runs beside message handling from the bus's start,
    /// and skips keys that are not [this node's](crate::Ownership). After an error or a panic the
    /// source is asked again, with growing pauses.
    pub fn key_source<Keys>(
        &mut self,
        source: impl Fn(Context) -> Keys + Send + Sync + 'static,
    ) -> &mut Self
    where
        Keys: Stream<Item = Result<Key>> + Send + 'static,
    {
        self.declared.key_sources.push(Box::new(move |cx| source(cx).boxed()));
        self
    }
}

/// A message of type `M` that knows its key. Say what kind of message it is.
#[must_use = "follow this with `handle`, `subscribe`, `subscribe_durably` or `subscribe_texts`"]
pub struct KeyedBy<'m, S, M> {
    manifest: &'m mut Manifest<S>,
    key_of: KeyOf,
    message: PhantomData<fn(M)>,
}

impl<'m, S: Handle<O>, O: Operation> KeyedBy<'m, S, O> {
    /// As [`Manifest::handle`].
    pub fn handle(self) -> &'m mut Manifest<S> {
        const { check_context::<S, O>() };
        self.manifest.add_operation::<O>(Some(self.key_of))
    }
}

impl<'m, S: Service> KeyedBy<'m, S, Event> {
    /// As [`Manifest::subscribe`].
    pub fn subscribe(
        self,
        pattern: impl Into<Pattern>,
        callback: impl for<'a> Callback<'a, S, Event>,
    ) -> &'m mut Manifest<S> {
        self.manifest.add_subscription(pattern.into(), false, callback, Some(self.key_of))
    }

    /// As [`Manifest::subscribe_durably`].
    pub fn subscribe_durably(
        self,
        pattern: impl Into<Pattern>,
        callback: impl for<'a> Callback<'a, S, Event>,
    ) -> &'m mut Manifest<S> {
        self.manifest.add_subscription(pattern.into(), true, callback, Some(self.key_of))
    }
}

impl<'m, S: Service> KeyedBy<'m, S, Captures> {
    /// As [`Manifest::subscribe_texts`].
    pub fn subscribe_texts(
        self,
        regex: impl Into<String>,
        callback: impl for<'a> Callback<'a, S, Captures>,
    ) -> &'m mut Manifest<S> {
        self.manifest.add_text_subscription(regex.into(), callback, Some(self.key_of))
    }
}
