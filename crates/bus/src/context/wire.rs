//! A context on its way to another node.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Context, Occupied, Request};
use crate::{
    ActorKey, AllowedResources, Bus, Caller, CallerKind, Client, ClientStatus, Pattern,
    Precondition, Revision,
};

/// All of a sender's [`Context`] but its baggage. Whoever can forge one can act as anyone.
#[derive(Serialize, Deserialize)]
pub struct WireContext {
    client: Tenant,
    caller: Sender,
    request_id: String,
    source: Option<IpAddr>,
    has_service_authority: bool,
    /// Not a time of day, so that the nodes' clocks need not agree.
    time_left: Option<Duration>,
    allowed_resources: AllowedResources,
    #[serde(with = "Condition")]
    precondition: Precondition,
    depth: u8,
    occupied: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
struct Sender {
    kind: CallerKind,
    id: String,
    client: Tenant,
    credential: Option<String>,
    limits: Option<Vec<Pattern>>,
    key: Option<ActorKey>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tenant {
    Active { id: String, uid: String },
    Suspended { id: String, uid: String },
    Unknown { id: String },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Precondition", rename_all = "snake_case")]
enum Condition {
    None,
    Exists,
    Absent,
    OneOf(Arc<[Revision]>),
}

impl From<&Client> for Tenant {
    fn from(client: &Client) -> Self {
        let (id, uid) = (client.id().into(), client.uid().into());
        match client.status() {
            ClientStatus::Active => Self::Active { id, uid },
            ClientStatus::Suspended => Self::Suspended { id, uid },
            ClientStatus::Unknown => Self::Unknown { id },
        }
    }
}

impl Tenant {
    fn into_client(self) -> Client {
        match self {
            Self::Active { id, uid } => Client::new(id, uid),
            Self::Suspended { id, uid } => Client::new(id, uid).suspended(),
            Self::Unknown { id } => Client::unknown(id),
        }
    }
}

impl WireContext {
    /// Those of a message that is sent from `cx` now.
    pub fn of(cx: &Context) -> Self {
        let caller = cx.caller();
        let occupied = std::iter::successors(cx.occupied.as_ref(), |o| o.outer.as_ref());
        Self {
            client: cx.client().into(),
            caller: Sender {
                kind: caller.kind(),
                id: caller.id().into(),
                client: caller.client().into(),
                credential: caller.credential().map(Into::into),
                limits: caller.limits().map(Into::into),
                key: caller.key().cloned(),
            },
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
        let Sender { kind, id, client, credential, limits, key } = self.caller;
        let mut caller = Caller::new(kind, id, client.into_client());
        if let Some(credential) = credential {
            caller = caller.with_credential(credential);
        }
        if let Some(limits) = limits {
            caller = caller.limited_to(limits);
        }
        if let Some(key) = key {
            caller = caller.with_key(key);
        }
        let request = Request {
            client: self.client.into_client(),
            caller,
            id: self.request_id.into(),
            source: self.source,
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
            ..Context::new(bus.clone(), "bus", request)
        }
    }
}
