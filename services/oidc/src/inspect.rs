//! What an app can do with a token at its issuer: ask for userinfo, introspect it and revoke it.

use ebl_api::PublicUrl;
use ebl_api::oidc::{GetUserInfo, IntrospectToken, RevokeToken};
use ebl_bus::{Context, Error, Handle, Result};
use ebl_store::Stored;
use serde_json::{Value, json};

use crate::access::{AccessClaims, Revocation};
use crate::grant::Grant;
use crate::{Provider, app, claims, required};

impl Handle<GetUserInfo> for Provider {
    async fn handle(&mut self, input: GetUserInfo, cx: &Context) -> Result<Value> {
        let (access, parties) =
            AccessClaims::at_issuer(&input.access_token, cx).await?.ok_or_else(|| {
                Error::unauthenticated("this token is unknown or has ended")
                    .with_code("invalid_token")
            })?;
        let session = parties.session.filter(|_| access.scope.has("openid")).ok_or_else(|| {
            Error::forbidden("this needs a user's token with the scope openid")
                .with_code("insufficient_scope")
        })?;
        let mut info = claims::of_user(&session.user, &access, cx);
        info.extend(claims::of(json!({"act": access.act})));
        info.extend(claims::of_app(&parties.app.app, Some(&session.user), cx).await?);
        info.extend(claims::of_rights(access.subject_id(), &access.scope, cx).await?);
        Ok(info.into())
    }
}

impl Handle<IntrospectToken> for Provider {
    async fn handle(&mut self, input: IntrospectToken, cx: &Context) -> Result<Value> {
        let found = app::authenticate(&input.app, cx).await?;
        let app = &found.app;
        if app.public {
            return Err(app::unknown());
        }
        let token = required("token", &input.token)?;
        if let Some((access, parties)) = AccessClaims::at_issuer(token, cx).await? {
            let mut answer = claims::of(json!({"active": true, "token_type": "Bearer"}));
            answer.extend(access.all(cx)?);
            let user = parties.session.as_ref().map(|session| &session.user);
            answer.extend(claims::of_app(&parties.app.app, user, cx).await?);
            answer.extend(claims::of_rights(access.subject_id(), &access.scope, cx).await?);
            return Ok(answer.into());
        }
        if let Some((grant, serial @ 1..)) =
            Grant::by_token(token, &app.id, cx.records(), cx).await?
            && serial == grant.serial
            && let Some(session) = grant.session(false, cx).await?
        {
            let mut answer = claims::of(json!({
                "active": true,
                "iss": PublicUrl::issuer(cx)?,
                "sub": app::subject(&session.user, &found, cx),
                "client_id": app.client_id(),
                "scope": grant.scope,
                "exp": session.ends_at.as_second(),
            }));
            answer.extend(claims::of_rights(&grant.user_id, &grant.scope, cx).await?);
            return Ok(answer.into());
        }
        Ok(json!({"active": false}))
    }
}

/// A token that is unknown or another app's is left alone, with the same answer.
impl Handle<RevokeToken> for Provider {
    async fn handle(&mut self, input: RevokeToken, cx: &Context) -> Result<()> {
        let app = app::authenticate(&input.app, cx).await?.app;
        let token = required("token", &input.token)?;
        let access = AccessClaims::at_issuer(token, cx).await?.map(|(access, _)| access);
        let revocation = access.filter(|it| it.app_id() == app.id).map(Revocation::from);
        let revoked = cx.transact(async |tx| {
            if let Some(revocation) = &revocation {
                return tx.put(revocation).await;
            }
            match Grant::by_token(token, &app.id, tx.records(), cx).await? {
                Some((grant, _)) => grant.end("authn/revoked/refresh-token", &tx).await,
                None => Ok(()),
            }
        });
        revoked.await.map(drop)
    }
}
