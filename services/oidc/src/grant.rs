//! One sign-in to one app: its code, and then its family of refresh tokens.
//!
//! The code is token number 0 and each refresh token the next number, with a MAC. So a family of
//! any length is one small record that holds no token, every old member is recognised as a reuse,
//! and a retry can be given the very token that its first answer held.

use std::collections::BTreeMap;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use ebl_api::Secret;
use ebl_api::authn::{ActiveSession, FindSession, RevokeSession, SignInMethod};
use ebl_api::config::lifetime::from_now;
use ebl_bus::{Address, Context, Error, Event, Resource, Result};
use ebl_migrations::rewrite_each;
use ebl_store::{Index, Kind, Query, Record, Records, Stored, Tx, new_id, random_secret};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::policy::CODE_LIFETIME;
use crate::scope::Scope;

#[derive(Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) id: String,
    pub(crate) app_id: String,
    pub(crate) user_id: String,
    /// The browser's session, which ID tokens name.
    pub(crate) sid: String,
    /// The session that it lasts as long as: that one, or an offline one of its own.
    pub(crate) session_id: String,
    pub(crate) scope: Scope,
    pub(crate) signed_in_at: Timestamp,
    pub(crate) methods: Vec<SignInMethod>,
    /// Set until the code is used.
    pub(crate) challenge: Option<Challenge>,
    /// What the MACs are made with, sealed: each by the number of the first token that it is for.
    pub(crate) salts: BTreeMap<u64, String>,
    /// The number of the token that works next.
    pub(crate) serial: u64,
    pub(crate) rotated_at: Timestamp,
    pub(crate) expires_at: Timestamp,
}

/// What a code is bound to.
#[derive(Serialize, Deserialize)]
pub(crate) struct Challenge {
    pub(crate) redirect_uri: String,
    /// `None` where the app did without PKCE.
    pub(crate) code_challenge: Option<String>,
    pub(crate) nonce: Option<String>,
}

impl Record for Grant {
    const KIND: Kind = Kind::new("app-grant").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.add("user", [&self.user_id]);
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

impl Grant {
    /// One that lasts as long as a code does.
    pub(crate) async fn new(
        app_id: &str,
        scope: Scope,
        session: &ActiveSession,
        cx: &Context,
    ) -> Result<Self> {
        let id = new_id("oag");
        Ok(Self {
            salts: [(0, Self::new_salt(&id, cx)?)].into(),
            id,
            app_id: app_id.into(),
            user_id: session.user.id.clone(),
            sid: session.id.clone(),
            session_id: session.id.clone(),
            scope,
            signed_in_at: session.signed_in_at,
            methods: session.methods.clone(),
            challenge: None,
            serial: 0,
            rotated_at: Timestamp::now(),
            expires_at: from_now(CODE_LIFETIME.read(cx).await?),
        })
    }

    pub(crate) fn of(user_id: &str, cx: &Context) -> Query<Self> {
        cx.records().by("user").is(user_id)
    }

    pub(crate) fn token(&self, serial: u64, cx: &Context) -> Result<Secret> {
        let text = format!("ebl_{}_{serial}", self.id);
        let vault = cx.storage()?.vault();
        let salt = self.salts.range(..=serial).next_back();
        let (_, salt) = salt.ok_or_else(|| Error::internal("a grant has no salt"))?;
        let salt = String::from_utf8(vault.open(&self.id, salt)?).map_err(Error::internal)?;
        Ok(format!("{text}.{}", vault.digest(&salt, &text)).into())
    }

    pub(crate) fn new_salt(id: &str, cx: &Context) -> Result<String> {
        cx.storage()?.vault().seal(id, random_secret()?.as_bytes())
    }

    /// After the server's key is replaced, the token that the app holds goes on working. Those
    /// that follow get a salt which no earlier copy of the store has.
    pub(crate) fn renew_salt(&mut self, cx: &Context) -> Result<()> {
        let vault = cx.storage()?.vault();
        self.salts.values_mut().try_for_each(|salt| vault.reseal(&self.id, salt))?;
        self.salts.insert(self.serial + 1, Self::new_salt(&self.id, cx)?);
        Ok(())
    }

    /// The migration of a grant that has one `salt`, in clear, or no `methods`. Safe to repeat.
    pub(crate) async fn upgrade(cx: Context) -> Result<()> {
        let upgrade = |grant: &mut Value, cx: &Context| {
            if let (Some(id), Some(salt)) = (grant["id"].as_str(), grant["salt"].as_str()) {
                grant["salts"] = json!({"0": cx.storage()?.vault().seal(id, salt.as_bytes())?});
            }
            grant.as_object_mut().and_then(|fields| fields.remove("salt"));
            SignInMethod::list_in(grant);
            Ok(())
        };
        rewrite_each::<Self>(cx, upgrade).await
    }

    /// The grant of this app that `token` belongs to, and the token's number.
    pub(crate) async fn by_token(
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

    /// Its session, unless that or the grant has ended. A use keeps an idle session from ending.
    pub(crate) async fn session(
        &self,
        is_use: bool,
        cx: &Context,
    ) -> Result<Option<ActiveSession>> {
        if cx.is_past(self.expires_at) {
            return Ok(None);
        }
        cx.as_service().call(FindSession::new(&self.session_id, is_use)).await
    }

    pub(crate) fn log(&self, address: &'static str, tx: &Tx) -> Result<()> {
        let user = Resource::new(["users", &self.user_id]);
        let mut event = Event::new(Address::new(address), tx.context()).about(user);
        event.record_id = Some(self.id.clone());
        tx.log(event.with_data(json!({"app_id": self.app_id})))
    }

    /// Ends it with all its tokens, and logs `why`.
    pub(crate) async fn end(&self, why: &'static str, tx: &Tx) -> Result<()> {
        if self.session_id != self.sid {
            tx.as_service().call(RevokeSession::new(&self.session_id)).await?;
        }
        tx.delete(self).await?;
        self.log(why, tx)
    }
}
