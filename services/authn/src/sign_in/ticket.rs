//! A sign-in that is half done. The browser holds it, sealed, so the server keeps nothing.

use ebl_api::Secret;
use ebl_api::authn::SignInMethod;
use ebl_bus::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::flow::Proven;
use crate::attempts::Success;
use crate::sealed;
use crate::session::{Epochs, Holder};

/// The code of the error for a ticket that does not work.
pub(super) const EXPIRED: &str = "ticket_expired";

const PURPOSE: &str = "ticket";
/// Long enough to install an authenticator.
const LIFETIME_SECONDS: u32 = 600;

#[derive(Serialize, Deserialize)]
struct Ticket {
    user_id: String,
    epochs: Epochs,
    methods: Vec<SignInMethod>,
    success: Success,
}

pub(super) fn issue(proven: &Proven, cx: &Context) -> Result<Secret> {
    let Proven { holder, methods, success, .. } = proven;
    let ticket = Ticket {
        user_id: holder.user_id().into(),
        epochs: holder.epochs(),
        methods: methods.clone(),
        success: success.clone(),
    };
    sealed::seal(PURPOSE, &ticket, LIFETIME_SECONDS, cx)
}

pub(super) async fn open(ticket: &Secret, cx: &Context) -> Result<Proven> {
    if let Some(Ticket { user_id, epochs, methods, success }) = sealed::open(PURPOSE, ticket, cx)?
        && let Some(holder) = Holder::find(cx.client().uid(), &user_id, cx).await?
        && holder.epochs() == epochs
    {
        return Ok(Proven { holder, methods, success, recovery_codes: None });
    }
    Err(Error::unauthenticated("that took too long; sign in again").with_code(EXPIRED))
}
