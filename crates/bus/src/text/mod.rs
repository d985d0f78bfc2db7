//! Text messages, and subscriptions to them by regular expression.
//!
//! The sender's side does the matching, and a subscriber gets only the captured groups. A text
//! stays inside its client. Sending never waits for a subscriber.

mod board;
mod cost;
mod index;
mod listener;
mod regex;
mod spares;
mod stand_in;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use tokio::runtime::{Handle, RuntimeFlavor};
use utoipa::ToSchema;

pub(crate) use self::board::TextRouter;
use self::index::RegexIndex;
use self::listener::Inbox;
pub use self::listener::{Binding, Heard, Interest, Listener};
pub(crate) use self::regex::Regex;
pub use self::stand_in::{CaptureSink, StandIn, Wanted};
use crate::remote::Call;
use crate::run::Recipient;
use crate::{Context, Error, Result};

const MAX_TEXT_BYTES: usize = 16 * 1024;
/// A search of this many steps is over in some milliseconds.
const MAX_STEPS_ON_THE_RUNTIME: usize = 2_000_000;

/// What the groups of a regex captured, from the first group on. One that took no part in the
/// match is an empty string.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Captures(Vec<String>);

impl Deref for Captures {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl<T: Into<String>> FromIterator<T> for Captures {
    fn from_iter<I: IntoIterator<Item = T>>(groups: I) -> Self {
        Self(groups.into_iter().map(Into::into).collect())
    }
}

/// One regex, and where its captures go.
struct Subscriber {
    id: u64,
    regex: Regex,
    /// The service whose own texts it does not hear.
    owner: Option<Box<str>>,
    sink: Sink,
    /// Cleared when it unsubscribes, as an index may hold it for longer.
    is_live: AtomicBool,
}

enum Sink {
    Callback(Arc<Recipient>),
    Listener {
        inbox: Arc<Inbox>,
        tag: i64,
    },
    /// A listener on another node.
    StandIn(Box<dyn Fn(Result<Captures>) -> bool + Send + Sync>),
}

impl Subscriber {
    fn hears(&self, speaker: &Context) -> bool {
        let is_cut_off = matches!(&self.sink, Sink::Listener { inbox, .. } if !inbox.is_open());
        let is_own = self.owner.as_deref() == Some(speaker.service());
        self.is_live.load(Ordering::Relaxed) && !is_cut_off && !is_own
    }

    /// Tells whether `text` matched and its captures were taken.
    fn offer(&self, text: &str, cx: &Context) -> Result<bool> {
        match (self.regex.captures(text), &self.sink) {
            (Ok(Some(captures)), _) => return self.deliver(captures, cx),
            (Ok(None), _) => {}
            (Err(error), Sink::Listener { inbox, .. }) => inbox.cut_off(error),
            (Err(error), Sink::StandIn(send)) => _ = send(Err(error)),
            (Err(error), Sink::Callback(recipient)) => {
                tracing::warn!(
                    context = recipient.context,
                    "a text is taken not to match: {error}"
                );
            }
        }
        Ok(false)
    }

    fn deliver(&self, captures: Captures, cx: &Context) -> Result<bool> {
        match &self.sink {
            Sink::Listener { inbox, tag } => Ok(inbox.push(Heard { tag: *tag, captures })),
            Sink::StandIn(send) => Ok(send(Ok(captures))),
            Sink::Callback(recipient) => {
                let cx = cx.for_subscriber(recipient.context);
                match recipient.elsewhere(&captures, &cx)? {
                    None => recipient.admit("a text", Box::new(captures), cx)?.detach(),
                    Some(elsewhere) => {
                        let call = recipient.call(elsewhere, serde_json::json!(captures), &cx);
                        cx.bus().link()?.post(Call { wants_reply: false, ..call })?;
                    }
                }
                Ok(true)
            }
        }
    }
}

impl Context {
    /// Hands what each subscription's regex captures of `text` to its subscriber, and returns how
    /// many subscriptions that was. The sending service's own are left out.
    ///
    /// A text has 16 KiB at most, and is not stored. If a service's queue is full, the others still
    /// get the text and the error is `overloaded`.
    pub fn publish_text(&self, text: &str) -> Result<usize> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::too_large(format!("a text has {MAX_TEXT_BYTES} bytes at most")));
        }
        let router = self.bus().router();
        let listening = router.index_of(self.client());
        let indexes = [router.declared()].into_iter().chain(listening.as_deref());
        let steps = indexes.clone().map(RegexIndex::steps).fold(0, usize::saturating_add);
        let offer = || self.offer_text(text, indexes.flat_map(|index| index.candidates(text)));
        let has_other_threads =
            |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
        if steps.saturating_mul(text.len()) > MAX_STEPS_ON_THE_RUNTIME
            && Handle::try_current().is_ok_and(has_other_threads)
        {
            // Strangers' regexes may be slow, and must not hold up the other tasks of this thread.
            tokio::task::block_in_place(offer)
        } else {
            offer()
        }
    }

    fn offer_text<'a>(
        &self,
        text: &str,
        candidates: impl Iterator<Item = &'a Subscriber>,
    ) -> Result<usize> {
        let (mut delivered, mut refusal) = (0, None);
        for subscriber in candidates.filter(|subscriber| subscriber.hears(self)) {
            match subscriber.offer(text, self) {
                Ok(is_taken) => delivered += usize::from(is_taken),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        refusal.map_or(Ok(delivered), Err)
    }
}
