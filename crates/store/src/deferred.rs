//! Commits that are held back to be made as one, also across nodes.

use std::sync::Arc;

use data_encoding::BASE64;
use ebl_bus::{Context, Error, Operation, Receivable, Result, Revision};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use crate::keys::Key;
use crate::kv::{Commit, Staged, Store};
use crate::quota::Charges;
use crate::{Storage, Tx};

/// Holds back all that some calls commit, in whichever services, to make one commit of it.
#[derive(Clone)]
pub struct Deferred {
    pub(crate) staged: Arc<Staged>,
    pub(crate) view: Arc<dyn Store>,
}

impl Deferred {
    /// The revision that records seem to have until [`commit`](Self::commit) gives the real one.
    pub const PENDING: Revision = Staged::PENDING;

    /// Returns a context whose calls and transactions are held back.
    pub fn begin(cx: &Context) -> Result<(Self, Context)> {
        Ok(Self::over(Storage::store_for(cx)?.clone(), cx))
    }

    fn over(base: Arc<dyn Store>, cx: &Context) -> (Self, Context) {
        let staged = Arc::new(Staged::over(base));
        let deferred = Self { view: staged.clone(), staged };
        (deferred.clone(), cx.with_baggage(deferred))
    }

    /// Whether it holds writes, and only such as no quota refuses.
    pub fn is_exempt_from_quota(&self) -> bool {
        let pending = self.staged.pending();
        !pending.changes_nothing() && !pending.charges.is_limited
    }

    /// Returns `None`, having written nothing, if a record that the calls read has changed since.
    pub async fn commit(self) -> Result<Option<Revision>> {
        self.staged.finish().await
    }
}

impl Tx {
    /// Calls a service as part of this transaction. The service sees what has been written so far,
    /// and what it writes is committed with the rest, once, or not at all. A call that fails leaves
    /// nothing, and revisions in the reply are not the final ones.
    pub async fn call<O: Operation<Reply: Receivable>>(&self, operation: O) -> Result<O::Reply> {
        let (writes, cx) = Deferred::over(self.staged.clone(), self.context());
        let reply = cx.call(operation).await?;
        // Not `commit`, which would drop the checks of a call that has only read on another node.
        let commit = std::mem::take(&mut *writes.staged.pending());
        self.staged.commit(commit).await?;
        Ok(reply)
    }
}

/// Part of a commit that is held back, with its values in base64. For `ebl-cluster` alone.
#[derive(Serialize, Deserialize)]
pub struct HeldBack {
    checks: Vec<(Key, Option<Revision>)>,
    writes: Vec<(Key, Option<String>)>,
    events: Vec<Vec<(Key, String)>>,
    charges: Charges,
}

impl HeldBack {
    /// What a call from `cx` must see, if its commits are held back.
    pub fn writes_of(cx: &Context) -> Option<Self> {
        let writes = cx.baggage::<Deferred>()?.staged.held_back(&Key::default());
        Some(Self::of(Commit { writes, ..Commit::default() }))
    }

    /// Returns a context that sees these writes, and whose own are held back apart from them.
    pub fn resume(self, cx: &Context) -> Result<(Deferred, Context)> {
        let (_, cx) = Deferred::begin(cx)?;
        self.add_to(&cx)?;
        Deferred::begin(&cx)
    }

    /// Makes this part of the commit that `cx` holds back.
    pub fn add_to(self, cx: &Context) -> Result<()> {
        let astray = || Error::internal("writes were held back for a call that holds none");
        let deferred = cx.baggage::<Deferred>().ok_or_else(astray)?;
        // What is held back never waits.
        deferred.staged.commit(self.into_commit()?).now_or_never().ok_or_else(astray)?.map(drop)
    }

    fn of(commit: Commit) -> Self {
        let text = |value: Arc<[u8]>| BASE64.encode(&value);
        let cells =
            |event: Vec<_>| event.into_iter().map(|(key, value)| (key, text(value))).collect();
        Self {
            checks: commit.checks.into_iter().collect(),
            writes: commit.writes.into_iter().map(|(key, value)| (key, value.map(text))).collect(),
            events: commit.events.into_iter().map(cells).collect(),
            charges: commit.charges,
        }
    }

    fn into_commit(self) -> Result<Commit> {
        let bytes = |text: String| {
            BASE64.decode(text.as_bytes()).map(Arc::<[u8]>::from).map_err(Error::internal)
        };
        let checks = self.checks.into_iter().collect();
        let mut commit = Commit { checks, charges: self.charges, ..Commit::default() };
        for (key, value) in self.writes {
            commit.writes.insert(key, value.map(bytes).transpose()?);
        }
        for event in self.events {
            let cells = event.into_iter().map(|(key, value)| Ok((key, bytes(value)?)));
            commit.events.push(cells.collect::<Result<_>>()?);
        }
        Ok(commit)
    }
}

impl From<Deferred> for HeldBack {
    fn from(deferred: Deferred) -> Self {
        Self::of(std::mem::take(&mut *deferred.staged.pending()))
    }
}
