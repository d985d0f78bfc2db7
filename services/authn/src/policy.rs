//! What a client can set about sign-in.

pub(crate) use ebl_api::authn::SELF_REGISTRATION;
use ebl_api::config::{Declaration, Policy};

const SECONDS: &str = r#"{"type": "integer", "minimum": 1, "maximum": 315360000}"#;
const SWITCH: &str = r#"{"type": "boolean"}"#;

macro_rules! policies {
    ($(
        $name:ident: $type:ty = ($key:literal, $default:literal, $schema:expr, $about:literal)
        $(.$option:ident($($argument:expr)?))?;
    )*) => {
        $(pub(crate) const $name: Policy<$type> =
            Policy::new($key, $about, $default, $schema)$(.$option($($argument)?))?;)*

        pub(crate) const ALL: &[Declaration] = &[SELF_REGISTRATION.declaration(), $($name.declaration()),*];
    };
}

policies! {
    PASSWORD_MIN_LENGTH: usize = (
        "ebl.authn.password_min_length", "12",
        r#"{"type": "integer", "minimum": 8, "maximum": 128}"#,
        "The fewest characters that a new password may have."
    );
    HASH_MEMORY: u32 = (
        "ebl.authn.hash_memory_kib", "19456",
        r#"{"type": "integer", "minimum": 19456, "maximum": 262144}"#,
        "The memory that argon2id takes for one password, in KiB. It is read in `system`."
    ).server_wide();
    HASH_ITERATIONS: u32 = (
        "ebl.authn.hash_iterations", "2",
        r#"{"type": "integer", "minimum": 2, "maximum": 10}"#,
        "How often argon2id passes over that memory. It is read in `system`."
    ).server_wide();
    SESSION_LIFETIME: u32 = (
        "ebl.authn.session_lifetime_seconds", "86400", SECONDS,
        "How long a new session lasts at most."
    );
    SESSION_IDLE: u32 = (
        "ebl.authn.session_idle_seconds", "7200", SECONDS,
        "How long a new session lasts without being used."
    );
    KEY_LIFETIME: u32 = (
        "ebl.authn.key_lifetime_seconds", "31536000", SECONDS,
        "How long an API key lasts that is made without `expires_at`."
    );
    RESET_LIFETIME: u32 = (
        "ebl.authn.reset_lifetime_seconds", "3600", SECONDS,
        "How long a link that resets a password works."
    );
    INVITATION_LIFETIME: u32 = (
        "ebl.authn.invitation_lifetime_seconds", "604800", SECONDS,
        "How long an invitation works."
    );
    VERIFICATION_LIFETIME: u32 = (
        "ebl.authn.verification_lifetime_seconds", "86400", SECONDS,
        "How long a link that verifies an address or creates an account works."
    );
    ALLOW_IMPERSONATION: bool = (
        "ebl.authn.allow_impersonation", "true", SWITCH,
        "Whether anybody, operators included, may act as a user of this client."
    );
    REQUIRE_TOTP: bool = (
        "ebl.authn.require_totp", "false", SWITCH,
        "Whether every user needs a second factor to sign in."
    ).guarded_by(crate::requirement::guard_second_factor);
    REQUIRE_PASSKEY: bool = (
        "ebl.authn.require_passkey", "false", SWITCH,
        "Whether every user needs a passkey to sign in."
    ).guarded_by(crate::requirement::guard_passkey);
}
