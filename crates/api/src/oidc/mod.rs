//! OpenID Connect: what the endpoints under `/oidc/{client}` ask of the provider.
//!
//! An error's code is OAuth's, such as `invalid_grant`. Parameters keep their names and are text,
//! as the service decides how a bad one is reported.

mod device;
mod issuer;
mod logout;
mod sign_in;
mod token;

pub use device::*;
pub use issuer::*;
pub use logout::*;
pub use sign_in::*;
pub use token::*;

/// The id of the built-in app by which `/docs` signs in, at any issuer.
pub const DOCS_APP: &str = "ebl-docs";

/// The id of the built-in app by which `/console` and `/account` sign in, at any issuer.
pub const CONSOLE_APP: &str = "ebl-console";

/// The id of the built-in app by which `ebl login` signs in through a browser, at any issuer.
pub const CLI_APP: &str = "ebl-cli";

/// Whether an app with this id is EBL's own, whose tokens the user holds.
pub fn is_built_in(app_id: &str) -> bool {
    [DOCS_APP, CONSOLE_APP, CLI_APP].contains(&app_id)
}

/// The scope that asks for all the power over EBL's API that the app is allowed.
pub const API_SCOPE: &str = "ebl";
