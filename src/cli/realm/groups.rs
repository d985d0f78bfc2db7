//! Groups. A subgroup becomes a member of its parent, and so shares its roles as it did.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use ebl_api::Name;
use ebl_api::authz::{CreateGroup, GroupFields, ListGroups, ListMembers, ListRights, SetMember};
use ebl_store::caseless;

use super::Import;
use super::export::{Group, Realm};
use super::roles::Roles;

/// A group that was carried.
pub(super) struct Carried {
    pub(super) id: String,
    /// The ids of its direct members before the import.
    pub(super) members: HashSet<String>,
    /// Whether it has been given rights here since, which nobody had in the realm.
    has_rights: bool,
}

/// By path.
pub(super) type Groups = HashMap<String, Carried>;

/// Each with its parent's path and its own, parents first.
fn flattened<'a>(groups: &'a [Group], parent: &str) -> Vec<(String, String, &'a Group)> {
    let with_children = |group: &'a Group| {
        let path = format!("{parent}/{}", group.name.replace('/', "~/"));
        let children = flattened(&group.sub_groups, &path);
        [(parent.to_owned(), path, group)].into_iter().chain(children)
    };
    groups.iter().flat_map(with_children).collect()
}

impl Import {
    pub(super) async fn groups(&mut self, realm: &Realm, roles: &Roles<'_>) -> Result<Groups> {
        let (all, present) = (flattened(&realm.groups, ""), self.list(ListGroups::new()).await?);
        let mut taken = HashSet::<_>::from_iter(present.iter().map(|it| caseless(&it.fields.name)));
        // A group that only has the same name is somebody else's, and may have rights here.
        let imported = HashMap::<_, _>::from_iter(
            present.iter().filter_map(|it| Some((it.fields.description.as_ref()?, &it.id))),
        );
        let mut namesakes = HashMap::<_, usize>::new();
        all.iter()
            .for_each(|(.., group)| *namesakes.entry(caseless(&group.name)).or_default() += 1);

        let (mut groups, mut new, mut old) = (Groups::new(), 0, 0);
        for (parent, path, group) in &all {
            let thing = &format!("group {path}");
            let Ok(description) = format!("{path} of the realm {}", realm.realm).parse::<Name>()
            else {
                self.lose(thing, "groups whose path is too long");
                continue;
            };
            let carried = match imported.get(&description) {
                Some(id) => {
                    let members = self
                        .list(ListMembers::new(*id))
                        .await?
                        .into_iter()
                        .map(|it| it.member)
                        .collect();
                    let has_rights = !self.list(ListRights::new(*id)).await?.is_empty();
                    old += 1;
                    Carried { id: (*id).clone(), members, has_rights }
                }
                None => {
                    let own = Some(&group.name)
                        .filter(|name| parent.is_empty() || namesakes[&caseless(name)] == 1);
                    let names =
                        own.into_iter().chain([path]).filter_map(|name| name.parse::<Name>().ok());
                    let Some(name) = names.into_iter().find(|name| taken.insert(caseless(name)))
                    else {
                        self.lose(thing, "groups whose name and path other groups have here");
                        continue;
                    };
                    if *name != group.name {
                        self.lose(thing, "the names of these groups, which others have too; each goes by its path");
                    }
                    let mut fields = GroupFields::new(name);
                    fields.description = Some(description);
                    let Some(id) = self.make(thing, CreateGroup::new(fields)).await? else {
                        continue;
                    };
                    new += 1;
                    Carried { id, members: HashSet::new(), has_rights: false }
                }
            };
            if groups.get(parent).is_some_and(|it| !it.members.contains(&carried.id)) {
                for parent in
                    self.carried_groups(thing, &carried.id, std::slice::from_ref(parent), &groups)
                {
                    self.make(thing, SetMember::new(parent, &carried.id)).await?;
                }
            }
            self.grant(thing, &carried.id, &group.roles, roles).await?;
            if !group.attributes.is_empty() {
                self.lose(thing, "attributes of groups");
            }
            groups.insert(path.clone(), carried);
        }
        for (parent, path, _) in &all {
            if let Some(child) = groups.get(path) {
                self.note_groups_left(
                    &format!("group {path}"),
                    &child.id,
                    std::slice::from_ref(parent),
                    &groups,
                );
            }
        }
        self.counts.push(("groups", new, old));
        Ok(groups)
    }

    /// The ids of the groups at these paths that `member` is in, or may join.
    pub(super) fn carried_groups(
        &mut self,
        thing: &str,
        member: &str,
        paths: &[String],
        groups: &Groups,
    ) -> Vec<String> {
        let mut ids = Vec::new();
        for path in paths {
            match at(path, groups) {
                Some(group) if !group.has_rights || group.members.contains(member) => {
                    ids.push(group.id.clone())
                }
                Some(_) => self.lose(
                    thing,
                    format_args!("membership of {path}, as that group has rights here"),
                ),
                None => self
                    .lose(thing, format_args!("membership of {path}, as that group is not here")),
            }
        }
        ids
    }

    /// Lists the groups that an earlier import has put `member` into, and that are not at `paths`.
    pub(super) fn note_groups_left(
        &mut self,
        thing: &str,
        member: &str,
        paths: &[String],
        groups: &Groups,
    ) {
        let is_kept = |group: &Carried| {
            paths.iter().filter_map(|path| at(path, groups)).any(|it| it.id == group.id)
        };
        for (path, _) in groups.iter().filter(|(_, it)| it.members.contains(member) && !is_kept(it))
        {
            self.note_surplus(thing, path);
        }
    }
}

/// Keycloak escapes a `/` in a name only if it is told to.
fn at<'a>(path: &str, groups: &'a Groups) -> Option<&'a Carried> {
    let path = format!("/{}", path.trim_start_matches('/'));
    groups
        .get(&path)
        .or_else(|| groups.iter().find(|(own, _)| own.replace("~/", "/") == path).map(|(_, it)| it))
}
