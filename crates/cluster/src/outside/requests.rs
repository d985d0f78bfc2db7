//! The calls that outside services make. Each is made as the holder of the token that it shows.

use std::sync::Arc;

use async_nats::Message;
use ebl_api::authn::VerifyToken;
use ebl_api::{Secret, client};
use ebl_bus::{Address, Bus, Caller, Error, ErrorKind, Output, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use super::{Approved, inbox_of, read, reply, require_approval, sender};
use crate::wire::{Wire, from_json};

/// For all outside services together, on one node.
const MAX_IN_HAND: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    token: Secret,
    address: Address,
    #[serde(default)]
    input: Map<String, Value>,
    /// By default the token's own.
    client: Option<String>,
    request_id: Option<String>,
}

pub(super) async fn serve(wire: &Wire, bus: &Bus, approved: Approved) -> Result<()> {
    let (own_wire, bus, room) = (wire.clone(), bus.clone(), Arc::new(Semaphore::new(MAX_IN_HAND)));
    let handle = move |message: Message| {
        let (wire, bus) = (own_wire.clone(), bus.clone());
        let place = require_approval(sender(&message), &approved).and_then(|()| {
            let too_many = |_| Error::overloaded("too many calls are in hand; send fewer at once");
            room.clone().try_acquire_owned().map_err(too_many)
        });
        async move {
            let context = sender(&message);
            if inbox_of(&message).is_none() {
                return Err(Error::invalid(format!(
                    "its reply must go under ebl.to.{context}.inbox"
                )));
            }
            let outcome = match place {
                Ok(_place) => call(&message.payload, &bus).await,
                Err(refusal) => Err(refusal),
            };
            if let Err(error) = &outcome
                && error.kind() == ErrorKind::Internal
            {
                tracing::error!(context, "the call of an outside service failed: {error:#}");
            }
            reply(&wire, &message, outcome).await
        }
    };
    wire.share("ebl.from.*.call".into(), handle).await
}

async fn call(json: &[u8], bus: &Bus) -> Result<Value> {
    let Request { token, address, input, client, request_id } = read(json)?;
    let mut cx = bus.context_of("gateway").as_caller(Caller::anonymous());
    if let Some(id) = request_id {
        let is_plain =
            id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if !is_plain || !matches!(id.len(), 1..=64) {
            return Err(Error::invalid("`request_id` must be 1 to 64 letters, digits, -, _ or ."));
        }
        cx = cx.with_request_id(id);
    }
    let cx = cx.as_caller(cx.as_service().call(VerifyToken::new(token)).await?.into());
    let cx = cx.in_client(match client {
        Some(id) => client::resolve(&id, &cx).await?,
        None => cx.caller().client().clone(),
    });
    let no_streams = || Error::invalid(format!("{address} has a stream; call it over HTTP"));
    if let Some(entry) = bus.entry(address.as_str()).filter(|entry| !entry.upload().is_empty()) {
        return Err(cx.refusal(&entry).await.unwrap_or_else(no_streams));
    }
    match cx.call_json(&address, input, None).await?.encode()? {
        Output::Empty => Ok(Value::Null),
        Output::Json { body, .. } => from_json(&body),
        _ => Err(no_streams()),
    }
}
