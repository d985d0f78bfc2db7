//! The members of groups. A list that is given is the whole list for its kind of member, unless the
//! file says to keep the others.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use ebl_api::Name;
use ebl_api::authz::{DeleteMember, ListMembers, Member, SetMember};
use ebl_api::user::ListUsers;
use ebl_store::caseless;
use serde_json::json;

use super::file::{Group, Members, Named, Names};
use super::plan::{Plan, Tenant};
use super::step::{Id, Stage, Step};
use super::subjects::{Directory, Subject};

impl Plan<'_> {
    pub(super) async fn members(
        &mut self,
        tenant: &Tenant,
        group: &Subject,
        members: &Members,
        apps: &Directory,
        groups: &Directory,
    ) -> Result<()> {
        let mut present = Vec::new();
        if let Id::Known(id) = &group.id
            && [&members.users, &members.apps, &members.groups].iter().any(|names| names.is_some())
        {
            present = self.list(tenant, ListMembers::new(id)).await?;
        }
        let of_kind =
            |prefix| present.iter().map(|it| &it.member).filter(move |id| id.starts_with(prefix));
        let leaving = |stage| Some(stage).filter(|_| !members.keep_others);

        if let Some(names) = &members.users {
            let mut users = Directory::new("user");
            for name in names.get_ref() {
                let mut search = ListUsers::default();
                search.q = Some(name.get_ref().clone());
                for user in self.list(tenant, search).await? {
                    users.add(tenant, &user.id, &user.fields.username, None);
                }
            }
            // Those who are to leave are shown by name too.
            for Member { member, username, .. } in &present {
                if let Some(username) = username.as_ref().filter(|_| users.by_id(member).is_none())
                {
                    users.add(tenant, member, username, None);
                }
            }
            self.enrol(
                tenant,
                group,
                &members.users,
                &users,
                of_kind("usr_"),
                leaving(Stage::Removals),
            );
        }
        self.enrol(tenant, group, &members.apps, apps, of_kind("app_"), leaving(Stage::Removals));
        self.enrol(
            tenant,
            group,
            &members.groups,
            groups,
            of_kind("grp_"),
            leaving(Stage::Unnesting),
        );
        Ok(())
    }

    /// Adds those of `names` who are not `present`, and in the stage `leaving` removes the rest.
    fn enrol<'a>(
        &mut self,
        tenant: &Tenant,
        group: &Subject,
        names: &Names,
        directory: &Directory,
        present: impl Iterator<Item = &'a String>,
        leaving: Option<Stage>,
    ) {
        let Some(names) = names else { return };
        let present: Vec<&Subject> = present.filter_map(|id| directory.by_id(id)).collect();
        let present_ids: HashSet<&Id> = present.iter().map(|member| &member.id).collect();
        let title = |member: &Subject| format!("{} in {}", member.title, group.title);
        let link = |step: Step, member: &Subject| {
            step.with_id("id", group.id.clone()).with_id("member", member.id.clone())
        };
        let mut wanted = HashSet::new();
        for name in names.get_ref() {
            match directory.find(name.get_ref()) {
                Ok(member) if wanted.insert(&member.id) && !present_ids.contains(&member.id) => {
                    let at = name.span().start;
                    let add = Step::new::<SetMember>(&tenant.id, at, title(member), json!({}));
                    self.steps.push(link(add, member).in_stage(Stage::Links));
                }
                Ok(_) => {}
                Err(problem) => self.problem(name, problem),
            }
        }
        let Some(leaving) = leaving else { return };
        for member in present.into_iter().filter(|member| !wanted.contains(&member.id)) {
            let at = names.span().start;
            let remove = Step::new::<DeleteMember>(&tenant.id, at, title(member), json!({}));
            self.steps.push(link(remove, member).in_stage(leaving));
        }
    }

    pub(super) fn refuse_cycles(&mut self, groups: &Named<Name, Group>) {
        let nested = |group: &Group| -> Vec<String> {
            let names = group.members.groups.iter().flat_map(|names| names.get_ref());
            names.map(|name| caseless(name.get_ref())).collect()
        };
        let inside: HashMap<_, _> =
            groups.iter().map(|(name, group)| (caseless(name.get_ref()), nested(group))).collect();
        for name in groups.keys() {
            let start = caseless(name.get_ref());
            let (mut reached, mut open) = (HashSet::new(), vec![&start]);
            while let Some(group) = open.pop() {
                open.extend(inside.get(group).into_iter().flatten().filter(|g| reached.insert(*g)));
            }
            if reached.contains(&start) {
                self.problem(name, format_args!("`{name}` would contain itself"));
            }
        }
    }
}
