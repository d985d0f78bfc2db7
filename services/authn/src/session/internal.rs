//! What the pages and OpenID Connect ask about sessions.

use ebl_api::authn::{
    ActiveSession, CreateOfflineSession, FindBrowserSession, FindSession, RevokeSession,
    RevokeSessionsByMethod, SessionKind, SignInMethod,
};
use ebl_api::config::lifetime::from_now;
use ebl_bus::{Context, Handle, Manifest, Result, Service};
use ebl_store::{Stored, random_secret};

use super::{Holder, Session};
use crate::accounts::Accounts;
use crate::requirement::end_sessions;
use crate::usage::note_use;

pub(crate) struct Sessions;

impl Service for Sessions {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<FindBrowserSession>().handle::<FindSession>();
        manifest.handle::<CreateOfflineSession>().handle::<RevokeSession>();
    }
}

async fn find(id: &str, cx: &Context) -> Result<Option<(Session, Holder)>> {
    let Some(session) = cx.records::<Session>().find(id).await? else { return Ok(None) };
    Ok(session.holder(cx).await?.map(|holder| (session.value, holder)))
}

impl Handle<FindBrowserSession> for Sessions {
    async fn handle(
        &mut self,
        input: FindBrowserSession,
        cx: &Context,
    ) -> Result<Option<ActiveSession>> {
        let found = Session::of_browser(input.cookie.as_ref(), cx).await?;
        Ok(found.map(|(session, holder)| session.active(holder)))
    }
}

impl Handle<FindSession> for Sessions {
    async fn handle(&mut self, input: FindSession, cx: &Context) -> Result<Option<ActiveSession>> {
        let Some((session, holder)) = find(&input.id, cx).await? else { return Ok(None) };
        if input.is_use {
            note_use(&session, cx).await;
        }
        Ok(Some(session.active(holder)))
    }
}

impl Handle<CreateOfflineSession> for Sessions {
    async fn handle(
        &mut self,
        input: CreateOfflineSession,
        cx: &Context,
    ) -> Result<Option<ActiveSession>> {
        let Some((parent, holder)) = find(&input.parent_id, cx).await? else { return Ok(None) };
        // No token has this digest.
        let digest = random_secret()?;
        let session = Session {
            app_id: Some(input.app_id),
            source: parent.source,
            idle_seconds: input.lifetime_seconds,
            expires_at: from_now(input.lifetime_seconds),
            ..Session::new(&holder, input.methods, SessionKind::Offline, digest, cx).await?
        };
        cx.transact(async |tx| session.begin(&tx).await).await?;
        Ok(Some(session.active(holder)))
    }
}

impl Handle<RevokeSession> for Sessions {
    async fn handle(&mut self, input: RevokeSession, cx: &Context) -> Result<()> {
        let ended = cx.transact(async |tx| match tx.find::<Session>(&input.id).await? {
            Some(session) => session.end(&tx).await,
            None => Ok(()),
        });
        ended.await.map(drop)
    }
}

impl Handle<RevokeSessionsByMethod> for Accounts {
    async fn handle(&mut self, input: RevokeSessionsByMethod, cx: &Context) -> Result<()> {
        let is_meant = move |session: &Session| {
            session.methods.contains(&SignInMethod::Provider) == input.through_provider
                && session.helper.is_none()
                && input.only.as_ref().is_none_or(|only| *only == session.user_id)
                && !input.except.contains(&session.user_id)
        };
        end_sessions(is_meant, cx).await
    }
}
