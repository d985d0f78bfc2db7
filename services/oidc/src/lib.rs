//! The OpenID Connect provider, after RFC 9700: one issuer for each client, and one key set for all.
//!
//! A user's tokens belong to a grant, and the grant to a session. Both are looked up at each use,
//! with the app, the user and the client, so whichever of them ends, ends the tokens at once.
//!
//! Passwords and sessions are the authentication service's, which this one asks over the bus. The
//! two share the context `authn`, as roles and webhooks name addresses such as
//! `authn/rotate/signing-key`, and no kind of record.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod access;
mod app;
mod appearance;
mod authorize;
mod backchannel;
mod claims;
mod device;
mod discovery;
mod grant;
mod inspect;
mod jws;
mod keyring;
mod keys;
mod logout;
mod policy;
mod redirect;
mod scope;
mod sign_in;
mod tokens;
mod upkeep;

use ebl_api::PublicUrl;
use ebl_api::brand::{Brand, GetAppearance};
use ebl_api::client::{ClientState, enter_active};
use ebl_api::language::Languages;
use ebl_api::oidc::*;
use ebl_bus::{Context, Error, Manifest, Result, Service, Workers};

use crate::access::Verifier;
use crate::keyring::LastOpened;
use crate::sign_in::SignIn;
use crate::upkeep::Upkeep;

const CONTEXT: &str = "authn";

/// The provider's workers. They need a [`PublicUrl`] shared on the bus.
pub fn services() -> Vec<Workers> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    vec![
        Workers::pool(32, || Provider),
        // Apart, so that neither tokens nor their checks wait behind the hashing of passwords.
        Workers::pool(4 * cores, || SignIn).queue(256),
        Workers::pool(256, || Verifier).queue(4096),
        Workers::pool(4, || Upkeep),
        Workers::pool(4, || backchannel::Notices),
    ]
}

struct Provider;

impl Service for Provider {
    const CONTEXT: &str = CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        for policy in policy::ALL {
            manifest.annex(policy.declaration());
        }
        for declaration in Brand::declarations().chain(Languages::declarations()) {
            manifest.annex(declaration);
        }
        manifest
            .annex(LastOpened::default())
            .handle::<DescribeIssuer>()
            .handle::<GetDiscovery>()
            .handle::<GetJwks>()
            .handle::<RotateSigningKeys>()
            .handle::<Authorize>()
            .handle::<GetAppearance>()
            .handle::<AuthorizeDevice>()
            .handle::<ReviewDevice>()
            .handle::<IssueTokens>()
            .handle::<IssueImpersonationToken>()
            .handle::<GetUserInfo>()
            .handle::<IntrospectToken>()
            .handle::<RevokeToken>()
            .handle::<LogOut>();
    }
}

fn public_url(cx: &Context) -> Result<&str> {
    Ok(cx.bus().shared::<PublicUrl>()?.as_str())
}

async fn issuing_client(cx: &Context) -> Result<ClientState> {
    let active = enter_active(cx.client().uid(), cx).await?;
    active.map(|(client, _)| client).ok_or_else(|| Error::not_found("there is no such issuer"))
}

/// An error with one of OAuth's codes.
fn refusal(code: &'static str, detail: impl Into<String>) -> Error {
    Error::invalid(detail).with_code(code)
}

fn required<'a, T>(name: &str, parameter: &'a Option<T>) -> Result<&'a T> {
    parameter.as_ref().ok_or_else(|| refusal("invalid_request", format!("{name} is missing")))
}
