//! The token endpoint. A code or a refresh token is used up in the commit that judges it, and one
//! that is used again ends its whole family.

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64URL_NOPAD;
use ebl_api::authn::{ActiveSession, CreateOfflineSession};
use ebl_api::client::{App, AppState, SigningAlgorithm};
use ebl_api::config::lifetime::{after, from_now};
use ebl_api::oidc::{
    CLI_APP, DEVICE_GRANT, DOCS_APP, IssueImpersonationToken, IssueTokens, IssuedTokens,
    is_built_in,
};
use ebl_api::user::GetUser;
use ebl_api::{PublicUrl, Secret};
use ebl_bus::{Context, Error, Handle, Pattern, Result};
use ebl_store::{Stored, Tx};
use jiff::Timestamp;
use serde_json::json;

use crate::access::{AccessClaims, Act};
use crate::grant::{Challenge, Grant};
use crate::jws::TokenKind;
use crate::keyring::Keyring;
use crate::policy;
use crate::scope::Scope;
use crate::{Provider, app, backchannel, claims, device, issuing_client, refusal, required};

/// As long as a session by password lasts by default.
const CLI_LIFETIME: u32 = 86_400;

/// A grant that has just been moved on to its next refresh token.
struct Advanced {
    grant: Grant,
    session: ActiveSession,
    scope: Scope,
    nonce: Option<String>,
}

impl Handle<IssueTokens> for Provider {
    async fn handle(&mut self, input: IssueTokens, cx: &Context) -> Result<IssuedTokens> {
        let found = app::authenticate(&input.app, cx).await?;
        let app = &found.app;
        let advanced = match required("grant_type", &input.grant_type)?.as_str() {
            "authorization_code" => {
                cx.transact(async |tx| redeem(&input, &found, &tx).await).await?
            }
            "refresh_token" => cx.transact(async |tx| refresh(&input, app, &tx).await).await?,
            DEVICE_GRANT => {
                let poll = cx.transact(async |tx| {
                    match device::poll(required("device_code", &input.device_code)?, app, &tx)
                        .await?
                    {
                        Ok(grant) => begin(grant, None, &found, &tx).await.map(Ok),
                        Err(refusal) => Ok(Err(refusal)),
                    }
                });
                poll.await?
            }
            "client_credentials" => return for_app(app, input.scope.as_deref(), cx).await,
            _ => {
                let detail = "grant_type is authorization_code, refresh_token, client_credentials or that of the device flow";
                return Err(refusal("unsupported_grant_type", detail));
            }
        };
        for_user(advanced.value?, &found, cx).await
    }
}

fn invalid_grant(detail: &str) -> Error {
    refusal("invalid_grant", detail)
}

/// The inner error is a refusal whose writes are to be committed all the same.
async fn redeem(input: &IssueTokens, found: &AppState, tx: &Tx) -> Result<Result<Advanced>> {
    let (cx, code) = (tx.context(), required("code", &input.code)?);
    let dead = || invalid_grant("this code is unknown, expired or used");
    let Some((mut grant, 0)) = Grant::by_token(code, &found.app.id, tx.records(), cx).await? else {
        return Err(dead());
    };
    let Some(challenge) = grant.challenge.take() else {
        grant.end("authn/reused/code", tx).await?;
        return Ok(Err(dead()));
    };
    if let Err(mismatch) = check(&challenge, input) {
        tx.delete(&grant).await?;
        return Ok(Err(mismatch));
    }
    begin(grant, challenge.nonce, found, tx).await.map(Ok)
}

/// Moves a grant on to its first refresh token.
async fn begin(
    mut grant: Grant,
    nonce: Option<String>,
    found: &AppState,
    tx: &Tx,
) -> Result<Advanced> {
    let (cx, app, dead) =
        (tx.context(), &found.app, || invalid_grant("the user's session has ended"));
    let mut session = grant.session(true, cx).await?.ok_or_else(dead)?;
    backchannel::note_sign_in(&session, &grant.sid, found, tx).await?;
    if grant.scope.has("offline_access") || app.id == CLI_APP {
        let lifetime = if app.id == CLI_APP {
            CLI_LIFETIME
        } else {
            policy::OFFLINE_LIFETIME.read(cx).await?
        };
        let create =
            CreateOfflineSession::new(&session.id, &app.id, grant.methods.clone(), lifetime);
        session = tx.as_service().call(create).await?.ok_or_else(dead)?;
        backchannel::note_sign_in(&session, &grant.sid, found, tx).await?;
    }
    (grant.session_id, grant.expires_at) = (session.id.clone(), session.expires_at);
    (grant.serial, grant.rotated_at) = (1, Timestamp::now());
    tx.put(&grant).await?;
    tx.count_as_sign_in(&grant.user_id);
    grant.log("authn/authorized/app", tx)?;
    Ok(Advanced { scope: grant.scope.clone(), grant, session, nonce })
}

fn check(challenge: &Challenge, input: &IssueTokens) -> Result<()> {
    if input.redirect_uri.as_ref() != Some(&challenge.redirect_uri) {
        return Err(invalid_grant("redirect_uri is not the one that the code was sent to"));
    }
    let proves = |challenge: &str, verifier: &str| {
        let hashed = BASE64URL_NOPAD.encode(digest(&SHA256, verifier.as_bytes()).as_ref());
        (43..=128).contains(&verifier.len()) && hashed == challenge
    };
    match (&challenge.code_challenge, &input.code_verifier) {
        (None, None) => Ok(()),
        // Somebody may have taken the challenge out of the request (RFC 9700, 4.8).
        (None, Some(_)) => Err(invalid_grant("code_verifier was sent, but no code_challenge was")),
        (Some(challenge), Some(verifier)) if proves(challenge, verifier.expose()) => Ok(()),
        (Some(_), _) => Err(invalid_grant(
            "code_verifier must have 43 to 128 characters and match code_challenge",
        )),
    }
}

