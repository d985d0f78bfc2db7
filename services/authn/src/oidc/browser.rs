//! Signing in on the pages, a step at a time. Nothing is stored until the last one succeeds.

use ebl_api::Secret;
use ebl_api::authn::SessionKind;
use ebl_api::oidc::{SignInNext, SignInProblem, SignInProof, SignInStep, SignInToApp};
use ebl_bus::{Context, Error, ErrorKind, Handle, Result};
use ebl_store::Stored;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::authorize::{Request, browser_session};
use super::refusal;
use crate::attempts::Success;
use crate::expiry::from_now;
use crate::session::{Epochs, Holder, Session};
use crate::sign_in::SignIn;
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
        let json = cx.storage()?.vault().open(Self::PURPOSE, sealed.expose()).unwrap_or_default();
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
        let request = Request::new(&input.request, cx).await?;
        let terms = match request.terms() {
            Ok(terms) => terms,
            Err(error) => return request.refuse(&error, cx),
        };
        let again = |next, problem| {
            let mut step = request.step(next);
            step.problem = problem;
            Ok(step)
        };
        let ((holder, success), second_step) = match input.proof {
            SignInProof::Password { username, password } => {
                match self.by_password(&username, &password, cx).await {
                    Ok(proven) => (proven, None),
                    Err(error) => return again(SignInNext::Password, Some(problem(error)?)),
                }
            }
            SignInProof::Code { ticket, code } => match Ticket::open(&ticket, cx).await? {
                Some(proven) => (proven, Some((ticket, code))),
                None => return again(SignInNext::Password, Some(SignInProblem::Expired)),
            },
            _ => return again(SignInNext::Password, None),
        };
        let (ticket, code) = second_step.unzip();
        let passed = match totp::challenge(holder.user_id(), code.as_ref(), cx).await {
            Ok(passed) => passed,
            Err(error) => {
                let problem = Some(problem(error)?).filter(|_| code.is_some());
                let enroll = totp::enrollment(&holder, code.is_none(), cx).await?;
                let ticket = ticket.map_or_else(|| Ticket::issue(&holder, success, cx), Ok)?;
                return again(SignInNext::Code { ticket, enroll }, problem);
            }
        };
        if !request.is_for(holder.user_id(), cx).await? {
            let error = refusal("login_required", "this is not the user of id_token_hint");
            return request.refuse(&error, cx);
        }
        let earlier = browser_session(input.session.as_ref(), cx).await?.map(|(it, _)| it);
        let (cookie, session) =
            begin(&holder, &success, passed.has_second_factor, earlier, cx).await?;
        let mut step = match passed.recovery_codes {
            Some(codes) => request.step(SignInNext::RecoveryCodes(codes)),
            None => request.approve(terms, &session, cx).await?,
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
