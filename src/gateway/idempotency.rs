//! `Idempotency-Key`: a repeated `POST` gets the first answer and does nothing more.
//!
//! After a failure the same key may try again. A node refuses a key that it is still working on.

use std::collections::HashSet;

use axum::http::HeaderMap;
use ebl_bus::{
    AllowedResources, CallerKind, Context, Entry, Error, Output, Pattern, Result, Revision,
    Versioned,
};
use ebl_store::{Deferred, Stored};
use jiff::SignedDuration;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::once::{Content, Once, Outcome};

pub(super) const HEADER: &str = "idempotency-key";
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);
const MAX_KEY_BYTES: usize = 255;

pub(super) fn key(headers: &HeaderMap) -> Option<&[u8]> {
    headers.get(HEADER).map(|key| key.as_bytes())
}

/// The first answer under a key. It is kept in the caller's own client.
#[derive(Serialize, Deserialize)]
struct FirstAnswer {
    /// A digest of the client, the address and the input. A password in that could be guessed
    /// with a server key that was replaced, so it is sealed too.
    sealed_question: String,
    /// What the caller could reach then, and must still.
    #[serde(rename = "reach")]
    allowed: AllowedResources,
    /// The limits of the token then, which the present one must cover: the answer may be a key.
    limits: Vec<Pattern>,
    sealed_body: Option<String>,
    revision: Option<Revision>,
    #[serde(skip)]
    subjects: Vec<String>,
}

impl Content for FirstAnswer {
    fn subjects(&self) -> Vec<String> {
        self.subjects.clone()
    }
}

/// Whose details an answer may show: the caller's, the client's, and those of whom it names.
fn subjects(body: Option<&[u8]>, cx: &Context) -> Vec<String> {
    #[derive(Default, Deserialize)]
    struct Named {
        id: Option<String>,
        user_id: Option<String>,
    }
    let named: Named = body.and_then(|body| serde_json::from_slice(body).ok()).unwrap_or_default();
    let named =
        [named.id, named.user_id].into_iter().flatten().filter(|id| id.len() <= MAX_KEY_BYTES);
    named.chain([cx.caller().id().into(), cx.client().uid().into()]).collect()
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
        // Whoever acts as a user must not be given the answers that the user got.
        let helper = cx.caller().acted_by().map_or("", |helper| &helper.id);
        let claim = self.claim(vault.digest(&[cx.caller().id(), helper].concat(), key))?;
        let mut question = json!([cx.client().uid(), entry.address(), input]);
        question.sort_all_objects();
        let question = vault.digest("question", question.to_string());
        let allowed = cx.allowed_for(entry.permission()).await?;

        let (id, input, question, allowed) = (&*claim.1, &input, &question, &allowed);
        let call = |held: Context| async move {
            let answer = held.call_json(entry.address(), input.clone(), None).await?;
            let (body, revision) = match answer.encode()? {
                Output::Json { body, revision, .. } => (Some(body), revision),
                _ => (None, None),
            };
            let answer = FirstAnswer {
                sealed_question: vault.seal(id, question.as_bytes())?,
                allowed: allowed.clone(),
                limits: cx.caller().limits().unwrap_or(&[Pattern::ALL]).into(),
                sealed_body: body.as_ref().map(|body| vault.seal(id, body)).transpose()?,
                revision,
                subjects: subjects(body.as_deref(), cx),
            };
            Ok(((body, revision), Some(answer)))
        };
        let is_personal = cx.caller().kind() == CallerKind::User && allowed.is_none();
        let owner = is_personal.then(|| cx.caller().id());
        let once = Once { id, home: cx.caller().client(), kept_for: KEPT_FOR, owner };
        match once.run(cx, call).await? {
            Outcome::First((body, revision), committed) => Ok(output(body, revision, committed)),
            Outcome::Repeat(earlier) => replay(id, earlier, question, allowed, cx),
        }
    }

    fn claim(&self, id: String) -> Result<Claim<'_>> {
        if !self.0.lock().insert(id.clone()) {
            let detail = "a call with this `Idempotency-Key` is still running; ask again shortly";
            return Err(Error::conflict(detail).with_code("in_flight"));
        }
        Ok(Claim(self, id))
    }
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
    id: &str,
    earlier: Versioned<FirstAnswer>,
    question: &str,
    allowed: &AllowedResources,
    cx: &Context,
) -> Result<Output> {
    let vault = cx.storage()?.vault();
    if vault.open(id, &earlier.sealed_question)? != question.as_bytes() {
        let detail = "this `Idempotency-Key` was used for another request; use a new one";
        return Err(Error::invalid(detail).with_code("idempotency_key_reused"));
    }
    if !allowed.includes(&earlier.allowed)
        || !earlier.limits.iter().all(|it| cx.caller().limits_allow(it))
    {
        return Err(Error::forbidden("you no longer hold the rights that this call was made with"));
    }
    let body = earlier.sealed_body.as_ref().map(|sealed| vault.open(id, sealed)).transpose()?;
    Ok(output(body, earlier.value.revision, earlier.revision))
}

/// What the call wrote has the revision of the commit that holds the answer.
fn output(body: Option<Vec<u8>>, revision: Option<Revision>, committed: Revision) -> Output {
    let revision = revision.map(|seen| if seen == Deferred::PENDING { committed } else { seen });
    body.map_or(Output::Empty, |body| Output::from_json(body, revision))
}