async fn refresh(input: &IssueTokens, app: &App, tx: &Tx) -> Result<Result<Advanced>> {
    let (cx, token) = (tx.context(), required("refresh_token", &input.refresh_token)?);
    let dead = || invalid_grant("this refresh token is unknown, expired or used");
    let Some((mut grant, serial @ 1..)) = Grant::by_token(token, &app.id, tx.records(), cx).await?
    else {
        return Err(dead());
    };
    let now = Timestamp::now();
    let is_retry = serial + 1 == grant.serial
        && now < after(grant.rotated_at, policy::REFRESH_GRACE.read(cx).await?);
    if serial != grant.serial && !is_retry {
        grant.end("authn/reused/refresh-token", tx).await?;
        return Ok(Err(dead()));
    }
    let session = grant.session(true, cx).await?.ok_or_else(dead)?;
    let scope = grant.scope.narrowed_to(input.scope.as_deref())?;
    if !is_retry {
        (grant.serial, grant.rotated_at, grant.expires_at) = (serial + 1, now, session.expires_at);
        tx.put(&grant).await?;
        tx.count_as_sign_in(&grant.user_id);
    }
    Ok(Ok(Advanced { grant, session, scope, nonce: None }))
}

async fn for_user(advanced: Advanced, found: &AppState, cx: &Context) -> Result<IssuedTokens> {
    let Advanced { grant, session, scope, nonce } = advanced;
    // EBL's own apps refresh no token, and only this server reads it.
    let end = match &*grant.app_id {
        id if is_built_in(id) => session.expires_at,
        _ => from_now(policy::ACCESS_TOKEN_LIFETIME.read(cx).await?).min(session.expires_at),
    };
    let (app, sub) = (&found.app, app::subject(&session.user, found, cx));
    let mut access =
        AccessClaims::new((&grant.user_id, sub), app, &session.verified.client, scope, end);
    access.grant = Some(grant.id.clone());
    let mut shared = claims::of_rights(&grant.user_id, &access.scope, cx).await?;
    shared.extend(claims::of(json!({
        "sid": grant.sid,
        "auth_time": grant.signed_in_at.as_second(),
        "amr": claims::amr(&grant.methods),
    })));
    shared.extend(claims::of_app(app, Some(&session.user), cx).await?);
    let signer = &Keyring::get(cx).await?.signer;
    let mut issued = access.issue(shared.clone(), app, signer, cx)?;
    issued.refresh_token = Some(grant.token(grant.serial, cx)?);
    if access.scope.has("openid") {
        let hash = digest(&SHA256, issued.access_token.expose().as_bytes());
        let mut id = claims::of(json!({
            "iss": PublicUrl::issuer(cx)?,
            "aud": app.client_id(),
            "iat": access.iat,
            "exp": access.exp,
            "nonce": nonce,
            "at_hash": BASE64URL_NOPAD.encode(&hash.as_ref()[..16]),
        }));
        id.extend(claims::of_user(&session.user, &access, cx));
        id.extend(shared);
        issued.id_token = Some(signer.sign(TokenKind::Id, SigningAlgorithm::Rs256, &id.into())?);
    }
    Ok(issued)
}

async fn for_app(app: &App, scope: Option<&str>, cx: &Context) -> Result<IssuedTokens> {
    if app.public {
        return Err(refusal("unauthorized_client", "a public app cannot act as itself"));
    }
    if app.fields.users_only {
        return Err(refusal(
            "unauthorized_client",
            "this app has `users_only`, and cannot act as itself",
        ));
    }
    let scope = Scope::for_an_app(scope)?;
    let end = from_now(policy::ACCESS_TOKEN_LIFETIME.read(cx).await?);
    let access = AccessClaims::new((&app.id, &app.id), app, &issuing_client(cx).await?, scope, end);
    let mut more = claims::of_rights(&app.id, &access.scope, cx).await?;
    more.extend(claims::of_app(app, None, cx).await?);
    access.issue(more, app, &Keyring::get(cx).await?.signer, cx)
}

impl Handle<IssueImpersonationToken> for Provider {
    async fn handle(&mut self, input: IssueImpersonationToken, cx: &Context) -> Result<Secret> {
        let app = app::find(input.app_id.as_deref().unwrap_or(DOCS_APP), cx).await?;
        let found = app.ok_or_else(|| {
            Error::invalid("`app_id` is no app that this client's users sign in to")
        })?;
        let user = cx.as_service().call(GetUser::new(&input.user_id)).await?.value;
        let (app, sub) = (&found.app, app::subject(&user, &found, cx));
        let scope = Scope::granted(Some("openid profile email ebl"), &[Pattern::ALL])?;
        let (client, helper) = (issuing_client(cx).await?, cx.caller());
        let mut access = AccessClaims::new((&user.id, sub), app, &client, scope, input.expires_at);
        let (sub, client) = (helper.id().into(), helper.client().id().into());
        access.act = Some(Act { sub, client, sid: input.session_id });
        let signer = &Keyring::get(cx).await?.signer;
        Ok(access.issue(claims::of_app(app, Some(&user), cx).await?, app, signer, cx)?.access_token)
    }
}
