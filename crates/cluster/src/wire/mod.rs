//! Questions and answers between nodes, of any size and duration, on core NATS.
//!
//! Every question gets a reply within a [`BEAT`]. What is too large for one
//! message, or not ready by then, is [offered](Wire::offer) and pulled. So a sender never outruns
//! its reader, and a lost message or a dead node shows as [`SILENCE`], never as a gap.

mod batches;
mod connect;
mod pull;

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::{Client, Message, RequestErrorKind, Subject};
use bytes::Bytes;
use ebl_bus::{Bus, Error, Result};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
pub(crate) use pull::Offer;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::batches::{Batches, FRAME_HEAD};

/// How long a node takes at most to reply, if only to say that it is still at work.
pub(crate) const BEAT: Duration = Duration::from_secs(2);
/// After so long without a reply, the other side is taken to be gone.
pub(crate) const SILENCE: Duration = Duration::from_secs(8);
/// How long the last replies have when the node stops.
const LAST_WORDS: Duration = Duration::from_secs(5);

/// The first byte of a question or answer: the rest is all of it, or the subject to pull it from.
const WHOLE: u8 = b'=';
const OFFERED: u8 = b'>';

/// Works out an answer.
type Work = BoxFuture<'static, Result<Vec<u8>>>;

/// A node's connection to the others. Clones share it.
#[derive(Clone)]
pub(crate) struct Wire(Arc<Connection>);

impl Deref for Wire {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

/// Behind one count, as each call clones the wire several times and a token's clone takes a lock.
pub(crate) struct Connection {
    pub(crate) client: Client,
    root: String,
    batches: Batches,
    tasks: TaskTracker,
    /// Cancelled when the bus begins to stop.
    leaving: CancellationToken,
    closed: CancellationToken,
}

impl Wire {
    pub(crate) async fn connect(urls: &str, authority: Option<&Path>, name: &str) -> Result<Self> {
        let root = format!("ebl.nodes.{name}");
        let client = connect::connect(urls, authority, format!("{root}.inbox")).await?;
        Ok(Self(Arc::new(Connection {
            batches: Batches::start(&client).await?,
            client,
            root,
            tasks: TaskTracker::new(),
            leaving: CancellationToken::new(),
            closed: CancellationToken::new(),
        })))
    }

    /// The whole subject for a topic of this cluster.
    pub(crate) fn subject(&self, topic: &str) -> String {
        format!("{}.{topic}", self.root)
    }

    /// The client would keep what it is given meanwhile, and send it long after its deadline.
    pub(crate) fn check(&self) -> Result<()> {
        match self.client.connection_state() {
            State::Connected => Ok(()),
            _ => Err(Error::unavailable("NATS is away; try again shortly").with_code("nats_away")),
        }
    }

    pub(crate) fn leave_with(&self, bus: &Bus) {
        let on_stop = self.leaving.clone().drop_guard();
        bus.spawn_until_stop(async move {
            let _on_stop = on_stop;
            std::future::pending().await
        });
    }

    pub(crate) fn leaving(&self) -> &CancellationToken {
        &self.leaving
    }

    /// Runs work that [`close`](Self::close) waits for.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        self.tasks.spawn(self.closed.clone().run_until_cancelled_owned(work))
    }

    pub(crate) async fn close(&self) {
        self.tasks.close();
        let last_words = async {
            self.tasks.wait().await;
            self.batches.flush().await;
            self.client.flush().await
        };
        if self.check().is_ok() && timeout(LAST_WORDS, last_words).await.is_err() {
            tracing::warn!("some replies to other nodes were cut short");
        }
        self.closed.cancel();
    }

    /// The answer of one node that serves `topic`. `None` if none does, so that nothing was done.
    pub(crate) async fn ask(&self, topic: &str, question: Vec<u8>) -> Result<Option<Bytes>> {
        let (question, _while_it_is_pulled) = self.pack(question).await?;
        self.check()?;
        let asking = self.batches.ask(self.subject(topic), question);
        match timeout(SILENCE, asking).await.map_err(|_| lost())?? {
            Some(answer) => self.unpack(answer).await.map(Some),
            None => Ok(None),
        }
    }

    /// Answers questions on `topic`, in turns with the other nodes that do, until the bus stops.
    pub(crate) async fn serve<F>(
        &self,
        topic: &str,
        answer: impl Fn(Bytes) -> F + Send + Sync + 'static,
    ) -> Result<()>
    where
        F: Future<Output = Result<Vec<u8>>> + Send + 'static,
    {
        let (wire, answer) = (self.clone(), Arc::new(answer));
        self.share(
            self.subject(topic),
            self.leaving.clone(),
            move |Message { reply, payload, .. }| {
                let questions = batches::frames(payload).map(|questions| {
                    for (place, question) in questions {
                        let (inner, answer) = (wire.clone(), answer.clone());
                        let work = async move { answer(inner.unpack(question).await?).await };
                        wire.spawn(wire.clone().reply(reply.clone(), place, work.boxed()));
                    }
                });
                std::future::ready(questions)
            },
        )
        .await
    }

