//! Calls between nodes. Each way, a line of JSON is followed by the payload's bytes.
//!
//! A call is sent again only when it is known to have reached no worker, so it runs at most once.
//!
//! A copy of the database's disk is like the original in all that it holds. Therefore a call goes
//! only to a node that the sender's database lists, and is taken only from one that writes to the
//! receiver's.

mod incoming;
mod outgoing;

use std::time::Duration;

use ebl_bus::remote::{Fault, Form, Target, WireContext};
use ebl_bus::{Error, Result};
use ebl_store::{Fence, HeldBack};
pub(crate) use incoming::serve;
pub(crate) use outgoing::send;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::wire::{from_json, garbled};

/// How long a stream waits for a reader that has stalled.
const STALL: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
struct Request {
    /// The id of the node that sends it.
    sender: String,
    target: Target,
    context: WireContext,
    wants_reply: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    upload: Option<Upload>,
    /// What the sender has written so far, if its commits are held back. The call's are then too.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_back: Option<Box<HeldBack>>,
    /// The leases that the sender works under, and with it the call.
    fence: Fence,
}

#[derive(Clone, Serialize, Deserialize)]
struct Upload {
    subject: String,
    media_type: String,
    file_name: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Response {
    outcome: Outcome,
    /// What the call has added to the commit that its sender holds back.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_back: Option<Box<HeldBack>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    /// It reached no worker.
    Refused(Fault),
    Failed(Fault),
    Whole(Form),
    /// With the subject to pull it from.
    Streamed(Form, String),
}

/// The code of a refusal for want of a node, which may pass.
const NO_NODE: &str = "no_node";

fn node_topic(node: &str) -> String {
    format!("node.{node}.call")
}

fn join(head: &impl Serialize, payload: &[u8]) -> Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(512 + payload.len());
    serde_json::to_writer(&mut frame, head).map_err(Error::internal)?;
    frame.push(b'\n');
    frame.extend_from_slice(payload);
    Ok(frame)
}

fn split<T: DeserializeOwned>(frame: &[u8]) -> Result<(T, &[u8])> {
    let end = frame.iter().position(|&byte| byte == b'\n').ok_or_else(garbled)?;
    Ok((from_json(&frame[..end])?, &frame[end + 1..]))
}
