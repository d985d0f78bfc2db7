//! One signed POST, by the Standard Webhooks scheme.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use data_encoding::BASE64;
use ebl_api::event::Attempt;
use ebl_bus::{Context, Error, Event, Result};
use ebl_store::Stored;
use ipnet::IpNet;
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect;

use super::records::WebhookRecord;
use super::target::{self, JudgingResolver};

const TIMEOUT: Duration = Duration::from_secs(15);

/// Keeps an HTTP client, and with it its connections, for as long as the allowed networks stay the same.
#[derive(Default)]
pub(super) struct Poster(Mutex<Option<(Vec<IpNet>, reqwest::Client)>>);

impl Poster {
    /// Fails only for a fault of the server's own. The endpoint's are in the attempt.
    pub(super) async fn post(
        &self,
        record: &WebhookRecord,
        event: &Event,
        cx: &Context,
    ) -> Result<Attempt> {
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
        let outcome = send.await;
        let mut attempt = Attempt::new(Timestamp::now());
        match outcome {
            Ok(response) => attempt.http_status = Some(response.status().as_u16()),
            Err(error) => attempt.error = Some(error),
        }
        Ok(attempt)
    }

    fn client(&self, allowed: &[IpNet]) -> reqwest::Result<reqwest::Client> {
        let mut kept = self.0.lock();
        if let Some((_, client)) = kept.as_ref().filter(|(networks, _)| networks == allowed) {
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
        *kept = Some((allowed.into(), client.clone()));
        Ok(client)
    }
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
    causes.last().map(ToString::to_string).unwrap_or_default()
}
