//! The endpoints that programs call. They read no cookie, so a page of any origin may call them.

use std::time::Duration;

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Json, Router};
use ebl_api::oidc::{
    AuthorizeDevice, GetDiscovery, GetJwks, GetUserInfo, IntrospectToken, IssueTokens, RevokeToken,
};
use ebl_bus::{Context, Error, ErrorKind, Operation, Output, Receivable, Reply, Result};
use futures_util::future::BoxFuture;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tower_http::cors::{AllowHeaders, Any, CorsLayer};
use url::Url;

use super::parameters::{Parameters, malformed};
use super::{ISSUER, at_issuer};
use crate::gateway::admission::{Rated, admit};
use crate::gateway::problem::{log_if_internal, status_of};
use crate::gateway::request::Authorization;
use crate::gateway::wrong_method;

/// Adds what the `Authorization` header holds to the parameters.
type Credentials = fn(&Parts, &mut Parameters) -> Result<()>;

pub(super) fn router(public_url: &Url) -> Router {
    let (get, post, open): (_, _, Credentials) =
        (MethodFilter::GET, MethodFilter::POST, |_, _| Ok(()));
    let below_issuer = Router::new()
        .route("/jwks", endpoint::<GetJwks>(get, open))
        .route("/token", endpoint::<IssueTokens>(post, basic))
        .route("/introspect", endpoint::<IntrospectToken>(post, basic))
        .route("/revoke", endpoint::<RevokeToken>(post, basic))
        .route("/userinfo", endpoint::<GetUserInfo>(get.or(post), bearer));
    let mut router = Router::new().nest(ISSUER, below_issuer);
    // OpenID Connect puts the name after the issuer's path, and RFC 8414 before it.
    let root = public_url.path().trim_end_matches('/');
    for name in ["/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"] {
        for path in [format!("{ISSUER}{name}"), format!("{name}{root}{ISSUER}")] {
            router = router.route(&path, endpoint::<GetDiscovery>(get, open));
        }
    }
    // A stranger's request to this one is stored.
    let device = Router::new()
        .route(&format!("{ISSUER}/device_authorization"), endpoint::<AuthorizeDevice>(post, basic));
    // Libraries add headers of their own.
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([RETRY_AFTER, WWW_AUTHENTICATE])
        .max_age(Duration::from_hours(1));
    router
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(Rated::No, admit))
        .merge(
            device
                .method_not_allowed_fallback(wrong_method)
                .layer(from_fn_with_state(Rated::Yes, admit)),
        )
        .layer(cors)
}

type Call = fn(Parameters, Context) -> BoxFuture<'static, Result<Output>>;

fn endpoint<O: Operation<Reply: Receivable>>(
    methods: MethodFilter,
    credentials: Credentials,
) -> MethodRouter {
    serve(methods, credentials, |parameters, cx| {
        Box::pin(async move { cx.call(parameters.read::<O>()?).await?.encode() })
    })
}

fn serve(methods: MethodFilter, credentials: Credentials, call: Call) -> MethodRouter {
    on(methods, async move |request: Request| {
        let (mut parts, body) = request.into_parts();
        let reply = async {
            let cx = at_issuer(&mut parts).await?;
            let mut parameters = Parameters::of_form(&parts, body).await?;
            credentials(&parts, &mut parameters)?;
            call(parameters, cx).await
        };
        match reply.await {
            Ok(Output::Json { body, .. }) => {
                ([(CONTENT_TYPE, "application/json")], body).into_response()
            }
            Ok(_) => StatusCode::OK.into_response(),
            Err(error) => refusal(&error, &parts),
        }
    })
}

/// Both halves are form-encoded before they are joined (RFC 6749, 2.3.1).
fn basic(parts: &Parts, parameters: &mut Parameters) -> Result<()> {
    let Authorization::Basic(joined) = Authorization::of(&parts.headers) else { return Ok(()) };
    let (id, secret) = joined
        .split_once(':')
        .ok_or_else(|| malformed("Basic authentication is client_id:client_secret in base64"))?;
    parameters.add("client_id", percent_decode_str(id).decode_utf8_lossy().into())?;
    parameters.add("client_secret", percent_decode_str(secret).decode_utf8_lossy().into())
}

fn bearer(parts: &Parts, parameters: &mut Parameters) -> Result<()> {
    if let Authorization::Bearer(token) = Authorization::of(&parts.headers) {
        parameters.add("access_token", token.into())?;
    }
    parameters.get("access_token").map(drop).ok_or_else(|| {
        Error::unauthenticated(
            "send the token as Authorization: Bearer TOKEN, or post access_token",
        )
        .with_code("invalid_token")
    })
}

/// An error as RFC 6749, 5.2 and RFC 6750, 3 have it.
fn refusal(error: &Error, parts: &Parts) -> Response {
    log_if_internal(error, parts.extensions.get());
    let status = match error.kind() {
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        kind => status_of(kind),
    };
    let code = match status {
        StatusCode::SERVICE_UNAVAILABLE => "temporarily_unavailable",
        _ if status.is_server_error() => "server_error",
        StatusCode::PAYLOAD_TOO_LARGE => "invalid_request",
        _ => error.code(),
    };
    let extra = match code {
        "invalid_client" if parts.headers.contains_key(AUTHORIZATION) => {
            Some((WWW_AUTHENTICATE, r#"Basic realm="apps""#))
        }
        "invalid_token" => Some((WWW_AUTHENTICATE, r#"Bearer error="invalid_token""#)),
        "insufficient_scope" => Some((WWW_AUTHENTICATE, r#"Bearer error="insufficient_scope""#)),
        "temporarily_unavailable" => Some((RETRY_AFTER, "1")),
        _ => None,
    };
    let body = Json(json!({ "error": code, "error_description": error.detail() }));
    let mut response = (status, body).into_response();
    response.headers_mut().extend(extra.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}
