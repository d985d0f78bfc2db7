//! Signing in on the pages, where what is wrong or missing leads to another form.

use ebl_api::ask_or_default;
use ebl_api::authn::{
    BrowserSignIn, CreateBrowserSession, FirstStep, OfferSignIn, SecondStep, SessionKind,
    SignInProblem, SignInProof,
};
use ebl_api::federation::ListProviders;
use ebl_bus::{Context, Error, ErrorKind, Handle, Result};

use super::flow::{PROVIDER_REQUIRED, Unproven};
use super::{SignIn, ticket};
use crate::accounts::Accounts;
use crate::requirement::Demand;
use crate::session::Session;
use crate::{passkey, totp};

impl Handle<OfferSignIn> for Accounts {
    async fn handle(&mut self, _: OfferSignIn, cx: &Context) -> Result<FirstStep> {
        Ok(FirstStep::new(passkey::offer_any(cx)?, ask_or_default(ListProviders::new(), cx).await?))
    }
}

impl Handle<CreateBrowserSession> for SignIn {
    async fn handle(&mut self, input: CreateBrowserSession, cx: &Context) -> Result<BrowserSignIn> {
        let proven = match self.prove(&input.proofs, cx).await {
            Ok(proven) => proven,
            Err(unproven) => return ask_again(unproven, &input, cx).await,
        };
        if input.only_for.is_some_and(|expected| expected != proven.holder.user_id()) {
            return Ok(BrowserSignIn::OtherUser);
        }
        let earlier = Session::of_browser(input.session.as_ref(), cx).await?.map(|(it, _)| it.id);
        let (cookie, session) = proven.begin(SessionKind::Browser, earlier.as_deref(), cx).await?;
        let session = Box::new(session.active(proven.holder));
        Ok(BrowserSignIn::SignedIn { cookie, session, recovery_codes: proven.recovery_codes })
    }
}

async fn ask_again(
    unproven: Unproven,
    input: &CreateBrowserSession,
    cx: &Context,
) -> Result<BrowserSignIn> {
    let is_fault = !matches!(
        unproven.error.code(),
        "mfa_required" | "mfa_enrollment_required" | "passkey_required"
    );
    let problem = problem(unproven.error)?;
    let Some(proven) = unproven.so_far else { return Ok(BrowserSignIn::Refused(problem)) };
    let (demand, holder) = (proven.demand(cx).await?, &proven.holder);
    // A code that was right is a step further, and an empty one is wrong.
    let has_failed = input.proofs.len() > 1 && (is_fault || demand != Some(Demand::NewPasskey));
    let mut problem = has_failed.then_some(problem);
    let mut step = SecondStep::new(match &input.proofs[..] {
        // The same ticket again, so that wrong codes do not prolong it.
        [SignInProof::Ticket(ticket), ..] if has_failed => ticket.clone(),
        _ => ticket::issue(&proven, cx)?,
    });
    step.takes_code = matches!(demand, Some(Demand::Code | Demand::Enrollment));
    match demand {
        Some(Demand::NewPasskey) => step.new_passkey = passkey::offer_new(holder, cx).await?,
        Some(Demand::Enrollment) => {
            let (enroll, is_new) = totp::enrollment(holder, &input.browser, cx).await?.unzip();
            step.enroll = enroll;
            problem = problem
                .map(|it| if is_new == Some(true) { SignInProblem::KeyReplaced } else { it });
        }
        _ => step.passkey = passkey::offer(holder.user_id(), cx).await?,
    }
    Ok(BrowserSignIn::NeedsMore { step: step.into(), problem })
}

/// What a user can put right by trying again. Any other error stays one.
fn problem(error: Error) -> Result<SignInProblem> {
    match error.kind() {
        ErrorKind::Unauthenticated if error.code() == ticket::EXPIRED => Ok(SignInProblem::Expired),
        ErrorKind::Unauthenticated if error.code() == PROVIDER_REQUIRED => {
            Ok(SignInProblem::ProviderRequired)
        }
        ErrorKind::Unauthenticated => Ok(SignInProblem::Wrong),
        ErrorKind::Invalid if error.code() == passkey::REFUSED => Ok(SignInProblem::Wrong),
        ErrorKind::RateLimited => {
            Ok(SignInProblem::Wait(error.retry_after().unwrap_or_default().as_secs()))
        }
        _ => Err(error),
    }
}
