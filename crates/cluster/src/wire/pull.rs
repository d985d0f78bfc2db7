//! Streams between nodes. The reader asks for each chunk, and asks again only when it has one.

use std::time::Duration;

use async_nats::Subscriber;
use bytes::Bytes;
use ebl_bus::remote::{Chunks, Fault};
use ebl_bus::{Error, Result};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{BEAT, Wire, from_json, garbled, lost, tagged, to_json};

/// The first byte of the reply to a pull. `MORE` may come without any bytes, as a sign of life.
const MORE: u8 = b'+';
const LAST: u8 = b'.';
const FAILED: u8 = b'!';

/// A stream that another node can pull, until this is dropped.
pub(crate) struct Offer {
    subject: String,
    task: AbortOnDropHandle<Option<()>>,
}

impl Offer {
    pub(crate) fn subject(&self) -> &str {
        &self.subject
    }

    /// Leaves it to its reader to end it, and returns its subject.
    pub(crate) fn detach(self) -> String {
        self.task.detach();
        self.subject
    }
}

impl Wire {
    /// The stream is dropped when its reader goes, or asks for nothing within `idle_timeout`.
    pub(crate) async fn offer(&self, chunks: Chunks, idle_timeout: Duration) -> Result<Offer> {
        let subject = self.client.new_inbox();
        let pulls = self.client.subscribe(subject.clone()).await.map_err(Error::internal)?;
        let task = self.spawn(self.clone().feed(Source::new(chunks), pulls, idle_timeout));
        Ok(Offer { subject, task: AbortOnDropHandle::new(task) })
    }

    async fn feed(self, mut source: Source, mut pulls: Subscriber, idle_timeout: Duration) {
        // A message that wants no reply says that the reader has gone.
        while let Ok(Some(pull)) = timeout(idle_timeout, pulls.next()).await
            && let Some(reader) = pull.reply
        {
            let reply = source.next_reply(self.room()).await;
            let has_more = reply[0] == MORE;
            if self.client.publish(reader, reply).await.is_err() || !has_more {
                return;
            }
        }
    }

    /// What is offered at `subject`. If the offer goes before its end, an error says so.
    pub(crate) fn pull(&self, subject: String) -> Chunks {
        let reader = Reader { wire: self.clone(), subject, is_done: false };
        stream::try_unfold(reader, async |mut reader| {
            Ok(reader.next_chunk().await?.map(|chunk| (chunk, reader)))
        })
        .boxed()
    }
}

struct Source {
    chunks: Chunks,
    /// What the last reply had no room for.
    rest: Bytes,
    /// Follows the bytes that came before it.
    failure: Option<Error>,
}

impl Source {
    fn new(chunks: Chunks) -> Self {
        Self { chunks, rest: Bytes::new(), failure: None }
    }

    /// Waits a beat at most for some bytes, and adds those that are ready too.
    async fn next_reply(&mut self, room: usize) -> Bytes {
        let mut reply = vec![MORE];
        while reply.len() <= room && self.failure.is_none() {
            if self.rest.is_empty() {
                let next = match reply.len() {
                    1 => timeout(BEAT, self.chunks.next()).await.ok(),
                    _ => self.chunks.next().now_or_never(),
                };
                match next {
                    Some(Some(Ok(chunk))) if !chunk.is_empty() => self.rest = chunk,
                    Some(Some(Err(error))) => self.failure = Some(error),
                    Some(None) => return tagged(LAST, &reply[1..]),
                    Some(Some(Ok(_))) | None => break,
                }
            }
            let fitting = self.rest.len().min(room + 1 - reply.len());
            reply.extend_from_slice(&self.rest.split_to(fitting));
        }
        let Some(error) = self.failure.take_if(|_| reply.len() == 1) else { return reply.into() };
        if error.kind() == ebl_bus::ErrorKind::Internal {
            tracing::error!("a stream to another node failed: {error:#}");
        }
        tagged(FAILED, &to_json(&Fault::from(error)).unwrap_or_default())
    }
}

struct Reader {
    wire: Wire,
    subject: String,
    is_done: bool,
}

impl Reader {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        while !self.is_done {
            let reply = self.wire.request(self.subject.clone(), Bytes::new()).await?;
            let reply = reply.ok_or_else(lost)?;
            self.is_done = reply.first() != Some(&MORE);
            match &reply[..] {
                [MORE | LAST] => {}
                [MORE | LAST, ..] => return Ok(Some(reply.slice(1..))),
                [FAILED, fault @ ..] => return Err(from_json::<Fault>(fault)?.into()),
                _ => return Err(garbled()),
            }
        }
        Ok(None)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if !self.is_done {
            // If this cannot be sent at once, the offer times out.
            let subject = std::mem::take(&mut self.subject);
            let _ = self.wire.client.publish(subject, Bytes::new()).now_or_never();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn replies(chunks: Vec<Result<&'static str>>, room: usize) -> Vec<Bytes> {
        let chunks = stream::iter(chunks).map(|chunk| chunk.map(Bytes::from));
        let (mut source, mut replies) = (Source::new(chunks.boxed()), Vec::<Bytes>::new());
        while replies.last().is_none_or(|last| last[0] == MORE) {
            replies.push(source.next_reply(room).await);
        }
        replies
    }

    #[tokio::test]
    async fn chunks_are_split_and_joined_to_fit() {
        let chunks = vec![Ok("a"), Ok("bcdefgh"), Ok(""), Ok("i"), Ok("j")];
        assert_eq!(replies(chunks, 3).await, ["+abc", "+def", "+gh", ".ij"]);
    }

    #[tokio::test]
    async fn an_error_follows_the_bytes_before_it() {
        let replies = replies(vec![Ok("ab"), Err(Error::conflict("no")), Ok("c")], 99).await;
        assert_eq!(replies, ["+ab", r#"!{"kind":"conflict","code":"conflict","detail":"no"}"#]);
    }
}
