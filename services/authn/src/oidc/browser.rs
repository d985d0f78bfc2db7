//! Signing in on the pages, a step at a time. Nothing is stored until the last one succeeds.

use ebl_api::Secret;
use ebl_api::authn::SessionKind;
use ebl_api::oidc::{SignInNext, SignInProblem, SignInProof, SignInStep, SignInToApp};
use ebl_bus::{Context, Error, ErrorKind, Handle, Result};
use ebl_store::Stored;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::authorize::{Request, Terms, browser_session};
use super::refusal;
use crate::attempts::Success;
use crate::session::{Epochs, Holder, Session};
use crate::sign_in::SignIn;
use crate::time::from_now;
use crate::{token, totp};

/// Long enough to install an authenticator.
const TICKET_LIFETIME: u32 = 600;

/// Shows that a user has just given their password. The browser holds it, sealed.
#[derive(Serialize, Deserialize)]
struct Ticket {
    user_id: String,
    epochs: Epochs,
    success: Success,
    expires_at: Timestamp,
}

impl Ticket {
    const PURPOSE: &str = "authn ticket";

    fn issue(holder: &Holder, success: Success, cx: &Context) -> Result<Secret> {
        let (user_id, epochs) = (holder.user_id().into(), holder.epochs());
        let ticket = serde_json::json!(Self {
            user_id,
            epochs,
            success,
            expires_at: from_now(TICKET_LIFETIME)
        });
        Ok(cx.storage()?.vault().seal(Self::PURPOSE, ticket.to_string().as_bytes())?.into())
    }

    async fn open(sealed: &Secret, cx: &Context) -> Result<Option<(Holder, Success)>> {
        let vault = cx.storage()?.vault();
        // A server key that was replaced must not make one.
        if !vault.is_current(sealed.expose()) {
            return Ok(None);
        }
        let json = vault.open(Self::PURPOSE, sealed.expose()).unwrap_or_default();
        match serde_json::from_slice::<Self>(&json) {
            Ok(ticket) if ticket.expires_at > Timestamp::now() => {
                let holder = Holder::find(cx.client().uid(), &ticket.user_id, cx).await?;
                Ok(holder.filter(|it| it.epochs() == ticket.epochs).map(|it| (it, ticket.success)))
            }
            _ => Ok(None),
        }
    }
}

/// What a user can put right by trying again. Any other error stays one.
fn problem(error: Error) -> Result<SignInProblem> {
    match error.kind() {
        ErrorKind::Unauthenticated => Ok(SignInProblem::Wrong),
        ErrorKind::RateLimited => {
            Ok(SignInProblem::Wait(error.retry_after().unwrap_or_default().as_secs()))
        }
        _ => Err(error),
    }
}

impl Handle<SignInToApp> for SignIn {
    async fn handle(&mut self, input: SignInToApp, cx: &Context) -> Result<SignInStep> {
        let Some(parameters) = &input.request else { return self.advance(&input, None, cx).await };
        let request = Request::new(parameters, cx).await?;
        match request.terms() {
            Ok(terms) => self.advance(&input, Some((&request, terms)), cx).await,
            Err(error) => request.refuse(&error, cx),
        }
    }
}

impl SignIn {
    /// Judges what the user has entered. `app` is the request that waits for them, if one does.
    async fn advance(
        &self,
        input: &SignInToApp,
        app: Option<(&Request<'_>, Terms)>,
        cx: &Context,
    ) -> Result<SignInStep> {
        let request = app.as_ref().map(|(request, _)| *request);
        let show = |next, problem| {
            let mut step = match request {
                Some(request) => request.step(next),
                None => SignInStep::new(next),
            };
            step.problem = problem;
            Ok(step)
        };
        let ((holder, success), second_step) = match &input.proof {
            SignInProof::Password { username, password } => {
                match self.by_password(username, password, cx).await {
                    Ok(proven) => (proven, None),
                    Err(error) => return show(SignInNext::Password, Some(problem(error)?)),
                }
            }
            SignInProof::Code { ticket, code } => match Ticket::open(ticket, cx).await? {
                Some(proven) => (proven, Some((ticket.clone(), code))),
                None => return show(SignInNext::Password, Some(SignInProblem::Expired)),
            },
            _ => return show(SignInNext::Password, None),
        };
        let (ticket, code) = second_step.unzip();
        let passed = match totp::challenge(holder.user_id(), code, cx).await {
            Ok(passed) => passed,
            Err(error) => {
                let problem = problem(error)?;
                let (enroll, is_new) = totp::enrollment(&holder, &input.browser, cx).await?.unzip();
                let problem =
                    if is_new == Some(true) { SignInProblem::KeyReplaced } else { problem };
                let ticket = ticket.map_or_else(|| Ticket::issue(&holder, success, cx), Ok)?;
                return show(SignInNext::Code { ticket, enroll }, code.and(Some(problem)));
            }
        };
        if let Some(request) = request
            && !request.is_for(holder.user_id(), cx).await?
        {
            let error = refusal("login_required", "this is not the user of id_token_hint");
            return request.refuse(&error, cx);
        }
        let earlier = browser_session(input.session.as_ref(), cx).await?.map(|(it, _)| it);
        let (cookie, session) =
            begin(&holder, &success, passed.has_second_factor, earlier, cx).await?;
        let mut step = match (passed.recovery_codes, app) {
            (Some(codes), _) => show(SignInNext::RecoveryCodes(codes), None)?,
            (None, Some((request, terms))) => request.approve(terms, &session, cx).await?,
            (None, None) => show(SignInNext::SignedIn, None)?,
        };
        step.session = Some(cookie);
        Ok(step)
    }
}

/// Signing in again renews the browser's session under a new cookie, so its apps stay signed in.
/// Signing in as somebody else ends it.
async fn begin(
    holder: &Holder,
    success: &Success,
    has_second_factor: bool,
    earlier: Option<Session>,
    cx: &Context,
) -> Result<(Secret, Session)> {
    let (cookie, digest) = token::mint(token::BROWSER, cx)?;
    let new = Session::new(holder, SessionKind::Browser, digest, cx).await?;
    let (new, cx) = (Session { has_second_factor, ..new }, holder.acting(cx));
    let begun = cx.transact(async |tx| {
        let mut session = new.clone();
        if let Some(earlier) = &earlier
            && let Some(earlier) = tx.find::<Session>(&earlier.id).await?
        {
            if (&earlier.user_id, earlier.epochs) == (&new.user_id, new.epochs) {
                (session.id, session.created_at) = (earlier.id, earlier.created_at);
            } else {
                earlier.end(&tx).await?;
            }
        }
        success.note(&tx).await?;
        session.begin(&tx).await?;
        Ok(session)
    });
    Ok((cookie, begun.await?.value))
}
