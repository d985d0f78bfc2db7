//! A template with its values, and the content security policy that lets just it work.

use std::sync::{Arc, LazyLock};

use aws_lc_rs::digest::{SHA256, digest};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, RETRY_AFTER};
use axum::response::{Html, IntoResponse, Response};
use data_encoding::BASE64;
use ebl_api::language::Messages;
use ebl_bus::{Error, ErrorKind, Result};
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, context};
use serde_json::{Value, json};

use super::Look;
use crate::gateway::problem::status_of;

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../templates/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] = &sources![
    "layout.html",
    "passkey_form.html",
    "find.html",
    "sign_in.html",
    "second_step.html",
    "recovery_codes.html",
    "form_post.html",
    "signed_in.html",
    "passkeys.html",
    "device.html",
    "trial.html",
    "sign_out.html",
    "ask_for_link.html",
    "choose_password.html",
    "verification.html",
    "message.html"
];

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    templates
        .set_loader(|name| Ok(SOURCES.iter().find(|it| it.0 == name).map(|it| it.1.to_owned())));
    templates
});

pub(super) enum Template {
    /// One of [`SOURCES`].
    Named(&'static str),
    Source(&'static str),
}

/// A template, with what fills it in.
pub(super) struct Page {
    template: Template,
    pub(super) values: Value,
    status: StatusCode,
    problem: Option<Problem>,
    script: Option<&'static str>,
    leads_elsewhere: bool,
}

struct Problem {
    code: String,
    /// In English, for a code that has no message.
    sentence: String,
    wait_seconds: Option<u64>,
}

impl Page {
    pub(super) fn new(template: &'static str, values: Value) -> Self {
        Self::of(Template::Named(template), values)
    }

    pub(super) fn of(template: Template, values: Value) -> Self {
        Self {
            template,
            values,
            status: StatusCode::OK,
            problem: None,
            script: None,
            leads_elsewhere: false,
        }
    }

    /// Both are the keys of messages.
    pub(super) fn message(title: &str, text: &str) -> Self {
        Self::new("message.html", json!({ "title": title, "text": text }))
    }

    pub(super) fn failure(error: &Error) -> Self {
        Self::message("failure", "").with_problem(error)
    }

    /// Gives a message a button that leads on.
    pub(super) fn leading_to(mut self, label: &str, link: String) -> Self {
        self.values["onward"] = json!({ "label": label, "link": link });
        self
    }

    /// Browsers apply `form-action` to the redirects that follow a form, which end at an app or a
    /// provider, so only pages that cannot lead there have it.
    pub(super) fn leading_elsewhere(self) -> Self {
        Self { leads_elsewhere: true, ..self }
    }

    pub(super) fn with_script(self, script: &'static str) -> Self {
        Self { script: Some(script), ..self }
    }

    /// Gives it the ceremony of its `passkey_form.html`, and the script for that.
    pub(super) fn with_passkey(mut self, ceremony: Option<&ebl_api::authn::Ceremony>) -> Self {
        let Some(ceremony) = ceremony else { return self };
        self.values["passkey"] =
            json!({ "options": ceremony.options.to_string(), "state": ceremony.state });
        self.with_script(include_str!("../templates/passkey.js"))
    }

    /// The same form again, with what was wrong with it.
    pub(super) fn with_problem(self, error: &Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            kind => status_of(kind),
        };
        let wait_seconds = error.retry_after().map(|wait| wait.as_secs());
        Self {
            status,
            problem: Some(Problem {
                code: error.code().into(),
                sentence: sentence(error),
                wait_seconds,
            }),
            ..self
        }
    }

    /// For another service's error, as the messages for codes such as `already_exists` speak of accounts.
    pub(super) fn in_own_words(self) -> Self {
        Self {
            problem: self.problem.map(|problem| Problem { code: String::new(), ..problem }),
            ..self
        }
    }

    /// The same form again, if `error` is something that the visitor can put right.
    pub(super) fn try_again(self, error: Error) -> Result<Self> {
        match error.kind() {
            ErrorKind::Invalid | ErrorKind::Conflict | ErrorKind::RateLimited => {
                Ok(self.with_problem(&error))
            }
            _ => Err(error),
        }
    }

    /// `visit` is what the template has under that name, besides the look.
    pub(super) fn render(mut self, look: &Look, mut visit: Value) -> Result<Response> {
        let (messages, style) = (Arc::new(look.messages()), look.style());
        if let Some(problem) = &self.problem {
            self.values["problem"] = problem.in_words(&messages, self.status).into();
            self.values["problem_code"] = json!(problem.code);
        }
        (visit["client"], visit["language"]) = (json!(look.client), json!(messages.language()));
        (visit["brand"], visit["style"], visit["script"]) =
            (json!(look.brand), json!(style), json!(self.script));
        let t = minijinja::Value::from_function(move |key: &str, values: Kwargs| {
            let value_of = |name: &str| {
                values.get::<Option<minijinja::Value>>(name).ok()?.map(|it| it.to_string())
            };
            let missing = || {
                minijinja::Error::new(
                    minijinja::ErrorKind::UndefinedError,
                    format!("there is no message `{key}`"),
                )
            };
            messages.fill(key, value_of).ok_or_else(missing)
        });
        let values = context! { page => Serde(&self.values), visit => Serde(&visit), t };
        let html = match self.template {
            Template::Named(name) => TEMPLATES.get_template(name).and_then(|it| it.render(values)),
            // The name's ending turns escaping on.
            Template::Source(source) => TEMPLATES.render_named_str("page.html", source, values),
        };
        let headers = [(CONTENT_SECURITY_POLICY, self.policy(style.as_deref()))];
        let mut response =
            (self.status, headers, Html(html.map_err(Error::internal)?)).into_response();
        response.headers_mut().extend(
            self.problem.and_then(|it| it.wait_seconds).map(|wait| (RETRY_AFTER, wait.into())),
        );
        Ok(response)
    }

    fn policy(&self, style: Option<&str>) -> String {
        let source = |text: &str| {
            format!(" 'sha256-{}'", BASE64.encode(digest(&SHA256, text.as_bytes()).as_ref()))
        };
        let style = style.map(source).unwrap_or_default();
        let forms = if self.leads_elsewhere { "" } else { "; form-action 'self'" };
        let script =
            self.script.map(|script| format!("; script-src{}", source(script))).unwrap_or_default();
        format!(
            "default-src 'none'; style-src 'self'{style}; img-src data:; base-uri 'none'; frame-ancestors 'none'{forms}{script}"
        )
    }
}

impl Problem {
    fn in_words(&self, messages: &Messages, status: StatusCode) -> String {
        let (code, count) =
            match self.wait_seconds.filter(|_| status == StatusCode::TOO_MANY_REQUESTS) {
                Some(seconds @ ..=90) => ("wait_seconds", seconds.max(2)),
                Some(seconds) => ("wait_minutes", seconds.div_ceil(60)),
                None => (&*self.code, 0),
            };
        messages
            .fill(&format!("error.{code}"), |_| Some(count.to_string()))
            .unwrap_or_else(|| self.sentence.clone())
    }
}

/// An error that a visitor can put right. Its words are the message `error.{code}`.
pub(super) fn mistake(code: impl Into<String>) -> Error {
    Error::invalid("the form was not accepted").with_code(code.into())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_that_a_page_names_is_there() {
        let code = [
            include_str!("device.rs"),
            include_str!("find.rs"),
            include_str!("links.rs"),
            include_str!("provider.rs"),
            include_str!("sign_in.rs"),
            include_str!("sign_out.rs"),
        ];
        let mut named = Vec::new();
        for source in SOURCES.iter().map(|it| it.1).chain(code) {
            for (call, prefix) in [
                (" t(\"", ""),
                ("::message(\"", ""),
                ("leading_to(\"", ""),
                ("mistake(\"", "error."),
            ] {
                named.extend(
                    source
                        .split(call)
                        .skip(1)
                        .map(|rest| [prefix, rest.split('"').next().unwrap()].concat()),
                );
            }
        }
        assert!(named.len() > 80, "{named:?}");
        let english = Messages::english();
        named.retain(|key| english.get(key).is_none());
        assert_eq!(named, [""; 0]);
    }
}
