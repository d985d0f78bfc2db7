//! The REST routes: one for each operation in the catalogue that asks for one, and the generic one.

use std::sync::Arc;

use anyhow::bail;
use axum::Router;
use axum::extract::{Extension, RawPathParams, Request, rejection::RawPathParamsRejection};
use axum::routing::{MethodFilter, MethodRouter};
use ebl_bus::{Catalogue, Context, Entry, Method, Route};

use super::rest::{Rest, Target};

pub(super) const CLIENT_ROOT: &str = "/v1/clients/{client}";
pub(super) const GENERIC: &str = "/v1/clients/{client}/bus/{context}/{verb}/{noun}";

/// What the gateway serves by itself, and paths that would hide a client's root.
const RESERVED: &[&str] = &[
    "~/bus",
    "/v1/clients/",
    "/healthz",
    "/readyz",
    "/docs",
    "/console",
    "/account",
    "/openapi.json",
    "/oidc",
    "/dav",
    "/scim",
    "/.well-known",
];

/// The route's whole path.
pub(super) fn full_path(route: Route) -> String {
    route
        .path
        .strip_prefix('~')
        .map_or_else(|| route.path.into(), |rest| format!("{CLIENT_ROOT}{rest}"))
}

/// The generic route, and those of the program's own operations.
pub(super) fn router(catalogue: &Catalogue, rest: &Arc<Rest>) -> anyhow::Result<Router> {
    let generic = on(MethodFilter::POST, Target::Generic, rest);
    Ok(of_entries(catalogue.exposed(), rest)?.route(&numbered(GENERIC), generic))
}

pub(super) fn of_entries<'a>(
    entries: impl Iterator<Item = &'a Arc<Entry>>,
    rest: &Arc<Rest>,
) -> anyhow::Result<Router> {
    let mut router = Router::new();
    for (entry, route) in entries.filter_map(|entry| Some((entry, entry.route()?))) {
        refuse_reserved(entry, route)?;
        let method = on(filter(route.method)?, Target::Route(entry.clone(), route), rest);
        router = router.route(&numbered(&full_path(route)), method);
    }
    Ok(router)
}

fn on(method: MethodFilter, target: Target, rest: &Arc<Rest>) -> MethodRouter {
    let rest = rest.clone();
    let handler =
        async move |Extension(cx): Extension<Context>,
                    path: Result<RawPathParams, RawPathParamsRejection>,
                    request: Request| { rest.serve(&target, cx, path.ok(), request).await };
    axum::routing::on(method, handler)
}

fn refuse_reserved(entry: &Entry, route: Route) -> anyhow::Result<()> {
    let is_under = |root: &&&str| {
        let rest = route.path.strip_prefix(**root);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || root.ends_with('/'))
    };
    if let Some(root) = RESERVED.iter().find(is_under) {
        bail!(
            "the route {} of {} clashes with the gateway's own {root}",
            route.path,
            entry.address()
        );
    }
    Ok(())
}

/// Fields are known by their place, so that their names cannot clash with `client` or each other.
fn numbered(path: &str) -> String {
    let number = |(place, segment): (usize, &str)| {
        if segment.starts_with('{') { format!("{{{place}}}") } else { segment.into() }
    };
    path.split('/').enumerate().map(number).collect::<Vec<_>>().join("/")
}

fn filter(method: Method) -> anyhow::Result<MethodFilter> {
    Ok(method.as_str().parse::<axum::http::Method>()?.try_into()?)
}
