//! Asking for a link, and following one. Opening a link changes nothing, as mail scanners do that
//! too; only its form does.

use axum::response::Response;
use ebl_api::Email;
use ebl_api::authn::{
    AcceptInvitation, CompleteRegistration, InspectLink, LinkPurpose, RequestRegistration,
    RequestReset, ResetPassword, VerifyEmail,
};
use ebl_bus::{Context, Error, ErrorKind, Operation, Result};
use serde_json::json;

use super::Page;
use super::visit::Visit;
use crate::gateway::oidc::parameters::Parameters;

/// `form` again, if `error` is something that the visitor can put right.
fn try_again(form: Page, error: Error) -> Result<Page> {
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::Conflict | ErrorKind::RateLimited => {
            Ok(form.with_problem(&error))
        }
        _ => Err(error),
    }
}

pub(super) async fn forgot(visit: Visit) -> Result<Response> {
    let done = "If there is such an account with an e-mail address, a link is on its way to it.";
    ask(visit, "username", done, |typed| Ok(RequestReset::new(typed))).await
}

pub(super) async fn register(visit: Visit) -> Result<Response> {
    if !visit.issuer.self_registration {
        return Err(Error::not_found("accounts are made by invitation here"));
    }
    let done = "A link is on its way to you. Open it to go on.";
    ask(visit, "email", done, |typed| typed.parse::<Email>().map(RequestRegistration::new)).await
}

/// The form with this one `field`, from which `request` asks for a link.
async fn ask<O: Operation<Reply = ()>>(
    visit: Visit,
    field: &str,
    done: &str,
    request: fn(&str) -> Result<O>,
) -> Result<Response> {
    let form = visit.form()?;
    let typed = form.map_or(visit.query.text("login_hint"), |form| form.text(field)).trim();
    let back = visit.link("sign-in", typed)?;
    let values = json!({ "registers": field == "email", "typed": typed, "back": back });
    let page = Page::new("ask_for_link.html", values);
    let Some(form) = form else { return visit.show(page) };
    // The mail cannot be held back, so neither is the count of requests for it.
    let call = |_held| async { visit.cx.call(request(typed)?).await };
    let page = match visit.submit_once(form, |()| true, call).await {
        Ok(_) => Page::message("Check your mail", done).leading_to("Back to sign-in", back),
        Err(error) => try_again(page, error)?,
    };
    visit.show(page)
}

pub(super) async fn follow(purpose: LinkPurpose, visit: Visit) -> Result<Response> {
    let page = match page_of_link(purpose, &visit).await {
        Err(error) if error.code() == "invalid_link" => {
            let mut page = Page::failure(&error).leading_to("Sign in", "sign-in".into());
            page.values["new_link"] = json!(match purpose {
                LinkPurpose::Reset | LinkPurpose::Invitation => Some("forgot"),
                LinkPurpose::Registration if visit.issuer.self_registration => Some("register"),
                _ => None,
            });
            page
        }
        page => page?,
    };
    visit.show(page)
}

async fn page_of_link(purpose: LinkPurpose, visit: &Visit) -> Result<Page> {
    let token = visit.query.text("token");
    let (template, title) = match purpose {
        LinkPurpose::Verification => ("verification.html", "Your address is confirmed"),
        LinkPurpose::Reset => ("choose_password.html", "Your password is changed"),
        _ => ("choose_password.html", "Your account is ready"),
    };
    let inspect = || InspectLink::new(purpose, token);
    let Some(form) = visit.form()? else {
        let link = visit.cx.call(inspect()).await?;
        return Ok(Page::new(template, json!({ "purpose": purpose, "link": link })));
    };
    let use_link = |held: Context| async move {
        let link = held.call(inspect()).await?;
        Ok(redeem(purpose, token, form, &held).await?.unwrap_or(link.username))
    };
    match visit.submit_once(form, |_| true, use_link).await {
        Ok(submitted) => {
            let username = submitted.reply;
            let done = Page::message(title, &format!("You can sign in as {username}."));
            Ok(done.leading_to("Sign in", visit.link("sign-in", &username)?))
        }
        Err(error) => {
            let link = visit.cx.call(inspect()).await?;
            let typed =
                json!({ "username": form.get("username"), "name": form.get("display_name") });
            try_again(
                Page::new(template, json!({ "purpose": purpose, "link": link, "typed": typed })),
                error,
            )
        }
    }
}

/// Gives the username of the account that it has created, if it has.
async fn redeem(
    purpose: LinkPurpose,
    token: &str,
    form: &Parameters,
    cx: &Context,
) -> Result<Option<String>> {
    let password = form.text("password");
    match purpose {
        LinkPurpose::Reset => cx.call(ResetPassword::new(token, password)).await?,
        LinkPurpose::Invitation => cx.call(AcceptInvitation::new(token, password)).await?,
        LinkPurpose::Registration => {
            let typed = |name| form.get(name).map(str::trim).filter(|text| !text.is_empty());
            let mut complete = CompleteRegistration::new(token, password);
            complete.username = typed("username").map(str::parse).transpose()?;
            complete.display_name = typed("display_name").map(str::parse).transpose()?;
            return Ok(Some(cx.call(complete).await?.fields.username.to_string()));
        }
        _ => cx.call(VerifyEmail::new(token)).await?,
    }
    Ok(None)
}
