//! Calls from other programs, signed as Standard Webhooks lays down and as EBL signs its own.

use aws_lc_rs::hmac;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use data_encoding::BASE64;
use ebl_api::config::TypedSetting;
use ebl_bus::{Context, Error, Result, json};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::Anonymous;

/// An older call is refused, so that one which was overheard cannot be sent again for long.
const TOLERANCE_SECONDS: u64 = 300;
const MAX_VALUES: usize = 100_000;

/// A call that claims to be signed. It is for the client that `{client}` in the route names, and
/// must be a handler's last argument.
///
/// A sender repeats a call that it got no answer to, so what it leads to must be safe to repeat.
pub struct Webhook {
    cx: Context,
    headers: HeaderMap,
    body: Bytes,
}

impl Webhook {
    /// Checks the headers `webhook-id`, `webhook-timestamp` and `webhook-signature` with the
    /// client's `secret`, which is `whsec_` and a key in base64. Gives the JSON that was sent, and a
    /// context with the server's own authority. Without a secret, every call gets 401.
    pub async fn verify<T: DeserializeOwned>(
        self,
        secret: &TypedSetting<Option<String>>,
    ) -> Result<(T, Context)> {
        let cx = self.cx.as_service();
        let secret = secret.read(&cx).await?.unwrap_or_default();
        if self.is_signed_with(secret.trim()) != Some(true) {
            let detail = "this needs a Standard Webhooks signature of the last five minutes, by the \
                          client's secret, which is `whsec_` and a key in base64";
            return Err(Error::unauthenticated(detail).with_code("invalid_signature"));
        }
        Ok((json::parse(&self.body, MAX_VALUES)?, cx))
    }

    fn is_signed_with(&self, secret: &str) -> Option<bool> {
        let header = |name| self.headers.get(name)?.to_str().ok();
        let (id, time) = (header("webhook-id")?, header("webhook-timestamp")?);
        let age = Timestamp::now().as_second().abs_diff(time.parse().ok()?);
        let key = BASE64.decode(secret.strip_prefix("whsec_")?.as_bytes()).ok()?;
        if key.is_empty() || age > TOLERANCE_SECONDS {
            return None;
        }
        let message = [format!("{id}.{time}.").as_bytes(), &self.body].concat();
        let right = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &message);
        let right = format!("v1,{}", BASE64.encode(right.as_ref()));
        // A sender that is changing its secret signs with both.
        Some(header("webhook-signature")?.split(' ').any(|shown| {
            aws_lc_rs::constant_time::verify_slices_are_equal(shown.as_bytes(), right.as_bytes())
                .is_ok()
        }))
    }
}

impl<S: Send + Sync> FromRequest<S> for Webhook {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let sender = Anonymous::from_request_parts(&mut parts, state).await;
        let Anonymous(cx) = sender.map_err(IntoResponse::into_response)?;
        let headers = parts.headers.clone();
        let body = Bytes::from_request(Request::from_parts(parts, body), state).await;
        Ok(Self { cx, headers, body: body.map_err(IntoResponse::into_response)? })
    }
}
