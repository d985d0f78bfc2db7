//! Finds a table's header, then streams its rows.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::io::Read;

use crate::csv::{self, declared_separator};
use crate::row::{MAX_ROW, Row};
use crate::{Charset, Error, Line, Lines, Mapping};

/// The header is looked for in this many lines, and this many bytes, from the top.
const TOP: (usize, usize) = (100, 1 << 20);
/// A heading has this many lines at most.
const MAX_HEADING_LINES: usize = 3;

type Rows<'a> = Box<dyn Iterator<Item = Result<Row, Error>> + 'a>;

/// A table, as an iterator over the rows below its header that are not empty.
///
/// After an error that has a [line](Error::line), the next row follows. After any other, stop.
pub struct Sheet<'a> {
    header: Row,
    keys: Vec<String>,
    /// What is to be told next.
    ready: VecDeque<Result<Row, Error>>,
    /// The last rows, for as long as a header may follow and show them to be its heading.
    undecided: VecDeque<Row>,
    finder: HeaderFinder<'a>,
    /// `None` once another table has begun.
    rows: Option<Rows<'a>>,
}

impl<'a> Sheet<'a> {
    /// Reads CSV up to its header: the row near the top with the most titles that `is_known` accepts
    /// or `mapping` names.
    pub fn open(
        file: impl Read + 'a,
        charset: Charset,
        is_known: fn(&str) -> bool,
        mapping: &'a Mapping,
    ) -> Result<Self, Error> {
        let mut lines = Lines::new(file, charset, MAX_ROW);
        let (charset, finder) = (lines.charset(), HeaderFinder { is_known, mapping });
        let mut top = read_top(&mut lines)?;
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
        let rows = |separator| {
            Vec::from_iter(
                csv::Rows::new(searched.iter().cloned().map(Ok), charset, separator).flatten(),
            )
        };
        let scores = separators.iter().filter_map(|&it| Some((finder.best(&rows(it))?.0, it)));
        let Some((_, separator)) = scores.min_by_key(|(score, _)| *score) else {
            return Err(match searched.iter().find(|line| charset.decode(&line.bytes).is_none()) {
                Some(line) => Error::Undecodable { line: line.number, charset },
                None => mapping.no_header(),
            });
        };
        let mut sheet = Self::with_header_in(&rows(separator), finder)?;
        top.retain(|line| line.number >= sheet.header.line);
        let rows = csv::Rows::new(top.into_iter().map(Ok).chain(lines), charset, separator);
        sheet.rows = Some(Box::new(rows.skip(mapping.has_header().into())));
        Ok(sheet)
    }

    /// [`open`](Self::open) for rows that are cells already.
    pub(crate) fn of_rows(
        mut rows: impl Iterator<Item = Result<Row, Error>> + 'a,
        is_known: fn(&str) -> bool,
        mapping: &'a Mapping,
    ) -> Result<Self, Error> {
        let (mut top, mut size, mut fault) = (Vec::new(), 0, None);
        while top.len() < TOP.0 && size < TOP.1 && fault.is_none() {
            match rows.next() {
                Some(Ok(row)) => {
                    size += row.cells.iter().map(|cell| cell.len() + 1).sum::<usize>();
                    top.push(row);
                }
                Some(Err(error)) if error.line().is_none() => return Err(error),
                Some(Err(error)) => fault = Some(Err(error)),
                None => break,
            }
        }
        if top.is_empty() {
            return Err(Error::Empty);
        }
        let mut sheet = Self::with_header_in(&top, HeaderFinder { is_known, mapping })?;
        top.retain(|row| row.line >= sheet.header.line);
        let top = top.into_iter().skip(mapping.has_header().into()).map(Ok);
        sheet.rows = Some(Box::new(top.chain(fault).chain(rows)));
        Ok(sheet)
    }

