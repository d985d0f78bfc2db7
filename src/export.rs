//! A list as a file.

use ebl_bus::ByteStream;
use ebl_store::{Query, Record};
use futures_util::TryStreamExt;

/// A CSV file of the records that `query` finds and the caller's grants cover, with the fields that
/// `columns` names. It is written as its reader takes it, and no text in it becomes a formula.
pub fn csv<T: Record>(
    file_name: &str,
    columns: &'static [&'static str],
    query: Query<T>,
) -> ByteStream {
    ebl_api::csv(file_name, columns, query.visible().stream().map_ok(|record| record.value))
}
