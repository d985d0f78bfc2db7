//! Listing and ending sessions, one's own and other users'.

use ebl_api::Subject;
use ebl_api::authn::{
    self, ClearSessions, ClearUserSessions, DeleteSession, EndSession, EndUserSession,
    ListSessions, ListUserSessions,
};
use ebl_bus::{Context, Error, Handle, Page, Paging, Result};
use ebl_store::Stored;

use super::{Holder, Session};
use crate::accounts::Accounts;
use crate::credential::current_session;
use crate::password::PasswordRecord;
use crate::requirement::Requirements;
use crate::{audit, subject};

async fn list(user_id: &str, paging: &Paging, cx: &Context) -> Result<Page<authn::Session>> {
    let epochs = Holder::find(cx.client().uid(), user_id, cx).await?.map(|it| it.epochs());
    let (now, required) = (jiff::Timestamp::now(), Requirements::read(cx).await?);
    let lasts = move |session: &Session| {
        Some(session.epochs) == epochs && now < session.ends_at() && required.are_met_by(session)
    };
    let page = Session::of(user_id, cx).filter(lasts).page(paging).await?;
    let current = current_session(cx);
    let mut page = page.map(|session| session.view(current.as_deref()));
    for helper in page.items.iter_mut().filter_map(|session| session.acted_by.as_mut()) {
        Subject::name(helper, None, cx).await?;
    }
    Ok(page)
}

async fn end(user_id: &str, id: &str, cx: &Context) -> Result<()> {
    let ended = cx.transact(async |tx| match tx.find::<Session>(id).await? {
        Some(session) if session.user_id == user_id => session.end(&tx).await,
        _ => Err(Error::not_found("there is no such session")),
    });
    ended.await.map(drop)
}

async fn clear(user_id: &str, keep: Option<&str>, cx: &Context) -> Result<()> {
    let cleared = cx.transact(async |tx| {
        PasswordRecord::read(user_id, tx.records()).await?.end_sessions(keep, &tx).await?;
        audit::of_user("authn/cleared/session", user_id, &tx)
    });
    cleared.await.map(drop)
}

impl Handle<DeleteSession> for Accounts {
    async fn handle(&mut self, _: DeleteSession, cx: &Context) -> Result<()> {
        let id = current_session(cx).ok_or_else(|| {
            Error::conflict("this token has no session; revoke a key with `DELETE /v1/me/keys/ID`")
        })?;
        end(cx.caller().id(), &id, cx).await
    }
}

impl Handle<ListSessions> for Accounts {
    async fn handle(&mut self, input: ListSessions, cx: &Context) -> Result<Page<authn::Session>> {
        list(cx.caller().id(), &input.paging, cx).await
    }
}

impl Handle<EndSession> for Accounts {
    async fn handle(&mut self, input: EndSession, cx: &Context) -> Result<()> {
        end(cx.caller().id(), &input.id, cx).await
    }
}

impl Handle<ClearSessions> for Accounts {
    async fn handle(&mut self, input: ClearSessions, cx: &Context) -> Result<()> {
        let keep = current_session(cx).filter(|_| input.keep_current);
        clear(subject::calling_user(cx)?, keep.as_deref(), cx).await
    }
}

impl Handle<ListUserSessions> for Accounts {
    async fn handle(
        &mut self,
        input: ListUserSessions,
        cx: &Context,
    ) -> Result<Page<authn::Session>> {
        subject::user(&input.id, cx).await?;
        list(&input.id, &input.paging, cx).await
    }
}

impl Handle<EndUserSession> for Accounts {
    async fn handle(&mut self, input: EndUserSession, cx: &Context) -> Result<()> {
        end(&input.id, &input.session, cx).await
    }
}

impl Handle<ClearUserSessions> for Accounts {
    async fn handle(&mut self, input: ClearUserSessions, cx: &Context) -> Result<()> {
        subject::user(&input.id, cx).await?;
        clear(&input.id, None, cx).await
    }
}
