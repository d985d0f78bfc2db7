//! Each context's duty: the lease for the work that a service does unasked, on one of the nodes
//! that run it.

use std::collections::BTreeMap;

use ebl_bus::{Bus, Context, Result};
use tokio::sync::watch;

use super::{Lease, Leases};
use crate::kv::Store;
use crate::{Stored, keys};

/// The duties that this node has taken, by their leases' names. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Duties(watch::Sender<BTreeMap<String, Lease>>);

fn lease_name(context: &str) -> String {
    format!("duty/{context}")
}

impl Duties {
    /// Takes the duty of each context on `bus` whenever it is free.
    pub(crate) async fn seek(&self, leases: &Leases, bus: &Bus) {
        let names = Vec::from_iter(bus.contexts().map(lease_name));
        let (mut roster, mut wanted) = (leases.roster(), names.clone());
        loop {
            match leases.take(wanted).await {
                Ok(taken) if taken.is_empty() => {}
                Ok(taken) => self.0.send_modify(|duties| {
                    duties.extend(taken.into_iter().map(|lease| (lease.name().into(), lease)));
                }),
                Err(error) => tracing::debug!("no duty could be taken: {error:#}"),
            }
            if roster.changed().await.is_err() {
                return;
            }
            let roster = roster.borrow_and_update();
            wanted = names.iter().filter(|name| roster.holder(name).is_none()).cloned().collect();
        }
    }

    /// The context, fenced, if this node has its service's duty.
    pub(crate) fn turn(cx: &Context) -> Option<Context> {
        cx.storage().ok()?.duties.held(cx.service())?.fence(cx).ok()
    }

    fn held(&self, context: &str) -> Option<Lease> {
        self.0.borrow().get(&lease_name(context)).filter(|lease| lease.is_held()).cloned()
    }

    /// Whether any node has the context's duty.
    pub(crate) async fn is_taken(context: &str, store: &dyn Store) -> Result<bool> {
        Ok(store.get(&keys::lease(&lease_name(context))).await?.is_some())
    }

    /// Runs `work` for as long as this node has the duty, and anew each time that it gains it.
    pub(crate) async fn perform<T, F: Future<Output = Result<T>>>(
        &self,
        context: &str,
        cx: &Context,
        work: impl Fn(Context) -> F,
    ) -> Result<T> {
        let mut changes = self.0.subscribe();
        loop {
            let Some(duty) = self.held(context) else {
                let _ = changes.changed().await;
                continue;
            };
            tokio::select! {
                biased;
                () = duty.lost() => {}
                outcome = work(duty.fence(cx)?) => return outcome,
            }
        }
    }
}
