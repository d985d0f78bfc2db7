//! One try at a letter. Each client has a lane and a few connections of its own, so neither its
//! backlog nor its slow recipients delay another.

use std::time::Duration;

use ebl_api::mail::QueuedMail;
use ebl_bus::{Address, Backoff, Context, ErrorKind, FairSemaphore, Result};
use ebl_store::{Queued, Record, Stored, Tx};
use jiff::Timestamp;
use tokio::time::sleep;

use crate::MailTransport;
use crate::compose::recipient;
use crate::queue::Letter;
use crate::transport::Failure;

const SENT: Address = Address::new("mail/sent/message");
const ABANDONED: Address = Address::new("mail/abandoned/message");

/// A letter whose attempt ends unrecorded, as by a crash, waits this long from that attempt's start.
const CLAIM: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

impl Queued for Letter {
    const CONCURRENCY: usize = 4;

    /// 32 connections in all, as Postfix allows one host 50 by default. Most are kept for each
    /// client's first, so that a few clients whose mail hangs cannot hold them all.
    fn limit() -> Option<FairSemaphore> {
        Some(FairSemaphore::new(8, Self::CONCURRENCY as u32 - 1).with_reserve(24, 1))
    }

    async fn claim(self, cx: &Context) -> Result<Option<Self>> {
        let id = &self.id();
        let claimed = cx.transact(|tx| async move {
            let Some(mut letter) = tx.find::<Self>(id).await? else { return Ok(None) };
            letter.shown.attempts += 1;
            letter.shown.next_attempt_at = Timestamp::now() + CLAIM;
            tx.put(&letter).await.map(|()| Some(letter))
        });
        Ok(claimed.await?.value)
    }

    async fn run(self, cx: &Context) -> Result<()> {
        attempt(&self, cx).await
    }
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
