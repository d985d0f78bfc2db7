//! A form that is sent again, by a double click or a reload, gets the answer of its first time.
//!
//! A browser drops the first answer when it sends the second copy, so without this a link or a
//! code would be used up with nothing shown for it.

use ebl_bus::{Context, Error, Result};
use ebl_store::Stored;
use jiff::SignedDuration;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::visit::Visit;
use crate::gateway::oidc::parameters::Parameters;
use crate::gateway::once::{Content, Once, Outcome};

const KEPT_FOR: SignedDuration = SignedDuration::from_mins(10);

/// It may hold a session and recovery codes.
#[derive(Serialize, Deserialize)]
struct SealedReply {
    sealed_reply: String,
}

impl Content for SealedReply {}

pub(super) struct Submitted<T> {
    pub(super) reply: T,
    pub(super) is_repeat: bool,
}

impl Visit {
    /// The reply of `work`, or the one that was kept when this browser sent this very `form`.
    ///
    /// Each showing of a page has its own `csrf` field, so filling a form in anew is no repeat.
    pub(super) async fn submit_once<
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    >(
        &self,
        form: &Parameters,
        is_worth_keeping: fn(&T) -> bool,
        work: impl Fn(Context) -> F,
    ) -> Result<Submitted<T>> {
        let vault = self.cx.storage()?.vault();
        let submission = json!([self.path, self.query.to_query(), form.to_query()]).to_string();
        let (id, work) = (&*vault.digest("submission", submission), &work);
        let seal = |reply: &T| -> Result<_> {
            Ok(SealedReply { sealed_reply: vault.seal(id, json!(reply).to_string().as_bytes())? })
        };
        let work_and_seal = |held| async move {
            let reply = work(held).await?;
            let sealed = is_worth_keeping(&reply).then(|| seal(&reply)).transpose()?;
            Ok((reply, sealed))
        };
        let once = Once { id, home: self.cx.client(), kept_for: KEPT_FOR, owner: None };
        Ok(match once.run(&self.cx, work_and_seal).await? {
            Outcome::First(reply, _) => Submitted { reply, is_repeat: false },
            Outcome::Repeat(kept) => {
                let reply = serde_json::from_slice(&vault.open(id, &kept.sealed_reply)?);
                Submitted { reply: reply.map_err(Error::internal)?, is_repeat: true }
            }
        })
    }
}
