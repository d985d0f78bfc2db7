//! Handing out roles and groups that one does not hold, because one's role `assigns` them.
//!
//! That must never reach the one who does it. So it is refused for the caller, for each account that
//! the caller has made or set a credential of, for whoever did that to the caller's, and for a group
//! with any of those in it. Once an account holds more than the caller, the caller cannot take it over either.

use std::collections::{BTreeSet, HashSet};

use ebl_api::authz::{Grant, RoleSource};
use ebl_bus::{Client, ClientUid, Context, Error, Resource, Result};
use ebl_store::{Kind, Record, Tx};
use serde::{Deserialize, Serialize};

use crate::held::{Held, HeldGrants, Target};
use crate::rights::View;

/// Those who may be able to sign in as a subject. Nobody is ever taken off the list: whoever has a
/// password can also change it as its user.
#[derive(Serialize, Deserialize)]
pub(crate) struct Controllers {
    subject: String,
    ids: BTreeSet<String>,
}

impl Record for Controllers {
    const KIND: Kind = Kind::new("controller").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.subject.clone()
    }
}

impl Controllers {
    async fn of(subject: &str, tx: &Tx) -> Result<BTreeSet<String>> {
        Ok(tx.find::<Self>(subject).await?.map(|it| it.ids).unwrap_or_default())
    }

    /// Adds the caller, and all who could have been behind the caller.
    pub(crate) async fn note(subject: &str, tx: &Tx) -> Result<()> {
        let caller = tx.context().caller();
        let mut ids = Self::of(subject, tx).await?;
        ids.extend(caller.actor().involved().map(Into::into));
        ids.extend(Self::of(caller.id(), &tx.in_client(caller.client().clone())).await?);
        tx.put(&Self { subject: subject.into(), ids }).await
    }
}

/// Each change of a membership by a caller holds this, and so does each grant by delegation: or else
/// one could join a group while it is given a role.
pub(crate) async fn hold_guard(tx: &Tx) -> Result<()> {
    tx.guard("delegation").await.map(|guard| tx.hold(guard))
}

/// Whether anybody is known to be able to sign in as this subject of the context's client.
pub(crate) async fn is_controlled(subject: &str, tx: &Tx) -> Result<bool> {
    Ok(!Controllers::of(subject, tx).await?.is_empty())
}

/// Fails if `subject` of the client `home`, or anybody in it, may be the caller under another name.
pub(crate) async fn require_stranger(subject: &str, home: &ClientUid, tx: &Tx) -> Result<()> {
    let caller = tx.context().caller();
    let (actor, home) = (caller.actor(), tx.in_client(home.into()));
    let behind_caller =
        Controllers::of(caller.id(), &tx.in_client(caller.client().clone())).await?;
    for id in View::Within(tx).with_members(vec![subject.into()]).await? {
        if actor.involves(&id)
            || behind_caller.contains(&id)
            || Controllers::of(&id, &home).await?.iter().any(|it| actor.involves(it))
        {
            let detail = "you may hand this out to others only: not to yourself, to an account that \
                          you have made or set a credential of, or to whoever did that for yours; \
                          ask somebody else who may";
            return Err(Error::forbidden(detail).with_code("not_held"));
        }
    }
    Ok(())
}

/// The caller's grants in the context's client whose roles assign anything.
pub(crate) struct Assigning<'a> {
    cx: &'a Context,
    held: HeldGrants,
}

impl<'a> Assigning<'a> {
    pub(crate) async fn of_caller(cx: &'a Context) -> Result<Self> {
        let mut held = View::Now(cx).held_in(cx.caller().id(), cx.client()).await?;
        held.retain(|held| held.assigns().is_some());
        Ok(Self { cx, held: HeldGrants::new(held) })
    }

    /// Whether one of them lists the role of `grant`, and reaches as far and lasts as long.
    pub(crate) async fn allow(&self, grant: &Grant) -> Result<bool> {
        let target = Target { resource: grant.resource.as_ref(), ..Target::default() };
        let lists_it = |held: &&Held| held.role.assigns.roles.iter().any(|it| **it == grant.role);
        let listing = self.held.reaching(target).filter(lists_it);
        let listing = Vec::from_iter(listing.filter(|held| held.lasts(grant.expires_at)));
        if listing.is_empty() || listing.iter().any(|it| it.client.uid() == self.cx.client().uid())
        {
            return Ok(!listing.is_empty());
        }
        // A grant in `system` reaches every client, where the name may stand for a role of its own.
        for client in [self.cx.client(), &Client::system()] {
            let role = View::Now(self.cx).role(&grant.role, Some(client)).await?;
            if role.is_none_or(|role| role.source == RoleSource::Client) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The groups that they list. A membership does not end, so the grant must not either.
    pub(crate) fn groups(&self) -> BTreeSet<&str> {
        let lasting = self.held.iter().filter(|held| held.lasts(None));
        lasting.flat_map(Held::assigned_groups).collect()
    }
}

/// Whether the caller could have given each of these grants, or the groups that they come through.
pub(crate) async fn could_give_all(theirs: &[&Held], cx: &Context) -> Result<bool> {
    if theirs.is_empty() {
        return Ok(true);
    }
    let (assigning, mut groups) = (Assigning::of_caller(cx).await?, BTreeSet::new());
    for group in assigning.groups() {
        groups.extend(View::Now(cx).with_groups(group).await?);
    }
    for Held { grant, client, .. } in theirs.iter().filter(|it| !groups.contains(&it.grant.subject))
    {
        if client.uid() != cx.client().uid() || !assigning.allow(grant).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// These grants, and as further ones all that their holder could hand out, at any remove.
pub(crate) async fn with_assignable(mut all: Vec<Held>, cx: &Context) -> Result<Vec<Held>> {
    let (view, mut roles, mut groups) = (View::Now(cx), HashSet::new(), HashSet::new());
    let mut open = Vec::from_iter(all.iter().filter(|held| held.assigns().is_some()).cloned());
    while let Some(held) = open.pop() {
        let (Held { grant, client, role }, mut more) = (&held, Vec::new());
        for name in &role.assigns.roles {
            let reach = (client.uid().clone(), grant.resource.clone(), grant.expires_at);
            if roles.insert((reach, name.clone()))
                && let Some(role) = view.role(name, Some(client)).await?
            {
                let mut grant = grant.clone();
                grant.role = name.to_string();
                more.push(Held { grant, client: client.clone(), role: role.value.into() });
            }
        }
        for group in held.assigned_groups() {
            if groups.insert(group.to_owned()) {
                more.extend(view.held_anywhere(group).await?);
                more.extend(view.held_over(group, &Resource::new(["users"])).await?);
            }
        }
        open.extend(more.iter().filter(|held| held.assigns().is_some()).cloned());
        // What goes to others opens their own records, which are not the caller's.
        more.iter_mut().for_each(|held| held.grant.own_only = false);
        all.extend(more);
    }
    Ok(all)
}
