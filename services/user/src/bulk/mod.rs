//! Many users at once, from and to a file.

mod columns;
mod export;
mod import;
mod rows;

use ebl_api::user::{ExportUsers, ImportUsers};
use ebl_bus::{Manifest, Service};

pub(crate) struct Bulk;

impl Service for Bulk {
    const CONTEXT: &str = "user";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ImportUsers>().handle::<ExportUsers>();
    }
}
