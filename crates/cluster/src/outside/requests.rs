//! The calls that outside services make. Each is made as the holder of the token that it shows.

use std::collections::HashMap;
use std::sync::Arc;

use async_nats::Message;
use ebl_api::authn::VerifyToken;
use ebl_api::{Secret, client};
use ebl_bus::{Address, Bus, Caller, Error, ErrorKind, Output, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::approval::Standing;
use super::{Approved, MAX_VALUES, inbox_of, read, reply, sender};
use crate::wire::{Wire, from_json};

/// For the calls in hand of all outside services together, on one node. A call takes one for each
/// [`PLACE_BYTES`] that it may need once it is parsed.
const PLACES: usize = 256;
const PLACE_BYTES: usize = 384 << 10;
/// What a parsed value or name takes besides its text, with the spare room of its container.
const VALUE_BYTES: usize = 160;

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

/// Subscribes for the approved contexts alone, as other clusters may serve others on the same NATS.
pub(super) async fn serve(wire: Wire, bus: Bus, mut approved: Approved) {
    let places = Arc::new(Semaphore::new(PLACES));
    let mut served = HashMap::<String, DropGuard>::new();
    loop {
        let mut contexts = approved.borrow_and_update().clone();
        contexts.retain(|_, standing| *standing == Standing::Approved);
        served.retain(|context, _| contexts.remove(context).is_some());
        for context in contexts.into_keys() {
            let until = wire.leaving().child_token();
            match subscribe(&context, &wire, &bus, places.clone(), until.clone()).await {
                Ok(()) => _ = served.insert(context, until.drop_guard()),
                Err(error) => tracing::warn!(context, "its calls cannot be taken yet: {error:#}"),
            }
        }
        if approved.changed().await.is_err() {
            return;
        }
    }
}

async fn subscribe(
    context: &str,
    wire: &Wire,
    bus: &Bus,
    places: Arc<Semaphore>,
    until: CancellationToken,
) -> Result<()> {
    let (own_wire, bus) = (wire.clone(), bus.clone());
    let handle = move |message: Message| {
        let (wire, bus, place) = (own_wire.clone(), bus.clone(), admit(&message.payload, &places));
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
    wire.share(format!("ebl.from.{context}.call"), until, handle).await
}

fn admit(json: &[u8], places: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    // Each value but the first follows one of these. Those within texts only add to the estimate.
    let values = json.iter().filter(|byte| matches!(byte, b',' | b':' | b'[')).count();
    let bytes = 2 * json.len() + values.min(MAX_VALUES) * VALUE_BYTES;
    let needed = bytes.div_ceil(PLACE_BYTES).clamp(1, PLACES);
    let too_many = |_| Error::overloaded("too many calls are in hand; send fewer at once");
    places.clone().try_acquire_many_owned(needed as u32).map_err(too_many)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_admitted_by_what_they_take_once_parsed() {
        let in_hand = |json: String| {
            let places = Arc::new(Semaphore::new(PLACES));
            Vec::from_iter(std::iter::from_fn(|| admit(json.as_bytes(), &places).ok())).len()
        };
        assert_eq!(in_hand(r#"{"id": "usr_1"}"#.into()), 256);
        assert_eq!(in_hand("x".repeat(1 << 20)), 42);
        assert_eq!(in_hand("0,".repeat(1 << 16)), 9);
    }
}
