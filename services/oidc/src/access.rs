//! Access tokens (RFC 9068): what one says, whether it still works, and whom it makes a caller.

use ebl_api::PublicUrl;
use ebl_api::Secret;
use ebl_api::authn::{ActiveSession, FindSession, Verified, VerifyToken};
use ebl_api::client::enter_active;
use ebl_api::client::{App, AppState, ClientState};
use ebl_api::oidc::{IssuedTokens, TokenBearer, VerifyAccessToken, is_built_in};
use ebl_bus::{
    CallerKind, ClientUid, Context, Error, ErrorKind, Handle, Manifest, Pattern, Result, Service,
};
use ebl_store::{Kind, Record, Stored, new_id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::claims::{self, Claims};
use crate::grant::Grant;
use crate::jws::{Signer, TokenKind};
use crate::keyring::Keyring;
use crate::scope::Scope;
use crate::{app, public_url};

/// The claims that this server reads back.
#[derive(Serialize, Deserialize)]
pub(crate) struct AccessClaims {
    pub(crate) sub: String,
    /// The id of the user, where `sub` is not that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) user_id: Option<String>,
    pub(crate) client_id: String,
    /// The id of the app, where `client_id` is not that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    app_id: Option<String>,
    client: String,
    client_uid: ClientUid,
    client_epoch: u64,
    pub(crate) scope: Scope,
    pub(crate) iat: i64,
    pub(crate) exp: i64,
    jti: String,
    /// `None` where the app acts as itself, or somebody as the user.
    pub(crate) grant: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) act: Option<Act>,
}

/// Who acts as a token's subject (RFC 8693, 4.1), and in which of that user's sessions.
#[derive(Serialize, Deserialize)]
pub(crate) struct Act {
    pub(crate) sub: String,
    pub(crate) client: String,
    pub(crate) sid: String,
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

/// The app that holds a working token, and the session of the user in whose name it does.
pub(crate) struct Parties {
    pub(crate) app: AppState,
    pub(crate) session: Option<ActiveSession>,
}

impl AccessClaims {
    /// For the user or app with this `id`, whom `app` knows as `sub`.
    pub(crate) fn new(
        (id, sub): (&str, &str),
        app: &App,
        client: &ClientState,
        scope: Scope,
        end: Timestamp,
    ) -> Self {
        Self {
            sub: sub.into(),
            user_id: (id != sub).then(|| id.into()),
            client_id: app.client_id().into(),
            app_id: app.client_id.is_some().then(|| app.id.clone()),
            client: client.id.clone(),
            client_uid: client.uid.clone(),
            client_epoch: client.epoch,
            scope,
            iat: Timestamp::now().as_second(),
            exp: end.as_second(),
            jti: new_id("tok"),
            grant: None,
            act: None,
        }
    }

    /// The id of the user, or of the app that acts as itself.
    pub(crate) fn subject_id(&self) -> &str {
        self.user_id.as_ref().unwrap_or(&self.sub)
    }

    pub(crate) fn app_id(&self) -> &str {
        self.app_id.as_ref().unwrap_or(&self.client_id)
    }

    fn end(&self) -> Timestamp {
        Timestamp::from_second(self.exp).unwrap_or(Timestamp::MAX)
    }

    async fn read(token: &Secret, cx: &Context) -> Result<Option<Self>> {
        Keyring::read(TokenKind::Access, token, cx).await
    }

    /// The audience is the app, and this server too where the token may call its API.
    pub(crate) fn all(&self, cx: &Context) -> Result<Claims> {
        let is_for_api = self.grant.is_none() || !self.scope.permissions().is_empty();
        let app = &self.client_id;
        let audience = if is_for_api { json!([app, public_url(cx)?]) } else { json!(app) };
        let mut all = claims::of(json!({"iss": PublicUrl::issuer(cx)?, "aud": audience}));
        all.extend(claims::of(json!(self)));
        Ok(all)
    }

