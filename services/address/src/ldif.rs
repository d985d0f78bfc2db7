//! LDIF (RFC 2849), as Thunderbird and directories export it. Each entry is read as a table of one
//! row, whose titles are its attributes.

use std::collections::HashSet;
use std::io::{self, Read};

use data_encoding::BASE64;
use ebl_api::columns::MappedColumn;
use ebl_sheet::{Charset, Line, Lines, MAX_ROW, Mapping};

use crate::csv::Table;
use crate::date::DateOrder;
use crate::reading::Reading;

/// In an entry, and different ones in a file.
const MAX_ATTRIBUTES: usize = 1000;

pub(crate) struct Entries<'a, R, F> {
    lines: Lines<R>,
    mapping: &'a Mapping,
    dates: Option<DateOrder>,
    before_parsing: F,
    /// Those of the entries so far, each once.
    pub(crate) columns: Vec<MappedColumn>,
    seen: HashSet<String>,
}

impl<'a, R: Read, F: Fn(usize)> Entries<'a, R, F> {
    /// `before_parsing` is told the size of each entry that has arrived.
    pub(crate) fn new(
        file: R,
        charset: Charset,
        mapping: &'a Mapping,
        dates: Option<DateOrder>,
        before_parsing: F,
    ) -> Self {
        let (lines, columns, seen) =
            (Lines::new(file, charset, MAX_ROW), Vec::new(), HashSet::new());
        Self { lines, mapping, dates, before_parsing, columns, seen }
    }

    /// The unfolded lines up to the next empty one, without comments.
    fn unfold(&mut self) -> io::Result<Option<Result<Vec<Line>, Reading>>> {
        let (mut entry, mut size, mut is_comment) = (Vec::<Line>::new(), 0, false);
        while let Some(line) = self.lines.next().transpose()? {
            let is_header =
                entry.is_empty() && line.bytes.to_ascii_lowercase().starts_with(b"version:");
            if line.bytes.trim_ascii().is_empty() {
                if entry.is_empty() { continue } else { break }
            }
            let folded = line.bytes.strip_prefix(b" ");
            is_comment =
                if folded.is_some() { is_comment } else { is_header || line.bytes[0] == b'#' };
            size += if is_comment { 0 } else { line.bytes.len() };
            let is_full = size > MAX_ROW || entry.len() > MAX_ATTRIBUTES;
            match (entry.last_mut(), folded) {
                _ if is_comment => {}
                (Some(_), _) if is_full => {}
                (Some(open), Some(rest)) => open.bytes.extend(rest),
                _ => entry.push(line),
            }
        }
        let Some(first) = entry.first() else { return Ok(None) };
        if size > MAX_ROW || entry.len() > MAX_ATTRIBUTES {
            let limit = format!("{} MiB or {MAX_ATTRIBUTES} attributes", MAX_ROW >> 20);
            return Ok(Some(Err(Reading::refused(
                first.number,
                format!("the entry has more than {limit}, and was left out"),
            ))));
        }
        (self.before_parsing)(size);
        Ok(Some(Ok(entry)))
    }

    fn read(&mut self, entry: &[Line]) -> Reading {
        let (line, charset) = (entry[0].number, self.lines.charset());
        let (mut titles, mut cells, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for Line { number, bytes, .. } in entry {
            let Some(text) = charset.decode(bytes) else {
                let fault = ebl_sheet::Error::Undecodable { line: *number, charset };
                return Reading::refused(*number, format!("the entry was left out: {fault}"));
            };
            match attribute(&text) {
                Ok((_, value)) if value.is_empty() => {}
                Ok((name, value)) => {
                    if let Some(kind) = other_kind(name, &value) {
                        return Reading::refused(
                            line,
                            format!("the entry is {kind}, and was left out"),
                        );
                    }
                    titles.push(name.to_owned());
                    cells.push(value);
                }
                Err(fault) => faults.push((*number, fault)),
            }
        }
        let mut table = Table::new(line, titles, self.mapping, self.dates);
        let mapped = Vec::from_iter(table.mapped());
        table.pass_over(|title| self.seen.contains(title));
        for column in mapped {
            if self.seen.len() < MAX_ATTRIBUTES && self.seen.insert(column.title.clone()) {
                self.columns.push(column);
            }
        }
        let mut reading = table.read(line, &cells);
        faults.into_iter().for_each(|(line, fault)| reading.report(line, fault));
        reading
    }
}

impl<R: Read, F: Fn(usize)> Iterator for Entries<'_, R, F> {
    type Item = io::Result<Reading>;

    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.unfold().transpose()?;
        Some(entry.map(|entry| entry.map_or_else(|refusal| refusal, |lines| self.read(&lines))))
    }
}

fn attribute(line: &str) -> Result<(&str, String), String> {
    let (name, value) =
        line.split_once(':').ok_or("this line is no attribute, and was left out")?;
    let left_out = |why| format!("the value of `{name:.80}` {why}, and was left out");
    let value = match value.split_at_checked(1) {
        Some((":", encoded)) => {
            let bytes =
                BASE64.decode(encoded.trim().as_bytes()).map_err(|_| left_out("is not Base64"))?;
            String::from_utf8(bytes).map_err(|_| left_out("is no text"))?
        }
        Some(("<", _)) => return Err(left_out("lies in another file")),
        _ => value.into(),
    };
    Ok((name.trim(), value.trim().into()))
}

/// What an entry with this attribute is, if it is no contact.
fn other_kind(name: &str, value: &str) -> Option<&'static str> {
    match (&*name.to_ascii_lowercase(), &*format!("{value:.40}").to_ascii_lowercase()) {
        ("objectclass", "groupofnames" | "groupofuniquenames" | "group" | "posixgroup") => {
            Some("a mailing list or a group")
        }
        ("objectclass", "organizationalunit" | "dcobject") => Some("a part of a directory"),
        ("changetype", "modify" | "delete" | "modrdn" | "moddn") => Some("a change of a directory"),
        _ => None,
    }
}
