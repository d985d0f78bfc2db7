//! Webhooks: each matching event is posted at least once, under the owner's rights at the time.
//!
//! Each client has a worker that turns its events into stored deliveries, and each webhook is a
//! lane of their queue. So neither a backlog nor a dead endpoint delays another. All run on the node that
//! has the duty of `event`.

mod delivery;
mod dispatch;
mod manage;
mod migrations;
mod owner;
mod post;
mod queue;
mod records;
mod selection;
mod throttle;
mod transfer;

pub(crate) use dispatch::Dispatcher;
pub(crate) use manage::Webhooks;
pub(crate) use queue::queued_by_all;
pub(crate) use records::sweep;
