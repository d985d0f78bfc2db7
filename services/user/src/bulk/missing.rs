//! Disables the users whom a file no longer has, once all of it has been read.

use ebl_api::user::{DisabledUser, RowProblem, UserImport, UserStatus};
use ebl_bus::{Context, Result};
use ebl_store::{Stored, Tx};
use futures_util::TryStreamExt;
use jiff::Timestamp;

use super::import::is_the_rows_fault;
use crate::record::UserRecord;
use crate::rules;

const USERS_PER_COMMIT: usize = 256;

pub(super) struct Missing {
    max_disabled: Option<usize>,
    is_dry_run: bool,
    /// Whoever is created later cannot have been in the file.
    started_at: Timestamp,
    /// The first line that was refused. Nobody knows whom it is about.
    doubtful_line: Option<u64>,
    /// The file's users who were there before, and not disabled.
    kept: usize,
}

impl Missing {
    pub(super) fn new(max_disabled: Option<usize>, is_dry_run: bool) -> Self {
        Self {
            max_disabled,
            is_dry_run,
            started_at: Timestamp::now(),
            doubtful_line: None,
            kept: 0,
        }
    }

    pub(super) fn keep_one(&mut self) {
        self.kept += 1;
    }

    pub(super) fn doubt(&mut self, line: u64) {
        self.doubtful_line.get_or_insert(line);
    }

    pub(super) async fn disable(
        self,
        is_in_file: impl Fn(&str) -> bool,
        reply: &mut UserImport,
        cx: &Context,
    ) -> Result<()> {
        let missing = self.find(is_in_file, cx).await?;
        if let Some(reason) = self.objection(missing.len()) {
            reply
                .problems
                .insert(0, RowProblem::new(0, format!("nobody is disabled, because {reason}")));
            return Ok(());
        }
        for batch in missing.chunks(USERS_PER_COMMIT) {
            let work = |cx| disable_each(batch, cx);
            let refusals = if self.is_dry_run {
                cx.dry_run(work).await?
            } else {
                cx.atomically(work).await?.value
            };
            for (user, refusal) in batch.iter().zip(refusals) {
                match refusal {
                    None => reply.disabled.push(user.clone()),
                    Some(why) => reply.problems.push(RowProblem::new(
                        0,
                        format!("`{}` is not disabled: {why}", user.username),
                    )),
                }
            }
        }
        reply.problems.sort_by_key(|problem| problem.line);
        Ok(())
    }

    async fn find(
        &self,
        is_in_file: impl Fn(&str) -> bool,
        cx: &Context,
    ) -> Result<Vec<DisabledUser>> {
        let (mut users, mut missing) = (cx.records::<UserRecord>().all().stream(), Vec::new());
        while let Some(record) = users.try_next().await? {
            let user = record.value.user;
            let is_spared = user.created_at >= self.started_at || user.id == cx.caller().id();
            if !is_spared && !is_in_file(&user.id) && user.fields.status != UserStatus::Disabled {
                missing.push(DisabledUser::new(user.id, &*user.fields.username));
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(missing)
    }

    fn objection(&self, missing: usize) -> Option<String> {
        let all = self.kept + missing;
        match self.doubtful_line {
            _ if missing == 0 => None,
            Some(line) => Some(format!("line {line} was refused, and may be about one of those who seem to be missing")),
            None => (missing > self.max_disabled.unwrap_or(all / 2)).then(|| {
                format!("the file lacks {missing} of {all} users; if that is right, give `max_disabled={missing}`")
            }),
        }
    }
}

/// For each, why they are not disabled, if they are not.
async fn disable_each(users: &[DisabledUser], cx: Context) -> Result<Vec<Option<String>>> {
    let mut refusals = Vec::new();
    for user in users {
        refusals.push(match cx.transact(|tx| disable(&user.id, tx)).await {
            Err(error) if is_the_rows_fault(&error) => Some(error.to_string()),
            outcome => outcome.map(|_| None)?,
        });
    }
    Ok(refusals)
}

async fn disable(id: &str, tx: Tx) -> Result<()> {
    let Some(mut record) = tx.find::<UserRecord>(id).await? else { return Ok(()) };
    let mut user = record.user.clone();
    user.fields.status = UserStatus::Disabled;
    rules::change(&mut record, user, &tx).await
}
