//! Which user a person at a provider is. A link outlasts its connection, so a new one to the same
//! issuer finds the same users.

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;
use ebl_api::Name;
use ebl_api::authn::RevokeSessionsByMethod;
use ebl_api::authz::take_control;
use ebl_api::federation::{DeleteIdentity, LinkedIdentity, ListIdentities, SetIdentity};
use ebl_api::user::GetUser;
use ebl_bus::{Context, Error, Handle, Operation, Page, Pattern, Resource, Result};
use ebl_store::{Index, Kind, Query, Record, Stored};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Records;
use crate::connections::ConnectionRecord;

#[derive(Serialize, Deserialize)]
pub(crate) struct IdentityRecord {
    pub(crate) user_id: String,
    identity: LinkedIdentity,
}

impl Record for IdentityRecord {
    const KIND: Kind = Kind::new("identity");

    fn id(&self) -> String {
        Self::id_of(&self.identity.issuer, &self.identity.subject)
    }

    fn index(&self, index: &mut Index) {
        index.add("user", [&self.user_id]);
    }

    fn resource(&self) -> Resource {
        Resource::new(["users", &self.user_id])
    }

    fn audited(&self) -> Value {
        json!({"issuer": self.identity.issuer, "subject": self.identity.subject})
    }

    fn person(&self) -> Option<String> {
        Some(self.user_id.clone())
    }

    fn owner(&self) -> Option<String> {
        None
    }
}

impl IdentityRecord {
    pub(crate) fn new(user_id: &str, issuer: &str, subject: Name) -> Self {
        Self {
            user_id: user_id.into(),
            identity: LinkedIdentity::new(issuer, subject, Timestamp::now()),
        }
    }

    /// A digest, as an id stays in the audit trail when its person is erased.
    pub(crate) fn id_of(issuer: &str, subject: &str) -> String {
        HEXLOWER.encode(digest(&SHA256, json!([issuer, subject]).to_string().as_bytes()).as_ref())
    }

    pub(crate) fn of(user_id: &str, cx: &Context) -> Query<Self> {
        cx.records().by("user").is(user_id)
    }

    pub(crate) async fn at(issuer: &str, user_id: &str, cx: &Context) -> Result<Option<Self>> {
        Ok(Self::of(user_id, cx)
            .collect()
            .await?
            .into_iter()
            .find(|it| it.identity.issuer == issuer))
    }
}

pub(crate) async fn list(user_id: &str, cx: &Context) -> Result<Vec<LinkedIdentity>> {
    Ok(IdentityRecord::of(user_id, cx)
        .collect()
        .await?
        .into_iter()
        .map(|record| record.identity)
        .collect())
}

/// The issuer at which the caller may say who this user is.
async fn admit<O: Operation>(user_id: &str, connection: &str, cx: &Context) -> Result<String> {
    cx.as_service().call(GetUser::new(user_id)).await?;
    // Or else a stolen token would be enough to take its own account over.
    if cx.caller().id() == user_id {
        cx.require(&Pattern::ALL).await?;
    }
    take_control::<O>(user_id, cx).await?;
    Ok(cx.records::<ConnectionRecord>().get(connection).await?.value.connection.issuer)
}

/// The person who is no longer this user may have signed in as them.
async fn end_sessions(user_id: &str, cx: &Context) -> Result<()> {
    let mut revoke = RevokeSessionsByMethod::new(true, Vec::new());
    revoke.only = Some(user_id.into());
    cx.as_service().call(revoke).await
}

impl Handle<ListIdentities> for Records {
    async fn handle(
        &mut self,
        input: ListIdentities,
        cx: &Context,
    ) -> Result<Page<LinkedIdentity>> {
        cx.as_service().call(GetUser::new(&input.id)).await?;
        Ok(Page::new(list(&input.id, cx).await?, None))
    }
}

impl Handle<SetIdentity> for Records {
    async fn handle(&mut self, set: SetIdentity, cx: &Context) -> Result<LinkedIdentity> {
        let issuer = admit::<SetIdentity>(&set.id, &set.connection, cx).await?;
        let new = IdentityRecord::new(&set.id, &issuer, set.subject);
        let former = IdentityRecord::at(&issuer, &set.id, cx).await?;
        let linked = cx.transact(async |tx| {
            match tx.find::<IdentityRecord>(&new.id()).await? {
                Some(known) if known.user_id == set.id => return Ok(known.identity),
                Some(_) => {
                    return Err(Error::conflict(
                        "another user is linked to this `subject`; unlink that one first",
                    ));
                }
                None => {}
            }
            if let Some(old) = &former {
                tx.remove::<IdentityRecord>(&old.id()).await?;
            }
            tx.insert(&new).await.map(|()| new.identity.clone())
        });
        let identity = linked.await?.value;
        if former.is_some_and(|former| former.id() != new.id()) {
            end_sessions(&set.id, cx).await?;
        }
        Ok(identity)
    }
}

impl Handle<DeleteIdentity> for Records {
    async fn handle(&mut self, delete: DeleteIdentity, cx: &Context) -> Result<()> {
        let issuer = admit::<DeleteIdentity>(&delete.id, &delete.connection, cx).await?;
        let linked = IdentityRecord::at(&issuer, &delete.id, cx).await?;
        let linked =
            linked.ok_or_else(|| Error::not_found("this user is not linked to this provider"))?;
        cx.records::<IdentityRecord>().delete(&linked.id()).await?;
        end_sessions(&delete.id, cx).await
    }
}
