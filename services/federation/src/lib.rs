//! The `federation` service: a client's users sign in through its own OpenID Connect provider.
//!
//! A person is known by issuer and subject, and never by an address. This service only finds out which
//! user has come back from a provider; the sign-in flow then goes on as it does after a password.
//!
//! Whoever chooses a provider can become any user who is linked to it. So a connection needs all rights
//! in its client, and signs in nobody who has a right elsewhere that its maker lacks.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod accounts;
mod connections;
mod identities;
mod provider;
mod sign_in;

use ebl_api::federation::*;
use ebl_api::{person_export, user};
use ebl_bus::{Context, Event, Handle, Manifest, Result, Service, Workers};
use ebl_migrations::KeyRotation;
use ebl_outbound::HttpClients;
use ebl_store::{ManifestExt, Names, Transfer};
use serde_json::{Value, json};

use crate::connections::ConnectionRecord;
use crate::identities::IdentityRecord;
use crate::sign_in::Pending;

person_export!(ExportIdentities, "federation");

/// The workers of this context. They need a [`PublicUrl`](ebl_api::PublicUrl) shared on the bus.
pub fn services() -> Vec<Workers> {
    // Apart, so that only sign-ins through a provider can wait for one that hangs.
    vec![Workers::pool(128, || Records), Workers::pool(32, || Exchanges).reserve(224).queue(256)]
}

struct Records;

impl Service for Records {
    const CONTEXT: &str = "federation";
    const ABOUT: &str = "Signing in through a client's own identity provider.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<CreateConnection>()
            .handle::<ListConnections>()
            .handle::<GetConnection>()
            .handle::<UpdateConnection>()
            .handle::<DeleteConnection>()
            .handle::<ListIdentities>()
            .handle::<SetIdentity>()
            .handle::<DeleteIdentity>()
            .handle::<ListProviders>()
            .handle::<GetProviderStanding>()
            .handle::<RedeemProviderSignIn>()
            .handle::<ExportIdentities>()
            .annex(Names::of(|record: &ConnectionRecord| {
                Some(record.connection.fields.name.to_string())
            }))
            .annex(KeyRotation::rewrite(ConnectionRecord::reseal))
            .annex(Transfer::check(ConnectionRecord::arrive))
            .annex(Transfer::plain::<IdentityRecord>())
            .annex(Transfer::skip::<Pending>())
            .expire::<Pending>()
            .subscribe_durably(user::DELETED, Self::forget_user);
    }
}

impl Records {
    async fn forget_user(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = &event.record_id else { return Ok(()) };
        IdentityRecord::of(id, cx).delete_all().await
    }
}

impl Handle<ExportIdentities> for Records {
    async fn handle(&mut self, export: ExportIdentities, cx: &Context) -> Result<Value> {
        Ok(json!({"identities": identities::list(&export.user_id, cx).await?}))
    }
}

/// The workers that talk to providers.
struct Exchanges;

impl Service for Exchanges {
    const CONTEXT: &str = "federation";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<TryConnection>()
            .handle::<BeginProviderSignIn>()
            .handle::<FinishProviderSignIn>()
            .annex(HttpClients::default());
    }
}
