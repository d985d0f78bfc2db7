//! The grants of an app or a group. A list that is given is all that it holds in its client.

use std::collections::HashSet;

use anyhow::Result;
use ebl_api::authz::{CreateGrant, DeleteGrant, ListGrants};
use ebl_bus::Resource;
use jiff::Timestamp;
use serde_json::json;

use super::file::{Grant, Grants};
use super::plan::{Plan, Tenant};
use super::step::{Id, Stage, Step};
use super::subjects::Subject;

impl Plan<'_> {
    /// `roles` are those that the client will have.
    pub(super) async fn grants(
        &mut self,
        tenant: &Tenant,
        subject: &Subject,
        declared: &Grants,
        roles: &HashSet<&str>,
    ) -> Result<()> {
        let Some(declared) = declared else { return Ok(()) };
        let mut present = Vec::new();
        if let Id::Known(id) = &subject.id {
            let mut of_subject = ListGrants::default();
            of_subject.subject = Some(id.clone());
            for held in self.list(tenant, of_subject).await? {
                let resource = held.resource.as_ref().map(Resource::to_string);
                let (own_only, expires_at) = (held.own_only, held.expires_at);
                let grant = Grant { role: held.role, resource, own_only, expires_at };
                present.push((held.id, grant));
            }
        }
        let held: HashSet<&Grant> = present.iter().map(|(_, grant)| grant).collect();
        let mut wanted = HashSet::new();
        for place in declared.get_ref() {
            let mut grant = place.get_ref().clone();
            if !roles.contains(&*grant.role) {
                let role = &grant.role;
                self.problem(place, format_args!("there is no role `{role}` for {}", tenant.id));
            }
            match grant.resource.as_deref().map(str::parse::<Resource>).transpose() {
                Ok(resource) => grant.resource = resource.as_ref().map(Resource::to_string),
                Err(error) => self.problem(place, error),
            }
            // A grant that has run out is not given again, so the file can stay as it is.
            let has_ended = grant.expires_at.is_some_and(|end| end <= Timestamp::now());
            if wanted.insert(grant.clone()) && !held.contains(&grant) && !has_ended {
                let (at, title) = (place.span().start, title(&grant, subject));
                let give = Step::new::<CreateGrant>(&tenant.id, at, title, json!(grant));
                self.steps.push(give.with_id("subject", subject.id.clone()).in_stage(Stage::Links));
            }
        }
        for (id, grant) in present.iter().filter(|(_, grant)| !wanted.contains(grant)) {
            let (at, title) = (declared.span().start, title(grant, subject));
            let revoke = Step::new::<DeleteGrant>(&tenant.id, at, title, json!({ "id": id }));
            self.steps.push(revoke.in_stage(Stage::Removals));
        }
        Ok(())
    }
}

fn title(Grant { role, resource, own_only, expires_at }: &Grant, subject: &Subject) -> String {
    let on = resource.as_ref().map(|resource| format!(" on {resource}")).unwrap_or_default();
    let until = expires_at.map(|end| format!(" until {end}")).unwrap_or_default();
    let own = if *own_only { " for own records" } else { "" };
    format!("grant of {role}{own}{on}{until} to {}", subject.title)
}
