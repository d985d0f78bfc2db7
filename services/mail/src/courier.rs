//! Delivers what is due. A letter is claimed in the store before it is sent, so two couriers do
//! not both take it, and one that dies only delays it.

use std::time::Duration;

use ebl_bus::{Address, Client, Context, Result};
use ebl_store::{Record, Stored};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;

use crate::outlet::{Failure, PATIENCE};
use crate::queue::Letter;
use crate::{Bell, Outlet};

const SENT: Address = Address::new("mail/sent/message");
const ABANDONED: Address = Address::new("mail/abandoned/message");

const AT_ONCE: usize = 8;
/// Bounds the delay when the clock is set back or a ring is missed.
const LONGEST_NAP: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub(crate) async fn run(bell: Bell, cx: Context) -> Result<()> {
    cx.storage()?.on_duty(&cx, |cx| deliver(&bell, cx)).await
}

async fn deliver(bell: &Bell, cx: Context) -> Result<()> {
    loop {
        let next: Vec<_> = Letter::by_turn(&cx).stream().take(AT_ONCE).try_collect().await?;
        let now = Timestamp::now();
        let wait = |letter: &Letter| {
            Duration::try_from(letter.shown.next_attempt_at.duration_since(now)).unwrap_or_default()
        };
        let nap = next.first().map_or(LONGEST_NAP, |letter| wait(letter).min(LONGEST_NAP));
        if nap.is_zero() {
            let due = next.iter().filter(|letter| wait(letter).is_zero());
            try_join_all(due.map(|letter| attempt(letter, &cx))).await?;
        } else {
            let _ = tokio::time::timeout(nap, bell.notified()).await;
        }
    }
}

async fn attempt(letter: &Letter, cx: &Context) -> Result<()> {
    let (id, outlet) = (letter.id(), cx.bus().shared::<Outlet>()?);
    let cx = &cx.in_client(Client::new(&*letter.client, &*letter.client_uid));
    let Some(letter) = claim(&id, cx).await? else { return Ok(()) };
    let outcome = send(&letter, outlet, cx).await;
    if let Err(Failure { reason, is_final }) = &outcome {
        let fate = if *is_final { "is given up" } else { "will be tried again" };
        let reason = reason.replace(&*letter.shown.to, "the recipient");
        tracing::warn!("mail {id} {fate}: {reason}");
    }
    let settled = cx.transact(async |tx| {
        let Some(mut letter) = tx.find::<Letter>(&id).await? else { return Ok(()) };
        let address = match &outcome {
            Ok(()) => SENT,
            Err(failure) if failure.is_final => ABANDONED,
            Err(failure) => {
                let pause = Duration::from_secs(2_u64.saturating_pow(letter.shown.attempts));
                letter.shown.next_attempt_at = Timestamp::now() + pause.min(LONGEST_PAUSE);
                letter.shown.last_error = Some(failure.reason.clone());
                return tx.put(&letter).await;
            }
        };
        tx.log(letter.event(address, cx))?;
        tx.delete(&letter).await
    });
    settled.await.map(drop)
}

async fn claim(id: &str, cx: &Context) -> Result<Option<Letter>> {
    let claimed = cx.transact(async |tx| match tx.find::<Letter>(id).await? {
        Some(mut letter) if letter.shown.next_attempt_at <= Timestamp::now() => {
            letter.shown.attempts += 1;
            letter.shown.next_attempt_at = Timestamp::now() + PATIENCE + Duration::from_secs(5);
            tx.put(&letter).await?;
            Ok(Some(letter))
        }
        _ => Ok(None),
    });
    Ok(claimed.await?.value)
}

async fn send(letter: &Letter, outlet: &Outlet, cx: &Context) -> Result<(), Failure> {
    let (id, for_good) = (&letter.shown.id, |reason: String| Failure { reason, is_final: true });
    if letter.shown.expires_at <= Timestamp::now() {
        return Err(for_good("it has expired".into()));
    }
    let message =
        letter.words(cx).and_then(|it| it.into_message(id, &outlet.from, &letter.shown.to));
    outlet.deliver(id, message.map_err(|error| for_good(format!("{error:#}")))?).await
}
