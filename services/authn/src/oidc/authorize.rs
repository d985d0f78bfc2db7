//! Authorization requests. Nothing is sent to a `redirect_uri` until it has proved to be the app's.

use ebl_api::Secret;
use ebl_api::authn::SessionKind;
use ebl_api::client::App;
use ebl_api::oidc::{
    AuthorizationRequest, Authorize, BrowserUser, DOCS_APP, FindBrowserUser, SignInNext, SignInStep,
};
use ebl_bus::{Context, Error, Handle, Result};
use ebl_store::{Stored, new_id};
use jiff::Timestamp;
use serde::Deserialize;

use super::grant::{Challenge, Grant};
use super::jws::TokenKind;
use super::keyring::Keyring;
use super::scope::Scope;
use super::{Provider, app, issuer_url, issuing_client, redirect, refusal, required};
use crate::session::{Holder, Session};
use crate::time::{after, from_now};
use crate::{policy, token};

/// Apps are registered by administrators, so there is no consent to ask for.
pub(super) const PROMPTS: [&str; 4] = ["none", "login", "consent", "select_account"];

const MAX_NONCE_BYTES: usize = 512;

/// A request whose app and `redirect_uri` are known to belong together.
pub(super) struct Request<'a> {
    app: App,
    redirect_uri: &'a str,
    parameters: &'a AuthorizationRequest,
}

/// What a sound request asks for.
pub(super) struct Terms {
    scope: Scope,
    code_challenge: Option<String>,
    must_not_ask: bool,
    max_age: Option<u32>,
}

/// What is read of an ID token that an app sends back.
#[derive(Deserialize)]
pub(super) struct Hint {
    pub(super) sub: String,
    pub(super) aud: String,
    pub(super) sid: String,
    client_uid: String,
}

impl Hint {
    pub(super) async fn read(token: &Secret, cx: &Context) -> Result<Option<Self>> {
        let hint = Keyring::read::<Self>(TokenKind::Id, token, cx).await?;
        Ok(hint.filter(|hint| hint.client_uid == cx.client().uid()))
    }
}

impl<'a> Request<'a> {
    pub(super) async fn new(parameters: &'a AuthorizationRequest, cx: &Context) -> Result<Self> {
        issuing_client(cx).await?;
        let app = app::find(required("client_id", &parameters.client_id)?, cx).await?;
        let app = app.ok_or_else(|| refusal("invalid_client", "this issuer has no such app"))?.app;
        let redirect_uri = required("redirect_uri", &parameters.redirect_uri)?;
        if !redirect::is_among(redirect_uri, &app.fields.redirect_uris, &app) {
            let detail = match &*app.id {
                DOCS_APP => "open /docs at the server's public URL, which --public-url sets",
                _ => "redirect_uri is not exactly one of the app's redirect_uris",
            };
            return Err(refusal("invalid_request", detail));
        }
        Ok(Self { app, redirect_uri, parameters })
    }

    /// An error here is for [`refuse`](Self::refuse).
    pub(super) fn terms(&self) -> Result<Terms> {
        let given = self.parameters;
        let malformed = |detail: &str| refusal("invalid_request", detail);
        if given.request.is_some() {
            return Err(refusal("request_not_supported", "send the parameters themselves"));
        }
        if given.request_uri.is_some() {
            return Err(refusal("request_uri_not_supported", "send the parameters themselves"));
        }
        if required("response_type", &given.response_type)? != "code" {
            let detail = "there is no implicit or hybrid flow: set response_type (in some libraries \
                          responseType or ResponseType) to code";
            return Err(refusal("unsupported_response_type", detail));
        }
        if given.response_mode.as_deref().is_some_and(|mode| !redirect::MODES.contains(&mode)) {
            return Err(malformed("response_mode is query, fragment or form_post"));
        }
        if given.nonce.as_ref().is_some_and(|nonce| nonce.len() > MAX_NONCE_BYTES) {
            return Err(malformed(&format!("nonce has over {MAX_NONCE_BYTES} bytes")));
        }
        let prompts = Vec::from_iter(given.prompt.iter().flat_map(|it| it.split_whitespace()));
        let must_not_ask = prompts.contains(&"none");
        if (must_not_ask && prompts.len() > 1) || prompts.iter().any(|it| !PROMPTS.contains(it)) {
            return Err(malformed("prompt is none, or any of login, consent and select_account"));
        }
        let max_age = given.max_age.as_deref().map(str::parse).transpose();
        let max_age = max_age.map_err(|_| malformed("max_age must be a number of seconds"))?;
        let must_ask = prompts.contains(&"login") || prompts.contains(&"select_account");
        Ok(Terms {
            scope: Scope::granted(given.scope.as_deref(), &self.app.fields.permissions)?,
            code_challenge: self.code_challenge()?,
            must_not_ask,
            max_age: if must_ask { Some(0) } else { max_age },
        })
    }

