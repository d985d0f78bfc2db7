//! Working out what a subject holds, from its groups, their grants and the roles.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ebl_api::authz::{Role, RoleSource};
use ebl_bus::{Client, Context, Pattern, Resource, Result, Revision, Versioned};
use ebl_store::{Record, Records, Stored, Tx};

use crate::held::Held;
use crate::records::{ClientRole, GrantRecord, GroupRecord, MemberRecord, RoleRecord, ServerRole};
use crate::subject;

pub(crate) const BUILT_IN: [&str; 2] = ["admin", "viewer"];

fn built_in(name: &str) -> Option<Vec<Pattern>> {
    let permissions: &[&str] = match name {
        "admin" => &["*/*/*"],
        "viewer" => {
            &["*/get/*", "*/list/*", "*/search/*", "*/watch/*", "*/export/*", "authz/check/*"]
        }
        _ => return None,
    };
    Some(permissions.iter().map(|text| Pattern::new(text)).collect())
}

/// The records as they are now, or as a transaction is about to leave them.
#[derive(Clone, Copy)]
pub(crate) enum View<'a> {
    Now(&'a Context),
    Within(&'a Tx),
}

impl<'a> View<'a> {
    fn context(self) -> &'a Context {
        match self {
            Self::Now(cx) => cx,
            Self::Within(tx) => tx.context(),
        }
    }

    pub(crate) fn records<T: Record>(self) -> Records<T> {
        match self {
            Self::Now(cx) => cx.records(),
            Self::Within(tx) => tx.records(),
        }
    }

    fn roles_of(self, client: &Client) -> Records<ClientRole> {
        match self {
            Self::Now(cx) => cx.in_client(client.clone()).records(),
            Self::Within(tx) => tx.in_client(client.clone()).records(),
        }
    }

    /// The role that `name` stands for in `client`, or for the whole server.
    pub(crate) async fn role(
        self,
        name: &str,
        client: Option<&Client>,
    ) -> Result<Option<Versioned<Role>>> {
        if let Some(permissions) = built_in(name) {
            let role = Role::new(name.parse()?, permissions, RoleSource::BuiltIn);
            return Ok(Some(Versioned::new(role, Revision::default())));
        }
        if let Some(client) = client
            && let Some(own) = self.roles_of(client).find(name).await?
        {
            return Ok(Some(own.map(RoleRecord::view)));
        }
        Ok(self.records::<ServerRole>().find(name).await?.map(|role| role.map(RoleRecord::view)))
    }

    /// The subject itself, and then each group that it is in, directly or through others.
    pub(crate) async fn with_groups(self, subject: &str) -> Result<Vec<String>> {
        let mut found = vec![subject.to_owned()];
        let mut seen = BTreeSet::new();
        let mut next = 0;
        while let Some(member) = found.get(next) {
            let of_member = self.records::<MemberRecord>().all();
            for record in
                of_member.starting_with(&MemberRecord::id_of(member, "")).collect().await?
            {
                let group = record.membership.group;
                // A deleted group's memberships go a moment later.
                if seen.insert(group.clone())
                    && self.records::<GroupRecord>().find(&group).await?.is_some()
                {
                    found.push(group);
                }
            }
            next += 1;
        }
        Ok(found)
    }

    /// The paths of the groups that the user at `resource` is in, if that is a user's.
    pub(crate) async fn groups_at(self, resource: Option<&Resource>) -> Result<Vec<Resource>> {
        let Some(user) = resource.and_then(subject::named_by) else { return Ok(Vec::new()) };
        Ok(Vec::from_iter(self.with_groups(user).await?[1..].iter().map(|it| subject::path(it))))
    }

    /// These subjects and, where they are groups, all that is in them at any depth.
    pub(crate) async fn with_members(self, mut open: Vec<String>) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        while let Some(subject) = open.pop() {
            if subject::is_group(&subject) && !found.contains(&subject) {
                let Some(group) = self.records::<GroupRecord>().find(&subject).await? else {
                    continue;
                };
                let members =
                    self.records::<MemberRecord>().by("group").is(&group.home.uid).is(&subject);
                open.extend(
                    members.collect().await?.into_iter().map(|record| record.membership.member),
                );
            }
            found.insert(subject);
        }
        Ok(found)
    }

    /// The grants that count for `subject` in `client`: those there, and those in `system` that
    /// are not narrowed. A client that is not active is open to the latter alone.
    pub(crate) async fn held_in(self, subject: &str, client: &Client) -> Result<Vec<Held>> {
        let mut records = Vec::new();
        for subject in self.with_groups(subject).await? {
            let grants =
                |uid| self.records::<GrantRecord>().by("subject").is(&subject).is(uid).collect();
            if client.is_active() {
                records.extend(grants(client.uid()).await?);
            }
            if !client.is_system() {
                let everywhere = grants(Client::SYSTEM).await?;
                records.extend(everywhere.into_iter().filter(|record| !record.grant.is_narrowed()));
            }
        }
        self.resolve(records).await
    }

    /// The grants that `subject` has in any client.
    pub(crate) async fn held_anywhere(self, subject: &str) -> Result<Vec<Held>> {
        let mut records = Vec::new();
        for subject in self.with_groups(subject).await? {
            records
                .extend(self.records::<GrantRecord>().by("subject").is(&subject).collect().await?);
        }
        self.resolve(records).await
    }

    /// The grants that cover the members of `group`, and so would cover one more, each as a grant
    /// on the path `whom`.
    pub(crate) async fn held_over(self, group: &str, whom: &Resource) -> Result<Vec<Held>> {
        let Some(GroupRecord { home, .. }) = self.records().find(group).await?.map(|it| it.value)
        else {
            return Ok(Vec::new());
        };
        let mut records = Vec::new();
        for group in self.with_groups(group).await? {
            let over = self.records::<GrantRecord>().by("over").is(&home.uid).is(&group);
            records.extend(over.collect().await?);
        }
        records.iter_mut().for_each(|record| record.grant.resource = Some(whom.clone()));
        self.resolve(records).await
    }

    /// Looks up the roles of those grants that have not expired.
    pub(crate) async fn resolve(self, records: Vec<GrantRecord>) -> Result<Vec<Held>> {
        let mut held = Vec::with_capacity(records.len());
        let mut roles = HashMap::<_, Option<Arc<Role>>>::new();
        for GrantRecord { grant, home, .. } in records {
            if grant.expires_at.is_some_and(|end| self.context().is_past(end)) {
                continue;
            }
            let (client, name) = (home.client(), (home.uid, grant.role.clone()));
            if !roles.contains_key(&name) {
                let role = self.role(&grant.role, Some(&client)).await?;
                roles.insert(name.clone(), role.map(|role| role.value.into()));
            }
            if let Some(role) = roles[&name].clone() {
                held.push(Held { grant, client, role });
            }
        }
        Ok(held)
    }
}

impl<const SERVER_WIDE: bool> RoleRecord<SERVER_WIDE> {
    pub(crate) fn view(self) -> Role {
        let source = if SERVER_WIDE { RoleSource::Server } else { RoleSource::Client };
        let mut role = Role::new(self.name, self.permissions, source);
        role.assigns = self.assigns;
        role
    }
}
