//! Commits that are held back to be made as one, also across nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use data_encoding::BASE64;
use ebl_bus::{Context, Error, Operation, Receivable, Result, Revision, Versioned};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use crate::keys::Key;
use crate::kv::{Commit, Staged, Store};
use crate::quota::Charges;
use crate::records::Attempts;
use crate::view::View;
use crate::{Storage, Tx};

/// A scope that holds back all that some calls commit, in whichever services and on whichever
/// nodes, to make one commit of it. Dropping it writes nothing.
///
/// The calls see each other's writes, and nobody else does. Scopes nest. Only the store is held
/// back: what a handler does with `send`, `publish` or its own fields happens at once.
///
/// [`atomically`](crate::Stored::atomically) and [`dry_run`](crate::Stored::dry_run) run one from
/// its beginning to its end.
pub struct Deferred {
    staged: Arc<Staged>,
    outer: Option<Arc<Staged>>,
}

pub(crate) async fn atomically<R, F: Future<Output = Result<R>>>(
    cx: &Context,
    work: impl Fn(Context) -> F,
) -> Result<Versioned<R>> {
    let mut attempts = Attempts::of(cx);
    loop {
        let (scope, held) = Deferred::begin(cx)?;
        match work(held).await {
            Ok(value) => {
                if let Some(revision) = scope.commit().await? {
                    return Ok(Versioned::new(value, revision));
                }
            }
            Err(_) if scope.staged.is_outdated().await? => {}
            Err(error) => return Err(error),
        }
        attempts.note_conflict()?;
    }
}

impl Deferred {
    /// The revision that records seem to have until [`commit`](Self::commit) gives the real one.
    pub const PENDING: Revision = Staged::PENDING;

    /// Returns a context whose calls and transactions are held back.
    pub fn begin(cx: &Context) -> Result<(Self, Context)> {
        Self::over(Storage::store_for(cx)?.clone(), View::held_back(cx).cloned(), cx)
    }

    fn over(
        base: Arc<dyn Store>,
        outer: Option<Arc<Staged>>,
        cx: &Context,
    ) -> Result<(Self, Context)> {
        let staged = Arc::new(Staged::over(base));
        let held = View::layered(cx, |view| {
            view.store = staged.clone();
            view.held_back = Some(staged.clone());
        })?;
        Ok((Self { staged, outer }, held))
    }

    /// Whether it holds writes, and only such as no quota refuses.
    pub fn is_exempt_from_quota(&self) -> bool {
        let pending = self.staged.pending();
        !pending.changes_nothing() && !pending.charges.is_limited
    }

    /// Returns `None`, having written nothing, if a record that the calls read has changed since.
    pub fn commit(self) -> impl Future<Output = Result<Option<Revision>>> {
        async move { self.staged.finish_within(self.outer.as_ref()).await }.boxed()
    }
}

impl Tx {
    /// Calls a service as part of this transaction. The service sees what has been written so far,
    /// and what it writes is committed with the rest, once, or not at all. A call that fails leaves
    /// nothing, and revisions in the reply are not the final ones.
    pub async fn call<O: Operation<Reply: Receivable>>(&self, operation: O) -> Result<O::Reply> {
        let staged = &self.staged;
        let (scope, cx) = Deferred::over(staged.clone(), Some(staged.clone()), self.context())?;
        let reply = cx.call(operation).await?;
        scope.commit().await?.map(|_| reply).ok_or_else(overlap)
    }
}

/// Part of a commit that is held back, with its values in base64. For `ebl-cluster` alone.
#[derive(Serialize, Deserialize)]
pub struct HeldBack {
    checks: Vec<(Key, Option<Revision>)>,
    writes: Vec<(Key, Option<String>)>,
    events: Vec<Vec<(Key, String)>>,
    charges: Charges,
    /// In an answer: the caller's writes that it has read.
    read: BTreeMap<Key, Option<String>>,
}

impl HeldBack {
    /// What a call from `cx` must see, if its commits are held back.
    pub fn writes_of(cx: &Context) -> Option<Self> {
        let writes = View::held_back(cx)?.held_back(&Key::default());
        Some(Self::of(Commit { writes, ..Commit::default() }))
    }

    /// Returns a context that sees these writes, and whose own are held back apart from them.
    pub fn resume(self, cx: &Context) -> Result<(Deferred, Context)> {
        let (_, cx) = Deferred::begin(cx)?;
        self.add_to(&cx)?;
        Deferred::begin(&cx)
    }

    /// Makes this part of the commit that `cx` holds back.
    pub fn add_to(mut self, cx: &Context) -> Result<()> {
        let astray = || Error::internal("writes were held back for a call that holds none");
        let (staged, read) =
            (View::held_back(cx).ok_or_else(astray)?, std::mem::take(&mut self.read));
        let has_read =
            |key: &Key, write: &Option<Arc<[u8]>>| read.get(key) == Some(&write.clone().map(text));
        staged.take_on(self.into_commit()?, has_read).then_some(()).ok_or_else(overlap)
    }

    fn of(commit: Commit) -> Self {
        let cells =
            |event: Vec<_>| event.into_iter().map(|(key, value)| (key, text(value))).collect();
        Self {
            checks: commit.checks.into_iter().collect(),
            writes: commit.writes.into_iter().map(|(key, value)| (key, value.map(text))).collect(),
            events: commit.events.into_iter().map(cells).collect(),
            charges: commit.charges,
            read: BTreeMap::new(),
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
        let mut held = Self::of(std::mem::take(&mut *deferred.staged.pending()));
        if let Some(callers) = deferred.outer.as_deref().map(Staged::pending) {
            let read = held.checks.iter().filter_map(|(key, _)| callers.writes.get_key_value(key));
            held.read = read.map(|(key, write)| (key.clone(), write.clone().map(text))).collect();
        }
        held
    }
}

fn overlap() -> Error {
    Error::conflict("two calls of one commit used a record at once; make them in turn")
}

fn text(value: Arc<[u8]>) -> String {
    BASE64.encode(&value)
}
