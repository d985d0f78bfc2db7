//! The lifetimes that a client can set, in seconds.

use ebl_api::config::Policy;

pub(crate) const ACCESS_TOKEN_LIFETIME: Policy<u32> = Policy::new(
    "ebl.oidc.access_token_lifetime_seconds",
    "How long an access token and an ID token last.",
    "300",
    r#"{"type": "integer", "minimum": 1, "maximum": 86400}"#,
);
pub(crate) const CODE_LIFETIME: Policy<u32> = Policy::new(
    "ebl.oidc.code_lifetime_seconds",
    "How long an app has to exchange a code for tokens.",
    "60",
    r#"{"type": "integer", "minimum": 1, "maximum": 600}"#,
);
pub(crate) const REFRESH_GRACE: Policy<u32> = Policy::new(
    "ebl.oidc.refresh_grace_seconds",
    "How long after its first use a refresh token can be sent again, as a retry.",
    "10",
    r#"{"type": "integer", "minimum": 0, "maximum": 60}"#,
);
pub(crate) const OFFLINE_LIFETIME: Policy<u32> = Policy::new(
    "ebl.oidc.offline_lifetime_seconds",
    "How long an app with the scope `offline_access` can refresh its tokens.",
    "2592000",
    r#"{"type": "integer", "minimum": 1, "maximum": 315360000}"#,
);
pub(crate) const SIGNING_KEY_LIFETIME: Policy<u32> = Policy::new(
    "ebl.oidc.signing_key_lifetime_seconds",
    "How long keys sign tokens before they are rotated. It is read in `system`.",
    "7776000",
    r#"{"type": "integer", "minimum": 86400, "maximum": 315360000}"#,
)
.server_wide();

pub(crate) const ALL: [Policy<u32>; 5] =
    [ACCESS_TOKEN_LIFETIME, CODE_LIFETIME, REFRESH_GRACE, OFFLINE_LIFETIME, SIGNING_KEY_LIFETIME];
