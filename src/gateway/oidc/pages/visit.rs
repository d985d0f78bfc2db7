//! One request for a page: its parameters and cookies, and the defence against forged forms.

use axum::body::Body;
use axum::extract::OriginalUri;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::SameSite;
use ebl_api::Secret;
use ebl_api::authn::{ActiveSession, FindBrowserSession};
use ebl_api::oidc::{DescribeIssuer, Issuer};
use ebl_bus::{Context, Error, Result};
use ebl_store::{Stored, random_secret};
use serde_json::json;
use url::Url;

use super::{Look, Page, below_issuer, root_of};
use crate::gateway::oidc::at_issuer;
use crate::gateway::oidc::parameters::Parameters;
use crate::gateway::request::header;

/// The parameter that names the page to go on to after a sign-in.
pub(super) const RETURN_TO: &str = "return_to";
pub(super) const UI_LOCALES: &str = "ui_locales";

pub(super) struct Visit {
    pub(super) cx: Context,
    pub(super) issuer: Issuer,
    pub(super) look: Look,
    pub(super) path: String,
    pub(super) query: Parameters,
    /// What was posted, by whichever site.
    pub(super) posted: Option<Parameters>,
    headers: HeaderMap,
}

/// Neither can be read by a script or is sent with another site's form.
#[derive(Clone, Copy)]
enum Cookie {
    Session,
    Csrf,
}

impl Visit {
    pub(super) async fn new(parts: &mut Parts, body: Body) -> Result<Self> {
        let cx = at_issuer(parts).await?;
        let issuer = cx.call(DescribeIssuer::new()).await?;
        let posted = match parts.method {
            Method::POST => Some(Parameters::of_form(parts, body).await?),
            _ => None,
        };
        let query = Parameters::of_query(parts)?;
        // A nested router has cut its part off `uri`.
        let whole = parts.extensions.get().map_or(&parts.uri, |OriginalUri(whole)| whole);
        let (path, headers) = (whole.path().into(), std::mem::take(&mut parts.headers));
        let mut look = Look::of(&issuer, &headers);
        look.ui_locales = query.text(UI_LOCALES).into();
        Ok(Self { cx, issuer, look, path, query, posted, headers })
    }

    /// Who has signed in in this browser, if anybody has. The page is then in their language.
    pub(super) async fn user(&mut self) -> Result<Option<ActiveSession>> {
        let session = self.cx.call(FindBrowserSession::new(self.session())).await?;
        self.look.user_locale = session
            .as_ref()
            .and_then(|it| it.user.fields.profile.locale.as_deref())
            .map(Into::into);
        Ok(session)
    }

    /// The way through the sign-in and back to this page.
    pub(super) fn sign_in_first(&self) -> Result<Response> {
        let mut query = self.carried_on(&[UI_LOCALES])?;
        let page =
            format!("{}?{}", below_issuer(&self.path).unwrap_or_default(), self.query.to_query());
        query.add(RETURN_TO, page.trim_end_matches('?').into())?;
        Ok(see_other(&format!("{}/sign-in?{}", self.issuer.url, query.to_query())))
    }

    fn carried_on(&self, names: &[&str]) -> Result<Parameters> {
        let mut query = Parameters::default();
        names.iter().try_for_each(|name| query.add(name, self.query.text(name).into()))?;
        Ok(query)
    }

    /// What was posted, if anything. Fails unless it came from one of these pages in this browser.
    pub(super) fn form(&self) -> Result<Option<&Parameters>> {
        let Some(form) = &self.posted else { return Ok(None) };
        let vault = self.cx.storage()?.vault();
        // Comparing digests takes no time that depends on the secret.
        let matches = |cookie: String| {
            let shown = form.text("csrf").get(..cookie.len()).unwrap_or_default();
            vault.digest("csrf", &cookie) == vault.digest("csrf", shown)
        };
        let site = header(&self.headers, "sec-fetch-site");
        if self.cookie(Cookie::Csrf).is_some_and(matches)
            && site.is_none_or(|it| it == "same-origin")
        {
            return Ok(Some(form));
        }
        Err(Error::forbidden("this form has expired; allow cookies, go back and load it again")
            .with_code("form_expired"))
    }

    /// Whether an app's request travels in the query.
    pub(super) fn is_for_app(&self) -> bool {
        self.query.get("client_id").is_some()
    }

