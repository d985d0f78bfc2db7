//! Finds a CSV file's separator and header, then streams its rows.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::io::{self, Read};
use std::iter::Chain;
use std::{mem, vec};

use csv_core::{ReadFieldResult, ReaderBuilder};
use unicode_normalization::UnicodeNormalization;

use crate::write::unguard;
use crate::{Charset, Error, Line, Lines, binary_format};

/// The most bytes that a row may have.
pub const MAX_ROW: usize = 10 << 20;
/// The most columns that are read: as many as a spreadsheet has.
pub const MAX_COLUMNS: usize = 16_384;
/// The header is looked for in this many lines, and this many bytes, from the top.
const TOP: (usize, usize) = (100, 1 << 20);
/// A title is read this far, as normalizing can make a text many times longer.
const MAX_TITLE_CHARS: usize = 256;

/// A heading has this many lines, of this many bytes, at most.
const HEADING: (usize, usize) = (3, 256);

/// One row of a [`Sheet`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The line on which the row starts, counted from 1.
    pub line: u64,
    /// As many as the header has, without outer white space. A line break inside one is `\n`.
    pub cells: Vec<String>,
    follows_empty_row: bool,
}

impl Row {
    /// Whether it is mostly titles, and has nothing that looks like an address or a number.
    fn is_header(&self, is_known: fn(&str) -> bool) -> bool {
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
    fn is_record(&self) -> bool {
        self.cells.iter().any(|cell| is_email(cell))
            && self.cells.iter().filter(|cell| !cell.is_empty()).count() > 1
    }

    /// Whether it is one short text that is no e-mail address, as each line of a heading is.
    fn is_lone_text(&self) -> bool {
        let mut filled = self.cells.iter().filter(|cell| !cell.is_empty());
        filled.next().is_some_and(|text| text.len() <= HEADING.1 && !is_email(text))
            && filled.next().is_none()
    }

    fn keys(&self) -> Vec<String> {
        let width = self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        self.cells[..width].iter().map(|title| column_key(title)).collect()
    }

    /// Empty, a rule of dashes, or the fence around a pasted table.
    fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.chars().all(|c| c.is_ascii_punctuation()))
    }
}

fn is_email(cell: &str) -> bool {
    cell.contains('@') && !cell.contains(' ')
}

/// A column's title reduced to its letters and digits in lower case, so that `E-Mail ` is `email`.
pub fn column_key(title: &str) -> String {
    let start = title.chars().take(MAX_TITLE_CHARS);
    start.nfkc().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A CSV file, as an iterator over the rows below its header that are not empty.
///
/// After an error that has a [line](Error::line), the next row follows. After any other, stop.
pub struct Sheet<R> {
    header: Row,
    keys: Vec<String>,
    /// What is to be told next.
    ready: VecDeque<Result<Row, Error>>,
    /// The last rows, for as long as a header may follow and show them to be its heading.
    undecided: VecDeque<Row>,
    is_known: fn(&str) -> bool,
    /// `None` once another table has begun.
    rows: Option<Rows<FromHeader<R>>>,
}

type FromHeader<R> = Chain<vec::IntoIter<io::Result<Line>>, Lines<R>>;

impl<R: Read> Sheet<R> {
    /// Reads up to the header: the row near the top with the most titles that `is_known` accepts.
    pub fn open(file: R, charset: Charset, is_known: fn(&str) -> bool) -> Result<Self, Error> {
        let mut lines = Lines::new(file, charset, MAX_ROW)?;
        let charset = lines.charset();
        let mut top = read_top(&mut lines)?;
        if let Some(name) = top.first().and_then(|line| binary_format(&line.bytes)) {
            return Err(Error::Binary(name));
        }
        let separators = match top.first().and_then(|line| declared_separator(&line.bytes)) {
            Some(separator) => {
                top.remove(0);
                vec![separator]
            }
            None => b",;\t".to_vec(),
        };

        // The line that passes the limit may be huge, and the search would parse it many times.
        let is_over = top.iter().map(|line| line.bytes.len()).sum::<usize>() > TOP.1;
        let searched = &top[..top.len() - usize::from(is_over)];
        let (header, separator) = find_header(searched, charset, &separators, is_known)?;
        let above = Rows::new(searched.iter().cloned().map(Ok), charset, separator).flatten();
        let above = above.take_while(|row| row.line < header.line).find(Row::is_record);
        let from_header: Vec<_> =
            top.into_iter().filter(|line| line.number >= header.line).map(Ok).collect();
        let mut rows = Rows::new(from_header.into_iter().chain(lines), charset, separator);
        rows.next();
        let above =
            above.map(|row| Err(Error::AboveHeader { line: row.line, header: header.line }));
        let (keys, ready) = (header.keys(), VecDeque::from_iter(above));
        Ok(Self { header, keys, ready, undecided: VecDeque::new(), is_known, rows: Some(rows) })
    }

    /// The titles of the columns.
    pub fn header(&self) -> &Row {
        &self.header
    }

    fn take_in(&mut self, mut row: Row) {
        let (width, is_header) = (self.header.cells.len(), row.is_header(self.is_known));
        // Files that were joined repeat their header.
        if row.cells == self.header.cells || (is_header && row.keys() == self.keys) {
            return self.drop_heading();
        }
        if is_header {
            self.drop_heading();
            self.rows = None;
            return self.tell(Err(Error::SecondTable { line: row.line }));
        }
        if row.cells.iter().skip(width).any(|cell| !cell.is_empty()) {
            return self.tell(Err(Error::TooManyCells { line: row.line }));
        }
        row.cells.resize(width, String::new());
        if !row.is_lone_text() {
            return self.tell(Ok(row));
        }
        if self.undecided.len() == HEADING.0 {
            self.ready.extend(self.undecided.pop_front().map(Ok));
        }
        self.undecided.push_back(row);
    }

    fn tell(&mut self, next: Result<Row, Error>) {
        self.ready.extend(self.undecided.drain(..).map(Ok).chain([next]));
    }

    /// A heading starts after an empty row. Without one it may be all of them, unless the table has
    /// only one column, in which all rows look so.
    fn drop_heading(&mut self) {
        let after_gap = self.undecided.iter().position(|row| row.follows_empty_row);
        let first = if self.keys.len() > 1 { 0 } else { self.undecided.len() };
        let heading = self.undecided.split_off(after_gap.unwrap_or(first));
        self.ready.extend(self.undecided.drain(..).map(Ok));
        self.ready.extend(heading.iter().map(|row| Err(Error::Heading { line: row.line })));
    }
}

impl<R: Read> Iterator for Sheet<R> {
    type Item = Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            match self.rows.as_mut().and_then(Iterator::next) {
                Some(Ok(row)) => self.take_in(row),
                Some(Err(error)) => self.tell(Err(error)),
                None => return self.undecided.pop_front().map(Ok),
            }
        }
        self.ready.pop_front()
    }
}

