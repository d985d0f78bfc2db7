//! A restore is all or nothing: its client is hidden until one last commit shows it.
//!
//! While it is hidden it has the mark of a purged client, so no query across clients finds its
//! records and nothing else writes there. What a failure or a crash leaves is removed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Client, ClientUid, Context, Error, Result};
use parking_lot::Mutex;

use super::load::Loader;
use super::transfer::{Report, Rule};
use super::{Arrival, ClientBackup, LeftOut, Origin, RECORDS_PER_COMMIT, Transfer};
use crate::housekeeping::delete_under;
use crate::keys::{self, Key};
use crate::kv::{Commit, Range};
use crate::vault::Direction;
use crate::view::View;
use crate::{Lease, Storage, Stored, Tx};

/// One restore runs at a time, as two that are hidden from each other could bring the same ids.
const LEASE: &str = "client restore";
/// The upload waits meanwhile, and its connection has a deadline.
const PURGE_TIMEOUT: Duration = Duration::from_secs(25);

/// The turn to restore a client. [`load`](Self::load) and [`check`](Self::check) it, and then
/// [`finish`](Self::finish) or [`undo`](Self::undo) that.
pub struct ClientRestore {
    lease: Lease,
    /// In the hidden client.
    cx: Context,
    origin: Origin,
    report: Report,
}

impl ClientRestore {
    /// Takes the turn to restore a backup as `client`. Nothing is written yet. The caller must then
    /// make sure that no client has that uid.
    pub async fn begin(client: Client, origin: Origin, cx: &Context) -> Result<Self> {
        let lease = take_turn(cx).await?.ok_or_else(|| {
            Error::overloaded("another client is being restored; try again when that is done")
        })?;
        let vault = cx.storage()?.vault().in_transit(&origin.transit_key, Direction::OutOfBackup);
        let cx = inside(client, vault, &lease, cx)?;
        Ok(Self { lease, cx, origin, report: Report::default() })
    }

    /// A context of this service that works on the hidden client alone. Its vault takes secrets
    /// from under the backup's key when it [reseals](crate::Vault::reseal) them.
    pub fn context_of(&self, service: &'static str) -> Context {
        View::lent_to(service, &self.cx)
    }

    /// Hides the client, and writes all that the backup holds of these contexts.
    pub async fn load(&mut self, backup: ClientBackup, contexts: &BTreeSet<String>) -> Result<()> {
        let (cx, uid) = (&self.cx, self.cx.client().uid());
        let (store, log) = (Storage::store_for(cx)?, cx.storage()?.log());
        if store.get(&keys::retired(uid)).await?.is_some() {
            let handled = tokio::time::timeout(PURGE_TIMEOUT, log.handled(uid, cx.bus())).await;
            handled.map_err(|_| {
                Error::overloaded("this client is still being purged; try again in a minute")
            })??;
        }
        put(keys::retired(uid), keys::RESTORING.into(), cx).await?;
        clear(cx).await?;
        put(keys::restored(uid), keys::number(log.latest().await?), cx).await?;
        let loader = Loader::new(self.origin.is_trusted, contexts, &mut self.report, cx);
        let arriving = loader.load(backup.items).await?;
        self.cx = View::layered(cx, |view| view.arriving = Some(arriving.into()))?;
        Ok(())
    }

    /// Has each service [check](Transfer) its records, and adds the server-wide ones.
    pub async fn check(&mut self) -> Result<()> {
        self.cx = View::layered(&self.cx, |view| view.arriving = None)?;
        let bus = self.cx.bus().clone();
        for (context, transfer) in Vec::from_iter(bus.annexes::<Transfer>()) {
            let Rule::Check { ids_after, check } = &transfer.rule else { continue };
            let mut ids = ids_after(None, self.context_of(context)).await?;
            while let Some(last) = ids.last().cloned() {
                self.admit(context, transfer.noun, &ids, check).await?;
                ids = ids_after(Some(last), self.context_of(context)).await?;
            }
        }
        let (staged, store) =
            (keys::staged(self.cx.client().uid()), Storage::store_for(&self.cx)?.clone());
        let mut done = BTreeSet::new();
        for (context, noun, shared) in Transfer::all_shared(&bus) {
            let first = Range::of(staged.clone().parts([context, noun]));
            let mut next = done.insert((context, noun)).then_some(first);
            while let Some(range) = next.map(|it| Range { limit: RECORDS_PER_COMMIT, ..it }) {
                let cells = store.range(&range).await?;
                let records = Vec::from_iter(cells.iter().map(|(_, cell)| cell.value.clone()));
                self.admit(context, noun, &records, &shared.admit).await?;
                next = range.continued(&cells);
            }
        }
        delete_under(staged, &self.cx).await
    }