    async fn reply(self, to: Option<Subject>, place: u32, work: Work) {
        let replying = async {
            let answer = self.promise(work).await?;
            let Some(to) = to else { return Ok(()) };
            self.batches.answer(to, place, answer).await
        };
        if let Err(error) = replying.await {
            tracing::warn!("a message on NATS got no reply: {error:#}");
        }
    }

    /// Handles this node's share of the messages on `subject`, each on a task of its own, until
    /// `until` is cancelled.
    pub(crate) async fn share<F>(
        &self,
        subject: String,
        until: CancellationToken,
        handle: impl Fn(Message) -> F + Send + 'static,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let subscribing = self.client.queue_subscribe(subject, "nodes".into());
        let (mut messages, wire) = (subscribing.await.map_err(Error::internal)?, self.clone());
        self.spawn(async move {
            let mut is_draining = false;
            loop {
                tokio::select! {
                    () = until.cancelled(), if !is_draining => {
                        // Those that are on their way are still owed a reply.
                        is_draining = true;
                        let _ = messages.drain().await;
                    }
                    message = messages.next() => {
                        let Some(message) = message else { return };
                        let handling = handle(message);
                        wire.spawn(async {
                            if let Err(error) = handling.await {
                                tracing::warn!("a message on NATS got no reply: {error:#}");
                            }
                        });
                    }
                }
            }
        });
        Ok(())
    }

    /// The packed result of `work`, or after a beat, where to pull it from.
    async fn promise(&self, mut work: Work) -> Result<Bytes> {
        let answer = match timeout(BEAT, &mut work).await {
            Ok(Ok(answer)) => {
                let (answer, offer) = self.pack(answer).await?;
                offer.map(Offer::detach);
                return Ok(answer);
            }
            Ok(Err(error)) => stream::iter([Err(error)]).boxed(),
            Err(_) => {
                let work = self.spawn(work);
                let done = async { work.await.ok().flatten().ok_or_else(lost)?.map(Bytes::from) };
                stream::once(done).boxed()
            }
        };
        Ok(tagged(OFFERED, self.offer(answer, SILENCE).boxed().await?.detach().as_bytes()))
    }

    async fn pack(&self, bytes: Vec<u8>) -> Result<(Bytes, Option<Offer>)> {
        if bytes.len() + FRAME_HEAD <= self.room() {
            return Ok((tagged(WHOLE, &bytes), None));
        }
        let offer = self.offer(stream::iter([Ok(bytes.into())]).boxed(), SILENCE).boxed().await?;
        Ok((tagged(OFFERED, offer.subject().as_bytes()), Some(offer)))
    }

    async fn unpack(&self, packed: Bytes) -> Result<Bytes> {
        match &packed[..] {
            [WHOLE, ..] => Ok(packed.slice(1..)),
            [OFFERED, subject @ ..] => {
                let chunks = self.pull(String::from_utf8_lossy(subject).into());
                Ok(chunks.try_collect::<Vec<_>>().await?.concat().into())
            }
            _ => Err(garbled()),
        }
    }

    /// How many bytes fit behind a tag.
    fn room(&self) -> usize {
        room(&self.client) - 1
    }

    async fn request(&self, subject: String, payload: Bytes) -> Result<Option<Bytes>> {
        self.check()?;
        match timeout(SILENCE, self.client.request(subject, payload)).await.map_err(|_| lost())? {
            Ok(reply) => Ok(Some(reply.payload)),
            Err(error) if error.kind() == RequestErrorKind::NoResponders => Ok(None),
            Err(error) => Err(lost().caused_by(error)),
        }
    }
}

/// The bytes of a message. Larger ones would hold up others on the connection.
fn room(client: &Client) -> usize {
    client.max_payload().clamp(2, 256 << 10)
}

fn tagged(tag: u8, bytes: &[u8]) -> Bytes {
    [&[tag], bytes].concat().into()
}

fn lost() -> Error {
    Error::unavailable("another node stopped answering; the work may or may not have been done")
        .with_code("node_lost")
}

pub(crate) fn garbled() -> Error {
    Error::internal("another node sent what this one cannot read; is it of another release?")
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(Error::internal)
}

pub(crate) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(Error::internal)
}
