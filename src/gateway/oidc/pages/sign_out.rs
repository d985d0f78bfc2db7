//! Signing out, at an app's request or the user's own.

use axum::response::Response;
use ebl_api::oidc::{LogOut, LogoutStep};
use ebl_bus::Result;
use serde_json::json;

use super::Page;
use super::visit::{Visit, see_other};

pub(super) async fn logout(mut visit: Visit) -> Result<Response> {
    match &visit.posted {
        Some(posted) => Ok(see_other(&format!("logout?{}", posted.to_query()))),
        None => log_out(&mut visit, false).await,
    }
}

pub(super) async fn sign_out(mut visit: Visit) -> Result<Response> {
    let confirmed = visit.form()?.is_some();
    log_out(&mut visit, confirmed).await
}

async fn log_out(visit: &mut Visit, confirmed: bool) -> Result<Response> {
    visit.user().await?;
    let mut log_out = LogOut::new(visit.query.read()?, confirmed);
    log_out.session = visit.session();
    let response = match visit.cx.call(log_out).await? {
        LogoutStep::Done(Some(url)) => see_other(&url),
        LogoutStep::Done(None) => {
            let done = Page::message("signed_out.title", "close_page");
            visit.show(done.leading_to("sign_in_again", "sign-in".into()))?
        }
        _ => {
            return visit.show(Page::new("sign_out.html", json!({})).leading_elsewhere());
        }
    };
    visit.keep_session(None, response)
}