    /// The link to `page`, with the app's request if there is one, and `username` filled in.
    pub(super) fn link(&self, page: &str, username: &str) -> Result<String> {
        let mut query = match self.is_for_app() {
            true => self.query.clone().without(&["login_hint"]),
            false => self.carried_on(&[RETURN_TO, UI_LOCALES])?,
        };
        query.add("login_hint", username.into())?;
        Ok(format!("{page}?{}", query.to_query()).trim_end_matches('?').into())
    }

    /// Where a sign-in that no app asked for ends: at the page that sent the user, if that is one of
    /// this issuer's.
    pub(super) fn destination(&self) -> String {
        let root = format!("{}/", self.issuer.url);
        let page = self.query.get(RETURN_TO).and_then(|it| Url::parse(&root).ok()?.join(it).ok());
        page.map(String::from).filter(|url| url.starts_with(&root)).unwrap_or("signed-in".into())
    }

    /// What tells this browser from others, once its [`form`](Self::form) has been accepted.
    pub(super) fn browser(&self) -> Secret {
        self.cookie(Cookie::Csrf).unwrap_or_default().into()
    }

    /// The same for a browser that may have none yet, and must then be told to [keep](Self::keep_browser) it.
    pub(super) fn browser_or_new(&self) -> Result<String> {
        let kept = self.cookie(Cookie::Csrf).filter(|it| it.bytes().all(|b| b.is_ascii_hexdigit()));
        kept.map_or_else(random_secret, Ok)
    }

    pub(super) fn keep_browser(&self, browser: &str, response: Response) -> Result<Response> {
        self.set_cookie(Cookie::Csrf, Some(browser), response)
    }

    pub(super) fn session(&self) -> Option<Secret> {
        self.cookie(Cookie::Session).map(Into::into)
    }

    /// Has the browser keep `session`, or forget the one that it has.
    pub(super) fn keep_session(
        &self,
        session: Option<&Secret>,
        response: Response,
    ) -> Result<Response> {
        self.set_cookie(Cookie::Session, session.map(Secret::expose), response)
    }

    pub(super) fn show(&self, page: Page) -> Result<Response> {
        let browser = self.browser_or_new()?;
        let visit = json!({
            "self_registration": self.issuer.self_registration,
            "root": below_issuer(&self.path).map(root_of).unwrap_or_default(),
            "query": self.query.to_query(),
            // What follows the cookie tells this showing of a form from the next.
            "csrf": format!("{browser}{}", random_secret()?),
        });
        self.keep_browser(&browser, page.render(&self.look, visit)?)
    }

    fn is_secure(&self) -> bool {
        self.issuer.url.starts_with("https:")
    }

    /// With these prefixes, a browser takes a cookie from no plain-text answer.
    fn name_of(&self, cookie: Cookie) -> &'static str {
        match (cookie, self.is_secure()) {
            (Cookie::Session, true) => "__Secure-ebl_session",
            (Cookie::Session, false) => "ebl_session",
            (Cookie::Csrf, true) => "__Host-ebl_csrf",
            (Cookie::Csrf, false) => "ebl_csrf",
        }
    }

    fn cookie(&self, cookie: Cookie) -> Option<String> {
        // Another program on the same host may have set one that is not UTF-8.
        let lines = self.headers.get_all(COOKIE).into_iter();
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
        let mut all = lines.flat_map(cookie::Cookie::split_parse).flatten();
        let found = all.find(|it| it.name() == self.name_of(cookie) && !it.value().is_empty());
        found.map(|it| it.value().into())
    }

    fn set_cookie(
        &self,
        cookie: Cookie,
        value: Option<&str>,
        mut response: Response,
    ) -> Result<Response> {
        let issuer = Url::parse(&self.issuer.url).map_err(Error::internal)?;
        let line = cookie::Cookie::build((self.name_of(cookie), value.unwrap_or_default()))
            .path(if matches!(cookie, Cookie::Session) { issuer.path() } else { "/" })
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.is_secure());
        let line = if value.is_some() { line } else { line.removal() }.to_string();
        response.headers_mut().append(SET_COOKIE, line.try_into().map_err(Error::internal)?);
        Ok(response)
    }
}

/// A 303, so that a browser never posts a password on to the app.
pub(super) fn see_other(url: &str) -> Response {
    Redirect::to(url).into_response()
}