fn read_top(lines: &mut Lines<impl Read>) -> Result<Vec<Line>, Error> {
    let (mut top, mut size) = (Vec::new(), 0);
    while top.len() < TOP.0 && size < TOP.1 {
        let Some(line) = lines.next().transpose()? else { break };
        if !top.is_empty() || !line.bytes.trim_ascii().is_empty() {
            size += line.bytes.len();
            top.push(line);
        }
    }
    if top.is_empty() { Err(Error::Empty) } else { Ok(top) }
}

/// The separator that Excel's `sep=;` line names.
fn declared_separator(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let (start, rest) = line.split_at_checked(4)?;
    rest.first().copied().filter(|byte| start.eq_ignore_ascii_case(b"sep=") && byte.is_ascii())
}

fn find_header(
    top: &[Line],
    charset: Charset,
    separators: &[u8],
    is_known: fn(&str) -> bool,
) -> Result<(Row, u8), Error> {
    let rows = |separator| Rows::new(top.iter().cloned().map(Ok), charset, separator);
    let candidates = separators
        .iter()
        .flat_map(|&separator| rows(separator).flatten().map(move |row| (row, separator)));
    let best = candidates
        .map(|(row, separator)| {
            (row.cells.iter().filter(|title| is_known(title)).count(), row, separator)
        })
        .filter(|(known, ..)| *known > 0)
        .min_by_key(|(known, row, _)| (Reverse(*known), row.line));
    match best {
        Some((_, best, separator)) => {
            // A header further up that has rows of its own is the first table's, and no title.
            let above: Vec<_> =
                rows(separator).flatten().take_while(|row| row.line < best.line).collect();
            let first = above.into_iter().rev().skip(1).rfind(|row| row.is_header(is_known));
            Ok((first.unwrap_or(best), separator))
        }
        None => Err(match top.iter().find(|line| charset.decode(&line.bytes).is_none()) {
            Some(line) => Error::Undecodable { line: line.number, charset },
            None => Error::NoHeader,
        }),
    }
}

/// The rows of some lines, leaving out the empty ones.
struct Rows<L> {
    lines: L,
    charset: Charset,
    separator: u8,
    parser: csv_core::Reader,
    follows_empty_row: bool,
}

