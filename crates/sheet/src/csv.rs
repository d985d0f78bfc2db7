//! The rows of CSV text.

use std::io;
use std::mem;

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::row::{MAX_COLUMNS, MAX_ROW, Row, tidy};
use crate::{Charset, Error, Line};

/// The separator that Excel's `sep=;` line names.
pub(crate) fn declared_separator(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let (start, rest) = line.split_at_checked(4)?;
    rest.first().copied().filter(|byte| start.eq_ignore_ascii_case(b"sep=") && byte.is_ascii())
}

/// The rows of some lines, leaving out the empty ones.
pub(crate) struct Rows<L> {
    lines: L,
    charset: Charset,
    separator: u8,
    parser: csv_core::Reader,
    follows_empty_row: bool,
}

impl<L: Iterator<Item = io::Result<Line>>> Rows<L> {
    pub(crate) fn new(lines: L, charset: Charset, separator: u8) -> Self {
        Self {
            lines,
            charset,
            separator,
            parser: ReaderBuilder::new().delimiter(separator).build(),
            follows_empty_row: false,
        }
    }

    fn read(&mut self) -> Result<Option<Row>, Error> {
        let mut row = PartialRow::default();
        let (mut start, mut size, mut undecodable) = (None, 0, None);
        while let Some(Line { number, bytes }) = self.lines.next().transpose()? {
            if start.is_none() && bytes.trim_ascii().is_empty() {
                self.follows_empty_row = true;
                continue;
            }
            let line = *start.get_or_insert(number);
            size += bytes.len() + 1;
            if size > MAX_ROW {
                self.parser.reset();
                return Err(Error::RowTooLarge { line });
            }
            if number > line && closes_within_text(&bytes, self.separator) {
                self.parser.reset();
                return Err(Error::StrayQuote { line, last: number });
            }
            // An undecodable line is parsed all the same, to find where its row ends.
            let text = self.charset.decode(&bytes).unwrap_or_else(|| {
                undecodable.get_or_insert(number);
                self.charset.decode_lossy(&bytes)
            });
            if row.feed(&mut self.parser, text.trim_start_matches('\u{feff}').as_bytes()) {
                return match undecodable {
                    Some(line) => Err(Error::Undecodable { line, charset: self.charset }),
                    None if row.overflowed => Err(Error::TooManyCells { line }),
                    None => {
                        let follows_empty_row = mem::take(&mut self.follows_empty_row);
                        Ok(Some(Row { line, cells: row.cells, follows_empty_row }))
                    }
                };
            }
        }
        start.map_or(Ok(None), |line| Err(Error::UnclosedQuote { line }))
    }
}

impl<L: Iterator<Item = io::Result<Line>>> Iterator for Rows<L> {
    type Item = Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.read().transpose()? {
                Ok(row) if row.is_blank() => self.follows_empty_row = true,
                row => return Some(row),
            }
        }
    }
}

/// Whether the quoted cell that `line` goes on with ends before more text. Then the quote that
/// opened it was a stray one, and has taken in whole rows.
fn closes_within_text(mut line: &[u8], separator: u8) -> bool {
    while let Some(quote) = line.iter().position(|&byte| byte == b'"') {
        match &line[quote + 1..] {
            [b'"', rest @ ..] => line = rest,
            rest => {
                return rest.iter().find(|&&byte| byte != b' ').is_some_and(|&it| it != separator);
            }
        }
    }
    false
}

#[derive(Default)]
struct PartialRow {
    cells: Vec<String>,
    cell: Vec<u8>,
    overflowed: bool,
}

impl PartialRow {
    /// Takes one line, and says whether the row ends with it.
    fn feed(&mut self, parser: &mut csv_core::Reader, mut line: &[u8]) -> bool {
        let (mut buffer, mut end) = ([0; 512], Some(&b"\n"[..]));
        loop {
            // A quote counts only at a cell's start, so skip the space that people type after a separator.
            while let ([b' ', rest @ ..], true) = (line, self.cell.is_empty()) {
                line = rest;
            }
            if line.is_empty() {
                let Some(end) = end.take() else { break };
                line = end;
            }
            let (result, read, written) = parser.read_field(line, &mut buffer);
            line = &line[read..];
            self.cell.extend_from_slice(&buffer[..written]);
            if let ReadFieldResult::Field { record_end } = result {
                self.end_cell();
                if record_end {
                    return true;
                }
            }
        }
        // A line that held only a byte order mark starts no row.
        self.cells.is_empty() && self.cell.is_empty()
    }

    fn end_cell(&mut self) {
        let text = String::from_utf8(mem::take(&mut self.cell))
            .unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into());
        let text = tidy(text);
        if self.cells.len() < MAX_COLUMNS {
            self.cells.push(text);
        } else {
            self.overflowed |= !text.is_empty();
        }
    }
}
