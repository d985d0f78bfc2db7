//! A row, and what it looks like.

use crate::column_key;
use crate::write::unguard;

/// The most bytes that a row may have.
pub const MAX_ROW: usize = 10 << 20;
/// The most columns that are read: as many as a spreadsheet has.
pub const MAX_COLUMNS: usize = 16_384;
/// A line of a heading is no longer.
const MAX_HEADING_BYTES: usize = 256;

/// One row of a [`Sheet`](crate::Sheet).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The line on which the row starts, counted from 1.
    pub line: u64,
    /// As many as the header has, without outer white space. A line break inside one is `\n`.
    pub cells: Vec<String>,
    pub(crate) follows_empty_row: bool,
}

impl Row {
    /// Whether it is mostly titles, and has nothing that looks like an address or a number.
    pub(crate) fn is_header(&self, is_known: impl Fn(&str) -> bool) -> bool {
        let filled = || self.cells.iter().filter(|cell| !cell.is_empty());
        let is_data = |cell: &String| {
            cell.contains('@') || cell.bytes().filter(u8::is_ascii_digit).count() > 2
        };
        !filled().any(is_data) && {
            let known = filled().filter(|cell| is_known(cell)).count();
            known >= 2 && 2 * known > filled().count()
        }
    }

    /// Whether it has an e-mail address beside another value, as no title above a table does.
    pub(crate) fn is_record(&self) -> bool {
        self.cells.iter().any(|cell| is_email(cell))
            && self.cells.iter().filter(|cell| !cell.is_empty()).count() > 1
    }

    /// Whether it is one short text that is no e-mail address, as each line of a heading is.
    pub(crate) fn is_lone_text(&self) -> bool {
        let mut filled = self.cells.iter().filter(|cell| !cell.is_empty());
        filled.next().is_some_and(|text| text.len() <= MAX_HEADING_BYTES && !is_email(text))
            && filled.next().is_none()
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        let width = self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        self.cells[..width].iter().map(|title| column_key(title)).collect()
    }

    /// Empty, a rule of dashes, or the fence around a pasted table.
    pub(crate) fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.chars().all(|c| c.is_ascii_punctuation()))
    }
}

fn is_email(cell: &str) -> bool {
    cell.contains('@') && !cell.contains(' ')
}

/// A cell may be huge, so it is trimmed where it is.
pub(crate) fn tidy(mut cell: String) -> String {
    let is_padding = |c: char| c.is_whitespace() || c == '\0';
    cell.truncate(cell.trim_end_matches(is_padding).len());
    cell.drain(..cell.len() - unguard(cell.trim_start_matches(is_padding)).len());
    cell
}
