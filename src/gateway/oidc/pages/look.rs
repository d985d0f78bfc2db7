//! Whose pages these are, how they look, and in which language.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::{ACCEPT_LANGUAGE, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use data_encoding::BASE64;
use ebl_api::brand::Brand;
use ebl_api::language::{Languages, Messages};
use ebl_api::oidc::Issuer;
use ebl_bus::{Error, Result};

use super::Visit;
use crate::gateway::request::header;

#[derive(Clone, Default)]
pub(super) struct Look {
    pub(super) client: Option<String>,
    pub(super) brand: Option<Brand>,
    languages: Arc<Languages>,
    /// What the app has asked for, then the user's own, then the browser's.
    pub(super) ui_locales: String,
    pub(super) user_locale: Option<String>,
    accepted: Vec<String>,
}

impl Look {
    /// Where no client is known.
    pub(super) fn plain(headers: &HeaderMap) -> Self {
        Self {
            accepted: accepted(header(headers, ACCEPT_LANGUAGE).unwrap_or_default()),
            ..Self::default()
        }
    }

    pub(super) fn of(issuer: &Issuer, headers: &HeaderMap) -> Self {
        let (client, brand) = (Some(issuer.name.clone()), Some(issuer.brand.clone()));
        Self { client, brand, languages: issuer.languages.clone().into(), ..Self::plain(headers) }
    }

    pub(super) fn messages(&self) -> Messages {
        let accepted = self.accepted.iter().map(String::as_str);
        self.languages.choose(
            self.ui_locales.split_whitespace().chain(self.user_locale.as_deref()).chain(accepted),
        )
    }

    /// What the brand changes of `style.css`.
    pub(super) fn style(&self) -> Option<String> {
        let variables = Vec::from_iter(
            self.brand
                .as_ref()?
                .palette()
                .into_iter()
                .map(|(name, color)| format!("{name}:{color}")),
        );
        (!variables.is_empty()).then(|| format!(":root{{{}}}", variables.join(";")))
    }
}

/// The tags of an `Accept-Language`, the most wanted first.
fn accepted(header: &str) -> Vec<String> {
    let weighted = header.split(',').filter_map(|range| {
        let (tag, weight) = range.split_once(';').unwrap_or((range, "q=1"));
        let weight: f32 = weight.trim().strip_prefix("q=")?.parse().ok()?;
        (weight > 0.0).then(|| (Reverse((weight * 1000.0) as u16), tag.trim().to_owned()))
    });
    let mut weighted = Vec::from_iter(weighted.take(32));
    weighted.sort_by_key(|(weight, _)| *weight);
    weighted.into_iter().map(|(_, tag)| tag).collect()
}

/// The logo as a file, for mails.
pub(super) async fn logo(visit: Visit) -> Result<Response> {
    let logo = visit
        .issuer
        .brand
        .logo
        .as_ref()
        .and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
    let logo = logo
        .and_then(|(media_type, text)| Some((media_type, BASE64.decode(text.as_bytes()).ok()?)));
    let (media_type, bytes) = logo.ok_or_else(|| Error::not_found("this client has no logo"))?;
    // An SVG that is opened by itself could run a script.
    let policy = "default-src 'none'; style-src 'unsafe-inline'; sandbox";
    Ok((
        [
            (CONTENT_TYPE, media_type),
            (CACHE_CONTROL, "max-age=3600"),
            (CONTENT_SECURITY_POLICY, policy),
        ],
        bytes,
    )
        .into_response())
}
