//! A file of users as rows of fields, whether it is CSV or JSON Lines.

use std::io::Cursor;

use ebl_bus::{Error, Result};
use ebl_sheet::{Charset, Lines, Sheet};
use serde_json::{Map, Value};

use super::columns::{self, Column};

const MAX_LINE_BYTES: usize = 1 << 20;

/// The fields that a row sets, or why it cannot be read.
pub(super) struct Row {
    pub(super) line: u64,
    pub(super) fields: Result<Map<String, Value>>,
}

pub(super) type Rows<'a> = Box<dyn Iterator<Item = Row> + Send + 'a>;

/// Fails only if nothing in the file can be read.
pub(super) fn read<'a>(file: &'a [u8], charset: Option<&str>) -> Result<Rows<'a>> {
    let charset = charset.map(str::parse).transpose().map_err(refusal)?.unwrap_or_default();
    // Browsers and curl send no media type that tells the two apart.
    let first = lines(file, charset)?.next().and_then(|(_, text)| text.ok()).unwrap_or_default();
    match first.trim_start().as_bytes() {
        [b'{', ..] => Ok(Box::new(lines(file, charset)?.map(json_row))),
        [b'['] | [b'[', b'{', ..] => Err(Error::invalid(
            "this is a JSON array; send JSON Lines, with one object on each line",
        )),
        _ => sheet(file, charset),
    }
}

/// The lines that are not blank, with their numbers.
fn lines(
    file: &[u8],
    charset: Charset,
) -> Result<impl Iterator<Item = (u64, Result<String>)> + Send> {
    let lines = Lines::new(Cursor::new(file), charset, MAX_LINE_BYTES).map_err(Error::internal)?;
    let charset = lines.charset();
    let decoded = lines.map_while(Result::ok).map(move |line| {
        let undecodable = ebl_sheet::Error::Undecodable { line: line.number, charset };
        (
            line.number,
            charset.decode(&line.bytes).map(String::from).ok_or_else(|| refusal(undecodable)),
        )
    });
    Ok(decoded.filter(|(_, text)| !text.as_ref().is_ok_and(|text| text.trim().is_empty())))
}

fn json_row((line, text): (u64, Result<String>)) -> Row {
    let parse = |text: String| {
        serde_json::from_str(&text).map_err(|error| {
            Error::invalid(format!(
                "this is not one whole JSON object; see column {}",
                error.column()
            ))
        })
    };
    Row { line, fields: text.and_then(parse) }
}

fn sheet(file: &[u8], charset: Charset) -> Result<Rows<'_>> {
    let sheet =
        Sheet::open(file, charset, |title| Column::titled(title).is_some()).map_err(refusal)?;
    let header = sheet.header();
    let mut columns = Vec::new();
    let mut problems = Vec::new();
    for title in &header.cells {
        let column = Column::titled(title);
        if column.is_some() && column != Some(Column::ReadOnly) && columns.contains(&column) {
            let detail =
                format!("the column `{title}` means the same as an earlier one; remove one");
            return Err(Error::invalid(detail));
        }
        if column.is_none() && !title.trim().is_empty() {
            let detail = format!(
                "the column `{title}` is not understood; call it `attributes.NAME` to keep it as an attribute"
            );
            problems.push(Row { line: header.line, fields: Err(Error::invalid(detail)) });
        }
        columns.push(column);
    }
    let rows = sheet.map(move |row| match row {
        Ok(row) => Row { line: row.line, fields: columns::fields(&columns, &row.cells) },
        Err(error) => Row { line: error.line().unwrap_or_default(), fields: Err(refusal(error)) },
    });
    Ok(Box::new(problems.into_iter().chain(rows)))
}

fn refusal(error: ebl_sheet::Error) -> Error {
    Error::invalid(error.to_string())
}
