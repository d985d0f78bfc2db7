//! How much of their storage quotas clients and users have used.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

use std::collections::BTreeMap;

use ebl_api::user::GetUser;
use ebl_bus::{Context, Handle, Manifest, Result, Service, Workers, operation};
use ebl_store::Storage;
use serde::Serialize;
use utoipa::ToSchema;

/// The workers of this service.
pub fn services() -> Vec<Workers> {
    vec![Workers::pool(16, || Meters)]
}

/// See how much this client stores, and its quotas.
#[operation("store/get/usage" -> Usage, get = "~/usage")]
#[serde(deny_unknown_fields)]
struct GetUsage {
    /// Only the personal data of the user with this id.
    user: Option<String>,
}

/// See how much personal data you store, and your quotas.
#[operation("store/get/own-usage" -> Usage, own, get = "/v1/me/usage")]
#[serde(deny_unknown_fields)]
struct GetOwnUsage {}

/// What is used of the quotas. A change that they have no room for gets `quota_exceeded`.
#[derive(Serialize, ToSchema)]
#[schema(as = StorageUsage)]
struct Usage {
    /// What the records take.
    bytes: u64,
    /// The most that they may take.
    quota_bytes: u64,
    /// `bytes` for each kind of record, such as `address/contact`.
    kinds: BTreeMap<String, u64>,
    /// The events and large values that this month's changes have written.
    monthly_bytes: u64,
    /// The most that they may take.
    monthly_quota_bytes: u64,
}

impl Usage {
    async fn of(user: Option<&str>, cx: &Context) -> Result<Self> {
        let ebl_store::Usage {
            bytes, quota_bytes, kinds, monthly_bytes, monthly_quota_bytes, ..
        } = Storage::usage(user, cx).await?;
        Ok(Self { bytes, quota_bytes, kinds, monthly_bytes, monthly_quota_bytes })
    }
}

struct Meters;

impl Service for Meters {
    const CONTEXT: &str = "store";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<GetUsage>().handle::<GetOwnUsage>();
    }
}

impl Handle<GetUsage> for Meters {
    async fn handle(&mut self, get: GetUsage, cx: &Context) -> Result<Usage> {
        if let Some(user) = &get.user {
            cx.as_service().call(GetUser::new(user.clone())).await?;
        }
        Usage::of(get.user.as_deref(), cx).await
    }
}

impl Handle<GetOwnUsage> for Meters {
    async fn handle(&mut self, _: GetOwnUsage, cx: &Context) -> Result<Usage> {
        Usage::of(Some(cx.caller().id()), cx).await
    }
}
