//! Subscriptions that come and go while the bus runs, for edges and bridges to other buses.
//!
//! A listener that falls too far behind gets what it has missed so far and then an error. It never
//! slows a sender.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{CaptureSink, Regex, Sink, Subscriber, Wanted};
use crate::run::stopping;
use crate::{Captures, Context, Error, FairPermit, FairSemaphore, ItemStream, Result};

/// How much memory a listener's unread captures may take.
const MAX_BACKLOG_BYTES: usize = 2 << 20;
/// What it has beyond this counts against the memory that all listeners share.
const UNCOUNTED_BYTES: usize = 4 << 10;

type Queued = Result<(Heard, (OwnedSemaphorePermit, Option<FairPermit>))>;

/// What one of a [`Listener`]'s regexes captured of a text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Heard {
    /// The tag that the regex was subscribed with.
    pub tag: i64,
    /// Its groups.
    pub captures: Captures,
}

pub(super) struct Inbox {
    /// Gone once the listener is cut off.
    sender: Mutex<Option<mpsc::UnboundedSender<Queued>>>,
    room: Arc<Semaphore>,
    client_uid: String,
    shared_room: Arc<FairSemaphore>,
}

impl Inbox {
    fn room_for(&self, bytes: u32) -> Option<(OwnedSemaphorePermit, Option<FairPermit>)> {
        // One that has read all it was sent is not slow, however large the next text is.
        let is_behind = self.room.available_permits() < MAX_BACKLOG_BYTES - UNCOUNTED_BYTES;
        let own = self.room.clone().try_acquire_many_owned(bytes).ok()?;
        if !is_behind {
            return Some((own, None));
        }
        Some((own, Some(self.shared_room.try_acquire(&self.client_uid, bytes as usize)?)))
    }

    /// Tells whether it was taken.
    pub(super) fn push(&self, heard: Heard) -> bool {
        let groups = heard.captures.iter().map(|group| size_of::<String>() + group.len());
        let bytes = u32::try_from(size_of::<Queued>() + groups.sum::<usize>()).unwrap_or(u32::MAX);
        let Some(room) = self.room_for(bytes) else {
            let detail = "texts came faster than this listener read them; subscribe again";
            self.cut_off(Error::overloaded(detail).with_code("too_slow"));
            return false;
        };
        self.sender.lock().as_ref().is_some_and(|sender| sender.send(Ok((heard, room))).is_ok())
    }

    pub(super) fn cut_off(&self, reason: Error) {
        if let Some(sender) = self.sender.lock().take() {
            let _ = sender.send(Err(reason));
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.sender.lock().is_some()
    }
}

/// Subscribes to the texts of one client with any number of regexes, whose captures come in one
/// stream in the order that they were sent. See [`Context::listener`].
#[derive(Clone)]
pub struct Listener {
    cx: Context,
    owner: Option<&'static str>,
    inbox: Arc<Inbox>,
}

impl Listener {
    fn new(cx: &Context, owner: Option<&'static str>) -> (Self, ItemStream<Heard>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let room = Arc::new(Semaphore::new(MAX_BACKLOG_BYTES));
        let inbox = Arc::new(Inbox {
            sender: Mutex::new(Some(sender)),
            room,
            client_uid: cx.client().uid().into(),
            shared_room: cx.bus().router().backlogs(),
        });
        let start = (receiver, cx.bus().stopping().clone());
        let heard = stream::try_unfold(start, async |(mut receiver, stop)| {
            let next = tokio::select! {
                biased;
                next = receiver.recv() => next.transpose()?,
                () = stop.cancelled() => return Err(stopping()),
            };
            Ok(next.map(|(heard, _room)| (heard, (receiver, stop))))
        });
        (Self { cx: cx.detached(), owner, inbox }, ItemStream::new(heard))
    }

