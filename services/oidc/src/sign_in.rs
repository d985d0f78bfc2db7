//! Has the authentication service judge what a user has entered, and answers the app that waits.

use ebl_api::authn::BrowserSignIn;
use ebl_api::oidc::{SignInNext, SignInStep, SignInToApp};
use ebl_bus::{Context, Handle, Manifest, Result, Service};

use crate::authorize::{Request, Terms, not_the_hinted_user};

pub(crate) struct SignIn;

impl Service for SignIn {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<SignInToApp>();
    }
}

impl Handle<SignInToApp> for SignIn {
    async fn handle(&mut self, input: SignInToApp, cx: &Context) -> Result<SignInStep> {
        let mut sign_in = input.sign_in;
        let Some(parameters) = &input.request else {
            return next_step(cx.as_service().call(sign_in).await?, None, cx).await;
        };
        let request = Request::new(parameters, cx).await?;
        let terms = match request.terms() {
            Ok(terms) => terms,
            Err(error) => return request.refuse(&error, cx),
        };
        if parameters.id_token_hint.is_some() {
            sign_in.only_for = request.hinted_user(cx).await?;
            if sign_in.only_for.is_none() {
                return request.refuse(&not_the_hinted_user(), cx);
            }
        }
        next_step(cx.as_service().call(sign_in).await?, Some((&request, terms)), cx).await
    }
}

/// `app` is the request that waits for the user, if one does.
async fn next_step(
    outcome: BrowserSignIn,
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
        step
    };
    match outcome {
        BrowserSignIn::Refused(problem) => Ok(show(SignInNext::FirstStep, Some(problem))),
        BrowserSignIn::NeedsMore { step, problem } => {
            Ok(show(SignInNext::SecondStep(step), problem))
        }
        BrowserSignIn::OtherUser => {
            request.ok_or_else(not_the_hinted_user)?.refuse(&not_the_hinted_user(), cx)
        }
        BrowserSignIn::SignedIn { cookie, session, recovery_codes } => {
            let mut step = match (recovery_codes, app) {
                (Some(codes), _) => show(SignInNext::RecoveryCodes(codes), None),
                (None, Some((request, terms))) => request.approve(terms, &session, cx).await?,
                (None, None) => show(SignInNext::SignedIn, None),
            };
            step.session = Some(cookie);
            Ok(step)
        }
    }
}
