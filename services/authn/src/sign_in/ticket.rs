//! A sign-in that is half done. The browser holds it, sealed, so the server keeps nothing.

use ebl_api::Secret;
use ebl_api::authn::SignInMethod;
use ebl_bus::{Context, Error, Result};
use ebl_store::Stored;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::flow::Proven;
use crate::attempts::Success;
use crate::session::{Epochs, Holder};
use crate::time::from_now;

/// The code of the error for a ticket that does not work.
pub(super) const EXPIRED: &str = "ticket_expired";

const PURPOSE: &str = "authn ticket";
/// Long enough to install an authenticator.
const LIFETIME_SECONDS: u32 = 600;

#[derive(Serialize, Deserialize)]
struct Ticket {
    user_id: String,
    epochs: Epochs,
    methods: Vec<SignInMethod>,
    success: Success,
    expires_at: Timestamp,
}

pub(super) fn issue(proven: Proven, cx: &Context) -> Result<Secret> {
    let ticket = json!(Ticket {
        user_id: proven.holder.user_id().into(),
        epochs: proven.holder.epochs(),
        methods: proven.methods,
        success: proven.success,
        expires_at: from_now(LIFETIME_SECONDS),
    });
    Ok(cx.storage()?.vault().seal(PURPOSE, ticket.to_string().as_bytes())?.into())
}

pub(super) async fn open(sealed: &Secret, cx: &Context) -> Result<Proven> {
    let vault = cx.storage()?.vault();
    // A server key that was replaced must not make one.
    if vault.is_current(sealed.expose())
        && let Ok(json) = vault.open(PURPOSE, sealed.expose())
        && let Ok(ticket) = serde_json::from_slice::<Ticket>(&json)
        && ticket.expires_at > Timestamp::now()
        && let Some(holder) = Holder::find(cx.client().uid(), &ticket.user_id, cx).await?
        && holder.epochs() == ticket.epochs
    {
        let Ticket { methods, success, .. } = ticket;
        return Ok(Proven { holder, methods, success, recovery_codes: None });
    }
    Err(Error::unauthenticated("that took too long; sign in again").with_code(EXPIRED))
}
