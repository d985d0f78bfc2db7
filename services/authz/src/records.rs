//! What the service stores.
//!
//! Grants, groups and memberships are server-wide and name their client, because a subject's
//! rights are counted across clients.

use ebl_api::Slug;
use ebl_api::authz::{Assigns, Grant, Group, Member};
use ebl_bus::{Client, ClientUid, Context, Error, Pattern, Resource, Result, Versioned};
use ebl_store::{Index, Kind, Record, Records, Tx, caseless};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::subject;

/// The client that a server-wide record belongs to.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Home {
    id: String,
    pub(crate) uid: ClientUid,
}

impl Home {
    pub(crate) fn of(cx: &Context) -> Self {
        Self { id: cx.client().id().into(), uid: cx.client().uid().into() }
    }

    pub(crate) fn client(&self) -> Client {
        Client::new(&*self.id, &self.uid)
    }
}

/// Whether a server-wide record belongs to the context's client and is one that the caller is allowed.
pub(crate) fn is_visible(record: &impl Record, cx: &Context) -> bool {
    record.home().is_some_and(|home| home.uid() == cx.client().uid())
        && cx.allowed_resources().covers(&record.resource())
}

/// The record with this id, if it [is visible](is_visible).
pub(crate) async fn get_here<T: Record>(
    records: &Records<T>,
    id: &str,
    cx: &Context,
) -> Result<Versioned<T>> {
    let record = records.find(id).await?.filter(|record| is_visible(&record.value, cx));
    record.ok_or_else(|| Error::not_found(format!("there is no such {}", T::KIND.noun())))
}

/// [`get_here`] for a write, which must meet the caller's precondition.
pub(crate) async fn edit_here<T: Record>(tx: &Tx, id: &str) -> Result<T> {
    let record = get_here(&tx.records(), id, tx.context()).await?;
    tx.context().precondition().check(Some(record.revision))?;
    Ok(record.value)
}

/// A role of one client or, if `SERVER_WIDE`, of all.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RoleRecord<const SERVER_WIDE: bool> {
    pub(crate) name: Slug,
    pub(crate) permissions: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "Assigns::is_empty")]
    pub(crate) assigns: Assigns,
}

pub(crate) type ClientRole = RoleRecord<false>;
pub(crate) type ServerRole = RoleRecord<true>;

impl<const SERVER_WIDE: bool> Record for RoleRecord<SERVER_WIDE> {
    const KIND: Kind =
        if SERVER_WIDE { Kind::new("server-role").server_wide() } else { Kind::new("role") };

    fn id(&self) -> String {
        self.name.to_string()
    }

    fn index(&self, index: &mut Index) {
        for role in &self.assigns.roles {
            index.add("assigns", [role]);
            if !SERVER_WIDE {
                index.across_clients("assigns", [role]);
            }
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct GrantRecord {
    pub(crate) grant: Grant,
    pub(crate) home: Home,
    /// The uid of the client that the subject belongs to.
    pub(crate) subject_home: ClientUid,
}

impl GrantRecord {
    /// The grant as the context's client shows it, which may have another slug by now.
    pub(crate) fn view(mut self, cx: &Context) -> Grant {
        self.grant.client = cx.client().id().into();
        self.grant
    }

    pub(crate) fn is_live(&self) -> bool {
        self.grant.expires_at.is_none_or(|end| end > Timestamp::now())
    }
}

impl Record for GrantRecord {
    const KIND: Kind = Kind::new("grant").server_wide();

    fn id(&self) -> String {
        self.grant.id.clone()
    }

    fn index(&self, index: &mut Index) {
        let (Grant { subject, role, expires_at, .. }, client) = (&self.grant, &*self.home.uid);
        index.add("subject", [&**subject, client]);
        index.add("client", [client]);
        index.add("role", [&**role, client]);
        if self.subject_home != *client {
            index.add("guest_from", [&self.subject_home]);
        }
        if let Some(group) = subject::group_covered_by(&self.grant) {
            index.add("over", [client, group]);
        }
        if let Some(end) = expires_at {
            index.add("expiry", [format!("{:020}", end.as_second())]);
        }
    }

    /// A narrowed grant lies below its resource, so whoever manages a book can manage its sharing.
    fn resource(&self) -> Resource {
        let own = Resource::new(["grants", &self.grant.id]);
        self.grant.resource.as_ref().map_or_else(|| own.clone(), |above| above.join(&own))
    }

    fn audited(&self) -> Value {
        let Grant { subject, role, resource, own_only, expires_at, .. } = &self.grant;
        json!({
            "subject": subject,
            "role": role,
            "resource": resource,
            "own_only": own_only.then_some(true),
            "expires_at": expires_at,
        })
    }

    fn home(&self) -> Option<Client> {
        Some(self.home.client())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GroupRecord {
    pub(crate) group: Group,
    pub(crate) home: Home,
}

impl Record for GroupRecord {
    const KIND: Kind = Kind::new("group").server_wide();

    fn id(&self) -> String {
        self.group.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.unique("name", [&*self.home.uid, &caseless(&self.group.fields.name)]);
        index.add("client", [&self.home.uid]);
    }

    fn audited(&self) -> Value {
        json!(self.group.fields)
    }

    fn home(&self) -> Option<Client> {
        Some(self.home.client())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MemberRecord {
    pub(crate) membership: Member,
    pub(crate) home: Home,
}

impl MemberRecord {
    /// The member comes first, so that its groups are found without an index.
    pub(crate) fn id_of(member: &str, group: &str) -> String {
        format!("{member}/{group}")
    }
}

impl Record for MemberRecord {
    const KIND: Kind = Kind::new("member").server_wide();

    fn id(&self) -> String {
        Self::id_of(&self.membership.member, &self.membership.group)
    }

    fn index(&self, index: &mut Index) {
        index.add("group", [&*self.home.uid, &self.membership.group]);
    }

    fn resource(&self) -> Resource {
        Resource::new(["groups", &self.membership.group, "members", &self.membership.member])
    }

    fn audited(&self) -> Value {
        json!(self.membership)
    }

    fn home(&self) -> Option<Client> {
        Some(self.home.client())
    }
}
