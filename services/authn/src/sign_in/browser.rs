//! Signing in on the pages, where what is wrong or missing leads to another form.

use ebl_api::authn::{
    BrowserSignIn, CreateBrowserSession, SessionKind, SignInProblem, SignInProof,
};
use ebl_bus::{Context, Error, ErrorKind, Handle, Result};

use super::flow::Unproven;
use super::{SignIn, ticket};
use crate::session::Session;
use crate::totp;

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
    let problem = problem(unproven.error)?;
    let Some(proven) = unproven.so_far else { return Ok(BrowserSignIn::Refused(problem)) };
    let (enroll, is_new) = totp::enrollment(&proven.holder, &input.browser, cx).await?.unzip();
    Ok(match &input.proofs[..] {
        // The same ticket again, so that wrong codes do not prolong it.
        [SignInProof::Ticket(ticket), ..] => {
            let problem = if is_new == Some(true) { SignInProblem::KeyReplaced } else { problem };
            BrowserSignIn::NeedsCode { ticket: ticket.clone(), enroll, problem: Some(problem) }
        }
        proofs => {
            let problem = (proofs.len() > 1).then_some(problem);
            BrowserSignIn::NeedsCode { ticket: ticket::issue(*proven, cx)?, enroll, problem }
        }
    })
}

/// What a user can put right by trying again. Any other error stays one.
fn problem(error: Error) -> Result<SignInProblem> {
    match error.kind() {
        ErrorKind::Unauthenticated if error.code() == ticket::EXPIRED => Ok(SignInProblem::Expired),
        ErrorKind::Unauthenticated => Ok(SignInProblem::Wrong),
        ErrorKind::RateLimited => {
            Ok(SignInProblem::Wait(error.retry_after().unwrap_or_default().as_secs()))
        }
        _ => Err(error),
    }
}
