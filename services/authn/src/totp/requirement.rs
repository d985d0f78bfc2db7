//! What a change of `ebl.authn.require_totp` does to those who are signed in.

use ebl_api::authn::GetUserTotp;
use ebl_api::config::Verdict;
use ebl_bus::{CallerKind, Client, Context, Error, Event, Result};
use ebl_store::Stored;
use futures_util::TryStreamExt;
use serde_json::Value;

use crate::policy::REQUIRE_TOTP;
use crate::session::Session;
use crate::subject;

/// Refuses the change if it would end its own author's sessions and keys.
pub(crate) fn refuse_lockout(is_required: Value, cx: &Context) -> Verdict<'_> {
    Box::pin(async move {
        let author = cx.caller();
        if is_required != true
            || author.kind() != CallerKind::User
            || cx.as_service().call(GetUserTotp::new(author.id())).await?.enabled
        {
            return Ok(());
        }
        let detail = "this would lock you out, as you have no second factor; \
                      set one up first, with `POST /v1/me/totp`";
        Err(Error::conflict(detail).with_code("would_lock_out"))
    })
}

/// Sessions without the factor are refused already. Deleted, they cannot revive with the setting.
pub(crate) async fn end_sessions_after(event: &Event, cx: &Context) -> Result<()> {
    if event.record_id.as_deref() != Some(REQUIRE_TOTP.declaration().key) {
        return Ok(());
    }
    if event.address.noun() != "default" {
        return end_sessions(cx).await;
    }
    for uid in cx.storage()?.client_uids().await? {
        if let Some(client) = subject::find_client(&uid, cx).await? {
            end_sessions(&cx.in_client(Client::from(&client))).await?;
        }
    }
    Ok(())
}

async fn end_sessions(cx: &Context) -> Result<()> {
    if !REQUIRE_TOTP.read(cx).await? {
        return Ok(());
    }
    let lacking = cx.records::<Session>().all().filter(|session| !session.has_second_factor());
    let ended = lacking.stream().try_for_each_concurrent(32, async |found| {
        let ended = cx.transact(async |tx| match tx.find::<Session>(&found.id).await? {
            Some(session) if !session.has_second_factor() => session.end(&tx).await,
            _ => Ok(()),
        });
        ended.await.map(drop)
    });
    ended.await
}
