//! The questions that a portal asks: may they, and what may they?

use std::collections::{BTreeMap, BTreeSet};

use ebl_api::authz::{
    CheckBatch, CheckPermission, Decision, Decisions, ListOwnClients, ListRights, Right, Workplace,
};
use ebl_api::client;
use ebl_bus::{Client, Context, Error, Handle, Manifest, Page, Pattern, Resource, Result, Service};

use crate::held::Target;
use crate::known::Known;
use crate::paging::page_of;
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
            .handle::<ListOwnClients>();
    }
}

pub(crate) fn resource(path: Option<&str>) -> Result<Option<Resource>> {
    path.map(str::parse).transpose()
}

/// The subject whose own-only grants count in a question about a record of `owner`.
pub(crate) fn owner<'a>(owner: Option<&'a str>, asked: &Pattern, cx: &Context) -> Option<&'a str> {
    owner.filter(|_| cx.bus().takes_own_only_grants(asked))
}

async fn decide(check: CheckPermission, known: &Known, cx: &Context) -> Result<Decision> {
    let resource = resource(check.resource.as_deref())?;
    let held = known.held(&check.subject, cx).await?;
    let owner = owner(check.owner.as_deref(), &check.permission, cx);
    let covers_groups = held.groups_for(&check.permission).next().is_some();
    let groups = &View::Now(cx).groups_at(resource.as_ref().filter(|_| covers_groups)).await?;
    let is_own = owner == Some(&check.subject);
    let target = Target { resource: resource.as_ref(), is_own, groups };
    let Some(held) = held.giving(&check.permission, target).next() else {
        return Ok(Decision::new(false, "no grant matches"));
    };
    if !known.is_active(&check.subject, cx).await? {
        return Ok(Decision::new(false, "the subject, or its client, is not active"));
    }
    let Right { grant, role, group, .. } = held.right(&check.subject, check.permission.clone());
    let through = group.as_ref().map(|group| format!(" to the group {group}")).unwrap_or_default();
    let kind = if held.grant.own_only { "own-only grant" } else { "grant" };
    let reason = format!("allowed by the {kind} {grant} of the role `{role}`{through}");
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
        let (size, after) = (list.paging.size()?, list.paging.position()?.unwrap_or_default());
        let mut rights = BTreeMap::new();
        if subject::is_active(&list.subject, cx).await? {
            let held = self.0.held(&list.subject, cx).await?;
            // Grants times permissions can be millions, so only this page's are written out.
            let first = after.split(' ').next().unwrap_or_default();
            let mut grants = Vec::from_iter(held.iter().filter(|held| *held.grant.id >= *first));
            grants.sort_unstable_by_key(|held| &held.grant.id);
            for held in grants {
                for permission in &held.role.permissions {
                    let key = format!("{} {permission}", held.grant.id);
                    if key > after {
                        rights.insert(key, held.right(&list.subject, permission.clone()));
                    }
                }
                if rights.len() > size {
                    break;
                }
            }
        }
        page_of(rights, &list.paging)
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
            let state = client::find_by_uid(&uid, cx).await?;
            if let Some(state) = state.filter(|state| Client::from(state).is_active()) {
                let workplace = Workplace::new(&state.id, state.name, roles.into_iter().collect());
                workplaces.insert(state.id, workplace);
            }
        }
        page_of(workplaces, &list.paging)
    }
}