    async fn admit<I: Clone, F: Future<Output = Result<()>>>(
        &mut self,
        context: &'static str,
        noun: &str,
        inputs: &[I],
        step: &impl Fn(I, Arrival) -> F,
    ) -> Result<()> {
        let (cx, origin, kind) =
            (self.context_of(context), self.origin, &format!("{context}/{noun}"));
        let admitted = cx.transact(|tx| async move {
            let report = Arc::new(Mutex::new(Report::default()));
            let arrival = Arrival { tx, origin, kind: kind.clone(), id: String::new(), report };
            for input in inputs {
                step(input.clone(), arrival.clone()).await?;
                tokio::task::coop::consume_budget().await;
            }
            Ok(arrival.report)
        });
        let left_out = admitted.await?.value.lock().take();
        left_out.into_iter().for_each(|it| self.report.add(&it.kind, &it.reason, it.count, it.ids));
        Ok(())
    }

    /// Shows the client with the commit of what `record` writes, which is to make it known. Returns
    /// what was left out.
    pub async fn finish<F: Future<Output = Result<()>>>(
        &mut self,
        cx: &Context,
        record: impl Fn(Tx) -> F,
    ) -> Result<Vec<LeftOut>> {
        let (mark, record) = (&keys::retired(self.cx.client().uid()), &record);
        let cx = self.lease.fence(&cx.in_client(self.cx.client().clone()))?;
        let finished = cx.transact(|tx| {
            tx.pending().delete(mark.clone());
            record(tx)
        });
        finished.await.map(|_| self.report.take())
    }

    /// Removes all that was written, unless the client has been shown.
    pub async fn undo(self) -> Result<()> {
        undo(&self.cx).await
    }

    /// Removes what restores have left that were cut off by a crash.
    pub async fn undo_abandoned(cx: &Context) -> Result<()> {
        let (storage, marks) = (cx.storage()?, keys::all_retired());
        let mut next = Some(Range::of(marks.clone()));
        while let Some(range) = next {
            let cells = storage.store().range(&range).await?;
            for (key, _) in cells.iter().filter(|(_, mark)| *mark.value == *keys::RESTORING) {
                let Some(lease) = take_turn(cx).await? else { return Ok(()) };
                let uid = ClientUid::from(key.parts_after(&marks).collect::<String>());
                undo(&inside((&uid).into(), storage.vault().clone(), &lease, cx)?).await?;
            }
            next = range.continued(&cells);
        }
        Ok(())
    }
}

async fn take_turn(cx: &Context) -> Result<Option<Lease>> {
    Ok(cx.storage()?.leases().take([LEASE.to_owned()]).await?.pop())
}

fn inside(client: Client, vault: crate::Vault, lease: &Lease, cx: &Context) -> Result<Context> {
    let storage = cx.storage()?.for_client(client.uid(), vault);
    let cx = lease.fence(&cx.bus().context().in_client(client))?;
    View::layered(&cx, |view| view.storage = Some(storage))
}

async fn put(key: Key, value: Arc<[u8]>, cx: &Context) -> Result<()> {
    let mut commit = Commit::default();
    commit.put(key, value);
    Storage::store_for(cx)?.commit(commit).await.map(drop)
}

async fn undo(cx: &Context) -> Result<()> {
    let key = keys::retired(cx.client().uid());
    let mark = Storage::store_for(cx)?.get(&key).await?;
    if mark.is_none_or(|mark| *mark.value != *keys::RESTORING) {
        return Ok(());
    }
    clear(cx).await?;
    put(key, Arc::default(), cx).await
}

async fn clear(cx: &Context) -> Result<()> {
    for (context, _, shared) in Transfer::all_shared(cx.bus()) {
        (shared.remove)(&View::lent_to(context, cx)).await?;
    }
    delete_under(keys::space(Some(cx.client().uid())), cx).await
}
