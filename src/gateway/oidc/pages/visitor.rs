//! Pages that a program adds, behind the sign-in pages' session and their guard against forged forms.

use axum::extract::{FromRequest, Request};
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use ebl_bus::{Context, Error, Operation, Result};
use serde::Serialize;
use serde_json::json;

use super::page::Template;
use super::visit::see_other;
use super::{Look, Page, Visit, below_issuer};
use crate::gateway::input;
use crate::gateway::mounted::Failure;

/// A user who has signed in on a client's pages, in this browser. Whoever has not is led through
/// the sign-in and back.
///
/// The route must lie below `/oidc/{client}/`, as the session's cookie is sent nowhere else. A `POST`
/// is refused unless it is a form of a page that [`show`](Self::show) made for this browser, and any
/// other method that can change something is refused always. It must be a handler's last argument.
pub struct Visitor {
    /// Calls through it are checked against the user's grants.
    pub cx: Context,
    visit: Visit,
}

impl Visitor {
    /// The form that was posted, if one was, as an operation's input. A field that was left empty
    /// counts as absent.
    pub fn form<O: Operation>(&self) -> Result<Option<O>> {
        self.visit.posted.as_ref().map(|form| input::of_form(form.iter(), &self.cx)).transpose()
    }

    /// The parameters of the page's address, as an operation's input.
    pub fn query<O: Operation>(&self) -> Result<O> {
        input::of_form(self.visit.query.iter(), &self.cx)
    }

    /// One field of the form that was posted, or else of the address.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.visit.posted.as_ref().unwrap_or(&self.visit.query).get(name)
    }

    /// Fills a Jinja template, which has `values` as `page`, and escapes them.
    ///
    /// One that extends `layout.html` sets `title`, fills the block `content`, and looks as the
    /// sign-in pages do. Each of its forms needs a hidden field `csrf` that holds `visit.csrf`.
    pub fn show(
        &self,
        template: &'static str,
        values: impl Serialize,
    ) -> Result<Response, Failure> {
        let values = serde_json::to_value(values).map_err(Error::internal)?;
        Ok(self.visit.show(Page::of(Template::Source(template), values))?)
    }

    /// `Err` holds the way to the sign-in.
    async fn of(request: Request) -> Result<Result<Self, Response>> {
        let (mut parts, body) = request.into_parts();
        let only_reads = matches!(parts.method, Method::GET | Method::HEAD);
        let mut visit = Visit::new(&mut parts, body).await?;
        if below_issuer(&visit.path).is_none() {
            return Err(Error::internal("a Visitor's route must lie below /oidc/{client}/"));
        }
        if visit.form()?.is_none() && !only_reads {
            return Err(Error::forbidden("a page takes only GET, and forms by POST"));
        }
        let Some(session) = visit.user().await? else {
            let afresh = || Ok(see_other(&format!("{}/sign-in", visit.issuer.url)));
            return if only_reads { visit.sign_in_first() } else { afresh() }.map(Err);
        };
        Ok(Ok(Self { cx: visit.cx.as_caller(session.verified.into()), visit }))
    }
}

impl<S: Sync> FromRequest<S> for Visitor {
    type Rejection = Response;

    async fn from_request(request: Request, _: &S) -> Result<Self, Response> {
        Self::of(request).await.map_err(|error| Failure::from(error).into_response())?
    }
}

/// The page for an error, if `path` is that of a page.
pub(in crate::gateway) fn error_page(error: &Error, path: &str, cx: &Context) -> Option<Response> {
    let root = super::root_of(below_issuer(path)?);
    super::log_if_internal(error, Some(cx));
    Page::failure(error).in_own_words().render(&Look::default(), json!({ "root": root })).ok()
}
