//! The way to a client's own provider, and back.

use axum::response::Response;
use ebl_api::authn::SignInProof;
use ebl_api::federation::{BeginProviderSignIn, FinishProviderSignIn, ProviderReturn};
use ebl_api::oidc::{SignInNext, SignInStep};
use ebl_bus::Result;
use serde_json::json;

use super::page::mistake;
use super::sign_in::{as_error, request_with, respond};
use super::visit::{UI_LOCALES, see_other};
use super::{Page, Visit};
use crate::gateway::oidc::parameters::Parameters;

/// The parameter that names the connection to sign in through.
pub(super) const CONNECTION: &str = "connection";
/// The parameter that asks for the password's form where a provider is the only way for most.
pub(super) const OTHERWISE: &str = "otherwise";

pub(super) fn query_without_choice(visit: &Visit) -> String {
    visit.query.clone().without(&[CONNECTION, OTHERWISE]).to_query()
}

pub(super) async fn set_out(connection: &str, visit: &Visit) -> Result<Response> {
    let (browser, query) = (visit.browser_or_new()?, &visit.query);
    // The session at the provider may be older than the app allows.
    let must_ask =
        query.get("max_age").is_some() || query.text("prompt").split(' ').any(|it| it == "login");
    let mut begin =
        BeginProviderSignIn::new(connection, &*browser, query_without_choice(visit), must_ask);
    begin.login_hint = query.get("login_hint").map(Into::into);
    visit.keep_browser(&browser, see_other(&visit.cx.call(begin).await?.url))
}

pub(super) async fn callback(mut visit: Visit) -> Result<Response> {
    let answer = std::mem::take(&mut visit.query);
    let returned = ProviderReturn::new(answer.text("state"), visit.browser());
    let mut finish = FinishProviderSignIn::new(returned.clone());
    finish.code = answer.get("code").map(Into::into);
    [finish.error, finish.iss] = ["error", "iss"].map(|name| answer.get(name).map(Into::into));
    let outcome = match visit.cx.call(finish).await {
        Err(error) if error.code() == "ticket_expired" => {
            return visit.show(Page::failure(&error).leading_to("sign_in", "sign-in".into()));
        }
        outcome => outcome?,
    };
    if let Some(report) = outcome.trial {
        return visit.show(Page::new(
            "trial.html",
            json!({ "fault": report["problem"], "report": format!("{report:#}") }),
        ));
    }
    visit.query = Parameters::parse(outcome.query.as_bytes())?;
    visit.look.ui_locales = visit.query.text(UI_LOCALES).into();
    if let Some(code) = outcome.problem {
        return respond(
            &visit,
            SignInStep::new(SignInNext::FirstStep),
            visit.query.text("login_hint"),
            Some(mistake(code)),
        )
        .await;
    }
    let step = visit.cx.call(request_with(vec![SignInProof::Provider(returned)], &visit)?).await?;
    let problem = step.problem.map(|problem| as_error(problem, mistake("provider_no_account")));
    respond(&visit, step, "", problem).await
}
