//! Runs the steps that are due. Nothing is changed until every context is known to be readable.

use std::collections::BTreeMap;

use ebl_bus::{Bus, Context, Error};
use ebl_store::{OpenError, Stored};
use futures_util::future::try_join_all;

use crate::step::Progress;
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
    stored: Option<u32>,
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
    let unrecorded = plans.iter().filter(|plan| plan.stored.is_none());
    try_join_all(unrecorded.map(|plan| Progress::complete(0, &plan.cx))).await?;
    let due =
        Vec::from_iter(plans.iter().flat_map(|plan| plan.due().map(move |step| (plan, step))));
    // The steps of a context that is new have nothing to do.
    let (total, mut number) = (due.iter().filter(|(plan, _)| plan.stored.is_some()).count(), 0);
    for (Plan { cx, stored, .. }, step) in due {
        let (context, version, name) = (cx.service(), step.version, step.name);
        if stored.is_some() {
            number += 1;
            tracing::info!(context, version, "migrating, step {number} of {total}: {name}");
        }
        step.apply(cx).await.map_err(|cause| MigrationError::Failed { context, name, cause })?;
        Progress::complete(version, cx).await?;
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
        Ok(Self { cx, stored: progress.map(|progress| progress.version), steps })
    }

    fn is_done(&self) -> bool {
        self.stored == Some(self.steps.last().map_or(0, |step| step.version))
    }

    fn due(&self) -> impl Iterator<Item = &'a Migration> {
        self.steps.iter().copied().filter(|step| Some(step.version) > self.stored)
    }
}
