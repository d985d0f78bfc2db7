//! Requests that prove a record to work which no path shows, such as a session.

use std::time::Duration;

use aws_lc_rs::hmac;
use axum::http::HeaderMap;
use data_encoding::BASE64;
use ebl::testing::{Reply, Session, Value, json};
use serde::{Deserialize, Serialize};

use crate::authn::support::Authenticator;
use crate::support::create;

/// Its answer is one that the server cannot give without the record.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Probe {
    /// The kind of that record. Empty where no single one decides.
    pub(super) needs: String,
    /// The method and the path.
    pub(super) request: String,
    pub(super) headers: Vec<(String, String)>,
    /// `CODE` in it stands for the present code of `authenticator`.
    pub(super) body: String,
    pub(super) authenticator: Option<String>,
    pub(super) status: u16,
    /// What the answer's JSON must include.
    pub(super) shows: Option<Value>,
    /// What the URL that the answer leads to must contain.
    pub(super) leads_to: Option<String>,
    /// After this the request must be refused instead.
    pub(super) ends_with: Option<Change>,
}

/// What has been done to a fixture besides the upgrade.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    Restore,
    KeyRotation,
}

impl Probe {
    pub(super) fn new(needs: &str, request: &str, status: u16) -> Self {
        Self { needs: needs.into(), request: request.into(), status, ..Self::default() }
    }

    pub(super) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(super) fn bearing(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub(super) fn json(self, body: Value) -> Self {
        Self { body: body.to_string(), ..self.header("content-type", "application/json") }
    }

    pub(super) fn showing(self, shows: Value) -> Self {
        Self { shows: Some(shows), ..self }
    }

    pub(super) async fn send(&self, server: &Session) -> Reply {
        let (method, path) = self.request.split_once(' ').unwrap();
        let body = match &self.authenticator {
            Some(secret) => self.body.replace("CODE", &Authenticator::new(secret).next()),
            None => self.body.clone(),
        };
        let mut request = Session::at(server.url()).within("acme").request(method, path);
        for (name, value) in &self.headers {
            request = match &**name {
                "content-type" => request.body(value, &*body),
                _ => request.header(name, value),
            };
        }
        request.await
    }

    /// Sends it, and says what is wrong with the answer.
    pub(super) async fn fault(&self, server: &Session, change: Option<Change>) -> Option<String> {
        let reply = self.send(server).await;
        let location = reply.header("location").unwrap_or_default();
        let is_right = if change.is_some() && change == self.ends_with {
            (400..500).contains(&reply.status())
        } else {
            reply.status() == self.status
                && self.shows.as_ref().is_none_or(|shows| includes(reply.json(), shows))
                && self.leads_to.as_ref().is_none_or(|part| location.contains(part))
        };
        (!is_right).then(|| format!("{}: {} gave {reply:?}", self.needs, self.request))
    }
}

/// Whether `now` has all that `then` had. An object may gain fields.
pub(super) fn includes(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => then.iter().all(|(k, v)| includes(&now[k], v)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| includes(now, then))
        }
        _ => now == then,
    }
}

/// Points the webhook for new groups at a receiver, and holds what arrives against its secret.
pub(super) async fn assert_signs(acme: &Session, webhook: &str, secret: &str) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (sender, mut received) = tokio::sync::mpsc::unbounded_channel();
    let receive = async move |headers: HeaderMap, body: String| drop(sender.send((headers, body)));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
    acme.patch(webhook, json!({"url": url})).await.expect(200);
    create(acme, "~/groups", json!({"name": "Signed"})).await;

    let delivery = tokio::time::timeout(Duration::from_secs(60), received.recv());
    let (headers, body) = delivery.await.unwrap().unwrap();
    let header = |name: &str| headers[&format!("webhook-{name}")].to_str().unwrap();
    let key = BASE64.decode(secret.strip_prefix("whsec_").unwrap().as_bytes()).unwrap();
    let signed = format!("{}.{}.{body}", header("id"), header("timestamp"));
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes());
    assert_eq!(header("signature"), format!("v1,{}", BASE64.encode(tag.as_ref())));
}
