//! Jobs: queued records whose tries the store keeps account of.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::time::Duration;

use ebl_bus::{Context, Error, Event, FairSemaphore, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use super::lane::caught;
use super::{Queued, declared, undeclared};
use crate::{Index, Kind, Record, Stored, Tx};

/// Work that a transaction [schedules](Tx::schedule), for now or later. It is stored as JSON, and
/// runs on one node at a time, across failures and restarts.
///
/// Each client runs four jobs of a type at a time, the earliest first, and waits for no other.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a job",
    note = "add `impl Job for {Self}` with its `NAME` and its `run`"
)]
pub trait Job: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What it is stored under: one word, which no other job of its context has.
    const NAME: &str;

    /// A try that takes longer is dropped, and has failed.
    const TIMEOUT: Duration = Duration::from_secs(300);

    /// Does the work, in the job's client and as its service.
    ///
    /// `tx` also removes the job, so what is written or [called](Tx::call) through it happens
    /// exactly once. Anything else, such as a request to another server, may be repeated.
    fn run(&self, tx: &Tx) -> impl Future<Output = Result<()>> + Send;

    /// The user whom it is about. Deleting that user cancels it, and so erases what it holds.
    fn person(&self) -> Option<String> {
        None
    }

    /// The pause after so many tries have ended in an error or a panic, or `None` to give up, which
    /// logs `{context}/abandoned/job`. By default pauses double from a second to an hour, and end
    /// after about three days.
    fn retry_after(failures: u32) -> Option<Duration> {
        default_pause(failures)
    }
}

fn default_pause(failures: u32) -> Option<Duration> {
    let seconds = 2_u64.saturating_pow(failures.saturating_sub(1)).min(3600);
    (failures < 84).then_some(Duration::from_secs(seconds))
}

impl Tx {
    /// Has `job` run at `time` or soon after, if this transaction commits. It takes the place of
    /// any waiting `J` with the same `key`, such as the id of the record that it is about.
    pub async fn schedule<J: Job>(&self, key: &str, time: Timestamp, job: &J) -> Result<()> {
        let declared = JobType::named(J::NAME, self.context());
        if declared.ok_or_else(|| undeclared(std::any::type_name::<J>(), "job"))?.id
            != TypeId::of::<J>()
        {
            return Err(Error::internal(format!("another type of job is named `{}`", J::NAME)));
        }
        let job = ScheduledJob {
            name: J::NAME.into(),
            key: key.into(),
            due_at: time,
            failures: 0,
            person: job.person(),
            input: serde_json::to_value(job).map_err(Error::internal)?,
        };
        self.put_aside(&job).await
    }

    /// Removes the `J` with this key, if there is one. If it is running, its transaction will not
    /// commit.
    pub async fn cancel<J: Job>(&self, key: &str) -> Result<()> {
        self.remove::<ScheduledJob>(&id_of(J::NAME, key)).await.map(drop)
    }
}

/// Cancels every service's jobs about a user of the context's client.
pub(crate) async fn cancel_about(person: &str, cx: &Context) -> Result<()> {
    for context in BTreeSet::from_iter(cx.bus().annexes::<JobType>().map(|(context, _)| context)) {
        let cx = cx.bus().context_of(context).in_client(cx.client().clone());
        cx.records::<ScheduledJob>().by("person").is(person).delete_all().await?;
    }
    Ok(())
}

/// A [`Job`] without its type.
pub(super) struct JobType {
    name: &'static str,
    id: TypeId,
    run: for<'a> fn(&'a Value, &'a Tx) -> BoxFuture<'a, Result<()>>,
    retry_after: fn(u32) -> Option<Duration>,
}

impl JobType {
    pub(super) fn of<J: Job>() -> Self {
        Self { name: J::NAME, id: TypeId::of::<J>(), run: run::<J>, retry_after: J::retry_after }
    }

    fn named<'a>(name: &str, cx: &'a Context) -> Option<&'a Self> {
        declared::<Self>(cx).find(|it| it.name == name)
    }
}

fn run<'a, J: Job>(input: &'a Value, tx: &'a Tx) -> BoxFuture<'a, Result<()>> {
    async move {
        let job = J::deserialize(input).map_err(Error::internal)?;
        timeout(J::TIMEOUT, job.run(tx)).await.map_err(Error::internal)?
    }
    .boxed()
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ScheduledJob {
    name: String,
    key: String,
    due_at: Timestamp,
    failures: u32,
    person: Option<String>,
    input: Value,
}

fn id_of(name: &str, key: &str) -> String {
    format!("{name}/{key}")
}

impl Record for ScheduledJob {
    const KIND: Kind = Kind::new("_job").silent().shared();

    fn id(&self) -> String {
        id_of(&self.name, &self.key)
    }

    fn index(&self, index: &mut Index) {
        self.person.iter().for_each(|id| index.add("person", [id]));
    }

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.due_at)
    }
}

impl Queued for ScheduledJob {
    const CONCURRENCY: usize = 4;

    fn lane(&self) -> String {
        self.name.clone()
    }

    /// Most are kept for each client's first, so that a few clients whose jobs hang cannot hold all.
    fn limit() -> Option<FairSemaphore> {
        Some(FairSemaphore::new(64, 15).with_reserve(192, 1))
    }

    async fn run(self, cx: &Context) -> Result<()> {
        let Err(error) = cx.transact(|tx| caught(self.attempt(tx))).await else { return Ok(()) };
        tracing::warn!(context = cx.service(), "the job {} has failed: {error:#}", self.id());
        cx.transact(|tx| self.note_failure(tx)).await.map(drop)
    }
}

impl ScheduledJob {
    /// Whether it has been neither cancelled nor replaced.
    async fn is_current(&self, tx: &Tx) -> Result<bool> {
        Ok(tx.find::<Self>(&self.id()).await?.as_ref() == Some(self))
    }

    async fn attempt(&self, tx: Tx) -> Result<()> {
        if !self.is_current(&tx).await? {
            return Ok(());
        }
        let job = JobType::named(&self.name, tx.context());
        let job = job.ok_or_else(|| Error::internal("this program has no such job"))?;
        // First, so that it can schedule itself again.
        tx.delete(self).await?;
        (job.run)(&self.input, &tx).await
    }

    async fn note_failure(&self, tx: Tx) -> Result<()> {
        if !self.is_current(&tx).await? {
            return Ok(());
        }
        let (cx, failures) = (tx.context(), self.failures.saturating_add(1));
        let job = JobType::named(&self.name, cx);
        if let Some(pause) = job.map_or(default_pause(failures), |it| (it.retry_after)(failures)) {
            let due_at = Timestamp::now().checked_add(pause).unwrap_or(Timestamp::MAX);
            return tx.put(&Self { due_at, failures, ..self.clone() }).await;
        }
        let mut event = Event::new(format!("{}/abandoned/job", cx.service()).parse()?, cx);
        event.record_id = Some(self.id());
        tx.log(event)?;
        tx.delete(self).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_an_hour_and_end_after_three_days() {
        let pauses = Vec::from_iter((1..).map_while(default_pause).map(|pause| pause.as_secs()));
        assert_eq!(pauses[..3], [1, 2, 4]);
        assert_eq!(pauses.last(), Some(&3600));
        assert_eq!(pauses.iter().sum::<u64>() / 3600, 72);
    }
}
