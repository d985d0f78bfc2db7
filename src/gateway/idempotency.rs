//! `Idempotency-Key`: a repeated `POST` gets the first answer and does nothing more.
//!
//! All that the call writes is held back and committed together with its answer, so after a crash
//! there is either both or neither. A failure is not kept, and the same key may try again.
//!
//! A node refuses a key that it is still working on. Two nodes may both begin, but only one can
//! commit, and the other then gives that one's answer.

use std::collections::HashSet;
use std::time::Duration;

use axum::http::HeaderMap;
use ebl_bus::{
    CallerKind, Client, Context, Entry, Error, Manifest, Output, Pattern, Reach, Result, Revision,
    Service, Versioned,
};
use ebl_store::{Deferred, Index, Kind, Record, Stored};
use futures_util::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(super) const HEADER: &str = "idempotency-key";
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);
const MAX_KEY_BYTES: usize = 255;
const MAX_ATTEMPTS: usize = 100;

pub(super) fn key(headers: &HeaderMap) -> Option<&[u8]> {
    headers.get(HEADER).map(|key| key.as_bytes())
}

/// The first answer under a key. It is kept in the caller's own client.
#[derive(Serialize, Deserialize)]
struct FirstAnswer {
    /// A digest of the caller and the key.
    id: String,
    client_uid: String,
    /// A digest of the client, the address and the input.
    question: String,
    /// What the caller could reach then, and must still.
    reach: Reach,
    /// The limits of the token then, which the present one must cover: the answer may be a key.
    limits: Vec<Pattern>,
    sealed_body: Option<String>,
    revision: Option<Revision>,
    expires_at: Timestamp,
}

impl Record for FirstAnswer {
    const KIND: Kind = Kind::new("answer").silent();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.across_clients("expiry", [format!("{:020}", self.expires_at.as_second())]);
    }
}

/// The keys of the calls that are running.
#[derive(Default)]
pub(super) struct InFlight(Mutex<HashSet<String>>);

struct Claim<'a>(&'a InFlight, String);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl InFlight {
    pub(super) async fn call_once(
        &self,
        key: &[u8],
        entry: &Entry,
        input: Map<String, Value>,
        cx: &Context,
    ) -> Result<Output> {
        if let Some(refusal) = cx.refusal(entry).await {
            return Err(refusal);
        }
        check_usable(key, entry, cx)?;
        // It changes nothing, so it can run again: each look is audited, and no secret is copied.
        if entry.address().verb() == "reveal" {
            return cx.call_json(entry.address(), input, None).await?.encode();
        }
        let vault = cx.storage()?.vault();
        let claim = self.claim(vault.digest(cx.caller().id(), key))?;
        let mut question = json!([cx.client().uid(), entry.address(), input]);
        question.sort_all_objects();
        let question = vault.digest("question", question.to_string());
        let reach = cx.reach_of(entry.permission()).await?;
        let home = cx.caller().client();

        for _ in 0..MAX_ATTEMPTS {
            let (deferred, held) = Deferred::begin(cx)?;
            let answers = held.in_client(home.clone());
            if let Some(earlier) = find_answer(&claim.1, &answers).await? {
                return replay(earlier, &question, &reach, cx);
            }
            let outcome =
                async { held.call_json(entry.address(), input.clone(), None).await?.encode() }
                    .await;
            let (body, revision) = match outcome {
                Ok(Output::Json { body, revision, .. }) => (Some(body), revision),
                Ok(_) => (None, None),
                // The handler may still be running, and half of its work is worse than none.
                Err(error) if error.kind() == ebl_bus::ErrorKind::DeadlineExceeded => {
                    return Err(error);
                }
                // It may have run into what the same call has just done on another node.
                Err(_) if find_answer(&claim.1, &cx.in_client(home.clone())).await?.is_some() => {
                    continue;
                }
                // What a failure has written, such as a count of attempts, still stands.
                Err(error) if deferred.clone().commit().await?.is_some() => return Err(error),
                Err(_) => continue,
            };
            let answer = FirstAnswer {
                id: claim.1.clone(),
                client_uid: home.uid().into(),
                question: question.clone(),
                reach: reach.clone(),
                limits: cx.caller().limits().unwrap_or(&[Pattern::ALL]).into(),
                sealed_body: body.as_ref().map(|body| vault.seal(&claim.1, body)).transpose()?,
                revision,
                expires_at: Timestamp::now() + KEPT_FOR,
            };
            answers.transact(async |tx| tx.put(&answer).await).await?;
            if let Some(committed) = deferred.commit().await? {
                return Ok(output(body, revision, committed));
            }
        }
        Err(Error::overloaded("too many others are writing the same records; try again shortly"))
    }

