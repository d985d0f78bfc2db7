//! The pages that people see. They need no script and load nothing from elsewhere.
//!
//! Every page lies directly below the issuer and links to the others relatively. The request that
//! led to a page travels on in its query, so the server keeps nothing for one who only looks.

mod links;
mod repeat;
mod sign_in;
mod sign_out;
mod visit;
mod visitor;

use std::sync::LazyLock;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, RETRY_AFTER};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, get, on};
use ebl_api::authn::LinkPurpose;
use ebl_bus::{Error, ErrorKind, Result};
use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde_json::{Value, json};

use self::visit::Visit;
pub use self::visitor::Visitor;
pub(in crate::gateway) use self::visitor::error_page;
use super::log_if_internal;
use crate::gateway::problem::status_of;

/// Browsers apply `form-action` to the redirects that follow a form, which end at the app or
/// wherever it sends them, so only pages that cannot lead to an app have it.
const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'";

const ENDS_HERE: &str = "; form-action 'self'";
const LEADS_TO_APP: &str = "";
/// The digest is that of the one line of script in `form_post.html`.
const POSTS_TO_APP: &str = "; script-src 'sha256-ePniVEkSivX/c7XWBGafqh8tSpiRrKiqYeqbG7N1TOE='";

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    macro_rules! sources {
        ($($name:literal),*) => { [$(($name, include_str!(concat!("../templates/", $name)))),*] };
    }
    const SOURCES: &[(&str, &str)] = &sources![
        "layout.html",
        "sign_in.html",
        "signed_in.html",
        "form_post.html",
        "code.html",
        "recovery_codes.html",
        "sign_out.html",
        "ask_for_link.html",
        "choose_password.html",
        "verification.html",
        "message.html"
    ];
    let mut templates = Environment::new();
    templates
        .set_loader(|name| Ok(SOURCES.iter().find(|it| it.0 == name).map(|it| it.1.to_owned())));
    templates
});

pub(super) fn router() -> Router {
    let (read, write) = (MethodFilter::GET, MethodFilter::POST);
    let either = read.or(write);
    let style = async || {
        let headers = [(CONTENT_TYPE, "text/css; charset=utf-8"), (CACHE_CONTROL, "max-age=3600")];
        (headers, include_str!("../templates/style.css"))
    };
    let router = Router::new()
        .route("/style.css", get(style))
        .route("/authorize", page(either, sign_in::authorize))
        .route("/sign-in", page(either, sign_in::sign_in))
        .route("/signed-in", page(read, sign_in::signed_in))
        .route("/logout", page(either, sign_out::logout))
        .route("/sign-out", page(write, sign_out::sign_out))
        .route("/forgot", page(either, links::forgot))
        .route("/register", page(either, links::register));
    let purposes = [
        LinkPurpose::Reset,
        LinkPurpose::Invitation,
        LinkPurpose::Registration,
        LinkPurpose::Verification,
    ];
    purposes.into_iter().fold(router, |router, purpose| {
        let handler = page(either, move |visit| links::follow(purpose, visit));
        router.route(&format!("/{}", purpose.page()), handler)
    })
}

/// Serves a page, and its errors as pages too.
fn page<F>(
    methods: MethodFilter,
    handler: impl Fn(Visit) -> F + Clone + Send + Sync + 'static,
) -> MethodRouter
where
    F: Future<Output = Result<Response>> + Send + 'static,
{
    on(methods, move |request: Request| async move {
        let (mut parts, body) = request.into_parts();
        let (client, outcome) = match Visit::new(&mut parts, body).await {
            Ok(visit) => (Some(visit.issuer.name.clone()), handler(visit).await),
            Err(error) => (None, Err(error)),
        };
        outcome.unwrap_or_else(|error| {
            log_if_internal(&error, parts.extensions.get());
            Page::failure(&error).render(&json!({ "client": client })).unwrap_or_else(|error| {
                log_if_internal(&error, parts.extensions.get());
                StatusCode::INTERNAL_SERVER_ERROR.into_response()
            })
        })
    })
}

/// What follows `/oidc/{client}/` in a path.
fn below_issuer(path: &str) -> Option<&str> {
    Some(path.strip_prefix("/oidc/")?.split_once('/')?.1)
}

/// The relative link from a page below the issuer up to it.
fn root_of(page: &str) -> String {
    "../".repeat(page.matches('/').count())
}

/// An error's detail, for a person.
fn sentence(error: &Error) -> String {
    let mut text = error.detail().replace('`', "") + ".";
    let first_word = text.split(' ').next().unwrap_or_default();
    if let Some(first) = first_word.get(..1).filter(|_| !first_word.contains('_')) {
        text.replace_range(..1, &first.to_uppercase());
    }
    text
}

enum Template {
    /// One of [`TEMPLATES`].
    Named(&'static str),
    Source(&'static str),
}

/// A template, with what fills it in.
struct Page {
    template: Template,
    values: Value,
    status: StatusCode,
    retry_after: Option<u64>,
    /// What it adds to [`POLICY`].
    policy: &'static str,
}

impl Page {
    fn new(template: &'static str, values: Value) -> Self {
        Self::of(Template::Named(template), values)
    }

    fn of(template: Template, values: Value) -> Self {
        Self { template, values, status: StatusCode::OK, retry_after: None, policy: ENDS_HERE }
    }

    fn message(title: &str, text: &str) -> Self {
        Self::new("message.html", json!({ "title": title, "text": text }))
    }

    fn failure(error: &Error) -> Self {
        Self::message("This did not work", &sentence(error)).after(error)
    }

    /// Gives a message a button that leads on.
    fn leading_to(mut self, label: &str, link: String) -> Self {
        self.values["onward"] = json!({ "label": label, "link": link });
        self
    }

    /// Gives it the status of `error`.
    fn after(self, error: &Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            kind => status_of(kind),
        };
        Self { status, retry_after: error.retry_after().map(|wait| wait.as_secs()), ..self }
    }

    /// The same form again, with what was wrong with it.
    fn with_problem(mut self, error: &Error) -> Self {
        self.values["problem"] = sentence(error).into();
        self.after(error)
    }

    fn render(self, common: &Value) -> Result<Response> {
        let values = context! { page => Serde(&self.values), visit => Serde(common) };
        let html = match self.template {
            Template::Named(name) => TEMPLATES.get_template(name).and_then(|it| it.render(values)),
            // The name's ending turns escaping on.
            Template::Source(source) => TEMPLATES.render_named_str("page.html", source, values),
        };
        let policy = format!("{POLICY}{}", self.policy);
        let html = Html(html.map_err(Error::internal)?);
        let mut response = (self.status, [(CONTENT_SECURITY_POLICY, policy)], html).into_response();
        response.headers_mut().extend(self.retry_after.map(|wait| (RETRY_AFTER, wait.into())));
        Ok(response)
    }
}
