//! The `scim` service: a directory such as Entra ID or Okta provisions a client's users and groups.
//!
//! Those stay the records of `user` and `authz`. This service keeps only what a directory has sent
//! of each, so that values come back as they were sent, and shows any later change on top of that.
//! Each request is one commit.
//!
//! A directory needs no right of the other services, and has no way up. It decides who is in the
//! groups that it has made, and it can deactivate anybody. Beyond that, it can neither hand out a
//! right nor take over an account that has one.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod discovery;
mod document;
mod filter;
mod groups;
mod list;
mod patch;
mod path;
mod resource;
mod schema;
mod token;
mod users;
mod values;

use ebl_api::scim::*;
use ebl_api::{PublicUrl, authz, person_export, user};
use ebl_bus::{Context, Error, Event, Handle, Manifest, Pattern, Result, Service, Workers};
use ebl_store::{Stored, Transfer};
use serde_json::{Value, json};

use crate::document::Document;
use crate::list::Walks;

/// Each change needs all of it, or else a role such as `*/update/*` would have a directory's powers.
const PERMISSION: Pattern = Pattern::new("scim/*/*");

person_export!(ExportDocument, "scim");

/// The workers of this context. They need a [`PublicUrl`] shared on the bus.
pub fn services() -> Vec<Workers> {
    let walks = Walks::new();
    // Apart, so that no deactivation waits behind a search.
    vec![Workers::pool(32, || Changes), Workers::pool(8, move || Reads(walks.clone())).reserve(32)]
}

struct Changes;

impl Service for Changes {
    const CONTEXT: &str = "scim";
    const ABOUT: &str = "Provisioning by a directory, such as Entra ID or Okta.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<CreateScimToken>()
            .handle::<IsProvisioned>()
            .handle::<CreateResource>()
            .handle::<SetResource>()
            .handle::<UpdateResource>()
            .handle::<DeleteResource>()
            .annex(Transfer::plain::<Document>())
            .subscribe_durably(user::DELETED, Self::forget)
            .subscribe_durably(authz::GROUP_DELETED, Self::forget);
    }
}

impl Changes {
    async fn forget(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = &event.record_id else { return Ok(()) };
        cx.transact(async |tx| tx.remove::<Document>(id).await).await.map(drop)
    }
}

impl Handle<IsProvisioned> for Changes {
    async fn handle(&mut self, ask: IsProvisioned, cx: &Context) -> Result<bool> {
        Ok(Document::read(&ask.user_id, cx).await?.is_provisioned)
    }
}

struct Reads(Walks);

impl Service for Reads {
    const CONTEXT: &str = "scim";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<DescribeScim>()
            .handle::<ListResources>()
            .handle::<GetResource>()
            .handle::<ExportDocument>();
    }
}

impl Handle<ExportDocument> for Reads {
    async fn handle(&mut self, export: ExportDocument, cx: &Context) -> Result<Value> {
        Ok(json!(Document::read(&export.user_id, cx).await?.attributes))
    }
}

/// A grant in `system` holds in every client, and the operators' own directory must not reach those.
async fn require_own_client(cx: &Context) -> Result<()> {
    if cx.caller().client().uid() == cx.client().uid() {
        return Ok(());
    }
    cx.require(&Pattern::ALL).await
}

async fn require_directory(cx: &Context) -> Result<()> {
    require_own_client(cx).await?;
    cx.require(&PERMISSION).await
}

fn base_url(cx: &Context) -> Result<String> {
    Ok(format!("{}/scim/{}/v2", cx.bus().shared::<PublicUrl>()?.as_str(), cx.client().id()))
}

/// An error whose code is one of SCIM's `scimType`s, in snake case.
fn refusal(code: &'static str, detail: impl Into<String>) -> Error {
    Error::invalid(detail).with_code(code)
}
