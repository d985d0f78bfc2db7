//! CardDAV (RFC 6352) with collection sync (RFC 6578).
//!
//! This edge stores nothing and decides no right. It turns each request into the address service's
//! operations, sent in the caller's name, so it cannot differ from REST in what it allows.

mod body;
mod books;
mod fault;
mod files;
mod filter;
mod lines;
mod listing;
mod multistatus;
mod path;
mod properties;
mod propfind;
mod report;
mod sign_in;
mod xml;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{ALLOW, HeaderName, LOCATION};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Router};
use ebl_api::address::{Collection, GetCollection};
use ebl_bus::{Context, Error};

use self::fault::Fault;
use self::path::{Hrefs, Target};
use super::admission::{self, counted_stream};
use super::request;

const DAV: HeaderName = HeaderName::from_static("dav");

type Outcome<T = Response> = Result<T, Fault>;

/// A request by someone who has signed in.
struct Call {
    /// In the client that the path names.
    cx: Context,
    target: Target,
    hrefs: Hrefs,
    head: Parts,
}

pub(super) fn router(public_url: &url::Url) -> Router {
    let hrefs = Hrefs::below(public_url.path());
    let redirect = (StatusCode::MOVED_PERMANENTLY, [(LOCATION, hrefs.collection(&[]))]);
    let dav = any(async move |Extension(cx): Extension<Context>, request: Request| {
        answer(cx.clone(), hrefs, request).await.inspect_err(|fault| fault.log(&cx))
    });
    let router = Router::new()
        .route("/.well-known/carddav", any(redirect.clone()))
        .route("/.well-known/carddav/", any(redirect));
    ["/dav", "/dav/", "/dav/{*path}"]
        .into_iter()
        .fold(router, |router, path| router.route(path, dav.clone()))
}

async fn answer(cx: Context, hrefs: Hrefs, request: Request) -> Outcome {
    let (head, body) = request.into_parts();
    let target = Target::parse(head.uri.path())
        .ok_or_else(|| Error::not_found("there is nothing at this path"))?;
    let allowed = [(ALLOW, target.methods())];
    if head.method == "OPTIONS" {
        return Ok((allowed, [(DAV, "1, 3, extended-mkcol, addressbook")]).into_response());
    }

    let signed_in = sign_in::sign_in(&cx, &head.headers).await;
    let _in_hand = admission::place_for(&signed_in, &cx)?;
    let mut cx = signed_in?;
    if let Some(client) = target.client() {
        cx = cx.in_client(ebl_api::client::resolve(client, &cx).await?);
    }
    let call = Call { cx, target, hrefs, head };
    match (call.head.method.clone().as_str(), &call.target) {
        ("PROPFIND", _) => counted(call.cx.clone(), propfind::answer(call, body).await),
        ("PROPPATCH", _) => books::patch(&call, body).await,
        ("REPORT", _) => counted(call.cx.clone(), report::answer(call, body).await),
        ("MKCOL", Target::Book { book, .. }) => books::create(&call, book, body).await,
        ("MKCOL", _) => {
            Err(Fault::condition(StatusCode::FORBIDDEN, "<C:addressbook-collection-location-ok/>"))
        }
        ("DELETE", Target::Book { .. }) => books::delete(&call).await,
        ("GET" | "HEAD", Target::File { name, .. }) => files::get(&call, name).await,
        ("PUT", Target::File { name, .. }) => files::put(&call, name, body).await,
        ("DELETE", Target::File { name, .. }) => files::delete(&call, name).await,
        _ => Ok((StatusCode::METHOD_NOT_ALLOWED, allowed).into_response()),
    }
}

fn counted(cx: Context, multistatus: Outcome) -> Outcome {
    Ok(multistatus?.map(|body| counted_stream(body, cx)))
}

impl Call {
    /// The book that the path names.
    async fn collection(&self) -> Outcome<Collection> {
        let book = self
            .target
            .book()
            .ok_or_else(|| Fault::condition(StatusCode::FORBIDDEN, "<D:supported-report/>"))?;
        Ok(self.cx.call(GetCollection::new(book)).await?)
    }

    fn header(&self, name: &str) -> Option<&str> {
        request::header(&self.head.headers, name)
    }
}
