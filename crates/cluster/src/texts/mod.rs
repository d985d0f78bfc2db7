//! Listeners to texts, across nodes.
//!
//! Each node keeps a [`SubscriptionFeed`] of its listeners' regexes, which every other node follows. Those
//! match their own texts, and send back only what was captured. The subscriptions that services
//! declare need none of this, as every node knows them from its program.

mod feed;
mod follower;

use ebl_bus::Captures;
use ebl_bus::remote::{Fault, Wanted};
pub(crate) use feed::SubscriptionFeed;
pub(crate) use follower::follow_all;
use serde::{Deserialize, Serialize};

/// Asks for what is new, and so also says what the follower has put into effect.
#[derive(Serialize, Deserialize)]
struct Poll {
    follower: String,
    version: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct News {
    version: u64,
    /// Whether the changes start from nothing.
    is_whole: bool,
    changes: Vec<Change>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Added(Wanted),
    Removed(u64),
}

/// What was captured for the subscription with this id. Any number go in one message.
#[derive(Serialize, Deserialize)]
struct Captured(u64, Result<Captures, Fault>);

fn feed_topic(node: &str) -> String {
    format!("node.{node}.bulletin")
}

fn captures_topic(node: &str) -> String {
    format!("node.{node}.captures")
}
