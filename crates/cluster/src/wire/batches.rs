//! Questions that wait at the same moment share a NATS message, and so do their answers.
//!
//! A message costs more than the small call that it carries. None waits for company, and an answer
//! does not wait for the others of its questions' message.
//!
//! A message is a row of frames: the question's place in its message, the length, both in four
//! big-endian bytes, and the bytes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_nats::{Client, StatusCode, Subject, Subscriber};
use bytes::{Buf, BufMut, Bytes};
use ebl_bus::{Error, Result};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{SILENCE, garbled, lost, room};

/// What a frame takes besides its bytes.
pub(super) const FRAME_HEAD: usize = 8;
const MAX_WAITING: usize = 1024;

/// Takes `None` if nobody serves the subject.
type Asker = oneshot::Sender<Option<Bytes>>;

/// The askers of each message by their places, with its number and when it was sent.
type Unanswered = Arc<Mutex<BTreeMap<u64, (Instant, HashMap<u32, Asker>)>>>;

enum Outgoing {
    Question(String, Bytes, Asker),
    Answer(Subject, u32, Bytes),
    /// It is dropped when all before it has gone to the NATS client.
    Mark(oneshot::Sender<()>),
}

pub(super) struct Batches {
    outbox: mpsc::Sender<Outgoing>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Batches {
    pub(super) async fn start(client: &Client) -> Result<Self> {
        let (inbox, unanswered) = (client.new_inbox(), Unanswered::default());
        let answers = client.subscribe(format!("{inbox}.*")).await.map_err(Error::internal)?;
        let (outbox, waiting) = mpsc::channel(MAX_WAITING);
        let receiving = tokio::spawn(receive(answers, unanswered.clone()));
        let sender = Sender { client: client.clone(), inbox, unanswered, sent: 0 };
        let tasks = [receiving, tokio::spawn(sender.run(waiting))];
        Ok(Self { outbox, _tasks: tasks.map(AbortOnDropHandle::new) })
    }

    /// `None` if nobody serves `subject`.
    pub(super) async fn ask(&self, subject: String, question: Bytes) -> Result<Option<Bytes>> {
        let (asker, answer) = oneshot::channel();
        self.outbox.send(Outgoing::Question(subject, question, asker)).await.map_err(|_| lost())?;
        answer.await.map_err(|_| lost())
    }

    pub(super) async fn answer(&self, to: Subject, place: u32, answer: Bytes) -> Result<()> {
        self.outbox.send(Outgoing::Answer(to, place, answer)).await.map_err(|_| lost())
    }

    /// Returns when the NATS client has all that was sent so far.
    pub(super) async fn flush(&self) {
        let (mark, passed) = oneshot::channel();
        let _ = self.outbox.send(Outgoing::Mark(mark)).await;
        let _ = passed.await;
    }
}

struct Sender {
    client: Client,
    inbox: String,
    unanswered: Unanswered,
    sent: u64,
}

/// A message that is being filled. It has askers if it has questions.
#[derive(Default)]
struct Draft {
    frames: Vec<u8>,
    askers: HashMap<u32, Asker>,
}

impl Sender {
    async fn run(mut self, mut waiting: mpsc::Receiver<Outgoing>) {
        while let Some(first) = waiting.recv().await {
            // Tasks that are ready to run may have more.
            tokio::task::yield_now().await;
            let more = std::iter::from_fn(|| waiting.try_recv().ok()).take(MAX_WAITING);
            self.send_all(Vec::from_iter([first].into_iter().chain(more))).await;
        }
    }

