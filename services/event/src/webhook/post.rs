//! One signed POST, by the Standard Webhooks scheme.

use std::time::Duration;

use aws_lc_rs::hmac;
use data_encoding::BASE64;
use ebl_api::event::Attempt;
use ebl_bus::{Context, Error, Event, Result};
use ebl_store::Stored;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};

use super::records::WebhookRecord;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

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

/// Fails only for a fault of the server's own. The endpoint's are in the attempt.
pub(super) async fn post(record: &WebhookRecord, event: &Event, cx: &Context) -> Result<Outcome> {
    let key = cx.storage()?.vault().open(&record.webhook.id, &record.sealed_key)?;
    let body = serde_json::to_string(event).map_err(Error::internal)?;
    let (id, time) = (format!("{}_{}", record.webhook.id, event.id), Timestamp::now().as_second());
    let request = |client: &reqwest::Client, url| {
        (client.post(url))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-signature", signature(&key, &id, time, &body))
            .header("webhook-id", &id)
            .header("webhook-timestamp", time)
            .body(body)
    };
    let outcome = ebl_outbound::send(&record.webhook.fields.url, request, cx).await?;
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
