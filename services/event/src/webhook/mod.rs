//! Webhooks: each matching event is posted at least once, under the owner's rights at the time.
//!
//! A durable subscriber turns events into stored deliveries. Each webhook with work to do has a
//! courier of its own, so a dead endpoint delays no other. Both run on the node that has the
//! duty of `event`.

mod courier;
mod dispatch;
mod manage;
mod post;
mod records;
mod target;

pub(crate) use dispatch::Dispatcher;
pub(crate) use manage::Webhooks;
pub(crate) use records::sweep;
