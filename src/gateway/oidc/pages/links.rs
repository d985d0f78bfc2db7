//! Asking for a link, and following one. Opening a link changes nothing, as mail scanners do that
//! too; only its form does.

use axum::response::Response;
use ebl_api::authn::{
    AcceptInvitation, CompleteRegistration, InspectLink, LinkPurpose, RequestRegistration,
    RequestReset, ResetPassword, VerifyEmail,
};
use ebl_bus::{Context, Error, ErrorKind, Result};
use serde_json::json;

use super::Page;
use super::visit::Visit;
use crate::gateway::oidc::parameters::Parameters;

/// Shows `done`, or else `form` again with what the visitor can put right.
fn conclude(visit: &Visit, outcome: Result<()>, form: Page, done: Page) -> Result<Response> {
    use ErrorKind::{Conflict, Invalid, RateLimited};
    match outcome {
        Ok(()) => visit.show(done),
        Err(error) if matches!(error.kind(), Invalid | Conflict | RateLimited) => {
            visit.show(form.with_problem(&error))
        }
        Err(error) => Err(error),
    }
}

fn check_your_mail(text: &str) -> Page {
    let mut page = Page::message("Check your mail", text);
    page.values["offers_sign_in"] = true.into();
    page
}

pub(super) async fn forgot(visit: Visit) -> Result<Response> {
    let page =
        |typed| Page::new("ask_for_link.html", json!({ "registers": false, "typed": typed }));
    let Some(form) = visit.form()? else { return visit.show(page("")) };
    let outcome = visit.cx.call(RequestReset::new(form.text("username"))).await;
    let done = "If there is such an account with an e-mail address, a link is on its way to it.";
    conclude(&visit, outcome, page(form.text("username")), check_your_mail(done))
}

pub(super) async fn register(visit: Visit) -> Result<Response> {
    if !visit.issuer.self_registration {
        return Err(Error::not_found("accounts are made by invitation here"));
    }
    let page = |typed| Page::new("ask_for_link.html", json!({ "registers": true, "typed": typed }));
    let Some(form) = visit.form()? else { return visit.show(page("")) };
    let email = form.text("email").trim();
    let outcome = async { visit.cx.call(RequestRegistration::new(email.parse()?)).await };
    let done = "A link is on its way to you. Open it to go on.";
    conclude(&visit, outcome.await, page(email), check_your_mail(done))
}

pub(super) async fn follow(purpose: LinkPurpose, visit: Visit) -> Result<Response> {
    let token = visit.query.text("token");
    let link = match visit.cx.call(InspectLink::new(purpose, token)).await {
        Err(error) if purpose == LinkPurpose::Reset && error.kind() == ErrorKind::Invalid => {
            let mut page = Page::failure(&error);
            page.values["offers_reset"] = true.into();
            return visit.show(page);
        }
        link => link?,
    };
    let mut values = json!({ "purpose": purpose, "link": link });
    let (template, title) = match purpose {
        LinkPurpose::Verification => ("verification.html", "Your address is confirmed"),
        LinkPurpose::Reset => ("choose_password.html", "Your password is changed"),
        _ => ("choose_password.html", "Your account is ready"),
    };
    let Some(form) = visit.form()? else { return visit.show(Page::new(template, values)) };
    values["typed"] = json!({ "username": form.get("username"), "name": form.get("display_name") });
    let done = Page::message(title, "You can go back to where you came from, and sign in there.");
    let outcome = redeem(purpose, token, form, &visit.cx).await;
    conclude(&visit, outcome, Page::new(template, values), done)
}

async fn redeem(purpose: LinkPurpose, token: &str, form: &Parameters, cx: &Context) -> Result<()> {
    let password = form.text("password");
    match purpose {
        LinkPurpose::Reset => cx.call(ResetPassword::new(token, password)).await,
        LinkPurpose::Invitation => cx.call(AcceptInvitation::new(token, password)).await,
        LinkPurpose::Registration => {
            let typed = |name| form.get(name).map(str::trim).filter(|text| !text.is_empty());
            let mut complete = CompleteRegistration::new(token, password);
            complete.username = typed("username").map(str::parse).transpose()?;
            complete.display_name = typed("display_name").map(str::parse).transpose()?;
            cx.call(complete).await.map(drop)
        }
        _ => cx.call(VerifyEmail::new(token)).await,
    }
}
