//! Back-channel logout: an app is told when a session ends that it was signed in from.
//!
//! Many sessions end without a write of their own, as when their user is disabled. So each event that
//! can end any has those looked up that apps depend on. One that only runs out is told to nobody.

use std::time::Duration;

use ebl_api::PublicUrl;
use ebl_api::authn::{ActiveSession, FindSession};
use ebl_api::client::{AppState, SigningAlgorithm};
use ebl_api::config::lifetime::from_now;
use ebl_bus::{Client, Context, Error, Event, Manifest, Pattern, Result, Service};
use ebl_outbound::HttpClients;
use ebl_store::{Index, Job, Kind, ManifestExt, Query, Record, Stored, Transfer, Tx, new_id};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::app;
use crate::jws::TokenKind;
use crate::keyring::Keyring;

/// An app's own session may outlast ours.
const KEPT_SECONDS: u32 = 30 * 86_400;
const TOKEN_LIFETIME_SECONDS: u32 = 120;

/// A sign-in to an app that wants to be told of its end. As a job, it is the telling.
#[derive(Clone, Serialize, Deserialize)]
struct AppSession {
    user_id: String,
    /// The browser's session, or the one that `offline_access` has made of it.
    session_id: String,
    /// That of the ID token.
    sid: String,
    app_id: String,
    sub: String,
    expires_at: Timestamp,
}

impl Record for AppSession {
    const KIND: Kind = Kind::new("app-session").silent().exempt_from_quota();

    fn id(&self) -> String {
        format!("{} {}", self.session_id, self.app_id)
    }

    fn index(&self, index: &mut Index) {
        index.add("user", [&self.user_id]);
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

pub(crate) async fn note_sign_in(
    session: &ActiveSession,
    sid: &str,
    found: &AppState,
    tx: &Tx,
) -> Result<()> {
    if found.app.fields.backchannel_logout_uri.is_none() {
        return Ok(());
    }
    let (user_id, sub) =
        (session.user.id.clone(), app::subject(&session.user, found, tx.context()).into());
    tx.put(&AppSession {
        user_id,
        session_id: session.id.clone(),
        sid: sid.into(),
        app_id: found.app.id.clone(),
        sub,
        expires_at: from_now(KEPT_SECONDS),
    })
    .await
}

pub(crate) struct Notices;

impl Service for Notices {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.job::<AppSession>().expire::<AppSession>();
        manifest.annex(Transfer::skip::<AppSession>()).annex(HttpClients::default());
        // A context has one cursor for each pattern, and the plain ones are taken.
        manifest
            .subscribe_durably(Pattern::new("*/deleted/session"), Self::after_sign_out)
            .subscribe_durably(Pattern::new("*/cleared/session"), Self::after_change_of_user)
            .subscribe_durably(Pattern::new("*/changed/password"), Self::after_change_of_user)
            .subscribe_durably(Pattern::new("*/deleted/user"), Self::after_change_of_user)
            .subscribe_durably(Pattern::new("*/updated/user"), Self::after_change_of_user)
            .subscribe_durably(Pattern::new("*/updated/client"), Self::after_change_of_client);
    }
}

impl Notices {
    async fn after_sign_out(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(sid) = event.record_id else { return Ok(()) };
        tell_of_ended(cx.records().all().starting_with(&format!("{sid} ")), cx).await
    }

    async fn after_change_of_user(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(user_id) = event.record_id.as_ref().filter(|_| may_end_sessions(&event)) else {
            return Ok(());
        };
        tell_of_ended(cx.records().by("user").is(user_id), cx).await
    }

    async fn after_change_of_client(&mut self, event: Event, cx: &Context) -> Result<()> {
        if may_end_sessions(&event) { tell_of_ended(cx.records().all(), cx).await } else { Ok(()) }
    }
}

fn may_end_sessions(event: &Event) -> bool {
    event.address.verb() != "updated" || event.changes.iter().any(|change| change.field == "status")
}

async fn tell_of_ended(candidates: Query<AppSession>, cx: &Context) -> Result<()> {
    let mut candidates = candidates.stream();
    while let Some(found) = candidates.try_next().await? {
        if cx.call(FindSession::new(&found.session_id, false)).await?.is_none() {
            let scheduled = cx.transact(async |tx| {
                let Some(ended) = tx.remove::<AppSession>(&found.id()).await? else {
                    return Ok(());
                };
                tx.exempt_from_quota();
                tx.schedule(&ended.id(), Timestamp::now(), &ended).await
            });
            scheduled.await?;
        }
    }
    Ok(())
}

impl Job for AppSession {
    const NAME: &str = "logout";
    const TIMEOUT: Duration = Duration::from_secs(60);

    async fn run(&self, tx: &Tx) -> Result<()> {
        let cx = tx.context();
        let Some(AppState { app, client_uid, .. }) = app::find(&self.app_id, cx).await? else {
            return Ok(());
        };
        let Some(uri) = &app.fields.backchannel_logout_uri else { return Ok(()) };
        let claims = json!({
            "iss": PublicUrl::issuer(cx)?,
            "aud": app.client_id(),
            "iat": Timestamp::now().as_second(),
            "exp": from_now(TOKEN_LIFETIME_SECONDS).as_second(),
            "jti": new_id("tok"),
            "sub": self.sub,
            "sid": self.sid,
            "events": {"http://schemas.openid.net/event/backchannel-logout": {}},
        });
        let token = Keyring::get(cx).await?.signer.sign(
            TokenKind::Logout,
            SigningAlgorithm::Rs256,
            &claims,
        )?;
        // The networks that count are those of the client that has chosen the URL.
        let home =
            if client_uid == Client::SYSTEM { cx.in_client(Client::system()) } else { cx.clone() };
        let sent = ebl_outbound::send(
            uri,
            |http, url| http.post(url).form(&[("logout_token", token.expose())]),
            &home,
        );
        match sent.await?.map(|response| response.status().as_u16()) {
            // 400 is how an app says that it has no such session.
            Ok(200..300 | 400) => Ok(()),
            Ok(status) => {
                Err(Error::unavailable(format!("the app {} has answered {status}", app.id)))
            }
            Err(fault) => {
                Err(Error::unavailable(format!("the app {} cannot be told: {fault}", app.id)))
            }
        }
    }
}
