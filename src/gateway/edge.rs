//! What is done for every request, in one pass: its context, its id, the headers that each
//! response carries, the count of its status, and an answer even after a panic.

use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, STRICT_TRANSPORT_SECURITY,
    X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use ebl_bus::{Bus, Caller, Context, Error};
use futures_util::FutureExt;
use tower::Service;
use url::Url;

use super::problem::Problem;
use super::proxy::TrustedProxies;
use super::request::header;

pub(super) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub(crate) struct Edge {
    pub(super) bus: Bus,
    pub(super) proxies: TrustedProxies,
    router: Router,
    stranger: Caller,
    /// A handler may set one of these itself.
    default_headers: Vec<(HeaderName, HeaderValue)>,
}

impl Edge {
    pub(crate) fn new(
        bus: &Bus,
        router: Router,
        public_url: &Url,
        proxies: TrustedProxies,
    ) -> Self {
        let for_https = (STRICT_TRANSPORT_SECURITY, "max-age=31536000");
        let default_headers = [
            (CACHE_CONTROL, "no-store"),
            (CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
            (REFERRER_POLICY, "no-referrer"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (X_FRAME_OPTIONS, "DENY"),
        ]
        .into_iter()
        .chain((public_url.scheme() == "https").then_some(for_https))
        .map(|(name, value)| (name, HeaderValue::from_static(value)))
        .collect();
        let router = match tracing::enabled!(tracing::Level::DEBUG) {
            true => router.layer(middleware::from_fn(log)),
            false => router,
        };
        // Giving it its state builds each route once, and not for each request.
        let router = router.with_state(());
        Self { bus: bus.clone(), proxies, router, stranger: Caller::anonymous(), default_headers }
    }

    /// On a connection that is past the limit, the answer is a refusal.
    pub(super) async fn answer(
        &self,
        mut request: Request,
        peer: IpAddr,
        is_welcome: bool,
    ) -> Response {
        let cx = self.context(&request, peer);
        let outcome = if is_welcome {
            request.extensions_mut().insert(cx.clone());
            let routed = async { self.router.clone().call(request).await };
            // The panic hook has written the cause to stderr.
            AssertUnwindSafe(routed).catch_unwind().await.map_err(|_| Error::internal("a panic"))
        } else {
            Err(Error::overloaded("too many connections are open; use fewer, or try again later")
                .with_code("too_many_connections"))
        };
        let mut response = match outcome {
            Ok(Ok(response)) => response,
            Err(error) => Problem::new(&error, &cx).into_response(),
        };

        let headers = response.headers_mut();
        headers.reserve(self.default_headers.len() + 1);
        for (name, value) in &self.default_headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        if let Ok(id) = HeaderValue::from_str(cx.request_id()) {
            headers.insert(REQUEST_ID, id);
        }
        if let Ok(statuses) = self.bus.shared::<Statuses>() {
            statuses.count(response.status());
        }
        response
    }

    fn context(&self, request: &Request, peer: IpAddr) -> Context {
        let source = self.proxies.source(peer, request.headers());
        let id = header(request.headers(), REQUEST_ID).filter(|id| is_fit_for_a_log(id));
        Context::arriving(&self.bus, "gateway", self.stranger.clone(), source, id)
    }
}

fn is_fit_for_a_log(id: &str) -> bool {
    matches!(id.len(), 1..=64)
        && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
}

/// Logs the route and never the path or the query, which can hold names, searches and tokens.
async fn log(request: Request, next: Next) -> Response {
    let (started, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let cx = request.extensions().get::<Context>().cloned();
    let response = next.run(request).await;
    tracing::debug!(
        request_id = cx.as_ref().map(Context::request_id),
        source = cx.as_ref().and_then(Context::source).map(tracing::field::display),
        method = method.as_str(),
        route = route.as_ref().map(outline),
        status = response.status().as_u16(),
        micros = started.elapsed().as_micros() as u64,
        "answered"
    );
    response
}

/// A route with `*` for each field.
fn outline(route: &MatchedPath) -> String {
    let segments = route.as_str().split('/');
    Vec::from_iter(segments.map(|part| if part.starts_with('{') { "*" } else { part })).join("/")
}

/// How many responses had each status. Shared on the bus.
pub(crate) struct Statuses([AtomicU64; 600]);

impl Statuses {
    pub(crate) fn new() -> Self {
        Self([const { AtomicU64::new(0) }; _])
    }

    fn count(&self, status: StatusCode) {
        if let Some(count) = self.0.get(usize::from(status.as_u16())) {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Each status that has been sent, with its count.
    pub(crate) fn counts(&self) -> impl Iterator<Item = (usize, u64)> {
        self.0.iter().map(|count| count.load(Ordering::Relaxed)).enumerate().filter(|(_, n)| *n > 0)
    }
}
