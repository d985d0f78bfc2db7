//! The device flow (RFC 8628): a program without a browser shows a code, which its user enters in one.

use ebl_bus::{model, operation};

use super::AppCredentials;
use crate::Secret;

/// The `grant_type` with which a device asks for its tokens.
pub const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

/// Give a device its two codes.
#[operation("authn/authorize/device" -> DeviceCodes, internal)]
#[non_exhaustive]
pub struct AuthorizeDevice {
    /// Who asks.
    #[serde(flatten)]
    pub app: AppCredentials,
    /// What it asks for.
    pub scope: Option<String>,
}

/// A device authorization response.
#[model]
#[non_exhaustive]
pub struct DeviceCodes {
    /// What the device keeps.
    pub device_code: Secret,
    /// What it shows.
    pub user_code: String,
    /// Where its user enters that.
    pub verification_uri: String,
    /// The same with the code filled in.
    pub verification_uri_complete: String,
    /// How many seconds the codes last.
    pub expires_in: u32,
    /// How many seconds the device waits before it asks again.
    pub interval: u32,
}

/// Show the user of a browser what a code is for, and take their decision.
#[operation("authn/review/device" -> DeviceReview, internal)]
#[non_exhaustive]
pub struct ReviewDevice {
    /// The code, as it was typed.
    pub user_code: String,
    /// The browser's session.
    pub session: Option<Secret>,
    /// Whether they let the device in, once they have said.
    pub is_allowed: Option<bool>,
}

/// What a device has asked for.
#[model]
#[non_exhaustive]
pub struct DeviceReview {
    /// The code, as the device shows it.
    pub user_code: String,
    /// What people call its app.
    pub app_name: String,
    /// The network address that it asked from.
    #[new(required)]
    pub source: Option<String>,
    /// Whether it would act in this API with the user's rights.
    pub is_for_api: bool,
}
