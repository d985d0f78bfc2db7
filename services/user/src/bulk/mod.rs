//! Many users at once, from and to a file.

mod cells;
mod columns;
mod credentials;
mod export;
mod import;
mod json;
mod layout;
mod missing;
mod report;
mod rows;
mod take;
mod vacated;

use ebl_api::user::ImportUsers;
use ebl_bus::{Manifest, Service};

pub(crate) struct Imports;

impl Service for Imports {
    const CONTEXT: &str = "user";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ImportUsers>();
    }
}
