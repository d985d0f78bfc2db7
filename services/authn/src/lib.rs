//! Authentication: passwords, sessions, second factors, passkeys, API keys and links in mail.
//!
//! No password or token is stored in clear. Whatever can be used only once, and every count of
//! failed attempts, is settled in a commit, so neither a race nor a restart gets round it.
//! Checking a token has workers of its own, and never waits behind the hashing of a password.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod accounts;
mod attempts;
mod audit;
mod credential;
mod impersonation;
mod import;
mod key;
mod link;
mod passkey;
mod password;
mod policy;
mod proof;
mod requirement;
mod sealed;
mod session;
mod sign_in;
mod subject;
mod token;
mod totp;
mod transfer;
mod upkeep;
mod usage;
mod verifier;

use ebl_bus::Workers;

use crate::accounts::Accounts;
use crate::link::Mailer;
use crate::password::Hasher;
pub use crate::password::check_password_hash;
use crate::session::Sessions;
use crate::sign_in::SignIn;
use crate::upkeep::Upkeep;
use crate::verifier::Verifier;

const CONTEXT: &str = "authn";

/// The workers of the `authn` context. Links need a [`PublicUrl`](ebl_api::PublicUrl) shared
/// on the bus.
pub fn services() -> Vec<Workers> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let hasher = Hasher::new(cores);
    let for_accounts = hasher.clone();
    let verifier = Verifier::default();
    vec![
        Workers::pool(64, move || Accounts { hasher: for_accounts.clone() }),
        // Few, so that in a flood of sign-ins other work finds a short line at the hasher.
        Workers::pool(4 * cores, move || SignIn { hasher: hasher.clone() }).queue(256),
        Workers::pool(256, move || verifier.clone()).queue(4096),
        // Apart from the verifiers, which wait for OpenID Connect while that waits for these.
        Workers::pool(256, || Sessions).queue(4096),
        Workers::pool(8, || Mailer).queue(256),
        Workers::pool(4, || Upkeep),
    ]
}
