//! Delivers what is due, on the node that has the duty of `mail`. Each client has a worker and a few
//! connections of its own, so neither its backlog nor its slow recipients delay another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ebl_api::mail::QueuedMail;
use ebl_bus::{Address, Backoff, Client, Context, ErrorKind, FairSemaphore, Result};
use ebl_store::{Next, Record, Stored, Tx, Worker, WorkerSet};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::MailTransport;
use crate::compose::recipient;
use crate::queue::Letter;
use crate::transport::Failure;

const SENT: Address = Address::new("mail/sent/message");
const ABANDONED: Address = Address::new("mail/abandoned/message");

const AT_ONCE_FOR_A_CLIENT: usize = 4;
/// A letter whose attempt ends unrecorded, as by a crash, waits this long from that attempt's start.
const CLAIM: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// By the uids of clients.
pub(crate) type MailWorkers = WorkerSet<String>;

/// 32 in all, as Postfix allows one host 50 by default. Most are kept for each client's first, so
/// that a few clients whose mail hangs cannot hold them all.
fn connections() -> FairSemaphore {
    FairSemaphore::new(8, AT_ONCE_FOR_A_CLIENT as u32 - 1).with_reserve(24, 1)
}

pub(crate) async fn run(workers: &MailWorkers, cx: Context) -> Result<()> {
    let mut clients = Letter::by_turn(&cx).tallies(None);
    while let Some((client_uid, _)) = clients.try_next().await? {
        workers.wake(client_uid);
    }
    let connections = Arc::new(connections());
    let start = |client_uid: &String| MailWorker {
        client_uid: client_uid.clone(),
        cx: cx.clone(),
        workers: workers.clone(),
        connections: connections.clone(),
        in_hand: HashMap::new(),
    };
    workers.run(start).await
}

struct MailWorker {
    client_uid: String,
    cx: Context,
    workers: MailWorkers,
    connections: Arc<FairSemaphore>,
    /// The attempts under way, by their letters' ids.
    in_hand: HashMap<String, Attempt>,
}

/// It ends when this is dropped.
struct Attempt {
    /// Closed before the worker is woken, which is before the task counts as finished.
    running: oneshot::Sender<()>,
    _task: AbortOnDropHandle<()>,
}

impl Worker for MailWorker {
    async fn step(&mut self) -> Result<Next> {
        self.in_hand.retain(|_, attempt| !attempt.running.is_closed());
        let until_woken = Next::At(Timestamp::MAX);
        if self.in_hand.len() == AT_ONCE_FOR_A_CLIENT {
            return Ok(until_woken);
        }
        let in_hand = Vec::from_iter(self.in_hand.keys().cloned());
        let waiting = Letter::by_turn(&self.cx).is(&self.client_uid);
        let next =
            waiting.filter(move |letter| !in_hand.contains(&letter.shown.id)).first().await?;
        match next {
            None if self.in_hand.is_empty() => Ok(Next::Idle),
            None => Ok(until_woken),
            Some(letter) if letter.shown.next_attempt_at > Timestamp::now() => {
                Ok(Next::At(letter.shown.next_attempt_at))
            }
            Some(letter) => self.start(&letter).await.map(|()| Next::Now),
        }
    }
}

impl MailWorker {
    async fn start(&mut self, letter: &Letter) -> Result<()> {
        let connection = self.connections.acquire(&self.client_uid, 1).await?;
        let cx = self.cx.in_client(Client::new(&*letter.client, &*letter.client_uid));
        let Some(letter) = claim(&letter.id(), &cx).await? else { return Ok(()) };
        let (id, workers, (running, alive)) =
            (letter.id(), self.workers.clone(), oneshot::channel());
        let task = tokio::spawn(async move {
            if let Err(error) = attempt(&letter, &cx).await {
                tracing::warn!("the attempt at mail {} is not recorded: {error:#}", letter.id());
            }
            drop((connection, alive));
            workers.wake(letter.client_uid);
        });
        self.in_hand.insert(id, Attempt { running, _task: AbortOnDropHandle::new(task) });
        Ok(())
    }
}

async fn claim(id: &str, cx: &Context) -> Result<Option<Letter>> {
    let claimed = cx.transact(async |tx| {
        let Some(mut letter) = tx.find::<Letter>(id).await? else { return Ok(None) };
        letter.shown.attempts += 1;
        letter.shown.next_attempt_at = Timestamp::now() + CLAIM;
        tx.put(&letter).await.map(|()| Some(letter))
    });
    Ok(claimed.await?.value)
}

async fn attempt(letter: &Letter, cx: &Context) -> Result<()> {
    let (id, transport) = (letter.id(), MailTransport::of(cx)?);
    let outcome = send(letter, transport, cx).await;
    if let Err(Failure { reason, is_final }) = &outcome {
        let fate = if *is_final { "is given up" } else { "will be tried again" };
        let as_sent =
            recipient(&letter.shown.to).map_or(letter.shown.to.to_string(), |to| to.to_string());
        tracing::warn!("mail {id} {fate}: {}", reason.replace(&as_sent, "the recipient"));
    }
    // A store that is away for a moment must not cost the recipient a second copy.
    let mut backoff = Backoff::default();
    let is_withdrawn = loop {
        match cx.transact(|tx| settle(&id, &outcome, tx)).await {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                sleep(backoff.next_pause()).await
            }
            Err(error) if error.code() == "client_not_found" => break true,
            was_there => break !was_there?.value,
        }
    };
    if is_withdrawn {
        transport
            .folder
            .remove_if_orphaned(&letter.client_uid, letter.user_id.as_deref(), cx)
            .await?;
    }
    Ok(())
}

async fn send(letter: &Letter, transport: &MailTransport, cx: &Context) -> Result<(), Failure> {
    let QueuedMail { id, to, expires_at, .. } = &letter.shown;
    if *expires_at <= Timestamp::now() {
        return Err(Failure::new("it has expired", true));
    }
    let message = letter.words(cx).and_then(|words| words.into_message(id, &transport.from, to));
    let message = message.map_err(|error| Failure::new(format!("{error:#}"), true))?;
    transport.send(id, letter.label(), message).await
}

/// Records the outcome, and tells whether the letter was still there.
async fn settle(id: &str, outcome: &Result<(), Failure>, tx: Tx) -> Result<bool> {
    let Some(mut letter) = tx.find::<Letter>(id).await? else { return Ok(false) };
    let address = match outcome {
        Ok(()) => SENT,
        Err(failure) if failure.is_final => ABANDONED,
        Err(failure) => {
            let pause = Duration::from_secs(2_u64.saturating_pow(letter.shown.attempts));
            letter.shown.next_attempt_at = Timestamp::now() + pause.min(LONGEST_PAUSE);
            letter.shown.last_error = Some(failure.reason.clone());
            return tx.put(&letter).await.map(|()| true);
        }
    };
    tx.log(letter.event(address, tx.context()))?;
    tx.delete(&letter).await.map(|()| true)
}
