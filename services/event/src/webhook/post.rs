//! One signed POST, by the Standard Webhooks scheme.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use data_encoding::BASE64;
use ebl_api::event::Attempt;
use ebl_bus::{Context, Error, Event, Result};
use ebl_store::Stored;
use ipnet::IpNet;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect;

use super::lookup;
use super::records::WebhookRecord;
use super::target::{self, JudgingResolver};

const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
/// An error may quote the endpoint, as it does all names of a wrong certificate.
const MAX_ERROR_CHARS: usize = 500;
const MAX_CLIENTS: usize = 256;

/// Keeps an HTTP client for each set of allowed networks, so that no connection serves another set.
#[derive(Default)]
pub(super) struct Poster(Mutex<HashMap<Vec<IpNet>, reqwest::Client>>);

pub(super) struct Outcome {
    pub(super) attempt: Attempt,
    pub(super) retry_after: Option<Duration>,
}

impl Outcome {
    pub(super) fn is_success(&self) -> bool {
        matches!(self.attempt.http_status, Some(200..300))
    }

    pub(super) fn is_gone(&self) -> bool {
        self.attempt.http_status == Some(410)
    }
}

impl Poster {
    pub(super) fn of(cx: &Context) -> Result<&Self> {
        let poster = cx.bus().annexes().next().map(|(_, poster)| poster);
        poster.ok_or_else(|| Error::internal("the webhooks' poster is not declared"))
    }

    /// Fails only for a fault of the server's own. The endpoint's are in the attempt.
    pub(super) async fn post(
        &self,
        record: &WebhookRecord,
        event: &Event,
        cx: &Context,
    ) -> Result<Outcome> {
        let allowed = target::allowed_networks(cx).await?;
        let key = cx.storage()?.vault().open(&record.webhook.id, &record.sealed_key)?;
        let body = serde_json::to_string(event).map_err(Error::internal)?;
        let (id, time) =
            (format!("{}_{}", record.webhook.id, event.id), Timestamp::now().as_second());
        let send = async {
            let url = target::check_url(&record.webhook.fields.url, &allowed)
                .map_err(|error| error.to_string())?;
            let request = self.client(&allowed).map_err(explain)?.post(url);
            let request = request
                .header(CONTENT_TYPE, "application/json")
                .header("webhook-signature", signature(&key, &id, time, &body))
                .header("webhook-id", id)
                .header("webhook-timestamp", time);
            request.body(body).send().await.map_err(explain)
        };
        let outcome = lookup::for_client(cx.client(), send).await;
        let (mut attempt, mut retry_after) = (Attempt::new(Timestamp::now()), None);
        match outcome {
            // The body is never read.
            Ok(response) => {
                attempt.http_status = Some(response.status().as_u16());
                let header = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok());
                retry_after = header.and_then(|text| wait_asked_by(text, attempt.time));
            }
            Err(error) => attempt.error = Some(error),
        }
        Ok(Outcome { attempt, retry_after })
    }

    fn client(&self, allowed: &[IpNet]) -> reqwest::Result<reqwest::Client> {
        let mut kept = self.0.lock();
        if let Some(client) = kept.get(allowed) {
            return Ok(client.clone());
        }
        // A proxy or a redirect would reach an address that has not been judged.
        let client = reqwest::Client::builder()
            .dns_resolver(Arc::new(JudgingResolver(allowed.into())))
            .no_proxy()
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT)
            .user_agent(concat!("EBL/", env!("CARGO_PKG_VERSION")))
            .build()?;
        if kept.len() == MAX_CLIENTS {
            kept.clear();
        }
        kept.insert(allowed.into(), client.clone());
        Ok(client)
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn wait_asked_by(header: &str, now: Timestamp) -> Option<Duration> {
    let wait = match header.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = DateTimeParser::new().parse_timestamp(header).ok()?;
            date.duration_since(now).try_into().unwrap_or_default()
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

fn signature(key: &[u8], id: &str, time: i64, body: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key);
    format!(
        "v1,{}",
        BASE64.encode(hmac::sign(&key, format!("{id}.{time}.{body}").as_bytes()).as_ref())
    )
}

/// The deepest cause, which is the one that tells the endpoint's owner something.
fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    cause.chars().take(MAX_ERROR_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_both_forms_and_bounded() {
        let now = "2026-01-05T09:30:00Z".parse().unwrap();
        for (header, seconds) in [
            ("120", Some(120)),
            ("Mon, 05 Jan 2026 09:31:00 GMT", Some(60)),
            ("Mon, 05 Jan 2026 09:00:00 GMT", Some(0)),
            ("18446744073709551615", Some(86400)),
            ("soon", None),
        ] {
            assert_eq!(wait_asked_by(header, now).map(|wait| wait.as_secs()), seconds, "{header}");
        }
    }
}
