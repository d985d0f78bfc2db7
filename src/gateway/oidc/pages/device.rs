//! Where a user lets a device in.

use axum::response::Response;
use ebl_api::oidc::ReviewDevice;
use ebl_bus::{Context, Result};
use serde_json::json;

use super::{Page, Visit};

pub(super) async fn device(mut visit: Visit) -> Result<Response> {
    let Some(session) = visit.user().await? else { return visit.sign_in_first() };
    let page = Page::new("device.html", json!({ "typed": visit.query.text("user_code") }));
    let Some(user_code) = visit.query.get("user_code") else { return visit.show(page) };
    let mut review = ReviewDevice::new(user_code);
    review.session = visit.session();
    let next = match visit.form()? {
        None => visit.cx.call(review).await.map(|review| {
            Page::new(
                "device.html",
                json!({ "review": review, "username": session.user.fields.username }),
            )
        }),
        Some(form) => {
            review.is_allowed = Some(form.get("allow").is_some());
            let decide = |held: Context| {
                let review = review.clone();
                async move { held.call(review).await }
            };
            visit.submit_once(form, |_| true, decide).await.map(|_| match review.is_allowed {
                Some(true) => Page::message("device.allowed", "close_page"),
                _ => Page::message("device.denied", "close_page"),
            })
        }
    };
    visit.show(next.or_else(|error| page.try_again(error))?)
}
