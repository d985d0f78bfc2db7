//! Passkeys, a client's own provider, its brand and language, and what apps get of a sign-in.

mod apps;
mod brand;
mod device;
mod find;
pub(crate) mod mock_provider;
mod passkeys;
mod providers;
pub(crate) mod security_key;

use ebl::testing::{Session, json};

/// Lets webhooks, providers and logout notices reach the test's own listeners.
pub(crate) async fn allow_loopback(operator: &Session) {
    let loopback = json!({ "value": ["127.0.0.1/32"] });
    operator.put("/v1/config/ebl.webhook.allowed_networks", loopback).await.expect(201);
}