impl<L: Iterator<Item = io::Result<Line>>> Rows<L> {
    fn new(lines: L, charset: Charset, separator: u8) -> Self {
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
        // A cell may be huge, so it is trimmed where it is.
        let mut text = String::from_utf8(mem::take(&mut self.cell))
            .unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into());
        text.truncate(text.trim_end_matches(is_padding).len());
        text.drain(..text.len() - unguard(text.trim_start_matches(is_padding)).len());
        if self.cells.len() < MAX_COLUMNS {
            self.cells.push(text);
        } else {
            self.overflowed |= !text.is_empty();
        }
    }
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || c == '\0'
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(file: &[u8], charset: Charset) -> Result<Sheet<&[u8]>, Error> {
        Sheet::open(file, charset, |title| matches!(column_key(title).as_str(), "name" | "email"))
    }

    fn rows(file: &str) -> Vec<(u64, String)> {
        let sheet = open(file.as_bytes(), Charset::default()).unwrap();
        sheet.map(|row| row.unwrap()).map(|row| (row.line, row.cells.join("|"))).collect()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for (file, line) in [
            ("Name,Email\n\"Doe, Jo\",jo@x.org", 2),
            ("\u{feff}NAME;E-Mail\r\nDoe, Jo;jo@x.org\r\n;\r\n\r\n", 2),
            ("name\temail\rDoe, Jo\tjo@x.org\r", 2),
            ("sep=|\nName|Email\nDoe, Jo|jo@x.org\n", 3),
            ("Name, of staff\n,\n\nName,Email\n  \n\"Doe, Jo\",jo@x.org,,\nName,Email\n", 6),
            ("\"Name\", \"E-\nmail\" \n \"Doe, Jo\", \"jo@x.org\" \n", 3),
        ] {
            assert_eq!(rows(file), [(line, "Doe, Jo|jo@x.org".to_owned())], "{file:?}");
        }
    }

    #[test]
    fn lines_are_counted_through_cells_that_span_them() {
        assert_eq!(
            rows("Name,Email\r\n\"a\r\n\r\nb\"\r\nc,d"),
            [(2, "a\n\nb|".to_owned()), (5, "c|d".to_owned())]
        );
    }

    #[test]
    fn a_bad_row_names_its_line_and_the_rest_is_read() {
        let file = b"Name,Email\nJ\xf6rn,j@x.org\nDoe, Jo,jo@x.org\nAda,\n\"Open,\nLost,\n";
        let found: Vec<_> = open(file, Charset::default()).unwrap().collect();
        assert!(
            matches!(
                found[..],
                [
                    Err(Error::Undecodable { line: 2, .. }),
                    Err(Error::TooManyCells { line: 3 }),
                    Ok(Row { line: 4, .. }),
                    Err(Error::UnclosedQuote { line: 5 })
                ]
            ),
            "{found:?}"
        );
        let first = open(file, "windows-1252".parse().unwrap()).unwrap().next().unwrap().unwrap();
        assert_eq!(first.cells[0], "Jörn");
    }

    #[test]
    fn no_row_vanishes_in_a_second_table_or_behind_a_stray_quote() {
        let read = |file: &str| {
            let is_known = |title: &str| ["name", "email", "phone"].contains(&&*column_key(title));
            let sheet = Sheet::open(file.as_bytes(), Charset::default(), is_known).unwrap();
            Vec::from_iter(sheet.map(|row| row.map(|row| row.line).map_err(|it| format!("{it:?}"))))
        };
        let second_table = [Ok(2), Err("SecondTable { line: 3 }".into())];
        assert_eq!(read("Name,Email\nAnn,a@x\nName,Email,Phone\nCy,c@x,555"), second_table);
        assert_eq!(read("Name,Email\nAnn,a@x\nName,Phone\nCy,555"), second_table);
        assert_eq!(read("Name,Email\nAnn,a@x\nname,e-mail,\n```\nCy,c@x"), [Ok(2), Ok(5)]);
        assert_eq!(
            read("Ann,a@x\nName,Email\nCy,c@x"),
            [Err("AboveHeader { line: 1, header: 2 }".into()), Ok(3)]
        );
        let heading = |line| Err(format!("Heading {{ line: {line} }}"));
        assert_eq!(
            read("Name,Email\nAnn,\n,\nGuests,\n2025\n\nName,Email\nCy\nDi"),
            [Ok(2), heading(4), heading(5), Ok(8), Ok(9)]
        );
        assert_eq!(
            read("Name,Email\nGuests\nas of May\nName,Phone\nCy,555"),
            [heading(2), heading(3), Err("SecondTable { line: 4 }".into())]
        );
        assert_eq!(read("Name,Email\n,a@x\nName,Email\nCy,c@x"), [Ok(2), Ok(4)]);
        assert_eq!(
            read("Name\nAnn\nName\nCy\n\nGuests\nName\nDi"),
            [Ok(2), Ok(4), heading(6), Ok(8)]
        );
        assert_eq!(read("Sent by a@x, in May\nName,Email\nCy,c@x"), [Ok(3)]);
        assert_eq!(read("Name,,Phone\nName,Email,Phone\nCy,c@x,555"), [Ok(3)]);
        assert_eq!(
            read("Name,Email\nAnn,\"big\nBob,ok\nCy,\"fine\"\nDi,\"a\n\"\"b\"\"\" "),
            [Err("StrayQuote { line: 2, last: 4 }".into()), Ok(5)]
        );
    }

    #[test]
    fn a_file_without_a_header_says_why() {
        let error = |file| open(file, Charset::default()).err().unwrap();
        assert!(matches!(error(b" \n"), Error::Empty));
        assert!(matches!(error(b"Ada,ada@x.org\n"), Error::NoHeader));
        assert!(matches!(error(b"Name,Stra\xdfe\n"), Error::Undecodable { line: 1, .. }));
    }
}
