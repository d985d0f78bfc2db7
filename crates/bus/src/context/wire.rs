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
    request_id: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<IpAddr>,
    has_service_authority: bool,
    /// Not a time of day, so that the nodes' clocks need not agree.
    micros_left: Option<u64>,
    /// `None` is all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed_resources: Option<AllowedResources>,
    #[serde(skip_serializing_if = "Option::is_none")]
    precondition: Option<Precondition>,
    depth: u8,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    occupied: Vec<u64>,
}

impl WireContext {
    /// The context of a message that is sent from `cx` now.
    pub fn of(cx: &Context) -> Self {
        Self {
            client: cx.client().clone(),
            caller: cx.caller().clone(),
            request_id: cx.request.id.clone(),
            source: cx.source(),
            has_service_authority: cx.has_service_authority,
            micros_left: cx
                .deadline
                .and_then(|end| (end - Instant::now()).as_micros().try_into().ok()),
            allowed_resources: Some(cx.allowed_resources.clone()).filter(|it| !it.is_all()),
            precondition: Some(cx.next_precondition.clone()).filter(|it| *it != Precondition::None),
            depth: cx.depth,
            occupied: Occupied::workers(cx.occupied.as_ref()).collect(),
        }
    }

    /// The sender's context, on this node's bus.
    pub fn resume(self, bus: &Bus) -> Context {
        let request = Request {
            bus: bus.clone(),
            client: self.client,
            caller: self.caller,
            id: self.request_id,
            source: self.source,
            arrival: None,
            baggage: None,
        };
        let time_left = self.micros_left.map(Duration::from_micros);
        Context {
            has_service_authority: self.has_service_authority,
            deadline: time_left.and_then(|left| Instant::now().checked_add(left)),
            allowed_resources: self.allowed_resources.unwrap_or(AllowedResources::ALL),
            next_precondition: self.precondition.unwrap_or_default(),
            depth: self.depth,
            occupied: self.occupied.into_iter().fold(None, Occupied::within),
            ..Context::new("bus", request)
        }
    }
}