    /// An app with a secret may do without PKCE (RFC 9700, 2.1.1).
    fn code_challenge(&self) -> Result<Option<String>> {
        let is_s256 = self.parameters.code_challenge_method.as_deref() == Some("S256");
        let detail = match &self.parameters.code_challenge {
            Some(challenge) if is_s256 && challenge.len() == 43 => {
                return Ok(Some(challenge.clone()));
            }
            Some(_) => "code_challenge must have 43 characters, and code_challenge_method be S256",
            None if self.app.public || self.app.fields.require_pkce => {
                "PKCE is required of this app: send code_challenge, with code_challenge_method S256"
            }
            None => return Ok(None),
        };
        Err(refusal("invalid_request", detail))
    }

    pub(super) fn step(&self, next: SignInNext) -> SignInStep {
        let mut step = SignInStep::new(next);
        step.app_name = Some(self.app.fields.name.to_string());
        step
    }

    pub(super) fn refuse(&self, error: &Error, cx: &Context) -> Result<SignInStep> {
        self.answer(
            &[("error", Some(error.code())), ("error_description", Some(error.detail()))],
            cx,
        )
    }

    /// Sends the browser back to the app with a code.
    pub(super) async fn approve(
        &self,
        terms: Terms,
        session: &Session,
        cx: &Context,
    ) -> Result<SignInStep> {
        let id = new_id("oag");
        let grant = Grant {
            salts: [(0, Grant::new_salt(&id, cx)?)].into(),
            id,
            client_uid: session.client_uid.clone(),
            app_id: self.app.id.clone(),
            user_id: session.user_id.clone(),
            sid: session.id.clone(),
            session_id: session.id.clone(),
            scope: terms.scope,
            signed_in_at: session.signed_in_at,
            has_second_factor: session.has_second_factor,
            challenge: Some(Challenge {
                redirect_uri: self.redirect_uri.into(),
                code_challenge: terms.code_challenge,
                nonce: self.parameters.nonce.clone(),
            }),
            serial: 0,
            rotated_at: Timestamp::now(),
            expires_at: from_now(policy::CODE_LIFETIME.read(cx).await?),
        };
        let created = cx.transact(async |tx| {
            tx.count_as_sign_in(&grant.user_id);
            tx.insert(&grant).await
        });
        created.await?;
        let code = grant.token(0, cx)?;
        self.answer(&[("code", Some(code.expose()))], cx)
    }

    /// Whether this user is the one that the app expects, if it expects one.
    pub(super) async fn is_for(&self, user_id: &str, cx: &Context) -> Result<bool> {
        let Some(token) = &self.parameters.id_token_hint else { return Ok(true) };
        Ok(Hint::read(token, cx).await?.is_some_and(|hint| hint.sub == user_id))
    }

    /// `iss` lets an app with several issuers see which one answers (RFC 9207).
    fn answer(&self, parameters: &[(&str, Option<&str>)], cx: &Context) -> Result<SignInStep> {
        let issuer = issuer_url(cx)?;
        let always = [("state", self.parameters.state.as_deref()), ("iss", Some(&*issuer))];
        let all = [parameters, &always].concat();
        Ok(self.step(redirect::answer(self.parameters, self.redirect_uri, &all)))
    }
}

/// The session that a browser has at this issuer, unless it has ended.
pub(super) async fn browser_session(
    cookie: Option<&Secret>,
    cx: &Context,
) -> Result<Option<(Session, Holder)>> {
    let Some(cookie) = cookie else { return Ok(None) };
    match token::find::<Session>(cookie, cx).await? {
        Some(it) if it.kind == SessionKind::Browser && it.client_uid == cx.client().uid() => {
            Ok(it.resume(cx).await?.map(|holder| (it, holder)))
        }
        _ => Ok(None),
    }
}

impl Handle<Authorize> for Provider {
    async fn handle(&mut self, input: Authorize, cx: &Context) -> Result<SignInStep> {
        let request = Request::new(&input.request, cx).await?;
        let terms = match request.terms() {
            Ok(terms) => terms,
            Err(error) => return request.refuse(&error, cx),
        };
        if let Some((session, _)) = browser_session(input.session.as_ref(), cx).await?
            && terms.max_age.is_none_or(|age| after(session.signed_in_at, age) > Timestamp::now())
            && request.is_for(&session.user_id, cx).await?
        {
            return request.approve(terms, &session, cx).await;
        }
        if terms.must_not_ask {
            return request.refuse(&refusal("login_required", "the user must sign in"), cx);
        }
        Ok(request.step(SignInNext::Password))
    }
}

impl Handle<FindBrowserUser> for Provider {
    async fn handle(
        &mut self,
        input: FindBrowserUser,
        cx: &Context,
    ) -> Result<Option<BrowserUser>> {
        let session = browser_session(input.session.as_ref(), cx).await?;
        Ok(session.map(|(session, holder)| {
            let username = holder.account.user.fields.username.to_string();
            BrowserUser::new(username, session.verified(holder.client))
        }))
    }
}
