//! Takes a call to an outside service, which learns who calls and never with which credential.

use std::sync::Arc;

use async_nats::{Request, RequestErrorKind};
use ebl_api::json_schema::{Schema, in_turn};
use ebl_bus::remote::{Body, Fault, Form, Forwarder, WireReply, away, overdue};
use ebl_bus::{Address, Context, Error, Result};
use ebl_store::{Storage, new_id};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{fits, schema};
use crate::wire::{Wire, to_json};

#[derive(Deserialize)]
struct Answer {
    /// It is passed on as text, as parsed it could take a hundred times as much.
    reply: Option<Box<RawValue>>,
    error: Option<Fault>,
}

struct Recipient {
    address: Address,
    input: Schema,
    has_reply: bool,
    line: Line,
}

/// The way to one outside service.
#[derive(Clone)]
pub(super) struct Line {
    pub(super) wire: Wire,
    /// Cancelled when the service has gone, which ends the calls that wait for it.
    pub(super) gone: CancellationToken,
}

pub(super) fn to(address: Address, input: Schema, has_reply: bool, line: Line) -> Forwarder {
    let recipient = Arc::new(Recipient { address, input, has_reply, line });
    Box::new(move |cx, input| Box::pin(recipient.clone().call(cx, input)))
}

impl Recipient {
    async fn call(self: Arc<Self>, cx: Context, input: Value) -> Result<WireReply> {
        let (is_quick, recipient) = (self.input.is_quick(&input), self.clone());
        let check = move || schema::check(&recipient.input, &input).map(|()| input);
        let input = if is_quick { check() } else { in_turn(&cx, check).await }?;
        let deadline = cx.deadline().unwrap_or_else(Instant::now);
        let call = to_json(&json!({
            "address": self.address,
            "input": input,
            "client": { "id": cx.client().id(), "uid": cx.client().uid() },
            "caller": cx.caller().actor(),
            "request_id": cx.request_id(),
            "timeout_ms": (deadline - Instant::now()).as_millis() as u64,
        }))?;
        let asking = self.line.gone.run_until_cancelled(self.ask(call));
        let answer = timeout_at(deadline, asking).await.map_err(|_| overdue());
        Storage::note_remote_call(&cx);
        match answer?.ok_or_else(lost)?? {
            Answer { error: Some(fault), .. } => Err(fault.into()),
            Answer { reply, .. } if self.has_reply => {
                let form = Form::Json { revision: None, created: false };
                Ok(WireReply { form, body: Body::Whole(to_json(&reply)?) })
            }
            Answer { .. } => Ok(WireReply::empty()),
        }
    }

    async fn ask(&self, call: Vec<u8>) -> Result<Answer> {
        let (address, wire) = (&self.address, &self.line.wire);
        wire.check()?;
        fits(wire, &call)?;
        let context = address.context();
        let subject = format!("ebl.to.{context}.call.{}.{}", address.verb(), address.noun());
        // Within the service's own subjects, so that it needs no permission to publish elsewhere.
        let inbox = format!("ebl.from.{context}.answer.{}", new_id("call"));
        let request = Request::new().inbox(inbox).payload(call.into());
        match wire.client.send_request(subject, request).await {
            Ok(answer) => serde_json::from_slice(&answer.payload).map_err(|error| {
                Error::internal(format!("the answer to {address} is not as it must be: {error}"))
            }),
            Err(error) if error.kind() == RequestErrorKind::NoResponders => Err(away(context)),
            Err(error) => Err(Error::internal(error)),
        }
    }
}

fn lost() -> Error {
    Error::unavailable("the service went away; the work may or may not have been done")
        .with_code("service_lost")
}
