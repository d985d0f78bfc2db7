//! The questions that a portal asks: may they, what may they, and who may?

use std::collections::{BTreeMap, BTreeSet};

use ebl_api::authz::{
    CheckBatch, CheckPermission, Decision, Decisions, ListHolders, ListOwnClients, ListRights,
    Right, Workplace,
};
use ebl_bus::{Client, Context, Error, Handle, Manifest, Page, Resource, Result, Service};
use ebl_store::Stored;
use futures_util::TryStreamExt;

use crate::known::Known;
use crate::paging::page_of;
use crate::records::GrantRecord;
use crate::rights::View;
use crate::subject;

const MAX_BATCH: usize = 1000;

#[derive(Clone)]
pub(crate) struct Checks(pub(crate) Known);

impl Service for Checks {
    const CONTEXT: &str = "authz";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<CheckPermission>()
            .handle::<CheckBatch>()
            .handle::<ListRights>()
            .handle::<ListHolders>()
            .handle::<ListOwnClients>();
    }
}

fn resource(path: Option<&str>) -> Result<Option<Resource>> {
    path.map(str::parse).transpose()
}

async fn decide(check: CheckPermission, known: &Known, cx: &Context) -> Result<Decision> {
    let resource = resource(check.resource.as_deref())?;
    let held = known.held(&check.subject, cx).await?;
    let found =
        held.iter().find(|held| held.gives(&check.permission) && held.reaches(resource.as_ref()));
    let Some(held) = found else { return Ok(Decision::new(false, "no grant matches")) };
    if !known.is_active(&check.subject, cx).await? {
        return Ok(Decision::new(false, "the subject, or its client, is not active"));
    }
    let Right { grant, role, group, .. } = held.right(&check.subject, check.permission);
    let through = group.as_ref().map(|group| format!(" to the group {group}")).unwrap_or_default();
    let reason = format!("allowed by the grant {grant} of the role `{role}`{through}");
    let mut decision = Decision::new(true, reason);
    (decision.grant, decision.role, decision.group) = (Some(grant), Some(role), group);
    Ok(decision)
}

impl Handle<CheckPermission> for Checks {
    async fn handle(&mut self, check: CheckPermission, cx: &Context) -> Result<Decision> {
        decide(check, &self.0, cx).await
    }
}

impl Handle<CheckBatch> for Checks {
    async fn handle(&mut self, batch: CheckBatch, cx: &Context) -> Result<Decisions> {
        if batch.checks.len() > MAX_BATCH {
            return Err(Error::invalid(format!("`checks` may have {MAX_BATCH} at most")));
        }
        let mut results = Vec::with_capacity(batch.checks.len());
        for check in batch.checks {
            results.push(decide(check, &self.0, cx).await?);
        }
        Ok(Decisions::new(results))
    }
}

impl Handle<ListRights> for Checks {
    async fn handle(&mut self, list: ListRights, cx: &Context) -> Result<Page<Right>> {
        let mut rights = BTreeMap::new();
        if subject::is_active(&list.subject, cx).await? {
            for held in View::Now(cx).held_in(&list.subject, cx.client()).await? {
                for permission in &held.permissions {
                    let key = format!("{} {permission}", held.grant.id);
                    rights.insert(key, held.right(&list.subject, permission.clone()));
                }
            }
        }
        page_of(rights, &list.paging)
    }
}

impl Handle<ListHolders> for Checks {
    async fn handle(&mut self, list: ListHolders, cx: &Context) -> Result<Page<Right>> {
        let (view, resource) = (View::Now(cx), resource(list.resource.as_deref())?);
        let mut holders = BTreeMap::new();
        let mut grants = cx.records::<GrantRecord>().by("client").is(cx.client().uid()).stream();
        while let Some(record) = grants.try_next().await? {
            for held in view.resolve(vec![record.value.clone()]).await? {
                if held.gives(&list.permission) && held.reaches(resource.as_ref()) {
                    for subject in view.with_members(&record).await? {
                        let right = held.right(&subject, list.permission.clone());
                        holders.entry(subject).or_insert(right);
                    }
                }
            }
        }
        // Asking after each subject is the costly part, so it is done for one page only.
        let mut page = page_of(holders, &list.paging)?;
        for right in std::mem::take(&mut page.items) {
            if subject::is_active(&right.subject, cx).await? {
                page.items.push(right);
            }
        }
        Ok(page)
    }
}

impl Handle<ListOwnClients> for Checks {
    async fn handle(&mut self, list: ListOwnClients, cx: &Context) -> Result<Page<Workplace>> {
        let mut roles = BTreeMap::from([(cx.client().uid().to_owned(), BTreeSet::new())]);
        for held in View::Now(cx).held_anywhere(cx.caller().id()).await? {
            roles.entry(held.client.uid().into()).or_default().insert(held.grant.role);
        }
        let mut workplaces = BTreeMap::new();
        for (uid, roles) in roles {
            let state = subject::client_state(&uid, cx).await?;
            if let Some(state) = state.filter(|state| Client::from(state).is_active()) {
                let workplace = Workplace::new(&state.id, state.name, roles.into_iter().collect());
                workplaces.insert(state.id, workplace);
            }
        }
        page_of(workplaces, &list.paging)
    }
}
