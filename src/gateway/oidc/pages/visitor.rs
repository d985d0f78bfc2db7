//! Pages that a program adds, behind the sign-in pages' session and their guard against forged forms.

use axum::extract::{FromRequest, OriginalUri, Request};
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use ebl_api::authn::FindBrowserSession;
use ebl_bus::{Context, Error, Operation, Result};
use serde::Serialize;
use serde_json::json;

use super::visit::{RETURN_TO, Visit, see_other};
use super::{Page, Template, below_issuer};
use crate::gateway::input;
use crate::gateway::mounted::Failure;
use crate::gateway::oidc::parameters::Parameters;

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
        // A nested router has cut its part off.
        if let Some(OriginalUri(whole)) = parts.extensions.get() {
            parts.uri = whole.clone();
        }
        let target = parts.uri.path_and_query().map_or("", |it| it.as_str());
        let page = below_issuer(target)
            .ok_or_else(|| Error::internal("a Visitor's route must lie below /oidc/{client}/"))?
            .to_owned();
        let only_reads = matches!(parts.method, Method::GET | Method::HEAD);
        let visit = Visit::new(&mut parts, body).await?;
        if visit.form()?.is_none() && !only_reads {
            return Err(Error::forbidden("a page takes only GET, and forms by POST"));
        }
        let Some(session) = visit.cx.call(FindBrowserSession::new(visit.session())).await? else {
            let mut query = Parameters::default();
            query.add(RETURN_TO, if only_reads { page } else { String::new() })?;
            return Ok(Err(see_other(&format!(
                "{}/sign-in?{}",
                visit.issuer.url,
                query.to_query()
            ))));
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
    Page::failure(error).render(&json!({ "root": root })).ok()
}
