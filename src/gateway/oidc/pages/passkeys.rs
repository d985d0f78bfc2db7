//! Where a user adds, names and removes their passkeys.

use axum::response::Response;
use ebl_api::Name;
use ebl_api::authn::{
    BeginPasskey, CreatePasskey, ListPasskeys, PasskeyAnswer, RemovePasskey, RenamePasskey,
};
use ebl_bus::{Context, ErrorKind, Result};
use serde_json::json;

use super::visit::see_other;
use super::{Page, Visit};
use crate::gateway::oidc::parameters::Parameters;

/// What the script has put into a `passkey_form.html`, if this is one.
pub(super) fn answer_in(form: &Parameters) -> Option<PasskeyAnswer> {
    Some(PasskeyAnswer::new(form.text("state"), form.get("credential")?.into()))
}

pub(super) async fn passkeys(mut visit: Visit) -> Result<Response> {
    let Some(session) = visit.user().await? else { return visit.sign_in_first() };
    let cx = visit.cx.as_caller(session.verified.into());
    let problem = match visit.form()? {
        Some(form) => match change(form, &cx).await {
            // One that is not found was removed by the first of two clicks.
            Err(error) if error.kind() != ErrorKind::NotFound => Some(error),
            _ => return Ok(see_other(&visit.link("passkeys", "")?)),
        },
        None => None,
    };
    let (ceremony, hindrance) = match cx.call(BeginPasskey::new()).await {
        Err(error) if matches!(error.code(), "no_host_name" | "fresh_proof_required") => {
            (None, Some(error.code().to_owned()))
        }
        ceremony => (Some(ceremony?), None),
    };
    let values =
        json!({ "passkeys": cx.call(ListPasskeys::new()).await?.items, "hindrance": hindrance });
    let page = Page::new("passkeys.html", values).with_passkey(ceremony.as_ref());
    visit.show(match problem {
        Some(error) if error.kind() == ErrorKind::Forbidden => page.with_problem(&error),
        Some(error) => page.try_again(error)?,
        None => page,
    })
}

async fn change(form: &Parameters, cx: &Context) -> Result<()> {
    let (id, name) = (form.text("id"), form.text("name").trim());
    if let Some(answer) = answer_in(form) {
        let mut create = CreatePasskey::new(answer);
        create.name = (!name.is_empty()).then(|| name.parse()).transpose()?;
        cx.call(create).await.map(drop)
    } else if form.get("remove").is_some() {
        cx.call(RemovePasskey::new(id)).await
    } else {
        cx.call(RenamePasskey::new(id, name.parse::<Name>()?)).await.map(drop)
    }
}
