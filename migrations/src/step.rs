//! One step.

use ebl_bus::{Client, Context, Result};
use ebl_store::{Record, Storage, Stored, Tx};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::each::{contexts_of, for_each_stored, is_arriving};
use crate::progress::Progress;

type Change = fn(&mut Value) -> Result<()>;
type Tidy = fn(&Context) -> BoxFuture<'_, Result<()>>;

/// One step from a context's previous version to the next. Give it to
/// [`Manifest::annex`](ebl_bus::Manifest::annex).
pub struct Migration {
    pub(crate) version: u32,
    pub(crate) name: &'static str,
    pub(crate) run: Box<dyn Fn(Context) -> BoxFuture<'static, Result<()>> + Send + Sync>,
    pub(crate) effect: Effect,
    /// Drops the fields that it has left in its records for later steps.
    pub(crate) tidy: Option<Tidy>,
}

/// What a step does to the records of its context.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Those of the kind with this noun.
    Rewrites(&'static str),
    Reindexes,
    /// It can be run again at any time.
    Counts,
    Unknown,
}

impl Migration {
    /// Has `change` edit the JSON of every `T`, in every client, and renews its index entries.
    /// Each record is changed exactly once, even if the step is interrupted. After the last such
    /// step for `T`, the JSON must have the shape that `T` has now.
    pub fn rewrite<T: Record>(version: u32, name: &'static str, change: Change) -> Self {
        let step = Self::run(version, name, move |cx| rewrite_all::<T>(cx, version, change));
        let tidy: Tidy = |cx| renew_all::<T>(cx).boxed();
        Self { effect: Effect::Rewrites(T::KIND.noun()), tidy: Some(tidy), ..step }
    }

    /// Gives every `T` the index entries that it has now, and leaves its ETag as it is. No other
    /// node may run meanwhile. `now_terms` names the indexes that have nothing but
    /// [terms](ebl_store::Index::terms) from this step on.
    pub fn reindex<T: Record>(
        version: u32,
        name: &'static str,
        now_terms: &'static [&'static str],
    ) -> Self {
        let step = Self::run(version, name, move |cx| reindex_all::<T>(cx, now_terms));
        Self { effect: Effect::Reindexes, ..step }
    }

    /// Runs `step` in `system`, as the service. After an interruption it is run again from its
    /// start, so it must be safe to repeat.
    pub fn run<F>(
        version: u32,
        name: &'static str,
        step: impl Fn(Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let run = Box::new(move |cx| step(cx).boxed());
        Self { version, name, run, effect: Effect::Unknown, tidy: None }
    }

    /// Runs it as the service of `cx`, and has it leave in the records what later steps may need.
    /// Returns whether it is to [tidy](Self::tidy) them after the last step.
    pub(crate) async fn apply(&self, cx: &Context) -> Result<bool> {
        let is_later =
            |context, step: &Self| context == cx.service() && step.version > self.version;
        let later = cx.bus().annexes().filter(|(context, step)| is_later(*context, step));
        let (mut is_followed, mut rewritten) = (false, Vec::new());
        for (_, step) in later {
            is_followed |= matches!(step.effect, Effect::Rewrites(_) | Effect::Unknown);
            if let Effect::Rewrites(noun) = step.effect {
                rewritten.push(noun);
            }
        }
        if !is_followed {
            return (self.run)(cx.clone()).await.map(|()| false);
        }
        let is_last = matches!(self.effect, Effect::Rewrites(noun) if !rewritten.contains(&noun));
        (self.run)(Storage::before_later_steps(rewritten.into(), cx)?).await.map(|()| is_last)
    }

    pub(crate) async fn tidy(&self, cx: &Context) -> Result<()> {
        let Some(tidy) = self.tidy else { return Ok(()) };
        tidy(cx).await
    }
}

async fn rewrite_all<T: Record>(cx: Context, version: u32, change: Change) -> Result<()> {
    // A restore that is interrupted begins anew, so it needs no note of its progress.
    if !cx.storage()?.is_for_one_client() {
        rewrite_resumably::<T>(&cx, change).await?;
    } else if is_arriving::<T>(&cx)? {
        return Storage::rewrite_arrivals(T::KIND.noun(), &|json, _| change(json), &cx).await;
    } else {
        let rewrite = |tx: Tx, id: String| async move { tx.rewrite::<T>(&id, change).await };
        for_each_stored::<T, _>(&cx, rewrite).await?;
    }
    // Earlier steps could not tell the owner of a record that was not of its type yet.
    if version > 1 { Storage::count_kind::<T>(&cx).await } else { Ok(()) }
}

async fn rewrite_resumably<T: Record>(cx: &Context, change: Change) -> Result<()> {
    let mut progress = Progress::read(cx).await?.unwrap_or_default();
    let (mut client, mut last_id) = match progress.rewritten.take() {
        Some((client, id)) => (Some(client), Some(id)),
        None if T::KIND.is_server_wide() => (Some(Client::SYSTEM.into()), None),
        None => (cx.storage()?.client_after(None).await?, None),
    };
    while let Some(uid) = &client {
        let cx = cx.in_client(Client::from(uid));
        let ids = cx.records::<T>().ids_after(last_id.as_deref()).await?;
        last_id = ids.last().cloned();
        match &last_id {
            Some(id) => {
                progress.rewritten = Some((uid.clone(), id.clone()));
                cx.transact(async |tx| {
                    for id in &ids {
                        tx.rewrite::<T>(id, change).await?;
                    }
                    tx.put(&progress).await
                })
                .await?;
            }
            None if T::KIND.is_server_wide() => break,
            None => client = cx.storage()?.client_after(Some(uid)).await?,
        }
    }
    Ok(())
}

async fn reindex_all<T: Record>(cx: Context, now_terms: &[&str]) -> Result<()> {
    if cx.storage()?.is_for_one_client() {
        return renew_all::<T>(&cx).await;
    }
    Storage::note_renewal::<T>(now_terms, true, &cx).await?;
    for index in now_terms {
        cx.records::<T>().across_clients(index).keep_only_terms().await?;
    }
    for cx in contexts_of::<T>(&cx).await? {
        for index in now_terms {
            cx.records::<T>().by(index).keep_only_terms().await?;
        }
    }
    renew_all::<T>(&cx).await?;
    Storage::note_renewal::<T>(now_terms, false, &cx).await
}

/// Stores each `T` as its type writes it, with the index entries that it has now.
async fn renew_all<T: Record>(cx: &Context) -> Result<()> {
    let renew =
        |tx: Tx, id: String| async move { tx.rewrite_keeping_revision::<T>(&id, |_| Ok(())).await };
    for_each_stored::<T, _>(cx, renew).await
}
