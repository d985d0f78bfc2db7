//! Authorization requests. Nothing is sent to a `redirect_uri` until it has proved to be the app's.

use ebl_api::PublicUrl;
use ebl_api::Secret;
use ebl_api::authn::{ActiveSession, FindBrowserSession};
use ebl_api::client::App;
use ebl_api::config::lifetime::after;
use ebl_api::oidc::{
    AuthorizationRequest, Authorize, CONSOLE_APP, SignInNext, SignInStep, is_built_in,
};
use ebl_bus::{ClientUid, Context, Error, Handle, Result};
use ebl_store::Stored;
use jiff::Timestamp;
use serde::Deserialize;

use crate::grant::{Challenge, Grant};
use crate::jws::TokenKind;
use crate::keyring::Keyring;
use crate::scope::Scope;
use crate::{Provider, app, issuing_client, redirect, refusal, required};

/// Apps are registered by administrators, so there is no consent to ask for.
pub(crate) const PROMPTS: [&str; 4] = ["none", "login", "consent", "select_account"];

const MAX_NONCE_BYTES: usize = 512;

/// A request whose app and `redirect_uri` are known to belong together.
pub(crate) struct Request<'a> {
    app: App,
    redirect_uri: &'a str,
    parameters: &'a AuthorizationRequest,
}

/// What a sound request asks for.
pub(crate) struct Terms {
    scope: Scope,
    code_challenge: Option<String>,
    must_not_ask: bool,
    max_age: Option<u32>,
}

/// What is read of an ID token that an app sends back.
#[derive(Deserialize)]
pub(crate) struct Hint {
    sub: String,
    user_id: Option<String>,
    pub(crate) aud: String,
    pub(crate) sid: String,
    client_uid: ClientUid,
}

impl Hint {
    pub(crate) async fn read(token: &Secret, cx: &Context) -> Result<Option<Self>> {
        let hint = Keyring::read::<Self>(TokenKind::Id, token, cx).await?;
        Ok(hint.filter(|hint| hint.client_uid == *cx.client().uid()))
    }
}

impl<'a> Request<'a> {
    pub(crate) async fn new(parameters: &'a AuthorizationRequest, cx: &Context) -> Result<Self> {
        issuing_client(cx).await?;
        let app = app::find(required("client_id", &parameters.client_id)?, cx).await?;
        let app = app.ok_or_else(|| refusal("invalid_client", "this issuer has no such app"))?.app;
        let redirect_uri = required("redirect_uri", &parameters.redirect_uri)?;
        if !redirect::is_among(redirect_uri, &app.fields.redirect_uris, &app) {
            let detail = match &*app.id {
                id if is_built_in(id) => {
                    "open this page at the server's public URL, which --public-url sets"
                }
                _ => "redirect_uri is not exactly one of the app's redirect_uris",
            };
            return Err(refusal("invalid_request", detail));
        }
        Ok(Self { app, redirect_uri, parameters })
    }

    /// An error here is for [`refuse`](Self::refuse).
    pub(crate) fn terms(&self) -> Result<Terms> {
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
            scope: Scope::granted(given.scope.as_deref(), &self.app.fields.permissions)?
                .and(&self.app.fields.default_scopes),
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

    pub(crate) fn step(&self, next: SignInNext) -> SignInStep {
        let mut step = SignInStep::new(next);
        // The account page is the client's own, and no place that one continues to.
        step.app_name = (self.app.id != CONSOLE_APP).then(|| self.app.fields.name.to_string());
        step
    }

    pub(crate) fn refuse(&self, error: &Error, cx: &Context) -> Result<SignInStep> {
        self.answer(
            &[("error", Some(error.code())), ("error_description", Some(error.detail()))],
            cx,
        )
    }

    /// Sends the browser back to the app with a code.
    pub(crate) async fn approve(
        &self,
        terms: Terms,
        session: &ActiveSession,
        cx: &Context,
    ) -> Result<SignInStep> {
        let mut grant = Grant::new(&self.app.id, terms.scope, session, cx).await?;
        grant.challenge = Some(Challenge {
            redirect_uri: self.redirect_uri.into(),
            code_challenge: terms.code_challenge,
            nonce: self.parameters.nonce.clone(),
        });
        let created = cx.transact(async |tx| {
            tx.count_as_sign_in(&grant.user_id);
            tx.insert(&grant).await
        });
        created.await?;
        let code = grant.token(0, cx)?;
        self.answer(&[("code", Some(code.expose()))], cx)
    }

    /// The user whom `id_token_hint` names, if there is one and this issuer made it.
    pub(crate) async fn hinted_user(&self, cx: &Context) -> Result<Option<String>> {
        let Some(token) = &self.parameters.id_token_hint else { return Ok(None) };
        Ok(Hint::read(token, cx).await?.map(|hint| hint.user_id.unwrap_or(hint.sub)))
    }

    /// `iss` lets an app with several issuers see which one answers (RFC 9207).
    fn answer(&self, parameters: &[(&str, Option<&str>)], cx: &Context) -> Result<SignInStep> {
        let issuer = PublicUrl::issuer(cx)?;
        let always = [("state", self.parameters.state.as_deref()), ("iss", Some(&*issuer))];
        let all = [parameters, &always].concat();
        Ok(self.step(redirect::answer(self.parameters, self.redirect_uri, &all)))
    }
}

pub(crate) fn not_the_hinted_user() -> Error {
    refusal("login_required", "this is not the user of id_token_hint")
}

impl Handle<Authorize> for Provider {
    async fn handle(&mut self, input: Authorize, cx: &Context) -> Result<SignInStep> {
        let request = Request::new(&input.request, cx).await?;
        let terms = match request.terms() {
            Ok(terms) => terms,
            Err(error) => return request.refuse(&error, cx),
        };
        if let Some(session) = cx.as_service().call(FindBrowserSession::new(input.session)).await?
            && terms.max_age.is_none_or(|age| after(session.signed_in_at, age) > Timestamp::now())
            && (input.request.id_token_hint.is_none()
                || request.hinted_user(cx).await?.as_ref() == Some(&session.user.id))
        {
            return request.approve(terms, &session, cx).await;
        }
        if terms.must_not_ask {
            return request.refuse(&refusal("login_required", "the user must sign in"), cx);
        }
        Ok(request.step(SignInNext::FirstStep))
    }
}
