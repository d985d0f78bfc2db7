//! Acting as a user. It is a session of that user's, which also hangs on the helper's credential:
//! each use asks again whether the helper could begin it now.

use ebl_api::Subject;
use ebl_api::authn::{
    Impersonate, Impersonation, ImpersonationToken, ListImpersonations, SessionKind, Verified,
};
use ebl_api::authz::require_control;
use ebl_api::config::lifetime::after;
use ebl_api::oidc::IssueImpersonationToken;
use ebl_bus::{Actor, Context, Error, ErrorKind, Handle, Operation, Page, Resource, Result};
use ebl_store::{Index, Kind, Query, Record, Stored, random_secret};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::accounts::Accounts;
use crate::session::{Holder, Session};
use crate::{audit, policy, subject};

const MAX_SECONDS: u32 = 3600;
const LISTED_FOR: u32 = 365 * 24 * 3600;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Helper {
    pub(crate) actor: Actor,
    /// The handle of the session or key with which they began.
    pub(crate) credential: String,
}

/// What the user is shown of it, also when the session has long ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct ImpersonationRecord {
    #[serde(flatten)]
    pub(crate) shown: Impersonation,
    user_id: String,
}

impl Record for ImpersonationRecord {
    const KIND: Kind = Kind::new("impersonation");

    fn id(&self) -> String {
        self.shown.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.add("user", [&self.user_id]);
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(after(self.shown.expires_at, LISTED_FOR))
    }

    fn resource(&self) -> Resource {
        audit::user_path(&self.user_id)
    }

    fn audited(&self) -> Value {
        json!({"reason": self.shown.reason, "expires_at": self.shown.expires_at})
    }

    fn person(&self) -> Option<String> {
        Some(self.user_id.clone())
    }

    /// Or else a user whose quota is full could not be helped.
    fn owner(&self) -> Option<String> {
        None
    }
}

impl ImpersonationRecord {
    pub(crate) fn of(user_id: &str, cx: &Context) -> Query<Self> {
        cx.records().by("user").is(user_id)
    }
}

/// Fails unless the caller may act as this user of the context's client.
async fn authorize(user_id: &str, cx: &Context) -> Result<()> {
    if !policy::ALLOW_IMPERSONATION.read(cx).await? {
        let detail =
            "this client lets nobody act as its users; see `ebl.authn.allow_impersonation`";
        return Err(Error::forbidden(detail).with_code("impersonation_forbidden"));
    }
    require_control::<Impersonate>(user_id, cx).await
}

/// `user` within the limits of `helper`'s credential, if the helper may still act as them.
pub(crate) async fn go_on(
    mut user: Verified,
    helper: Verified,
    cx: &Context,
) -> Result<Option<Verified>> {
    user.limits.clone_from(&helper.limits);
    let cx = cx.in_client((&user.client).into()).as_caller(helper.into());
    let allowed = cx.allowed_for(&Impersonate::SPEC.address().into()).await?;
    if !allowed.covers(&audit::user_path(&user.id)) {
        return Ok(None);
    }
    match authorize(&user.id, &cx).await {
        Err(error) if error.kind() == ErrorKind::Forbidden => Ok(None),
        authorized => authorized.map(|()| Some(user)),
    }
}

impl Handle<Impersonate> for Accounts {
    async fn handle(&mut self, input: Impersonate, cx: &Context) -> Result<ImpersonationToken> {
        let seconds = input.lifetime_seconds.unwrap_or(MAX_SECONDS);
        if !(1..=MAX_SECONDS).contains(&seconds) {
            return Err(Error::invalid(format!(
                "`lifetime_seconds` must be from 1 to {MAX_SECONDS}"
            )));
        }
        subject::user(&input.id, cx).await?;
        let credential = cx.caller().credential().filter(|_| cx.caller().id() != input.id);
        let credential = credential.ok_or_else(|| {
            Error::forbidden("only somebody else, who is signed in, can act as this user")
        })?;
        authorize(&input.id, cx).await?;
        let holder = Holder::find(cx.client().uid(), &input.id, cx).await?;
        let holder =
            holder.ok_or_else(|| Error::conflict("this user, or their client, is not active"))?;

        // No token has this digest.
        let new =
            Session::new(&holder, Vec::new(), SessionKind::Impersonation, random_secret()?, cx)
                .await?;
        let (expires_at, actor) = (after(new.created_at, seconds), cx.caller().actor());
        let helper = Some(Helper { actor: actor.clone(), credential: credential.into() });
        // The user sees the session, and the address is the helper's own business.
        let session = Session { expires_at, idle_seconds: seconds, helper, source: None, ..new };
        let mut issue = IssueImpersonationToken::new(&input.id, &session.id, expires_at);
        issue.app_id = input.app_id;
        let token = cx.as_service().call(issue).await?;
        let shown =
            Impersonation::new(&session.id, actor, input.reason, session.created_at, expires_at);
        let record = ImpersonationRecord { shown, user_id: input.id };
        cx.transact(async |tx| {
            tx.put(&session).await?;
            tx.put(&record).await
        })
        .await?;
        Ok(ImpersonationToken::new(token, expires_at))
    }
}

impl Handle<ListImpersonations> for Accounts {
    async fn handle(
        &mut self,
        list: ListImpersonations,
        cx: &Context,
    ) -> Result<Page<Impersonation>> {
        let newest_first = ImpersonationRecord::of(cx.caller().id(), cx).reversed();
        let mut page = newest_first.page(&list.paging).await?.map(|record| record.shown);
        for impersonation in &mut page.items {
            Subject::name(&mut impersonation.acted_by, None, cx).await?;
        }
        Ok(page)
    }
}
