//! Requests to a server under test, and what comes back.

use std::ops::Index;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

/// How long a test waits before it fails rather than hangs.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(120);

/// Somebody who makes requests. In their paths, `~` stands for a client's root.
#[derive(Clone, Debug)]
pub struct Session {
    http: reqwest::Client,
    url: String,
    client: String,
    token: Option<String>,
    id: String,
}

impl Session {
    /// Somebody who has not signed in to the server at `url`.
    pub fn at(url: impl Into<String>) -> Self {
        let http = reqwest::Client::builder();
        // An upload may wait long for its turn.
        #[cfg(target_os = "linux")]
        let http = http.tcp_user_timeout(None);
        let http = http
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .read_timeout(REPLY_TIMEOUT);
        let http = http.build().expect("an HTTP client");
        Self { http, url: url.into(), client: "system".into(), token: None, id: String::new() }
    }

    /// Signs in, and returns that user's session.
    pub async fn sign_in(&self, client: &str, username: &str, password: &str) -> Self {
        let there = self.within(client);
        let credentials = json!({ "username": username, "password": password });
        let session = there.post("~/sessions", credentials).await.expect(201);
        Self { id: session.text("user_id"), ..there.with_token(&session.text("token")) }
    }

    /// The same caller, with `~` standing for `client`.
    #[must_use]
    pub fn within(&self, client: &str) -> Self {
        Self { client: client.into(), ..self.clone() }
    }

    /// The same caller with another bearer token.
    #[must_use]
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    /// The server's URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The id of the user who signed in.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The bearer token.
    pub fn token(&self) -> &str {
        self.token.as_deref().expect("somebody who has signed in")
    }

    /// A request with any method, which is sent when it is awaited.
    pub fn request(&self, method: &str, path: &str) -> Pending {
        let path = match path.strip_prefix('~') {
            Some(rest) => format!("/v1/clients/{}{rest}", self.client),
            None => path.into(),
        };
        let request =
            self.http.request(method.parse().expect("a method"), format!("{}{path}", self.url));
        Pending(if let Some(token) = &self.token { request.bearer_auth(token) } else { request })
    }

    /// A `GET`.
    pub fn get(&self, path: &str) -> Pending {
        self.request("GET", path)
    }

    /// A `POST` of JSON.
    pub fn post(&self, path: &str, body: Value) -> Pending {
        self.request("POST", path).json(&body)
    }

    /// A `PUT` of JSON.
    pub fn put(&self, path: &str, body: Value) -> Pending {
        self.request("PUT", path).json(&body)
    }

    /// A `PATCH` with a merge patch.
    pub fn patch(&self, path: &str, body: Value) -> Pending {
        self.request("PATCH", path).json(&body)
    }

    /// A `DELETE`.
    pub fn delete(&self, path: &str) -> Pending {
        self.request("DELETE", path)
    }

    /// The items of all pages of a list.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let request = self.get(path).0.query(&[("cursor", cursor)]);
            let page = Pending(request).await.expect(200);
            items.extend(page["items"].as_array().expect("a list").iter().cloned());
            cursor = page["next_cursor"].as_str().map(Into::into);
            if cursor.is_none() {
                return items;
            }
        }
    }

    /// Grants these permissions through a new role, and returns the grant's id.
    pub async fn grant(
        &self,
        subject: &str,
        permissions: &[&str],
        resource: Option<&str>,
    ) -> String {
        let role = ebl_store::new_id("role");
        self.put(&format!("~/roles/{role}"), json!({ "permissions": permissions }))
            .await
            .expect(201);
        let grant = json!({ "subject": subject, "role": role, "resource": resource });
        self.post("~/grants", grant).await.expect(201).text("id")
    }
}

/// A request that is sent when it is awaited.
#[must_use]
pub struct Pending(reqwest::RequestBuilder);

impl Pending {
    /// Adds a header.
    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value.as_bytes()))
    }

    /// Sends this JSON.
    pub fn json(self, body: &Value) -> Self {
        Self(self.0.json(body))
    }

    /// Sends these bytes.
    pub fn body(self, media_type: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self(self.header("content-type", media_type).0.body(bytes.into()))
    }

    /// Sends it, and returns `None` if no whole answer comes, as from a server that was killed.
    pub async fn attempt(self) -> Option<Reply> {
        self.exchange().await.ok()
    }

    /// Asks for server-sent events, and returns once the stream is open.
    pub async fn events(self) -> Events {
        self.try_events().await.unwrap_or_else(|refusal| panic!("{refusal:?}"))
    }

    /// [`events`](Self::events), or the refusal.
    pub async fn try_events(self) -> Result<Events, Box<Reply>> {
        let response =
            self.header("accept", "text/event-stream").0.send().await.expect("an answer");
        if response.status() != 200 {
            return Err(Box::new(Reply::read(response).await.expect("an answer")));
        }
        Ok(Events { response, unread: Vec::new() })
    }

    async fn exchange(self) -> reqwest::Result<Reply> {
        Reply::read(self.0.send().await?).await
    }
}

impl IntoFuture for Pending {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        self.exchange().map(|reply| reply.expect("an answer")).boxed()
    }
}

/// A whole response. Indexing it indexes its JSON.
#[derive(Clone, Debug)]
pub struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Bytes,
    json: Value,
}

impl Reply {
    async fn read(response: reqwest::Response) -> reqwest::Result<Self> {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.bytes().await?;
        Ok(Self { status, headers, json: serde_json::from_slice(&body).unwrap_or_default(), body })
    }

    /// Panics, showing the body, unless it has this status.
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", String::from_utf8_lossy(&self.body));
        self
    }

    /// Panics unless it is a problem with this status and code.
    #[track_caller]
    pub fn expect_problem(self, status: u16, code: &str) -> Self {
        assert_eq!((self.status, &self["code"]), (status, &json!(code)), "{}", self.json);
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        self
    }

    /// The status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// A header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Each value of a header that may come several times.
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &str> {
        self.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
    }

    /// The body.
    pub fn bytes(&self) -> &[u8] {
        &self.body
    }

    /// The body as JSON; null if it is not.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// A field of the JSON that must be a string.
    #[track_caller]
    pub fn text(&self, field: &str) -> String {
        let Some(text) = self[field].as_str() else { panic!("no text `{field}` in {}", self.json) };
        text.into()
    }
}

impl Index<&str> for Reply {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.json[field]
    }
}

/// An open stream of server-sent events.
pub struct Events {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Events {
    /// The next event's data, which for an error is the problem; `None` when the stream has ended.
    pub async fn next(&mut self) -> Option<Value> {
        tokio::time::timeout(REPLY_TIMEOUT, self.next_data())
            .await
            .expect("an event, or the stream's end")
    }

    async fn next_data(&mut self) -> Option<Value> {
        loop {
            while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                if let Some(data) = line.strip_prefix(b"data:") {
                    return Some(serde_json::from_slice(data).expect("JSON as an event's data"));
                }
            }
            self.unread.extend(self.response.chunk().await.expect("a stream that is not cut off")?);
        }
    }
}
