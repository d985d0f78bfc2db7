//! Asking for a link, and following one. Opening a link changes nothing, as mail scanners do that
//! too; only its form does.

use axum::response::Response;
use ebl_api::Email;
use ebl_api::authn::{
    AcceptInvitation, AcceptWithPasskey, CompleteRegistration, InspectLink, LinkDetails,
    LinkPurpose, RequestRegistration, RequestReset, ResetPassword, VerifyEmail,
};
use ebl_api::user::Locale;
use ebl_bus::{Context, Error, Operation, Result};
use serde_json::json;

use super::page::mistake;
use super::visit::{RETURN_TO, Visit};
use super::{Page, passkeys};
use crate::gateway::oidc::parameters::Parameters;

pub(super) async fn forgot(visit: Visit) -> Result<Response> {
    ask(visit, "username", "forgot.sent", |typed, locale| {
        let mut request = RequestReset::new(typed);
        request.locale = locale;
        Ok(request)
    })
    .await
}

pub(super) async fn register(visit: Visit) -> Result<Response> {
    if !visit.issuer.self_registration {
        return Err(Error::not_found("accounts are made by invitation here")
            .with_code("registration_closed"));
    }
    ask(visit, "email", "register.sent", |typed, locale| {
        let mut request =
            RequestRegistration::new(typed.parse::<Email>().map_err(|_| mistake("invalid_email"))?);
        request.locale = locale;
        Ok(request)
    })
    .await
}

/// The form with this one `field`, from which `request` asks for a link.
async fn ask<O: Operation<Reply = ()>>(
    visit: Visit,
    field: &str,
    done: &str,
    request: fn(&str, Option<Locale>) -> Result<O>,
) -> Result<Response> {
    let form = visit.form()?;
    let typed = form.map_or(visit.query.text("login_hint"), |form| form.text(field)).trim();
    let back = visit.link("sign-in", typed)?;
    let values = json!({ "registers": field == "email", "typed": typed, "back": back });
    let page = Page::new("ask_for_link.html", values);
    let Some(form) = form else { return visit.show(page) };
    // The mail cannot be held back, so neither is the count of requests for it.
    let call = |_held| async {
        visit.cx.call(request(typed, visit.look.messages().language().parse().ok())?).await
    };
    let page = match visit.submit_once(form, |()| true, call).await {
        Ok(_) => Page::message("check_mail", done).leading_to("back_to_sign_in", back),
        Err(error) => page.try_again(error)?,
    };
    visit.show(page)
}

pub(super) async fn follow(purpose: LinkPurpose, mut visit: Visit) -> Result<Response> {
    let page = match page_of_link(purpose, &mut visit).await {
        Err(error) if error.code() == "invalid_link" => {
            let mut page = Page::failure(&error).leading_to("sign_in", "sign-in".into());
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

async fn page_of_link(purpose: LinkPurpose, visit: &mut Visit) -> Result<Page> {
    let token = &visit.query.text("token").to_owned();
    let (template, done) = match purpose {
        LinkPurpose::Verification => {
            ("verification.html", Page::message("verification.done", "account.sign_in_as"))
        }
        LinkPurpose::Reset => {
            ("choose_password.html", Page::message("reset.done", "account.sign_in_as"))
        }
        _ => ("choose_password.html", Page::message("account.done", "account.sign_in_as")),
    };
    let inspect = || InspectLink::new(purpose, &**token);
    let (mut typed, mut problem) = (json!({}), None);
    if let Some(form) = visit.form()? {
        let use_link = |held: Context| async move {
            let mut link = held.call(inspect()).await?;
            link.username = redeem(purpose, token, form, &held).await?.unwrap_or(link.username);
            Ok(link)
        };
        match visit.submit_once(form, |_| true, use_link).await {
            Ok(submitted) => {
                let LinkDetails { username, locale, .. } = submitted.reply;
                visit.look.user_locale = locale.as_deref().map(Into::into);
                visit.query = visit.query.clone().without(&[RETURN_TO]);
                visit.query.add(RETURN_TO, "account".into())?;
                let mut done = done.leading_to("sign_in", visit.link("sign-in", &username)?);
                done.values["username"] = username.into();
                return Ok(done);
            }
            Err(error) => problem = Some(error),
        }
        typed = json!({ "username": form.get("username"), "name": form.get("display_name") });
    }
    let link = visit.cx.call(inspect()).await?;
    visit.look.user_locale = link.locale.as_deref().map(Into::into);
    let page = Page::new(template, json!({ "purpose": purpose, "link": link, "typed": typed }));
    let page = page.with_passkey(link.new_passkey.as_ref());
    match problem {
        Some(error) => page.try_again(error),
        None => Ok(page),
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
        LinkPurpose::Invitation => match passkeys::answer_in(form) {
            Some(answer) => cx.call(AcceptWithPasskey::new(token, answer)).await?,
            None => cx.call(AcceptInvitation::new(token, password)).await?,
        },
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
