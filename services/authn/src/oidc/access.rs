//! Access tokens (RFC 9068): what one says, whether it still works, and whom it makes a caller.

use ebl_api::Secret;
use ebl_api::authn::Verified;
use ebl_api::client::{App, AppState, ClientState};
use ebl_api::oidc::{DOCS_APP, IssuedTokens};
use ebl_bus::{CallerKind, Context, Error, Pattern, Result};
use ebl_store::{Kind, Record, Stored, new_id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::claims::{self, Claims};
use super::grant::Grant;
use super::jws::{Signer, TokenKind};
use super::keyring::Keyring;
use super::scope::Scope;
use super::{app, issuer_url, public_url};
use crate::credential::Credential;
use crate::session::{Holder, Session};
use crate::subject;
use crate::usage::note_use;

/// The claims that this server reads back.
#[derive(Serialize, Deserialize)]
pub(crate) struct AccessClaims {
    pub(super) sub: String,
    pub(super) client_id: String,
    client: String,
    client_uid: String,
    client_epoch: u64,
    pub(super) scope: Scope,
    pub(super) iat: i64,
    pub(super) exp: i64,
    jti: String,
    /// `None` where the app acts as itself.
    pub(super) grant: Option<String>,
}

/// An access token that has been revoked, until it would have expired.
#[derive(Serialize, Deserialize)]
pub(crate) struct Revocation {
    jti: String,
    expires_at: Timestamp,
}

impl From<AccessClaims> for Revocation {
    fn from(claims: AccessClaims) -> Self {
        Self { expires_at: claims.end(), jti: claims.jti }
    }
}

impl Record for Revocation {
    const KIND: Kind = Kind::new("revocation").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.jti.clone()
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

/// What a token that works hangs on.
pub(super) struct Standing {
    app: AppState,
    pub(super) user: Option<(Session, Holder)>,
}

impl AccessClaims {
    pub(super) fn new(
        sub: &str,
        app_id: &str,
        client: &ClientState,
        scope: Scope,
        end: Timestamp,
    ) -> Self {
        Self {
            sub: sub.into(),
            client_id: app_id.into(),
            client: client.id.clone(),
            client_uid: client.uid.clone(),
            client_epoch: client.epoch,
            scope,
            iat: Timestamp::now().as_second(),
            exp: end.as_second(),
            jti: new_id("tok"),
            grant: None,
        }
    }

    /// The app that holds the token in a user's name. On the API's page the user holds it.
    pub(crate) fn app_for_user(&self) -> Option<&str> {
        (self.grant.is_some() && self.client_id != DOCS_APP).then_some(&self.client_id)
    }

    fn end(&self) -> Timestamp {
        Timestamp::from_second(self.exp).unwrap_or(Timestamp::MAX)
    }

    pub(crate) async fn read(token: &Secret, cx: &Context) -> Result<Option<Self>> {
        Keyring::read(TokenKind::Access, token, cx).await
    }

    /// The audience is the app, and this server too where the token may call its API.
    pub(super) fn all(&self, cx: &Context) -> Result<Claims> {
        let is_for_api = self.grant.is_none() || !self.scope.permissions().is_empty();
        let app = &self.client_id;
        let audience = if is_for_api { json!([app, public_url(cx)?]) } else { json!(app) };
        let mut all = claims::of(json!({"iss": issuer_url(cx)?, "aud": audience}));
        all.extend(claims::of(json!(self)));
        Ok(all)
    }

    pub(super) fn issue(
        &self,
        more: Claims,
        app: &App,
        signer: &Signer,
        cx: &Context,
    ) -> Result<IssuedTokens> {
        let mut all = self.all(cx)?;
        all.extend(more);
        let token = signer.sign(TokenKind::Access, app.fields.access_token_alg, &all.into())?;
        Ok(IssuedTokens::new(token, self.exp - self.iat, self.scope.as_str().into()))
    }

    async fn standing(&self, cx: &Context) -> Result<Option<Standing>> {
        let Some((client, cx)) = subject::active_client(&self.client_uid, cx).await? else {
            return Ok(None);
        };
        let has_ended = cx.is_past(self.end())
            || client.epoch != self.client_epoch
            || cx.records::<Revocation>().find(&self.jti).await?.is_some();
        let Some(app) = app::find(&self.client_id, &cx).await?.filter(|_| !has_ended) else {
            return Ok(None);
        };
        let Some(grant) = &self.grant else { return Ok(Some(Standing { app, user: None })) };
        let Some(grant) = cx.records::<Grant>().find(grant).await? else { return Ok(None) };
        Ok(grant.standing(&cx).await?.map(|user| Standing { app, user: Some(user) }))
    }

    /// The token's claims and standing, if it works and the context's client issued it.
    pub(super) async fn at_issuer(
        token: &Secret,
        cx: &Context,
    ) -> Result<Option<(Self, Standing)>> {
        match Self::read(token, cx).await? {
            Some(claims) if claims.client_uid == cx.client().uid() => {
                Ok(claims.standing(cx).await?.map(|standing| (claims, standing)))
            }
            _ => Ok(None),
        }
    }

    /// Its bearer as a caller of the API. In a user's name that is within what the scope asked
    /// for and the app is still allowed.
    pub(crate) async fn verify(self, cx: &Context) -> Result<Option<Verified>> {
        let Some(Standing { app, user }) = self.standing(cx).await? else { return Ok(None) };
        let asked = self.scope.permissions();
        let (kind, home, limits, session_id) = match user {
            Some(_) if asked.is_empty() => {
                return Err(Error::unauthenticated(
                    "this token is for its app alone; for this API the app needs `permissions`, \
                     and must ask for the scope `ebl`",
                ));
            }
            Some((session, holder)) => {
                note_use(&session, cx).await;
                let limits = common(&asked, &app.app.fields.permissions);
                (CallerKind::User, holder.client, limits, Some(session.id))
            }
            None => {
                let Some((home, _)) = subject::active_client(&app.client_uid, cx).await? else {
                    return Ok(None);
                };
                let limits = if asked.is_empty() { vec![Pattern::ALL] } else { asked };
                (CallerKind::App, home, limits, None)
            }
        };
        let id = self.sub.clone();
        let handle = Credential::AccessToken { claims: self, session_id }.handle();
        let mut verified = Verified::new(id, kind, home, handle);
        verified.limits = Some(limits).filter(|limits| !limits.contains(&Pattern::ALL));
        Ok(Some(verified))
    }
}

/// The patterns of each list that the other covers. Intersecting every pair would give as many
/// patterns as the product of the lists, to be held for each request and each stream.
fn common(one: &[Pattern], other: &[Pattern]) -> Vec<Pattern> {
    let is_within = |list: &[Pattern], it: &Pattern| list.iter().any(|wide| wide.covers(it));
    let of_one = one.iter().filter(|it| is_within(other, it));
    let of_other = other.iter().filter(|it| is_within(one, it) && !one.contains(it));
    of_one.chain(of_other).cloned().collect()
}
