//! What the columns of an imported table hold.

use ebl_bus::{Error, Result, model};
use ebl_sheet::Mapping;

/// An import shows this many of its first rows.
pub const PREVIEW_ROWS: usize = 10;

/// What the caller says about the columns of a table.
#[model]
#[non_exhaustive]
pub struct Columns {
    /// What a column holds, as `TITLE=FIELD`, or `#3=FIELD` for the third. `TITLE=` leaves it out.
    #[serde(default)]
    pub column: Vec<String>,
    /// The table has no header, and `column` numbers its columns.
    #[serde(default)]
    pub no_header: bool,
}

impl Columns {
    /// The mapping, if it is well formed and `is_field` accepts each of its fields.
    pub fn mapping(&self, is_field: impl Fn(&str) -> bool) -> Result<Mapping> {
        let mapping = Mapping::new(&self.column, !self.no_header);
        let checked = mapping.and_then(|mapping| mapping.check_fields(is_field).map(|()| mapping));
        checked.map_err(|error| Error::invalid(error.to_string()))
    }
}

/// What an import has taken a column for.
#[model]
#[derive(PartialEq, Eq)]
#[non_exhaustive]
pub struct MappedColumn {
    /// Its title in the file, up to 200 characters.
    pub title: String,
    /// What it holds, as `column` would name that; null if it is left out.
    #[new(required)]
    pub field: Option<String>,
}

impl MappedColumn {
    /// For a title of any length.
    pub fn of(title: &str, field: Option<&str>) -> Self {
        Self::new(format!("{title:.200}"), field.map(|field| format!("{field:.300}")))
    }
}