    pub(crate) fn issue(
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

    /// `None` if the token has ended.
    async fn parties(&self, is_use: bool, cx: &Context) -> Result<Option<Parties>> {
        let Some((client, cx)) = enter_active(&self.client_uid, cx).await? else {
            return Ok(None);
        };
        let has_ended = cx.is_past(self.end())
            || client.epoch != self.client_epoch
            || cx.records::<Revocation>().find(&self.jti).await?.is_some();
        let Some(app) = app::find(self.app_id(), &cx).await?.filter(|_| !has_ended) else {
            return Ok(None);
        };
        if let Some(Act { sid, .. }) = &self.act {
            let session = cx.as_service().call(FindSession::new(sid, false)).await?;
            return Ok(session.map(|session| Parties { app, session: Some(session) }));
        }
        let Some(grant) = &self.grant else { return Ok(Some(Parties { app, session: None })) };
        let Some(grant) = cx.records::<Grant>().find(grant).await? else { return Ok(None) };
        Ok(grant.session(is_use, &cx).await?.map(|session| Parties { app, session: Some(session) }))
    }

    /// The token's claims and parties, if it works and the context's client issued it.
    pub(crate) async fn at_issuer(token: &Secret, cx: &Context) -> Result<Option<(Self, Parties)>> {
        match Self::read(token, cx).await? {
            Some(claims) if claims.client_uid == *cx.client().uid() => {
                // Only the authentication service knows whether a helper may still act.
                if claims.act.is_some() {
                    match cx.as_service().call(VerifyToken::new(token.clone())).await {
                        Err(error) if error.kind() == ErrorKind::Unauthenticated => {
                            return Ok(None);
                        }
                        verified => drop(verified?),
                    }
                }
                Ok(claims.parties(false, cx).await?.map(|parties| (claims, parties)))
            }
            _ => Ok(None),
        }
    }

    /// Its bearer as a caller of the API. In a user's name that is within what the scope asked
    /// for and the app is still allowed.
    async fn bearer(self, cx: &Context) -> Result<Option<TokenBearer>> {
        let asked = self.scope.permissions();
        let Some(Parties { app, session }) = self.parties(!asked.is_empty(), cx).await? else {
            return Ok(None);
        };
        let acted_by = session.as_ref().and_then(|session| session.verified.acted_by.clone());
        let (kind, home, limits, session_id) = match session {
            Some(_) if asked.is_empty() => {
                return Err(Error::unauthenticated(
                    "this token is for its app alone; for this API the app needs `permissions`, \
                     and must ask for the scope `ebl`",
                ));
            }
            Some(session) => {
                let limits = Pattern::common(&asked, &app.app.fields.permissions);
                (CallerKind::User, session.verified.client, limits, Some(session.id))
            }
            None => {
                let Some((home, _)) = enter_active(&app.client_uid, cx).await? else {
                    return Ok(None);
                };
                let limits = if asked.is_empty() { vec![Pattern::ALL] } else { asked };
                (CallerKind::App, home, limits, None)
            }
        };
        let mut verified = Verified::new(self.subject_id(), kind, home, json!(self).to_string());
        verified.limits = Some(limits).filter(|limits| !limits.contains(&Pattern::ALL));
        verified.acted_by = acted_by;
        let mut bearer = TokenBearer::new(verified);
        bearer.app_id =
            Some(self.app_id().to_owned()).filter(|app| session_id.is_some() && !is_built_in(app));
        bearer.session_id = session_id;
        Ok(Some(bearer))
    }
}

pub(crate) struct Verifier;

impl Service for Verifier {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<VerifyAccessToken>();
    }
}

impl Handle<VerifyAccessToken> for Verifier {
    async fn handle(
        &mut self,
        shown: VerifyAccessToken,
        cx: &Context,
    ) -> Result<Option<TokenBearer>> {
        let claims = match shown {
            VerifyAccessToken::Signed(token) => AccessClaims::read(&token, cx).await?,
            VerifyAccessToken::Handle(claims) => serde_json::from_str(&claims).ok(),
        };
        let Some(claims) = claims else { return Ok(None) };
        claims.bearer(cx).await
    }
}
