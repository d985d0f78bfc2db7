//! Grants with the permissions that they give.

use std::sync::Arc;

use ebl_api::authz::{Assigns, Grant, Right, Role};
use ebl_bus::{AllowedResources, Client, Pattern, Resource};
use jiff::Timestamp;

use crate::subject;

/// How the [paths](subject::path) of groups begin.
const GROUP_PATHS: &str = "users/grp";

/// A live grant with its role.
#[derive(Clone)]
pub(crate) struct Held {
    pub(crate) grant: Grant,
    pub(crate) client: Client,
    pub(crate) role: Arc<Role>,
}

impl Held {
    pub(crate) fn assigns(&self) -> Option<&Assigns> {
        Some(&self.role.assigns).filter(|assigns| !assigns.is_empty() && !self.grant.own_only)
    }

    /// A membership cannot be narrowed. So a narrowed grant assigns only the group whose members it covers.
    pub(crate) fn assigned_groups(&self) -> impl Iterator<Item = &str> {
        let listed = self.assigns().into_iter().flat_map(|assigns| &assigns.groups);
        listed.map(String::as_str).filter(|group| {
            self.grant.resource.is_none() || subject::group_covered_by(&self.grant) == Some(group)
        })
    }

    pub(crate) fn gives(&self, permission: &Pattern) -> bool {
        self.role.permissions.iter().any(|held| held.covers(permission))
    }

    fn path(&self) -> Option<&str> {
        self.grant.resource.as_ref().map(Resource::as_str)
    }

    /// `None` stands for ever.
    pub(crate) fn lasts(&self, until: Option<Timestamp>) -> bool {
        self.grant.expires_at.is_none_or(|end| until.is_some_and(|until| until <= end))
    }

    /// One permission of this grant, as `subject` has it.
    pub(crate) fn right(&self, subject: &str, permission: Pattern) -> Right {
        let Grant { id, role, resource, own_only, expires_at, subject: holder, .. } =
            self.grant.clone();
        let mut right = Right::new(subject, permission, id, role);
        (right.resource, right.own_only, right.expires_at) = (resource, own_only, expires_at);
        right.group = (holder != subject).then_some(holder);
        right
    }
}

/// What a permission is asked for. By default it is the whole client.
#[derive(Clone, Copy, Default)]
pub(crate) struct Target<'a> {
    pub(crate) resource: Option<&'a Resource>,
    /// Whether it is only what the holder of the grants owns there.
    pub(crate) is_own: bool,
    /// For a user's path: [those](subject::path) of the groups that they are in.
    pub(crate) groups: &'a [Resource],
}

/// A subject's grants in one client, in the order of their resources, so that a check looks at
/// few of them however many there are.
pub(crate) struct HeldGrants(Vec<Held>);

impl HeldGrants {
    pub(crate) fn new(mut grants: Vec<Held>) -> Self {
        grants.sort_by(|a, b| (a.path(), a.grant.own_only).cmp(&(b.path(), b.grant.own_only)));
        Self(grants)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Held> {
        self.0.iter()
    }

    /// Those that reach the target, the widest first.
    pub(crate) fn reaching<'a>(&'a self, target: Target<'a>) -> impl Iterator<Item = &'a Held> {
        let above = target.resource.into_iter().flat_map(Resource::ancestors).map(Some);
        let by_path = [None].into_iter().chain(above).flat_map(|path| self.narrowed_to(path));
        let by_group = target.groups.iter().flat_map(|path| self.narrowed_to(Some(path.as_str())));
        let by_path = by_path.filter(move |held| target.is_own || !held.grant.own_only);
        by_path.chain(by_group.filter(|held| !held.grant.own_only))
    }

    /// Those that give `permission` on the target, the widest first.
    pub(crate) fn giving<'a>(
        &'a self,
        permission: &'a Pattern,
        target: Target<'a>,
    ) -> impl Iterator<Item = &'a Held> {
        self.reaching(target).filter(|held| held.gives(permission))
    }

    /// The ids of the groups on whose members they give `permission`.
    pub(crate) fn groups_for<'a>(
        &'a self,
        permission: &'a Pattern,
    ) -> impl Iterator<Item = &'a str> {
        let first = self.0.partition_point(|held| held.path() < Some(GROUP_PATHS));
        let is_for_group = |held: &&Held| held.path().is_some_and(|it| it.starts_with(GROUP_PATHS));
        let giving =
            self.0[first..].iter().take_while(is_for_group).filter(|it| it.gives(permission));
        giving.filter_map(|held| subject::group_covered_by(&held.grant))
    }

    fn narrowed_to<'a>(&'a self, path: Option<&'a str>) -> impl Iterator<Item = &'a Held> {
        let first = self.0.partition_point(|held| held.path() < path);
        self.0[first..].iter().take_while(move |held| held.path() == path)
    }

    /// The resources on which they give `permission` to `subject`. `members` are those of its
    /// [groups](Self::groups_for).
    pub(crate) fn allowed(
        &self,
        subject: &str,
        permission: &Pattern,
        members: impl IntoIterator<Item = Resource>,
    ) -> AllowedResources {
        let paths = |own_only| -> Option<Vec<_>> {
            let giving =
                self.iter().filter(|it| it.grant.own_only == own_only && it.gives(permission));
            giving.map(|held| held.grant.resource.clone()).collect()
        };
        let with_members = |paths: Vec<_>| AllowedResources::only(paths.into_iter().chain(members));
        let allowed = paths(false).map_or(AllowedResources::ALL, with_members);
        let own = || paths(true).map_or(AllowedResources::ALL, AllowedResources::only);
        if allowed.is_all() { allowed } else { allowed.and_owned_by(subject, own()) }
    }
}
