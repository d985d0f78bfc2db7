//! Signing in: to an app, or at the issuer alone.

use std::time::Duration;

use axum::response::Response;
use data_encoding::BASE64;
use ebl_api::Secret;
use ebl_api::authn::{
    CreateBrowserSession, FindBrowserSession, SignInProblem, SignInProof, TotpSecret,
};
use ebl_api::client::ListAppSites;
use ebl_api::oidc::{Authorize, SignInNext, SignInStep, SignInToApp};
use ebl_bus::{Context, Error, Result};
use qrcode::QrCode;
use qrcode::render::svg;
use serde_json::{Value, json};

use super::repeat::Submitted;
use super::visit::{Visit, see_other};
use super::{LEADS_TO_APP, POSTS_TO_APP, Page};
use crate::gateway::oidc::parameters::Parameters;

pub(super) async fn authorize(visit: Visit) -> Result<Response> {
    // Another site's POST comes without cookies, and the GET that it is turned into has them.
    if let Some(posted) = &visit.posted {
        return Ok(see_other(&format!("authorize?{}", posted.to_query())));
    }
    let step = step_for(&visit.query, visit.session(), &visit.cx).await?;
    respond(&visit, step, visit.query.text("login_hint"))
}

async fn step_for(
    request: &Parameters,
    session: Option<Secret>,
    cx: &Context,
) -> Result<SignInStep> {
    let mut authorize = Authorize::new(request.read()?);
    authorize.session = session;
    cx.call(authorize).await
}

/// The app's request, once the user has signed in just now, which is what these two ask for.
fn after_sign_in(visit: &Visit) -> Parameters {
    visit.query.clone().without(&["prompt", "max_age"])
}

pub(super) async fn sign_in(visit: Visit) -> Result<Response> {
    let Some(form) = visit.form()? else { return start(visit).await };
    let username = form.text("username");
    if form.get("forgot").is_some() {
        return Ok(see_other(&visit.link("forgot", username)?));
    }
    let proofs = match form.get("ticket") {
        Some(ticket) => {
            vec![SignInProof::Ticket(ticket.into()), SignInProof::Code(form.text("code").into())]
        }
        None => vec![SignInProof::Password {
            username: username.into(),
            password: form.text("password").into(),
        }],
    };
    let mut create = CreateBrowserSession::new(proofs, visit.browser());
    create.session = visit.session();
    let request = visit.is_for_app().then(|| visit.query.read()).transpose()?;
    let sign_in = SignInToApp::new(request, create);
    let has_used_a_try =
        |step: &SignInStep| step.session.is_some() || step.problem == Some(SignInProblem::Wrong);
    let call = |held: Context| {
        // A password is not used up, and if it were held back, each conflict would cost a hash.
        let cx = if form.get("ticket").is_some() { held } else { visit.cx.clone() };
        let sign_in = sign_in.clone();
        async move { cx.call(sign_in).await }
    };
    let Submitted { reply: mut step, is_repeat } =
        visit.submit_once(form, has_used_a_try, call).await?;
    if is_repeat && step.session.is_some() {
        // After a sign-out, the next person at this browser must not see the recovery codes.
        if visit.cx.call(FindBrowserSession::new(step.session.clone())).await?.is_none() {
            return Ok(see_other(&visit.link("sign-in", "")?));
        }
        // The app may have got the first code, and a code that is used twice ends its tokens.
        if matches!(step.next, SignInNext::Redirect(_) | SignInNext::Post { .. }) {
            step.next =
                step_for(&after_sign_in(&visit), step.session.clone(), &visit.cx).await?.next;
        }
    }
    respond(&visit, step, username)
}

async fn start(visit: Visit) -> Result<Response> {
    if visit.is_for_app() {
        return authorize(visit).await;
    }
    respond(&visit, SignInStep::new(SignInNext::Password), visit.query.text("login_hint"))
}

/// Where a sign-in ends that no app has asked for.
pub(super) async fn signed_in(visit: Visit) -> Result<Response> {
    let Some(session) = visit.cx.call(FindBrowserSession::new(visit.session())).await? else {
        return Ok(see_other("sign-in"));
    };
    let sites = visit.cx.call(ListAppSites::new()).await?;
    let values = json!({ "username": session.user.fields.username, "sites": sites, "client": visit.cx.client().id() });
    visit.show(Page::new("signed_in.html", values))
}

fn respond(visit: &Visit, step: SignInStep, username: &str) -> Result<Response> {
    let form = |template, values, wrong| {
        let page = Page { policy: LEADS_TO_APP, ..Page::new(template, values) };
        visit.show(match step.problem {
            Some(problem) => page.with_problem(&in_words(problem, wrong)),
            None => page,
        })
    };
    let response = match &step.next {
        SignInNext::Redirect(url) => see_other(url),
        SignInNext::Post { url, fields } => {
            let values = json!({ "app": step.app_name, "url": url, "fields": fields });
            visit.show(Page { policy: POSTS_TO_APP, ..Page::new("form_post.html", values) })?
        }
        SignInNext::SignedIn => see_other(&visit.destination()),
        SignInNext::Code { ticket, enroll } => {
            let enroll = enroll.as_ref().map(enrollment);
            let wrong = "that code is wrong or has been used; try the next one";
            form("code.html", json!({ "ticket": ticket, "enroll": enroll }), wrong)?
        }
        SignInNext::RecoveryCodes(codes) => {
            let next = match visit.is_for_app() {
                true => format!("authorize?{}", after_sign_in(visit).to_query()),
                false => visit.destination(),
            };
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
        SignInProblem::KeyReplaced => Error::invalid(
            "a set-up that began elsewhere has replaced your key; use the new one below",
        ),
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
