//! A context on its way to another node.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Context, Occupied, Request};
use crate::{AllowedResources, Bus, Caller, Client, Precondition};

/// All of a sender's [`Context`] but its baggage. Whoever can forge one can act as anyone.
#[derive(Serialize, Deserialize)]
pub struct WireContext {
    client: Client,
    caller: Caller,
    request_id: String,
    source: Option<IpAddr>,
    has_service_authority: bool,
    /// Not a time of day, so that the nodes' clocks need not agree.
    time_left: Option<Duration>,
    allowed_resources: AllowedResources,
    precondition: Precondition,
    depth: u8,
    occupied: Vec<u64>,
}

impl WireContext {
    /// The context of a message that is sent from `cx` now.
    pub fn of(cx: &Context) -> Self {
        let occupied = std::iter::successors(cx.occupied.as_ref(), |o| o.outer.as_ref());
        Self {
            client: cx.client().clone(),
            caller: cx.caller().clone(),
            request_id: cx.request_id().into(),
            source: cx.source(),
            has_service_authority: cx.has_service_authority,
            time_left: cx.deadline.map(|deadline| deadline - Instant::now()),
            allowed_resources: cx.allowed_resources.clone(),
            precondition: cx.next_precondition.clone(),
            depth: cx.depth,
            occupied: occupied.map(|occupied| occupied.worker).collect(),
        }
    }

    /// The sender's context, on this node's bus.
    pub fn resume(self, bus: &Bus) -> Context {
        let request = Request {
            bus: bus.clone(),
            client: self.client,
            caller: self.caller,
            id: self.request_id.into(),
            source: self.source,
            arrival: None,
            baggage: None,
        };
        let within = |outer, worker| Some(Arc::new(Occupied { worker, outer }));
        Context {
            has_service_authority: self.has_service_authority,
            deadline: self.time_left.and_then(|left| Instant::now().checked_add(left)),
            allowed_resources: self.allowed_resources,
            next_precondition: self.precondition,
            depth: self.depth,
            occupied: self.occupied.into_iter().fold(None, within),
            ..Context::new("bus", request)
        }
    }
}