    fn claim(&self, id: String) -> Result<Claim<'_>> {
        if !self.0.lock().insert(id.clone()) {
            let detail = "a call with this `Idempotency-Key` is still running; ask again shortly";
            return Err(Error::conflict(detail).with_code("in_flight"));
        }
        Ok(Claim(self, id))
    }
}

async fn find_answer(id: &str, cx: &Context) -> Result<Option<Versioned<FirstAnswer>>> {
    let found = cx.records::<FirstAnswer>().find(id).await?;
    Ok(found.filter(|answer| answer.expires_at > Timestamp::now()))
}

/// Whether calls of this operation can have a key.
pub(super) fn applies_to(entry: &Entry) -> bool {
    entry.upload().is_empty() && !entry.reply().is_streamed()
}

fn check_usable(key: &[u8], entry: &Entry, cx: &Context) -> Result<()> {
    let fault = if cx.caller().kind() == CallerKind::Anonymous {
        "needs a caller who is signed in"
    } else if !applies_to(entry) {
        "cannot be used with a stream or a file"
    } else if key.is_empty() || key.len() > MAX_KEY_BYTES {
        "must have 1 to 255 bytes"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("`Idempotency-Key` {fault}")).with_code("idempotency_key_refused"))
}

fn replay(
    earlier: Versioned<FirstAnswer>,
    question: &str,
    reach: &Reach,
    cx: &Context,
) -> Result<Output> {
    if earlier.question != question {
        let detail = "this `Idempotency-Key` was used for another request; use a new one";
        return Err(Error::invalid(detail).with_code("idempotency_key_reused"));
    }
    if !reach.includes(&earlier.reach)
        || !earlier.limits.iter().all(|it| cx.caller().limits_allow(it))
    {
        return Err(Error::forbidden("you no longer hold the rights that this call was made with"));
    }
    let vault = cx.storage()?.vault();
    let body =
        earlier.sealed_body.as_ref().map(|sealed| vault.open(&earlier.id, sealed)).transpose()?;
    Ok(output(body, earlier.value.revision, earlier.revision))
}

/// What the call wrote has the revision of the commit that holds the answer.
fn output(body: Option<Vec<u8>>, revision: Option<Revision>, committed: Revision) -> Output {
    let revision = revision.map(|seen| if seen == Deferred::PENDING { committed } else { seen });
    body.map_or(Output::Empty, |body| Output::from_json(body, revision))
}

/// Deletes answers whose day is over.
pub(super) struct Sweeper;

impl Service for Sweeper {
    const CONTEXT: &str = "gateway";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.every(Duration::from_secs(600), Self::sweep);
    }
}

impl Sweeper {
    async fn sweep(&mut self, now: Timestamp, cx: &Context) -> Result<()> {
        let mut oldest_first = cx.records::<FirstAnswer>().across_clients("expiry").stream();
        while let Some(answer) =
            oldest_first.try_next().await?.filter(|answer| answer.expires_at <= now)
        {
            let home = cx.in_client(Client::new("", &*answer.client_uid));
            let answers = home.records::<FirstAnswer>().all().starting_with(&answer.id);
            answers.filter(move |answer| answer.expires_at <= now).delete_all().await?;
        }
        Ok(())
    }
}
