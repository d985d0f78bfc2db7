//! The `authz` service: roles, grants, groups, and the answer to "may they?".
//!
//! A change holds from the next request. A check reads the subject's own
//! groups and grants, and never scans a client's. Nobody can pass on a right that they do not
//! hold, and no change can leave the server without a working operator.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod checks;
mod cleanup;
mod decide;
mod delegation;
mod escalation;
mod grants;
mod groups;
mod held;
mod holders;
mod known;
mod members;
mod nesting;
mod operators;
mod paging;
mod records;
mod rights;
mod roles;
mod subject;
mod transfer;

use ebl_bus::Workers;

/// The workers of this context. The access check, which every request needs, has its own.
pub fn services() -> Vec<Workers> {
    let known = known::Known::default();
    let holders = holders::Holders::default();
    let (decide, checks) = (decide::Decide(known.clone()), checks::Checks(known));
    vec![
        Workers::pool(256, move || decide.clone()),
        Workers::pool(32, || roles::Roles),
        Workers::pool(128, || grants::Grants),
        Workers::pool(64, || groups::Groups),
        Workers::pool(64, || members::Members),
        Workers::pool(128, move || checks.clone()),
        Workers::pool(8, move || holders.clone()),
        Workers::pool(8, || cleanup::Cleanup),
    ]
}