    /// Subscribes to `regex` until the binding is dropped. What it captures comes with `tag`.
    pub async fn subscribe(&self, tag: i64, regex: &str) -> Result<Binding> {
        let (source, max_bytes) = (regex.to_owned(), self.cx.bus().max_regex_bytes());
        let regex = tokio::task::spawn_blocking(move || Regex::within(max_bytes, &source)).await;
        let regex = regex.map_err(Error::internal)??;
        let router = self.cx.bus().router();
        let sink = Sink::Listener { inbox: self.inbox.clone(), tag };
        let subscriber = router.subscriber(regex, self.owner, sink);
        router.add(self.cx.client().uid(), subscriber.clone())?;
        let binding = Binding { cx: self.cx.clone(), subscriber };
        if let Some(link) = self.cx.bus().other_nodes() {
            link.listen(binding.wanted(), CaptureSink { inbox: self.inbox.clone(), tag }).await;
        }
        Ok(binding)
    }
}

/// One subscription of a [`Listener`], which ends when this is dropped.
#[must_use = "dropping it unsubscribes"]
pub struct Binding {
    cx: Context,
    subscriber: Arc<Subscriber>,
}

impl Binding {
    /// The regex.
    pub fn regex(&self) -> &str {
        self.subscriber.regex.source()
    }

    /// Tries `text` on this subscription alone, as a greeting to a new subscriber is.
    pub fn offer(&self, text: &str) {
        // A listener refuses nothing: it is cut off instead.
        let _ = self.subscriber.offer(text, &self.cx);
    }

    fn wanted(&self) -> Wanted {
        Wanted {
            id: self.subscriber.id,
            client_uid: self.cx.client().uid().into(),
            regex: self.regex().into(),
            owner: self.subscriber.owner.as_deref().map(Into::into),
        }
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        self.cx.bus().router().remove(self.cx.client().uid(), &self.subscriber);
        if let Some(link) = self.cx.bus().other_nodes() {
            link.unlisten(self.subscriber.id);
        }
    }
}

/// Somebody else's subscription, for a bridge to announce to senders on another bus, who do the
/// matching there. See [`Context::interests`].
#[derive(Clone)]
pub struct Interest {
    cx: Arc<Context>,
    subscriber: Arc<Subscriber>,
}

impl Interest {
    /// A number that no other subscription on this bus has, or will have.
    pub fn id(&self) -> u64 {
        self.subscriber.id
    }

    /// The regex.
    pub fn regex(&self) -> &str {
        self.subscriber.regex.source()
    }

    /// Hands over what a sender captured, cut or padded to the regex's number of groups. Fails
    /// with `overloaded` if the subscriber is a service whose queue is full.
    pub fn deliver(&self, captures: &[String]) -> Result<()> {
        if !self.subscriber.hears(&self.cx) {
            return Ok(());
        }
        let groups = captures.iter().map(String::as_str).chain(std::iter::repeat(""));
        let captures = groups.take(self.subscriber.regex.groups()).collect();
        let cx = self.cx.for_service(self.cx.service()).in_client(self.cx.client().clone());
        self.subscriber.deliver(captures, &cx).map(drop)
    }
}

impl Context {
    /// What `regex` captures of each text in this client from now on, whoever sends it. The
    /// stream ends with an error if it is read too slowly or the bus stops.
    pub async fn listen(&self, regex: &str) -> Result<ItemStream<Captures>> {
        let (listener, heard) = Listener::new(self, None);
        let binding = listener.subscribe(0, regex).await?;
        Ok(ItemStream::new(heard.map(move |heard| {
            let _while_the_stream_lives = &binding;
            heard.map(|heard| heard.captures)
        })))
    }

    /// A listener in this client, and the stream of what it hears. As it is this service's, it
    /// does not hear this service's texts. The stream ends as that of [`listen`](Self::listen).
    pub fn listener(&self) -> (Listener, ItemStream<Heard>) {
        Listener::new(self, Some(self.service()))
    }

    /// All subscriptions that would hear a text sent from here: first as they are now, and then
    /// again whenever they may have changed.
    pub fn interests(&self) -> impl Stream<Item = Vec<Interest>> + Send + use<> {
        let mut changes = self.bus().router().changes();
        changes.mark_changed();
        stream::unfold((changes, Arc::new(self.detached())), async |(mut changes, cx)| {
            changes.changed().await.ok()?;
            let router = cx.bus().router();
            let listening = router.index_of(cx.client());
            let indexes = [router.declared()].into_iter().chain(listening.as_deref());
            let hearers = indexes.flat_map(|index| index.subscribers()).filter(|s| s.hears(&cx));
            let interests = hearers.map(|s| Interest { cx: cx.clone(), subscriber: s.clone() });
            Some((interests.collect(), (changes, cx)))
        })
    }
}
