//! The store as one context sees it.
//!
//! A [fence](Fence), a [cache](crate::Cache) and a [scope](crate::Deferred) each add a layer. A layer
//! is laid over the present view and keeps all that is in it, so they nest in any order.

use std::sync::Arc;

use ebl_bus::{Context, Result};

use crate::backup::client::Arriving;
use crate::cache::Recorder;
use crate::kv::{Staged, Store};
use crate::records::RewrittenLater;
use crate::{Fence, Storage, Stored};

/// A context's baggage, and the only type that is.
#[derive(Clone)]
pub(crate) struct View {
    /// The top layer, which reads and commits go to.
    pub(crate) store: Arc<dyn Store>,
    /// The leases that all commits are made under.
    pub(crate) fence: Fence,
    /// Notes the reads, while a cache's value is worked out.
    pub(crate) recorder: Option<Arc<Recorder>>,
    /// The innermost scope's commits. Where there is one, it is the top layer.
    pub(crate) held_back: Option<Arc<Staged>>,
    /// Stands in for the bus's while one client is backed up or restored.
    pub(crate) storage: Option<Arc<Storage>>,
    /// In a step of a migration that others follow.
    pub(crate) later_steps: Option<RewrittenLater>,
    /// While a client is restored, until its server-wide records are checked.
    pub(crate) arriving: Option<Arc<Arriving>>,
}

impl View {
    /// `None` if the context sees the bare store.
    pub(crate) fn of(cx: &Context) -> Option<&Self> {
        cx.baggage()
    }

    pub(crate) fn held_back(cx: &Context) -> Option<&Arc<Staged>> {
        Self::of(cx)?.held_back.as_ref()
    }

    pub(crate) fn recorder(cx: &Context) -> Option<&Arc<Recorder>> {
        Self::of(cx)?.recorder.as_ref()
    }

    /// A context of the service `context`, in the client of `cx` and with its view.
    pub(crate) fn lent_to(context: &'static str, cx: &Context) -> Context {
        let own = cx.bus().context_of(context).in_client(cx.client().clone());
        Self::of(cx).map_or_else(|| own.clone(), |view| own.with_baggage(view.clone()))
    }

    /// A context with the view of `cx`, to which `add` has added a layer.
    pub(crate) fn layered(cx: &Context, add: impl FnOnce(&mut Self)) -> Result<Context> {
        let mut view = match Self::of(cx) {
            Some(view) => view.clone(),
            None => {
                let store = cx.storage()?.store().clone();
                Self {
                    store,
                    fence: Fence::default(),
                    recorder: None,
                    held_back: None,
                    storage: None,
                    later_steps: None,
                    arriving: None,
                }
            }
        };
        add(&mut view);
        Ok(cx.with_baggage(view))
    }
}
