//! The first sheet of an `.xlsx` workbook, as the rows that it would have as CSV.

mod package;

use std::io::{Cursor, Read};
use std::iter;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use self::package::Package;
use crate::Error;
use crate::row::{MAX_COLUMNS, MAX_ROW, Row, tidy};

/// A cell can repeat a long text, or lie far to the right, in a few bytes.
const MAX_TEXT_BYTES: usize = 128 << 20;

type Workbook = Xlsx<Cursor<Vec<u8>>>;

pub(crate) fn read<T>(
    mut file: impl Read,
    hold: impl FnOnce(usize),
    read: impl FnOnce(&mut dyn Iterator<Item = Result<Row, Error>>) -> T,
) -> Result<T, Error> {
    let Package { bytes, memory } = Package::read(&mut file)?;
    hold(memory);
    _ = file.read(&mut [0])?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(broken)?;
    let mut filled = filled_sheets(&mut workbook)?.into_iter();
    let (first, second) = (filled.next().ok_or(Error::Empty)?, filled.next());
    require_results(&mut workbook, &first)?;
    let mut reader = workbook.worksheet_cells_reader(&first).map_err(broken)?;
    let cells = iter::from_fn(|| {
        let next = reader.next_cell_with_style_id().map_err(broken).transpose()?;
        Some(next.map(|(cell, style)| {
            let format = reader.styles().get(style).and_then(|it| it.number_format.as_ref());
            (cell.get_position(), text(cell.get_value(), format.map_or("", |it| &it.format_code)))
        }))
    });
    Ok(read(&mut Rows { cells: cells.fuse().peekable(), last_line: 0, size: 0, second }))
}

fn broken(error: XlsxError) -> Error {
    Error::BrokenWorkbook(error.to_string())
}

/// Libraries write formulas that nothing has calculated, which would read as empty cells.
fn require_results(workbook: &mut Workbook, sheet: &str) -> Result<(), Error> {
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(broken)?;
    while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(broken)? {
        if cell.formula.is_some() && cell.value == DataRef::Empty {
            return Err(Error::Uncalculated(u64::from(cell.pos.0) + 1));
        }
    }
    Ok(())
}

/// The names of the first two sheets that are shown and have a value.
fn filled_sheets(workbook: &mut Workbook) -> Result<Vec<String>, Error> {
    // Any number of sheets can name one part.
    const MAX_LOOKED_AT: usize = 8;
    let shown = workbook.sheets_metadata().iter();
    let shown =
        shown.filter(|it| it.visible == SheetVisible::Visible && it.typ == SheetType::WorkSheet);
    let mut filled = Vec::new();
    for name in Vec::from_iter(shown.take(MAX_LOOKED_AT).map(|sheet| sheet.name.clone())) {
        let mut reader = workbook.worksheet_cells_reader(&name).map_err(broken)?;
        while let Some(cell) = reader.next_cell().map_err(broken)? {
            if *cell.get_value() != DataRef::Empty {
                filled.push(name);
                break;
            }
        }
    }
    Ok(filled)
}

/// A whole number with what a format such as `00000`, `+0` or `"E"000` adds, as that is part of a
/// postal code, a phone number or an id. Any other format only decorates it.
fn shown(number: String, format: &str) -> String {
    // `None` is the place of a digit that is 0 if there is none.
    let (mut places, mut signs) = (Vec::new(), format.chars().take(64));
    while let Some(sign) = signs.next() {
        match sign {
            '0' => places.push(None),
            '\\' => places.extend(signs.next().map(Some)),
            '"' => places.extend(signs.by_ref().take_while(|it| *it != '"').map(Some)),
            '+' | '-' | '(' | ')' | ' ' => places.push(Some(sign)),
            _ => return number,
        }
    }
    let first = places.iter().position(Option::is_none);
    let Some(first) = first.filter(|_| number.bytes().all(|it| it.is_ascii_digit())) else {
        return number;
    };
    let (mut digits, mut backwards) = (number.chars().rev(), Vec::new());
    for (index, place) in places.iter().enumerate().rev() {
        backwards.push(place.or_else(|| digits.next()).unwrap_or('0'));
        if index == first {
            backwards.extend(digits.by_ref());
        }
    }
    backwards.into_iter().rev().collect()
}

fn text(value: &DataRef, format: &str) -> String {
    match value {
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::SharedString(text) => (*text).into(),
        DataRef::Int(number) => shown(number.to_string(), format),
        // Its last digits are gone, and this spelling shows it.
        DataRef::Float(number) if number.abs() >= 1e15 => format!("{number:E}").replace('E', "E+"),
        DataRef::Float(number) => shown(number.to_string(), format),
        DataRef::Bool(is_so) => is_so.to_string().to_uppercase(),
        DataRef::DateTime(time)
            if time.is_datetime() && (1.0..2_958_466.0).contains(&time.as_f64()) =>
        {
            match time.to_ymd_hms_milli() {
                (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
                (year, month, day, hour, minute, second, _) => {
                    format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
                }
            }
        }
        DataRef::DateTime(other) => other.as_f64().to_string(),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

/// The row and the column from 0, and the text.
type Cell = ((u32, u32), String);

struct Rows<C: Iterator> {
    cells: iter::Peekable<C>,
    last_line: u64,
    size: usize,
    /// A further sheet, which is told of at the end.
    second: Option<String>,
}

impl<C: Iterator<Item = Result<Cell, Error>>> Rows<C> {
    fn read(&mut self) -> Result<Option<Row>, Error> {
        let Some(mut cell) = self.cells.next().transpose()? else { return Ok(None) };
        let (row, mut cells, start) = (cell.0.0, Vec::new(), self.size);
        let line = u64::from(row) + 1;
        loop {
            let ((_, column), text) = cell;
            let column = usize::try_from(column).unwrap_or(usize::MAX);
            if !text.is_empty() {
                self.size += text.len() + column.saturating_sub(cells.len()) + 1;
                if column >= MAX_COLUMNS
                    || self.size - start > MAX_ROW
                    || self.size > MAX_TEXT_BYTES
                {
                    return Err(Error::WorkbookTooLarge(format!(
                        "has over {} MiB of text, or a huge row",
                        MAX_TEXT_BYTES >> 20
                    )));
                }
                cells.resize(cells.len().max(column + 1), String::new());
                cells[column] = tidy(text.replace("\r\n", "\n"));
            }
            match self.cells.next_if(|next| next.as_ref().is_ok_and(|((next, _), _)| *next == row))
            {
                Some(next) => cell = next?,
                None => {
                    return Ok(Some(Row {
                        line,
                        cells,
                        follows_empty_row: line > self.last_line + 1,
                    }));
                }
            }
        }
    }
}

impl<C: Iterator<Item = Result<Cell, Error>>> Iterator for Rows<C> {
    type Item = Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.read() {
                Ok(Some(row)) if row.is_blank() => {}
                Ok(Some(row)) => {
                    self.last_line = row.line;
                    return Some(Ok(row));
                }
                Ok(None) => {
                    let line = self.last_line + 1;
                    return self.second.take().map(|name| Err(Error::SecondSheet { line, name }));
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

#[cfg(test)]
mod tests;
