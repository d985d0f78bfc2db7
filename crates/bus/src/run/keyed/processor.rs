//! The life of one processor: activation, messages and passivation. All of it is fenced by the
//! ownership under which it was activated.

use tokio::time::Instant;

use super::state::{Digest, Persistence};
use crate::run::Job;
use crate::run::worker::{Handled, Instance, Worker, WorkerOutcome};
use crate::{Answer, Context, Error, Key, Result, Saving};

pub(in crate::run) type KeyedFactory = Box<dyn Fn(&Key) -> Box<dyn Instance> + Send + Sync>;

pub(super) struct Processor {
    worker: Worker,
    /// Of the state as it is saved.
    saved: Digest,
    last_message: Instant,
    /// The ownership under which its state was loaded.
    pub(super) epoch: u64,
}

impl Processor {
    pub(super) fn touch(&mut self) {
        self.last_message = Instant::now();
    }

    pub(super) fn is_unused_since(&self, since: Instant) -> bool {
        self.last_message <= since
    }

    /// Ends it without `terminate`, and unsaved.
    pub(super) fn discard(self) {
        self.worker.discard();
    }
}

/// How a service's processors begin and end. A processor that ends is taken from its `place`.
pub(in crate::run) struct Lifecycle {
    pub(in crate::run) factory: KeyedFactory,
    pub(in crate::run) persistence: Option<Persistence>,
}

impl Lifecycle {
    pub(super) async fn activate(&self, key: &Key, epoch: u64, cx: &Context) -> Result<Processor> {
        let activation = async {
            let cx = &fenced(cx.clone(), key, epoch)?;
            let (json, saved) = match &self.persistence {
                Some(persistence) => persistence.load(key, cx).await?,
                None => Default::default(),
            };
            let make = || {
                let mut instance = (self.factory)(key);
                if let Some((persistence, json)) = self.persistence.as_ref().zip(json) {
                    persistence.restore(&mut *instance, &json)?;
                }
                Ok(instance)
            };
            let worker = Worker::start(make, cx).await?;
            Ok(Processor { worker, saved, last_message: Instant::now(), epoch })
        };
        activation.await.inspect_err(|error| cx.log_fault("an activation", error))
    }

    pub(super) async fn handle(
        &self,
        key: &Key,
        place: &mut Option<Processor>,
        mut job: Job,
    ) -> Result<Answer> {
        let Some(processor) = place else { return Ok(Answer::new(())) };
        *job.cx = fenced(*job.cx, key, processor.epoch)?;
        let Handled { mut outcome, mut fate, remains } = processor.worker.handle(job).await;
        let cx = remains.cx;
        let saving = self.persistence.as_ref().map(Persistence::saving);
        // The caller's, so that their quota can refuse what the message has added.
        let saver = || cx.for_init().as_caller(cx.caller().clone());
        if fate != WorkerOutcome::Broken
            && saving == Some(Saving::AfterEachMessage)
            && let Err(error) = self.save(key, processor, &saver()).await
        {
            // The caller hears of a failure, so what the message did must not live on in memory.
            cx.log_fault("saving a processor", &error);
            (outcome, fate) = (Err(error), WorkerOutcome::Broken);
        }
        match fate {
            WorkerOutcome::Lives => {}
            WorkerOutcome::Finished => self.evict(key, place, &cx.for_init()).await,
            WorkerOutcome::Broken => place.take().into_iter().for_each(Processor::discard),
        }
        outcome
    }

    /// Passivates it, unless its state cannot be saved: then it lives on, to lose nothing.
    pub(super) async fn evict(&self, key: &Key, place: &mut Option<Processor>, cx: &Context) {
        let Some(processor) = place else { return };
        match self.save(key, processor, cx).await {
            Ok(()) => self.passivate(key, place, cx).await,
            Err(error) => {
                tracing::error!(context = cx.service(), "an unsaved processor stays: {error:#}");
            }
        }
    }

    pub(super) async fn passivate(&self, key: &Key, place: &mut Option<Processor>, cx: &Context) {
        let Some(mut processor) = place.take() else { return };
        let ending = async {
            if processor.worker.terminate(&fenced(cx.clone(), key, processor.epoch)?).await {
                self.save(key, &mut processor, cx).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = ending.await {
            tracing::error!(context = cx.service(), "a processor's changes are lost: {error:#}");
        }
        processor.discard();
    }

    async fn save(&self, key: &Key, processor: &mut Processor, cx: &Context) -> Result<()> {
        let Some(persistence) = &self.persistence else { return Ok(()) };
        let cx = &fenced(cx.clone(), key, processor.epoch)?;
        persistence
            .save(processor.worker.state(), &mut processor.saved, key, processor.epoch, cx)
            .await
    }
}

fn fenced(cx: Context, key: &Key, epoch: u64) -> Result<Context> {
    match cx.bus().ownership() {
        Some(ownership) => ownership.fence(cx.clone(), key, epoch),
        None => Ok(cx),
    }
}
