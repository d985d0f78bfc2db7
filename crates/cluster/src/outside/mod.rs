//! Services in any language. `docs/wire.md` is their protocol.
//!
//! NATS lets the service of a context publish under `ebl.from.CONTEXT` alone, so the subject says
//! who speaks. Nothing else that a service sends is believed.

mod announcement;
mod approval;
mod clones;
mod forward;
mod presence;
mod requests;
mod schema;

use std::collections::BTreeMap;

pub use approval::services;
use async_nats::Message;
use ebl_bus::remote::Fault;
use ebl_bus::{Bus, Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::wire::{Wire, to_json};

/// In one message, as in a body over HTTP.
const MAX_VALUES: usize = 1 << 16;

/// The contexts that an operator has approved.
type Approved = watch::Receiver<BTreeMap<String, approval::Standing>>;

pub(crate) async fn serve(wire: &Wire, bus: &Bus) -> Result<()> {
    clones::challenge(wire, &bus.context_of("bus")).await?;
    let approved = approval::follow(bus).await?;
    presence::serve(wire, bus, approved.clone()).await?;
    bus.spawn_until_stop(requests::serve(wire.clone(), bus.clone(), approved));
    Ok(())
}

/// The context of the service that sent `message`.
fn sender(message: &Message) -> &str {
    message.subject.split('.').nth(2).unwrap_or_default()
}

fn not_approved(context: &str) -> Error {
    let detail = format!("an operator must approve this service: PUT /v1/bus/services/{context}");
    Error::forbidden(detail).with_code("not_approved")
}

fn read<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let value =
        ebl_bus::json::parse(json, MAX_VALUES).map_err(|it| Error::invalid(it.to_string()))?;
    serde_json::from_value(value).map_err(|error| Error::invalid(error.to_string()))
}

/// The sender chooses the subject of the reply, which a node publishes with its own permissions.
/// Outside the sender's inbox, that would let it write to the nodes and to other services.
fn inbox_of(message: &Message) -> Option<async_nats::Subject> {
    let own = format!("ebl.to.{}.inbox.", sender(message));
    message.reply.clone().filter(|subject| subject.starts_with(&own))
}

async fn reply(wire: &Wire, message: &Message, outcome: Result<Value>) -> Result<()> {
    let Some(inbox) = inbox_of(message) else { return Ok(()) };
    let failure = |error: Error| json!({ "error": Fault::from(error) });
    let mut answer = to_json(&outcome.map_or_else(failure, |reply| json!({ "reply": reply })))?;
    if let Err(too_large) = fits(wire, &answer) {
        answer = to_json(&failure(too_large))?;
    }
    wire.client.publish(inbox, answer.into()).await.map_err(Error::internal)
}

fn fits(wire: &Wire, message: &[u8]) -> Result<()> {
    let limit = wire.client.max_payload();
    if message.len() > limit {
        return Err(Error::too_large(format!("a message on NATS has {limit} bytes at most")));
    }
    Ok(())
}
