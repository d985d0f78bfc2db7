//! Signing in: to an app, or at the issuer alone.

use std::time::Duration;

use axum::response::Response;
use data_encoding::BASE64;
use ebl_api::Secret;
use ebl_api::authn::{
    CreateBrowserSession, FindBrowserSession, OfferSignIn, SecondStep, SignInProblem, SignInProof,
    TotpSecret,
};
use ebl_api::client::ListAppSites;
use ebl_api::oidc::{Authorize, SignInNext, SignInStep, SignInToApp};
use ebl_bus::{Context, Error, ErrorKind, Result};
use qrcode::QrCode;
use qrcode::render::svg;
use serde_json::{Value, json};

use super::page::mistake;
use super::repeat::Submitted;
use super::visit::{Visit, see_other};
use super::{Page, passkeys, provider};
use crate::gateway::oidc::parameters::Parameters;

pub(super) async fn authorize(visit: Visit) -> Result<Response> {
    // Another site's POST comes without cookies, and the GET that it is turned into has them.
    if let Some(posted) = &visit.posted {
        return Ok(see_other(&format!("authorize?{}", posted.to_query())));
    }
    let step = step_for(&visit.query, visit.session(), &visit.cx).await?;
    begin(&visit, step).await
}

/// Goes on to the provider that the query names, or else shows `step`.
async fn begin(visit: &Visit, step: SignInStep) -> Result<Response> {
    let problem = match visit
        .query
        .get(provider::CONNECTION)
        .filter(|_| matches!(step.next, SignInNext::FirstStep))
    {
        Some(connection) => match provider::set_out(connection, visit).await {
            Err(error) if error.code().starts_with("provider_") => Some(error),
            // The app may name one that has been disabled since.
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            response => return response,
        },
        None => None,
    };
    respond(visit, step, visit.query.text("login_hint"), problem).await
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
    let (proofs, wrong) = proofs_in(form);
    let has_password = matches!(proofs[0], SignInProof::Password { .. });
    let sign_in = request_with(proofs, &visit)?;
    let has_used_a_try = |step: &SignInStep| {
        let has_passed_code =
            matches!(&step.next, SignInNext::SecondStep(next) if next.new_passkey.is_some());
        step.session.is_some() || step.problem == Some(SignInProblem::Wrong) || has_passed_code
    };
    let call = |held: Context| {
        // A password is not used up, and if it were held back, each conflict would cost a hash.
        let cx = if has_password { visit.cx.clone() } else { held };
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
    let problem = step.problem.map(|problem| as_error(problem, wrong));
    respond(&visit, step, username, problem).await
}

/// What a form shows, and the error in case that is wrong.
fn proofs_in(form: &Parameters) -> (Vec<SignInProof>, Error) {
    let ticket = form.get("ticket").map(|ticket| SignInProof::Ticket(ticket.into()));
    let (proof, wrong) = match passkeys::answer_in(form) {
        Some(answer) if form.get("creates").is_some() => {
            (SignInProof::NewPasskey(answer), mistake("invalid_passkey"))
        }
        Some(answer) => (SignInProof::Passkey(answer), mistake("invalid_passkey")),
        None if ticket.is_some() => {
            (SignInProof::Code(form.text("code").into()), mistake("invalid_code"))
        }
        None => {
            let (username, password) = (form.text("username").into(), form.text("password").into());
            (SignInProof::Password { username, password }, mistake("invalid_credentials"))
        }
    };
    (ticket.into_iter().chain([proof]).collect(), wrong)
}

pub(super) fn request_with(proofs: Vec<SignInProof>, visit: &Visit) -> Result<SignInToApp> {
    let mut create = CreateBrowserSession::new(proofs, visit.browser());
    create.session = visit.session();
    Ok(SignInToApp::new(visit.is_for_app().then(|| visit.query.read()).transpose()?, create))
}

async fn start(visit: Visit) -> Result<Response> {
    if visit.is_for_app() {
        return authorize(visit).await;
    }
    begin(&visit, SignInStep::new(SignInNext::FirstStep)).await
}

/// Where a sign-in ends that no app has asked for.
pub(super) async fn signed_in(mut visit: Visit) -> Result<Response> {
    let Some(session) = visit.user().await? else { return Ok(see_other("sign-in")) };
    let sites = visit.cx.call(ListAppSites::new()).await?;
    let values = json!({ "username": session.user.fields.username, "sites": sites, "client": visit.cx.client().id() });
    visit.show(Page::new("signed_in.html", values))
}

/// Where the pages of mailed links lead.
pub(super) async fn account(mut visit: Visit) -> Result<Response> {
    match visit.user().await? {
        Some(_) => Ok(see_other(&format!("../../account?client={}", visit.cx.client().id()))),
        None => visit.sign_in_first(),
    }
}

pub(super) async fn respond(
    visit: &Visit,
    step: SignInStep,
    username: &str,
    problem: Option<Error>,
) -> Result<Response> {
    let show = |page: Page| {
        let page = page.leading_elsewhere();
        visit.show(match &problem {
            Some(problem) => page.with_problem(problem),
            None => page,
        })
    };
    let response = match &step.next {
        SignInNext::Redirect(url) => see_other(url),
        SignInNext::Post { url, fields } => {
            let values = json!({ "app": step.app_name, "url": url, "fields": fields });
            show(Page::new("form_post.html", values).with_script("document.forms[0].submit()"))?
        }
        SignInNext::SignedIn => see_other(&visit.destination()),
        SignInNext::SecondStep(next) => show(second_step(next))?,
        SignInNext::RecoveryCodes(codes) => {
            let next = match visit.is_for_app() {
                true => format!("authorize?{}", after_sign_in(visit).to_query()),
                false => visit.destination(),
            };
            show(Page::new("recovery_codes.html", json!({ "codes": codes, "next": next })))?
        }
        _ => show(first_step(visit, step.app_name.as_deref(), username).await?)?,
    };
    match &step.session {
        Some(session) => visit.keep_session(Some(session), response),
        None => Ok(response),
    }
}

async fn first_step(visit: &Visit, app: Option<&str>, username: &str) -> Result<Page> {
    let offer = visit.cx.call(OfferSignIn::new()).await?;
    let has_form = !offer.providers.iter().any(|it| it.is_exclusive)
        || visit.query.get(provider::OTHERWISE).is_some();
    let values = json!({
        "app": app,
        "username": username,
        "providers": offer.providers,
        "has_form": has_form,
        "query": provider::query_without_choice(visit),
    });
    Ok(Page::new("sign_in.html", values).with_passkey(offer.passkey.as_ref().filter(|_| has_form)))
}

fn second_step(step: &SecondStep) -> Page {
    let values = json!({
        "ticket": step.ticket,
        "takes_code": step.takes_code,
        "enroll": step.enroll.as_ref().map(enrollment),
        "has_passkey": step.passkey.is_some(),
    });
    Page::new("second_step.html", values)
        .with_passkey(step.passkey.as_ref().or(step.new_passkey.as_ref()))
}

pub(super) fn as_error(problem: SignInProblem, wrong: Error) -> Error {
    match problem {
        SignInProblem::Wait(seconds) => Error::rate_limited("there have been too many attempts")
            .with_retry_after(Duration::from_secs(seconds)),
        SignInProblem::KeyReplaced => mistake("key_replaced"),
        SignInProblem::Expired => mistake("ticket_expired"),
        SignInProblem::ProviderRequired => mistake("provider_required"),
        _ => wrong,
    }
}

/// Very long names do not fit into a QR code; the key can still be typed.
fn enrollment(totp: &TotpSecret) -> Value {
    let qr = QrCode::new(totp.uri.expose()).ok();
    let qr = qr.map(|code| BASE64.encode(code.render::<svg::Color>().build().as_bytes()));
    let groups = totp.secret.expose().as_bytes().chunks(4).map(String::from_utf8_lossy);
    json!({ "qr": qr, "uri": totp.uri, "key": Vec::from_iter(groups).join(" ") })
}
