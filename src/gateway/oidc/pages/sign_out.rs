//! Signing out, at an app's request or the user's own.

use axum::response::Response;
use ebl_api::oidc::{LogOut, LogoutStep};
use ebl_bus::Result;
use serde_json::json;

use super::visit::{Visit, see_other};
use super::{LEADS_TO_APP, Page};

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
            let done = Page::message("You have signed out", "You can close this page.");
            visit.show(done.leading_to("Sign in again", "sign-in".into()))?
        }
        _ => {
            return visit
                .show(Page { policy: LEADS_TO_APP, ..Page::new("sign_out.html", json!({})) });
        }
    };
    visit.keep_session(None, response)
}
