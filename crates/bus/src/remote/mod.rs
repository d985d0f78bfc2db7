//! What a transport needs to join this bus to those of other processes. It is for `ebl-cluster`
//! alone, and no part of the stable API.
//!
//! A message passes the layers, and so the access check, on the node that sends it. The node that
//! receives it hands it straight to a worker.

mod fault;
mod guest;
mod reply;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::fault::Fault;
pub(crate) use self::guest::Guests;
pub use self::guest::{Forwarder, GuestOperation, away};
pub use self::reply::{Body, Chunks, Form, WireReply};
pub use crate::context::WireContext;
use crate::envelope::Addressee;
use crate::payload::from_json;
pub use crate::run::{overdue, stopping};
pub use crate::text::{CaptureSink, StandIn, Wanted};
use crate::{ByteStream, Captures, Context, Event, Key, Result};

/// Reaches the other nodes. Give one to [`Builder::link`](crate::Builder::link).
pub trait Link: Send + Sync + 'static {
    /// Has another node [accept](Context::accept) the call, within its context's deadline.
    fn call(&self, call: Call) -> BoxFuture<'static, Result<WireReply>>;

    /// Queues a call that nobody waits for. Those for one key keep their order.
    fn post(&self, call: Call) -> Result<()>;

    /// Has each other node [publish](Context::publish_here) the event.
    fn publish(&self, event: &Event) -> Result<()>;

    /// Announces a listener's subscription. The future ends when the other nodes know of it.
    fn listen(&self, wanted: Wanted, sink: CaptureSink) -> BoxFuture<'static, ()>;

    /// Withdraws the subscription with this id.
    fn unlisten(&self, id: u64);
}

/// A handler or callback, by a name that is the same on every node.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// An operation's handler.
    Operation(String),
    /// A durable subscriber to events.
    Event(String),
    /// A subscriber to texts.
    Text(String),
}

/// A message whose worker is on another node.
pub struct Call {
    /// What it is for.
    pub target: Target,
    /// The context of the target's service.
    pub context: &'static str,
    /// The key whose owner must get it. Without one, any node that runs the service will do.
    pub key: Option<Key>,
    /// The sender's context.
    pub cx: Context,
    /// The message, without its stream.
    pub input: Value,
    /// Its stream.
    pub upload: Option<ByteStream>,
    /// Whether the sender waits for more than its acceptance.
    pub wants_reply: bool,
}

impl Context {
    /// Gives another node's [`Call`] to a worker here. If this fails, nothing was done. Otherwise
    /// the future must be polled.
    #[doc(hidden)]
    pub fn accept(
        self,
        target: &Target,
        input: Value,
        upload: Option<ByteStream>,
        wants_reply: bool,
    ) -> Result<impl Future<Output = Result<WireReply>> + use<>> {
        let bus = self.bus().clone();
        let admitted = match target {
            Target::Operation(address) => {
                let destination = bus.destination(address)?;
                let Addressee::Service(recipient) = &destination.addressee else {
                    return Err(crate::bus::unknown_address(address));
                };
                let mut message = destination.entry.read(input)?;
                if let Some((inflow, upload)) = message.inflow().zip(upload) {
                    inflow.fill(upload);
                }
                recipient.admit(destination.entry.spec.address, message, self)?
            }
            Target::Event(name) => {
                bus.callback(name)?.admit("an event", Box::new(from_json::<Event>(input)?), self)?
            }
            Target::Text(name) => {
                let captures = Box::new(from_json::<Captures>(input)?);
                bus.callback(name)?.admit("a text", captures, self)?
            }
        };
        Ok(async move {
            if !wants_reply {
                admitted.detach();
                return Ok(WireReply::empty());
            }
            admitted.answer().await?.encode().map(WireReply::from)
        })
    }
}
