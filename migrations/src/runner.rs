//! Runs the steps that are due. Nothing is changed until every context is known to be readable.

use std::collections::BTreeMap;

use ebl_bus::{Bus, Context, Error};
use ebl_store::{OpenError, Stored};
use futures_util::future::try_join_all;

use crate::progress::Progress;
use crate::{Migration, rotation, store_wide};

/// Why the stored data could not be brought up to date.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum MigrationError {
    #[error(
        "the data of `{context}` is at version {stored}, and this program knows only {known}; \
         run the newer program, or restore a backup from before the upgrade"
    )]
    #[non_exhaustive]
    Newer { context: &'static str, stored: u32, known: u32 },
    #[error("the migrations of `{context}` must be numbered 1, 2, 3…, and `{name}` is out of line")]
    #[non_exhaustive]
    Misnumbered { context: &'static str, name: &'static str },
    #[error(
        "the migration `{name}` of `{context}` failed, and resumes at the next start: {cause:#}"
    )]
    #[non_exhaustive]
    Failed { context: &'static str, name: &'static str, cause: Error },
    #[error("{}", OpenError::WrongKey)]
    WrongKey,
    #[error("the store cannot be used: {0:#}")]
    Store(Error),
}

impl From<Error> for MigrationError {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

struct Plan<'a> {
    cx: Context,
    /// `None` for a context that is new.
    stored: Option<Progress>,
    steps: Vec<&'a Migration>,
}

/// Brings the store as a whole, and then the data of each service on `bus`, up to date, and
/// finishes a rotation of the server's key.
///
/// Of several nodes that start at once, one does the work while the others wait.
pub async fn migrate(bus: &Bus) -> Result<(), MigrationError> {
    let store_wide = store_wide::steps();
    let is_migrated = plan(bus, &store_wide).await?.iter().all(Plan::is_done);
    if is_migrated && rotation::due(bus).await?.is_empty() {
        return Ok(());
    }
    let turn = bus.context().storage()?.leases().wait_for("migration").await?;
    let mut plans = plan(bus, &store_wide).await?;
    for plan in &mut plans {
        plan.cx = turn.fence(&plan.cx)?;
    }
    let (unrecorded, begun) =
        (plans.iter().filter(|plan| plan.stored.is_none()), Progress::default());
    try_join_all(unrecorded.map(|plan| begun.save(&plan.cx))).await?;
    // The steps of a context that is new have nothing to do.
    let total = plans.iter().filter(|plan| plan.stored.is_some()).flat_map(Plan::due).count();
    let mut number = 0;
    for plan in &plans {
        let announce = |&Migration { version, name, .. }: &Migration| {
            if plan.stored.is_some() {
                number += 1;
                let context = plan.cx.service();
                tracing::info!(context, version, "migrating, step {number} of {total}: {name}");
            }
        };
        plan.run(announce).await?;
    }
    rotation::follow(bus, &turn).await
}

async fn plan<'a>(
    bus: &'a Bus,
    store_wide: &'a [Migration],
) -> Result<Vec<Plan<'a>>, MigrationError> {
    let mut contexts: BTreeMap<_, Vec<_>> = bus.contexts().map(|name| (name, vec![])).collect();
    // The data of a service is left to the nodes that run it, which may be of another release.
    let own = bus.annexes().filter(|(context, _)| bus.contexts().any(|own| own == *context));
    let declared = store_wide.iter().map(|step| (store_wide::CONTEXT, step)).chain(own);
    declared.for_each(|(context, step)| contexts.entry(context).or_default().push(step));

    let mut plans = Vec::new();
    for (context, steps) in contexts {
        plans.push(Plan::check(bus.context_of(context), steps).await?);
    }
    store_wide::check_key(&bus.context_of(store_wide::CONTEXT)).await?;
    plans.sort_by_key(|plan| plan.cx.service() != store_wide::CONTEXT);
    Ok(plans)
}

impl<'a> Plan<'a> {
    async fn check(cx: Context, mut steps: Vec<&'a Migration>) -> Result<Self, MigrationError> {
        let context = cx.service();
        steps.sort_by_key(|step| step.version);
        if let Some((_, step)) = (1..).zip(&steps).find(|(place, step)| step.version != *place) {
            return Err(MigrationError::Misnumbered { context, name: step.name });
        }
        let progress = Progress::read(&cx).await?;
        let known = steps.last().map_or(0, |step| step.version);
        // A step that is half done has already changed some records.
        let begun = progress.as_ref().map_or(0, |p| p.version + u32::from(p.rewritten.is_some()));
        if begun > known {
            return Err(MigrationError::Newer { context, stored: begun, known });
        }
        Ok(Self { cx, stored: progress, steps })
    }

    fn is_done(&self) -> bool {
        self.due().next().is_none() && self.stored.as_ref().is_some_and(|it| it.untidy.is_empty())
    }

    fn due(&self) -> impl Iterator<Item = &'a Migration> {
        let done = self.stored.as_ref().map_or(0, |progress| progress.version);
        self.steps.iter().copied().filter(move |step| step.version > done)
    }

    async fn run(&self, mut announce: impl FnMut(&Migration)) -> Result<(), MigrationError> {
        let (cx, mut progress) = (&self.cx, self.stored.clone().unwrap_or_default());
        let failed =
            |name| move |cause| MigrationError::Failed { context: cx.service(), name, cause };
        for step in self.due() {
            announce(step);
            if step.apply(cx).await.map_err(failed(step.name))? {
                progress.untidy.push(step.version);
            }
            (progress.version, progress.rewritten) = (step.version, None);
            progress.save(cx).await?;
        }
        for step in &self.steps {
            if progress.untidy.contains(&step.version) {
                step.tidy(cx).await.map_err(failed(step.name))?;
                progress.untidy.retain(|version| *version != step.version);
                progress.save(cx).await?;
            }
        }
        Ok(())
    }
}