    /// One that has no rows yet.
    fn with_header_in(top: &[Row], finder: HeaderFinder<'a>) -> Result<Self, Error> {
        let header = finder.header(top).ok_or_else(|| finder.mapping.no_header())?;
        finder.mapping.check(&header.cells)?;
        let above = top.iter().take_while(|row| row.line < header.line).find(|row| row.is_record());
        let above =
            above.map(|row| Err(Error::AboveHeader { line: row.line, header: header.line }));
        let (keys, ready) = (header.keys(), VecDeque::from_iter(above));
        Ok(Self { header, keys, ready, undecided: VecDeque::new(), finder, rows: None })
    }

    /// The titles of the columns.
    pub fn header(&self) -> &Row {
        &self.header
    }

    fn take_in(&mut self, mut row: Row) {
        let (width, is_header) = (self.header.cells.len(), self.finder.is_header(&row));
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
        if self.undecided.len() == MAX_HEADING_LINES {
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

impl Iterator for Sheet<'_> {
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

#[derive(Clone, Copy)]
struct HeaderFinder<'a> {
    is_known: fn(&str) -> bool,
    mapping: &'a Mapping,
}

/// The least is the best: by its known titles, then its line, then its width.
type Score = (Reverse<usize>, u64, Reverse<usize>);

impl HeaderFinder<'_> {
    fn is_title(&self, cell: &str) -> bool {
        self.mapping.has_header() && (self.mapping.names(cell) || (self.is_known)(cell))
    }

    fn is_header(&self, row: &Row) -> bool {
        row.is_header(|cell| self.is_title(cell))
    }

    /// A row without known titles counts only if the mapping numbers columns that it has.
    fn best<'r>(&self, rows: &'r [Row]) -> Option<(Score, &'r Row)> {
        let scored = rows.iter().filter_map(|row| {
            let known = row.cells.iter().filter(|cell| self.is_title(cell)).count();
            let is_wide_enough = self.mapping.width().is_some_and(|width| row.cells.len() >= width);
            let width = if known == 0 { row.cells.len() } else { 0 };
            (known > 0 || is_wide_enough)
                .then_some(((Reverse(known), row.line, Reverse(width)), row))
        });
        scored.min_by_key(|(score, _)| *score)
    }

    fn header(&self, top: &[Row]) -> Option<Row> {
        let (_, best) = self.best(top)?;
        if !self.mapping.has_header() {
            let width = top.iter().map(|row| row.cells.len()).max()?;
            return Some(Row { cells: vec![String::new(); width], ..top.first()?.clone() });
        }
        // A header further up that has rows of its own is the first table's, and no title.
        let above = Vec::from_iter(top.iter().take_while(|row| row.line < best.line));
        Some(
            above
                .into_iter()
                .rev()
                .skip(1)
                .rfind(|row| self.is_header(row))
                .unwrap_or(best)
                .clone(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::column_key;

    fn open(file: &[u8], charset: Charset) -> Result<Sheet<'_>, Error> {
        Sheet::open(
            file,
            charset,
            |title| matches!(column_key(title).as_str(), "name" | "email"),
            Mapping::NONE,
        )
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
            let sheet =
                Sheet::open(file.as_bytes(), Charset::default(), is_known, Mapping::NONE).unwrap();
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

    #[test]
    fn a_mapping_finds_a_header_that_nothing_else_knows_or_does_without_one() {
        let read = |file: &str, entry: &str, has_header| {
            let mapping = Mapping::new(&[entry.into()], has_header)?;
            let sheet = Sheet::open(file.as_bytes(), Charset::default(), |_| false, &mapping)?;
            sheet.map(|row| Ok(row?.cells.join("|"))).collect::<Result<Vec<_>, Error>>()
        };
        assert_eq!(read("Members\nWho;Where\nAda;York", "who=name", true).unwrap(), ["Ada|York"]);
        assert_eq!(read("Members\nWho;Where\nAda;York", "#2=city", true).unwrap(), ["Ada|York"]);
        assert_eq!(
            read("Ada;York\nBo;Hull;x", "#1=name", false).unwrap(),
            ["Ada|York|", "Bo|Hull|x"]
        );
        assert!(matches!(read("Ada;York", "Who=name", false), Err(Error::BadMapping(_))));
    }
}
