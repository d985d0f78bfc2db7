//! A file of users as rows of fields, whether it is CSV or JSON Lines.

use std::collections::HashSet;
use std::io::{self, Cursor, Read};

use ebl_bus::json::{self, Members};
use ebl_bus::{Error, Result};
use ebl_sheet::{Charset, Lines, Sheet, column_key};
use serde_json::{Map, Value};

use super::columns::{self, Cell, Column};
use super::report::Omission;
use crate::rules::MAX_VALUES;

const MAX_ROW_BYTES: usize = 1 << 20;
/// The format is told from this much of the file.
const HEAD_BYTES: u64 = 16 << 10;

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
    fn new(line: u64, fields: Result<Map<String, Value>>) -> Self {
        Self { line, fields, omissions: Vec::new(), is_user: true }
    }

    fn aside(line: u64, problem: Error) -> Self {
        Self { is_user: false, ..Self::new(line, Err(problem)) }
    }
}

/// An error among them is the whole file's.
pub(super) type Rows = Box<dyn Iterator<Item = Result<Row>>>;

/// Blocks while it waits for the file, as the rows do.
pub(super) fn read(mut file: impl Read + 'static, charset: Option<&str>) -> Result<Rows> {
    let charset = charset.map(str::parse).transpose().map_err(refusal)?.unwrap_or_default();
    // Browsers and curl send no media type that tells the two formats apart.
    let mut head = Vec::new();
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(cause)?;
    let lines = Lines::new(&*head, charset, MAX_ROW_BYTES).map_err(cause)?;
    let first = lines.map_while(Result::ok).find(|line| !line.bytes.trim_ascii().is_empty());
    let file = Cursor::new(head).chain(file);
    match first.as_ref().map_or(&[][..], |line| line.bytes.trim_ascii()) {
        [b'{', ..] => json_lines(file, charset),
        [b'['] | [b'[', b'{', ..] => Err(Error::invalid(
            "this is a JSON array; send JSON Lines, with one object on each line",
        )),
        _ => sheet(file, charset),
    }
}

fn json_lines(file: impl Read + 'static, charset: Charset) -> Result<Rows> {
    let lines = Lines::new(file, charset, MAX_ROW_BYTES).map_err(cause)?;
    let charset = lines.charset();
    let filled =
        lines.filter(|line| !line.as_ref().is_ok_and(|it| it.bytes.trim_ascii().is_empty()));
    Ok(Box::new(filled.map(move |line| {
        let line = line.map_err(cause)?;
        let mut omissions = Vec::new();
        let fields = match charset.decode(&line.bytes) {
            _ if line.bytes.len() > MAX_ROW_BYTES => Err(too_large()),
            Some(text) => json_fields(&text, &mut omissions),
            None => Err(refusal(ebl_sheet::Error::Undecodable { line: line.number, charset })),
        };
        Ok(Row { omissions, ..Row::new(line.number, fields) })
    })))
}

fn json_fields(line: &str, omissions: &mut Vec<Omission>) -> Result<Map<String, Value>> {
    // There is room for `attributes` and `preferences` at their largest.
    let Members(members) = json::parse(line.as_bytes(), 2 * MAX_VALUES + 100)?;
    let (titles, values): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    let columns = titled(&titles)?;
    let cells = titles.iter().zip(&columns).zip(values).map(|((title, column), value)| {
        Ok(Cell { title, column: column.as_ref().ok_or_else(|| unknown("field", title))?, value })
    });
    columns::fields(cells.collect::<Result<Vec<_>>>()?.into_iter(), omissions)
}

fn sheet(file: impl Read + 'static, charset: Charset) -> Result<Rows> {
    // `Active` and `Disabled` are values as often as titles, so they tell no header from a row.
    let is_title = |text: &str| Column::titled(text).is_some_and(|column| !column.is_flag());
    let sheet = Sheet::open(file, charset, is_title).map_err(refusal)?;
    let ebl_sheet::Row { line, cells: titles, .. } = sheet.header().clone();
    let columns = titled(&titles)?;
    let unknown =
        titles.iter().zip(&columns).filter(|(title, it)| it.is_none() && !title.is_empty());
    let problems = Vec::from_iter(
        unknown.map(|(title, _)| Ok(Row::aside(line, self::unknown("column", title)))),
    );
    let rows = sheet.map(move |row| match row {
        Ok(row) => Ok(sheet_row(row, &titles, &columns)),
        Err(error) => match error.line() {
            Some(line) => Ok(Row::new(line, Err(refusal(error)))),
            None => Err(refusal(error)),
        },
    });
    Ok(Box::new(problems.into_iter().chain(rows)))
}

fn sheet_row(row: ebl_sheet::Row, titles: &[String], columns: &[Option<Column>]) -> Row {
    let ebl_sheet::Row { line, cells, .. } = row;
    if cells.iter().map(String::len).sum::<usize>() > MAX_ROW_BYTES {
        return Row::new(line, Err(too_large()));
    }
    if is_remark(&cells) {
        let remark = Error::invalid("the row looks like a total or a remark, and was left out");
        return Row::aside(line, remark);
    }
    let has_untitled_cell =
        titles.iter().zip(&cells).any(|(title, cell)| title.is_empty() && !cell.is_empty());
    let cells = titles.iter().zip(columns).zip(cells).filter_map(|((title, column), cell)| {
        Some(Cell { title, column: column.as_ref()?, value: cell.into() })
    });
    let mut omissions = Vec::from_iter(has_untitled_cell.then_some(Omission::UntitledCell));
    let mut fields = columns::fields(cells, &mut omissions);
    if let Ok(fields) = &mut fields {
        columns::add_name(fields, columns);
    }
    Row { omissions, ..Row::new(line, fields) }
}

/// Words in the first cell of an otherwise empty row, such as `Total: 12 users`.
fn is_remark(cells: &[String]) -> bool {
    let [first, rest @ ..] = cells else { return false };
    !rest.is_empty()
        && rest.iter().all(String::is_empty)
        && (first.contains([' ', ':']) || column_key(first) == "total")
}

/// The column that each title names.
fn titled(titles: &[String]) -> Result<Vec<Option<Column>>> {
    let mut seen = HashSet::new();
    let column = |title: &String| {
        let column = Column::titled(title);
        if column.as_ref().and_then(Column::meaning).is_some_and(|meaning| !seen.insert(meaning)) {
            let detail = format!("`{title}` means the same as an earlier column; remove one");
            return Err(Error::invalid(detail));
        }
        Ok(column)
    };
    titles.iter().map(column).collect()
}

fn unknown(kind: &str, title: &str) -> Error {
    Error::invalid(format!(
        "the {kind} `{title:.80}` is not understood; call it `attributes.NAME` to keep it as an attribute"
    ))
}

fn too_large() -> Error {
    Error::too_large(format!("a row may have {MAX_ROW_BYTES} bytes at most"))
}

fn refusal(error: ebl_sheet::Error) -> Error {
    match error {
        ebl_sheet::Error::Io(error) => cause(error),
        error => Error::invalid(error.to_string()),
    }
}

/// Why the upload broke off.
fn cause(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(Error::internal)
}
