//! The way back to an app: which URIs are its own, and how an answer travels to one.

use ebl_api::client::App;
use ebl_api::oidc::{AuthorizationRequest, SignInNext, is_built_in};

const LOOPBACK: [&str; 3] = ["http://127.0.0.1", "http://[::1]", "http://localhost"];

/// Whether `uri` is one of `registered`. On loopback the port may differ, as a native app listens
/// on whichever is free (RFC 8252, 7.3). The API's page is no such app: its port is the server's.
pub(crate) fn is_among(uri: &str, registered: &[String], app: &App) -> bool {
    let on_loopback = without_port(uri).filter(|_| !is_built_in(&app.id));
    registered
        .iter()
        .any(|it| it == uri || (on_loopback.is_some() && on_loopback == without_port(it)))
}

/// What stands before and after the port of a loopback URI.
fn without_port(uri: &str) -> Option<(&str, &str)> {
    let (origin, rest) = LOOPBACK.iter().find_map(|it| Some((*it, uri.strip_prefix(it)?)))?;
    let (port, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let is_port = |it: &str| !it.starts_with('+') && it.parse::<u16>().is_ok();
    let is_sound = port.is_empty() || port.strip_prefix(':').is_some_and(is_port);
    // An empty path and `/` are the same (RFC 3986, 6.2.3).
    is_sound.then(|| (origin, rest.strip_prefix('/').unwrap_or(rest)))
}

/// The values of `response_mode`.
pub(crate) const MODES: [&str; 3] = ["query", "fragment", "form_post"];

/// Takes `parameters` to `uri` in the way that the request asks for.
pub(crate) fn answer(
    request: &AuthorizationRequest,
    uri: &str,
    parameters: &[(&str, Option<&str>)],
) -> SignInNext {
    let with_fragment = |uri: &str| format!("{uri}#{}", encode(parameters));
    let asks_for_tokens = request.response_type.as_ref().is_some_and(|it| it.contains("token"));
    match request.response_mode.as_deref() {
        Some("form_post") => {
            let fields = given(parameters).map(|(name, value)| (name.into(), value.into()));
            SignInNext::Post { url: uri.into(), fields: fields.collect() }
        }
        Some("fragment") => SignInNext::Redirect(with_fragment(uri)),
        // The implicit flow is refused. Its scripts look in the fragment, which no server sees.
        None if asks_for_tokens => {
            SignInNext::Redirect(with_fragment(&with_query(uri, parameters)))
        }
        _ => SignInNext::Redirect(with_query(uri, parameters)),
    }
}

/// `uri` with more parameters in its query.
pub(crate) fn with_query(uri: &str, parameters: &[(&str, Option<&str>)]) -> String {
    match encode(parameters) {
        query if query.is_empty() => uri.into(),
        query => format!("{uri}{}{query}", if uri.contains('?') { '&' } else { '?' }),
    }
}

fn encode(parameters: &[(&str, Option<&str>)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(given(parameters)).finish()
}

fn given<'a>(
    parameters: &[(&'a str, Option<&'a str>)],
) -> impl Iterator<Item = (&'a str, &'a str)> {
    parameters.iter().filter_map(|(name, value)| Some((*name, (*value)?)))
}
