//! Signing in to an app, and out again.

use std::time::Duration;

use axum::response::Response;
use data_encoding::BASE64;
use ebl_api::authn::TotpSecret;
use ebl_api::oidc::{
    Authorize, LogOut, LogoutStep, SignInNext, SignInProblem, SignInProof, SignInStep, SignInToApp,
};
use ebl_bus::{Error, Result};
use qrcode::QrCode;
use qrcode::render::svg;
use serde_json::{Value, json};

use super::Page;
use super::visit::{Visit, see_other};

pub(super) async fn authorize(visit: Visit) -> Result<Response> {
    // Another site's POST comes without cookies, and the GET that it is turned into has them.
    if let Some(posted) = &visit.posted {
        return Ok(see_other(&format!("authorize?{}", posted.to_query())));
    }
    let mut authorize = Authorize::new(visit.query.read()?);
    authorize.session = visit.session();
    let step = visit.cx.call(authorize).await?;
    respond(&visit, step, visit.query.text("login_hint"))
}

pub(super) async fn sign_in(visit: Visit) -> Result<Response> {
    let Some(form) = visit.form()? else { return authorize(visit).await };
    let username = form.text("username");
    let proof = match form.get("ticket") {
        Some(ticket) => SignInProof::Code { ticket: ticket.into(), code: form.text("code").into() },
        None => SignInProof::Password {
            username: username.into(),
            password: form.text("password").into(),
        },
    };
    let mut sign_in = SignInToApp::new(visit.query.read()?, proof);
    sign_in.session = visit.session();
    respond(&visit, visit.cx.call(sign_in).await?, username)
}

fn respond(visit: &Visit, step: SignInStep, username: &str) -> Result<Response> {
    let form = |template, values, wrong| {
        let page = Page { leads_to_app: true, ..Page::new(template, values) };
        visit.show(match step.problem {
            Some(problem) => page.with_problem(&in_words(problem, wrong)),
            None => page,
        })
    };
    let response = match &step.next {
        SignInNext::Redirect(url) => see_other(url),
        SignInNext::Code { ticket, enroll } => {
            let enroll = enroll.as_ref().map(enrollment);
            let wrong = "that code is wrong or has been used; try the next one";
            form("code.html", json!({ "ticket": ticket, "enroll": enroll }), wrong)?
        }
        SignInNext::RecoveryCodes(codes) => {
            // The user has signed in just now, which is what these two ask for.
            let next = visit.query.clone().without(&["prompt", "max_age"]).to_query();
            form("recovery_codes.html", json!({ "codes": codes, "next": next }), "")?
        }
        _ => {
            let values = json!({ "app": step.app_name, "username": username });
            form("sign_in.html", values, "the username or the password is wrong")?
        }
    };
    match &step.session {
        Some(session) => visit.keep_session(Some(session), response),
        None => Ok(response),
    }
}

fn in_words(problem: SignInProblem, wrong: &str) -> Error {
    match problem {
        SignInProblem::Wait(seconds) => {
            let wait = match seconds {
                ..=90 => format!("{} seconds", seconds.max(2)),
                _ => format!("{} minutes", seconds.div_ceil(60)),
            };
            Error::rate_limited(format!("there have been too many attempts; try again in {wait}"))
                .with_retry_after(Duration::from_secs(seconds))
        }
        SignInProblem::Expired => Error::invalid("that took too long; sign in again"),
        _ => Error::invalid(wrong),
    }
}

/// Very long names do not fit into a QR code; the key can still be typed.
fn enrollment(totp: &TotpSecret) -> Value {
    let qr = QrCode::new(totp.uri.expose()).ok();
    let qr = qr.map(|code| BASE64.encode(code.render::<svg::Color>().build().as_bytes()));
    let groups = totp.secret.expose().as_bytes().chunks(4).map(String::from_utf8_lossy);
    json!({ "qr": qr, "uri": totp.uri, "key": Vec::from_iter(groups).join(" ") })
}

pub(super) async fn logout(visit: Visit) -> Result<Response> {
    match &visit.posted {
        Some(posted) => Ok(see_other(&format!("logout?{}", posted.to_query()))),
        None => log_out(&visit, false).await,
    }
}

pub(super) async fn sign_out(visit: Visit) -> Result<Response> {
    log_out(&visit, visit.form()?.is_some()).await
}

async fn log_out(visit: &Visit, confirmed: bool) -> Result<Response> {
    let mut log_out = LogOut::new(visit.query.read()?, confirmed);
    log_out.session = visit.session();
    let response = match visit.cx.call(log_out).await? {
        LogoutStep::Done(Some(url)) => see_other(&url),
        LogoutStep::Done(None) => {
            visit.show(Page::message("You have signed out", "You can close this page."))?
        }
        _ => {
            return visit
                .show(Page { leads_to_app: true, ..Page::new("sign_out.html", json!({})) });
        }
    };
    visit.keep_session(None, response)
}