    async fn send_all(&mut self, all: Vec<Outgoing>) {
        let (mut drafts, mut marks) = (BTreeMap::<Subject, Draft>::new(), Vec::new());
        let room = room(&self.client);
        for outgoing in all {
            let (subject, place, bytes, asker) = match outgoing {
                Outgoing::Question(.., asker) if asker.is_closed() => continue,
                Outgoing::Question(to, bytes, asker) => (to.into(), None, bytes, Some(asker)),
                Outgoing::Answer(to, place, bytes) => (to, Some(place), bytes, None),
                Outgoing::Mark(mark) => {
                    marks.push(mark);
                    continue;
                }
            };
            let draft = drafts.entry(subject.clone()).or_default();
            if !draft.frames.is_empty() && draft.frames.len() + FRAME_HEAD + bytes.len() > room {
                self.send(subject, std::mem::take(draft)).await;
            }
            let place = place.unwrap_or(draft.askers.len() as u32);
            put_frame(&mut draft.frames, place, &bytes);
            draft.askers.extend(asker.map(|asker| (place, asker)));
        }
        for (subject, draft) in drafts {
            self.send(subject, draft).await;
        }
    }

    async fn send(&mut self, subject: Subject, Draft { frames, askers }: Draft) {
        let sent = if askers.is_empty() {
            self.client.publish(subject, frames.into()).await
        } else {
            self.sent += 1;
            self.await_answers(askers);
            let reply = format!("{}.{}", self.inbox, self.sent);
            let sent = self.client.publish_with_reply(subject, reply, frames.into()).await;
            sent.inspect_err(|_| drop(self.unanswered.lock().remove(&self.sent)))
        };
        if let Err(error) = sent {
            tracing::warn!("a message to another node is lost: {error}");
        }
    }

    /// Also forgets those that have given up.
    fn await_answers(&self, askers: HashMap<u32, Asker>) {
        let (mut unanswered, now) = (self.unanswered.lock(), Instant::now());
        while unanswered.first_key_value().is_some_and(|(_, (sent, _))| now - *sent > SILENCE) {
            unanswered.pop_first();
        }
        unanswered.insert(self.sent, (now, askers));
    }
}

async fn receive(mut answers: Subscriber, unanswered: Unanswered) {
    while let Some(message) = answers.next().await {
        let number = message.subject.rsplit('.').next().and_then(|number| number.parse().ok());
        let mut unanswered = unanswered.lock();
        let Some((number, (_, askers))) = number.zip(number.and_then(|it| unanswered.get_mut(&it)))
        else {
            continue;
        };
        if message.status == Some(StatusCode::NO_RESPONDERS) {
            askers.drain().for_each(|(_, asker)| drop(asker.send(None)));
        }
        for (place, answer) in frames(message.payload).unwrap_or_default() {
            askers.remove(&place).map(|asker| asker.send(Some(answer)));
        }
        if askers.is_empty() {
            unanswered.remove(&number);
        }
    }
}

fn put_frame(message: &mut Vec<u8>, place: u32, bytes: &[u8]) {
    message.put_u32(place);
    message.put_u32(bytes.len() as u32);
    message.put_slice(bytes);
}

/// Each frame's place and bytes.
pub(super) fn frames(mut message: Bytes) -> Result<Vec<(u32, Bytes)>> {
    let mut frames = Vec::new();
    while message.has_remaining() {
        let head = message.try_get_u32().ok().zip(message.try_get_u32().ok());
        let head = head.filter(|(_, length)| *length as usize <= message.len());
        let (place, length) = head.ok_or_else(garbled)?;
        frames.push((place, message.split_to(length as usize)));
    }
    Ok(frames)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_read_as_they_were_put_and_a_cut_one_is_refused() {
        let mut message = Vec::new();
        put_frame(&mut message, 7, b"");
        put_frame(&mut message, 2, b"answer");
        let whole = Bytes::from(message);
        assert_eq!(frames(whole.clone()).unwrap(), [(7, Bytes::new()), (2, "answer".into())]);
        for cut in (1..whole.len()).filter(|cut| *cut != FRAME_HEAD) {
            assert!(frames(whole.slice(..cut)).is_err(), "{cut}");
        }
    }
}
