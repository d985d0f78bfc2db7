//! A file of users as rows of fields, whether it is a table or JSON.

use std::io::{self, Read};

use ebl_api::columns::MappedColumn;
use ebl_bus::{Error, Result};
use ebl_sheet::{Charset, Mapping, Sheet, Upload, column_key};
use serde_json::{Map, Value};

use super::columns::{self, Column};
use super::json;
use super::layout::{self, Layout};
use super::report::Omission;

pub(super) const MAX_ROW_BYTES: usize = 1 << 20;

/// The fields that a row sets, or why it cannot be read.
pub(super) struct Row {
    pub(super) line: u64,
    pub(super) fields: Result<Map<String, Value>>,
    /// Its values that are in no field.
    pub(super) omissions: Vec<Omission>,
    /// Whether it is about a user, and no title or remark.
    pub(super) is_user: bool,
}

impl Row {
    pub(super) fn new(line: u64, fields: Result<Map<String, Value>>) -> Self {
        Self { line, fields, omissions: Vec::new(), is_user: true }
    }

    pub(super) fn aside(line: u64, problem: &str) -> Self {
        Self { is_user: false, ..Self::new(line, Err(Error::invalid(problem))) }
    }
}

/// Hands each row to `take`, until that fails, and says what the columns were taken for. `hold` is
/// told the memory of a workbook. Blocks while it waits for the file.
pub(super) fn read(
    file: impl Read,
    charset: Option<&str>,
    mapping: &Mapping,
    hold: impl FnOnce(usize),
    take: impl FnMut(Row) -> Result<()>,
) -> Result<Vec<MappedColumn>> {
    let charset: Charset =
        charset.map(str::parse).transpose().map_err(refusal)?.unwrap_or_default();
    // Browsers and curl send no media type that tells the formats apart.
    let upload = Upload::open(file, charset).map_err(refusal)?;
    if let Some(form) = upload.head().and_then(json::Form::of) {
        return json::read(upload, form, mapping, take);
    }
    // `Active` and `Disabled` are values as often as titles, so they tell no header from a row.
    let is_title = |text: &str| layout::column(text).is_some_and(|column| !column.is_flag());
    upload
        .read_table(is_title, mapping, hold, |sheet| table(sheet, mapping, take))
        .map_err(refusal)?
}

fn table(
    sheet: Sheet,
    mapping: &Mapping,
    mut take: impl FnMut(Row) -> Result<()>,
) -> Result<Vec<MappedColumn>> {
    let layout = Layout::new(sheet.header().cells.clone(), mapping, "column")?;
    layout
        .problems
        .iter()
        .try_for_each(|problem| take(Row::aside(sheet.header().line, problem)))?;
    // Without a header no column has a title, and the caller has said which count.
    let is_untitled =
        |index: usize| layout.titles[index].is_empty() && mapping.field_of(index, "").is_none();
    let untitled = Vec::from_iter((0..layout.titles.len()).filter(|index| is_untitled(*index)));
    for row in sheet {
        take(match row {
            Ok(row) => table_row(row, &layout, &untitled),
            Err(error) => match error.line() {
                Some(line) => Row::new(line, Err(refusal(error))),
                None => return Err(refusal(error)),
            },
        })?;
    }
    Ok(layout.mapped)
}

fn table_row(row: ebl_sheet::Row, layout: &Layout, untitled: &[usize]) -> Row {
    let ebl_sheet::Row { line, mut cells, .. } = row;
    if cells.iter().map(String::len).sum::<usize>() > MAX_ROW_BYTES {
        return Row::new(line, Err(too_large()));
    }
    if is_remark(&cells) {
        return Row::aside(line, "the row looks like a total or a remark, and was left out");
    }
    unquote(&mut cells, layout);
    let has_untitled_cell = untitled.iter().any(|index| !cells[*index].is_empty());
    let mut omissions = Vec::from_iter(has_untitled_cell.then_some(Omission::UntitledCell));
    let mut fields =
        columns::fields(layout.cells(cells.into_iter().map(Value::from)), &mut omissions);
    if let Ok(fields) = &mut fields {
        columns::add_name(fields, &layout.columns);
    }
    Row { omissions, ..Row::new(line, fields) }
}

/// Auth0 puts an apostrophe before each text, which shows where an id or an address has one.
fn unquote(cells: &mut [String], layout: &Layout) {
    let is_telling = |column: &Option<Column>| matches!(column, Some(Column::Text("id" | "email")));
    if layout
        .columns
        .iter()
        .zip(&*cells)
        .any(|(column, cell)| is_telling(column) && cell.starts_with('\''))
    {
        for cell in cells.iter_mut().filter(|cell| cell.starts_with('\'')) {
            cell.remove(0);
        }
    }
}

/// Words in the first cell of an otherwise empty row, such as `Total: 12 users`.
fn is_remark(cells: &[String]) -> bool {
    let [first, rest @ ..] = cells else { return false };
    !rest.is_empty()
        && rest.iter().all(String::is_empty)
        && (first.contains([' ', ':']) || column_key(first) == "total")
}

pub(super) fn too_large() -> Error {
    Error::too_large(format!("a row may have {MAX_ROW_BYTES} bytes at most"))
}

pub(super) fn refusal(error: ebl_sheet::Error) -> Error {
    match error {
        ebl_sheet::Error::Io(error) => cause(error),
        error @ ebl_sheet::Error::WorkbookTooLarge(_) => Error::too_large(error.to_string()),
        error => Error::invalid(error.to_string()),
    }
}

/// Why the upload broke off.
pub(super) fn cause(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(Error::internal)
}
