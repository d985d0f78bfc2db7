//! Grants with the permissions that they give.

use std::sync::Arc;

use ebl_api::authz::{Grant, Right};
use ebl_bus::{AllowedResources, Client, Pattern, Resource};
use jiff::Timestamp;

/// A live grant with the permissions of its role.
pub(crate) struct Held {
    pub(crate) grant: Grant,
    pub(crate) client: Client,
    pub(crate) permissions: Arc<[Pattern]>,
}

impl Held {
    pub(crate) fn gives(&self, permission: &Pattern) -> bool {
        self.permissions.iter().any(|held| held.covers(permission))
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

    /// Those that give `permission` on the target, the widest first.
    pub(crate) fn giving<'a>(
        &'a self,
        permission: &'a Pattern,
        Target { resource, is_own }: Target<'a>,
    ) -> impl Iterator<Item = &'a Held> {
        let above = resource.into_iter().flat_map(Resource::ancestors).map(Some);
        let reaching = [None].into_iter().chain(above).flat_map(|path| self.narrowed_to(path));
        reaching.filter(move |held| (is_own || !held.grant.own_only) && held.gives(permission))
    }

    fn narrowed_to<'a>(&'a self, path: Option<&'a str>) -> impl Iterator<Item = &'a Held> {
        let first = self.0.partition_point(|held| held.path() < path);
        self.0[first..].iter().take_while(move |held| held.path() == path)
    }

    /// The resources on which they give `permission` to `subject`.
    pub(crate) fn allowed(&self, subject: &str, permission: &Pattern) -> AllowedResources {
        let by_grants = |own_only| {
            let giving =
                self.iter().filter(|it| it.grant.own_only == own_only && it.gives(permission));
            let narrowed: Option<Vec<_>> = giving.map(|held| held.grant.resource.clone()).collect();
            narrowed.map_or(AllowedResources::ALL, AllowedResources::only)
        };
        let allowed = by_grants(false);
        if allowed.is_all() { allowed } else { allowed.and_owned_by(subject, by_grants(true)) }
    }
}
