//! Logout at an app's request. Without an ID token of the session, the user is asked first.

use ebl_api::authn::{FindBrowserSession, RevokeSession};
use ebl_api::oidc::{LogOut, LogoutRequest, LogoutStep};
use ebl_bus::{Context, Handle, Result};

use crate::authorize::Hint;
use crate::redirect::{is_among, with_query};
use crate::{Provider, app, issuing_client, refusal};

impl Handle<LogOut> for Provider {
    async fn handle(&mut self, input: LogOut, cx: &Context) -> Result<LogoutStep> {
        issuing_client(cx).await?;
        let hint = match &input.request.id_token_hint {
            Some(token) => Hint::read(token, cx).await?,
            None => None,
        };
        let destination = destination(&input.request, hint.as_ref(), cx).await?;
        let present = cx.as_service().call(FindBrowserSession::new(input.session)).await?;
        let hinted = hint.map(|hint| hint.sid);
        let (id, cx) = match present {
            Some(session) if input.confirmed || hinted.as_ref() == Some(&session.id) => {
                (Some(session.id), cx.as_caller(session.verified.into()))
            }
            Some(_) => return Ok(LogoutStep::Confirm),
            None => (hinted, cx.clone()),
        };
        if let Some(id) = id {
            cx.as_service().call(RevokeSession::new(id)).await?;
        }
        Ok(LogoutStep::Done(destination))
    }
}

async fn destination(
    request: &LogoutRequest,
    hint: Option<&Hint>,
    cx: &Context,
) -> Result<Option<String>> {
    let app_id = match (&request.client_id, hint) {
        (Some(id), Some(hint)) if *id != hint.aud => {
            return Err(refusal("invalid_request", "id_token_hint is not for this client_id"));
        }
        (id, hint) => id.as_ref().or(hint.map(|hint| &hint.aud)),
    };
    let Some(uri) = &request.post_logout_redirect_uri else { return Ok(None) };
    let app_id = app_id.ok_or_else(|| {
        refusal(
            "invalid_request",
            "post_logout_redirect_uri needs a valid id_token_hint or client_id",
        )
    })?;
    let is_registered = app::find(app_id, cx).await?.is_some_and(|found| {
        let (app, fields) = (&found.app, &found.app.fields);
        is_among(uri, &fields.post_logout_redirect_uris, app)
            || is_among(uri, &fields.redirect_uris, app)
    });
    if !is_registered {
        let detail = "post_logout_redirect_uri is not exactly one of the app's";
        return Err(refusal("invalid_request", detail));
    }
    Ok(Some(with_query(uri, &[("state", request.state.as_deref())])))
}
