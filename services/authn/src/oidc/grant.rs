//! One sign-in to one app: its code, and then its family of refresh tokens.
//!
//! The code is token number 0 and each refresh token the next number, with a MAC. So a family of
//! any length is one small record that holds no token, every old member is recognised as a reuse,
//! and a retry can be given the very token that its first answer held.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use ebl_api::Secret;
use ebl_bus::{Context, Result};
use ebl_store::{Index, Kind, Query, Record, Records, Stored, Tx};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::scope::Scope;
use crate::audit;
use crate::expiry::Expiring;
use crate::session::{Holder, Session};

#[derive(Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(super) id: String,
    pub(super) client_uid: String,
    pub(super) app_id: String,
    pub(super) user_id: String,
    /// The browser's session, which ID tokens name.
    pub(super) sid: String,
    /// The session that it lasts as long as: that one, or an offline one of its own.
    pub(super) session_id: String,
    pub(super) scope: Scope,
    pub(super) signed_in_at: Timestamp,
    pub(super) has_second_factor: bool,
    /// Set until the code is used.
    pub(super) challenge: Option<Challenge>,
    pub(super) salt: String,
    /// The number of the token that works next.
    pub(super) serial: u64,
    pub(super) rotated_at: Timestamp,
    pub(super) expires_at: Timestamp,
}

/// What a code is bound to.
#[derive(Serialize, Deserialize)]
pub(super) struct Challenge {
    pub(super) redirect_uri: String,
    /// `None` where the app did without PKCE.
    pub(super) code_challenge: Option<String>,
    pub(super) nonce: Option<String>,
}

impl Record for Grant {
    const KIND: Kind = Kind::new("app-grant").silent();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.add("user", [&self.user_id]);
        self.index_end(index);
    }
}

impl Expiring for Grant {
    fn client_uid(&self) -> &str {
        &self.client_uid
    }

    fn ends_at(&self) -> Timestamp {
        self.expires_at
    }
}

impl Grant {
    pub(crate) fn of(user_id: &str, cx: &Context) -> Query<Self> {
        cx.records().by("user").is(user_id)
    }

    pub(super) fn token(&self, serial: u64, cx: &Context) -> Result<Secret> {
        let text = format!("ebl_{}_{serial}", self.id);
        let mac = cx.storage()?.vault().digest(&self.salt, &text);
        Ok(format!("{text}.{mac}").into())
    }

    /// The grant of this app that `token` belongs to, and the token's number.
    pub(super) async fn by_token(
        token: &Secret,
        app_id: &str,
        from: Records<Self>,
        cx: &Context,
    ) -> Result<Option<(Self, u64)>> {
        let parse = |token: &str| {
            let (id, serial) = token.strip_prefix("ebl_")?.split_once('.')?.0.rsplit_once('_')?;
            Some((id.to_owned(), serial.parse().ok()?))
        };
        let Some((id, serial)) = parse(token.expose()) else { return Ok(None) };
        let Some(grant) = from.find(&id).await?.map(|found| found.value) else { return Ok(None) };
        let right = grant.token(serial, cx)?;
        let is_right =
            verify_slices_are_equal(right.expose().as_bytes(), token.expose().as_bytes());
        Ok((is_right.is_ok() && grant.app_id == app_id).then_some((grant, serial)))
    }

    /// Its session and that one's holder, unless either or the grant has ended.
    pub(super) async fn standing(&self, cx: &Context) -> Result<Option<(Session, Holder)>> {
        let session = cx.records::<Session>().find(&self.session_id).await?;
        let Some(session) = session.filter(|_| !self.has_ended(cx)) else { return Ok(None) };
        Ok(session.holder(cx).await?.map(|holder| (session.value, holder)))
    }

    pub(super) fn log(&self, address: &'static str, tx: &Tx) -> Result<()> {
        let event = audit::event(address, audit::user_path(&self.user_id), &self.id, tx.context());
        tx.log(event.with_data(serde_json::json!({"app_id": self.app_id})))
    }

    /// Ends it with all its tokens, and logs `why`.
    pub(super) async fn end(&self, why: &'static str, tx: &Tx) -> Result<()> {
        if self.session_id != self.sid
            && let Some(offline) = tx.find::<Session>(&self.session_id).await?
        {
            offline.end(tx).await?;
        }
        tx.delete(self).await?;
        self.log(why, tx)
    }
}
