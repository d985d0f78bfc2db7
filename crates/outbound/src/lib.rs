//! Requests to URLs that a client has chosen: its webhooks, its identity provider, its apps.
//!
//! None reaches the server's own network unless an operator allows that, follows a redirect, or takes
//! longer than 15 seconds.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod lookup;
mod target;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Context, Error, Result};
use ipnet::IpNet;
use parking_lot::Mutex;
use reqwest::{RequestBuilder, Response, redirect};
use url::Url;

pub use crate::target::ALLOWED_NETWORKS;
use crate::target::JudgingResolver;

const TIMEOUT: Duration = Duration::from_secs(15);
/// An error may quote the endpoint, as it does all names of a wrong certificate.
const MAX_ERROR_CHARS: usize = 500;
const MAX_CLIENTS: usize = 256;

/// Fails, naming `field`, if `url` is plainly one that the context's client may not reach.
pub async fn check_url(field: &str, url: &str, cx: &Context) -> Result<Url> {
    target::check_url(url, &target::allowed_networks(cx).await?).map_err(|error| {
        Error::invalid(error.detail().replacen("url", field, 1)).with_code(error.code().to_owned())
    })
}

/// Sends the request that `build` makes for `url`. The inner error is the endpoint's fault, in words.
pub async fn send(
    url: &str,
    build: impl FnOnce(&reqwest::Client, Url) -> RequestBuilder,
    cx: &Context,
) -> Result<Result<Response, String>> {
    let declared = cx.bus().annexes::<HttpClients>().next();
    let (_, clients) = declared.ok_or_else(|| Error::internal("no HTTP clients are declared"))?;
    let allowed = target::allowed_networks(cx).await?;
    let sent = async {
        let url = target::check_url(url, &allowed).map_err(|error| error.to_string())?;
        build(&clients.client(&allowed).map_err(explain)?, url).send().await.map_err(explain)
    };
    Ok(lookup::for_client(cx.client(), sent).await)
}

/// An HTTP client for each set of allowed networks, so that no connection serves another set. A
/// service that calls [`send`] declares one as an annex.
#[derive(Default)]
pub struct HttpClients(Mutex<HashMap<Vec<IpNet>, reqwest::Client>>);

impl HttpClients {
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

/// The deepest cause, which is the one that tells the endpoint's owner something.
pub fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    cause.chars().take(MAX_ERROR_CHARS).collect()
}
