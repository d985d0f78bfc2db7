//! Cuts a file into cards and cards into unfolded lines, in the memory of one card.
//!
//! A card ends at `END`, at the next `BEGIN` or with the file, so a broken one costs no other.
//! Every line that is not blank ends up in a card or in a refusal.

use std::io::{self, Read};

use bytesize::ByteSize;
use ebl_sheet::{Charset, Line, Lines};

use crate::reading::Reading;
use crate::vcard::{MAX_PROPERTIES, Property, is_name_byte};

/// How far into a line its transfer encoding is looked for.
const HEAD: usize = 1024;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A card before its bytes are decoded.
pub(super) struct RawCard {
    pub(super) line: u64,
    pub(super) lines: Vec<RawLine>,
    pub(super) has_end: bool,
}

pub(super) struct RawLine {
    pub(super) number: u64,
    pub(super) bytes: Vec<u8>,
}

pub(super) struct Splitter<R> {
    lines: Lines<R>,
    /// The line of a `BEGIN` that ended the card before it.
    begun: Option<u64>,
    /// That card's first line, if it took that to see the `BEGIN`.
    first: Option<RawLine>,
    max_bytes: usize,
}

enum Boundary {
    Begin,
    End,
    /// Two files were joined, and the first had no final line end.
    EndAndBegin,
}

impl Boundary {
    fn of(line: &[u8]) -> Option<Self> {
        if line.len() > 64 {
            return None;
        }
        let letters: Vec<u8> = line
            .iter()
            .filter(|byte| byte.is_ascii_graphic())
            .map(u8::to_ascii_uppercase)
            .collect();
        match &letters[..] {
            b"BEGIN:VCARD" => Some(Self::Begin),
            b"END:VCARD" => Some(Self::End),
            b"END:VCARDBEGIN:VCARD" => Some(Self::EndAndBegin),
            _ => None,
        }
    }
}

/// Where the value of a line starts, if the line is a property at all.
pub(super) fn colon(line: &[u8]) -> Option<usize> {
    let path = line.iter().position(|&byte| !is_name_byte(byte) && byte != b'.')?;
    if path == 0 || line[path - 1] == b'.' || !matches!(line[path], b':' | b';') {
        return None;
    }
    let mut in_quotes = false;
    let unquoted = line.iter().position(|&byte| {
        in_quotes ^= byte == b'"';
        byte == b':' && !in_quotes
    });
    unquoted.or_else(|| line.iter().position(|&byte| byte == b':'))
}

pub(super) fn is_version(line: &[u8]) -> bool {
    line.get(.."VERSION:".len()).is_some_and(|name| name.eq_ignore_ascii_case(b"VERSION:"))
}

fn is_indented(line: &[u8]) -> bool {
    matches!(line.first(), Some(b' ' | b'\t'))
}

impl<R: Read> Splitter<R> {
    pub(super) fn new(file: R, charset: Charset, max_bytes: usize) -> Self {
        Self { lines: Lines::new(file, charset, max_bytes), begun: None, first: None, max_bytes }
    }

    pub(super) fn charset(&self) -> Charset {
        self.lines.charset()
    }

    pub(super) fn is_transcoded(&self) -> bool {
        self.lines.is_transcoded()
    }

    /// Reads up to the next `BEGIN`, and returns the first line before it that is not blank.
    fn skip_to_begin(&mut self) -> io::Result<Option<u64>> {
        let mut outside = None;
        while self.begun.is_none() {
            let Some(Line { number, bytes, .. }) = self.lines.next().transpose()? else { break };
            let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
            match Boundary::of(bytes) {
                Some(Boundary::Begin | Boundary::EndAndBegin) => self.begun = Some(number),
                None if bytes.iter().any(|&byte| byte > b' ') => outside = outside.or(Some(number)),
                _ => {}
            }
        }
        Ok(outside)
    }

    fn read_card(&mut self, line: u64) -> io::Result<Result<RawCard, Box<Reading>>> {
        let mut card = Unfolder { max_bytes: self.max_bytes, ..Unfolder::default() };
        let mut has_end = false;
        if let Some(RawLine { number, bytes }) = self.first.take() {
            card.push(number, bytes);
        }
        while let Some(Line { number, bytes, .. }) = self.lines.next().transpose()? {
            let boundary = if is_indented(&bytes) { None } else { Boundary::of(&bytes) };
            match boundary {
                None if is_version(&bytes) && card.take_trailing_begin() => {
                    (self.begun, self.first) = (Some(number - 1), Some(RawLine { number, bytes }));
                    break;
                }
                None => card.push(number, bytes),
                Some(Boundary::Begin) if card.awaits_agent() => card.open_agent(),
                Some(Boundary::End) if card.in_agent => card.close_agent(),
                Some(boundary) => {
                    has_end = !matches!(boundary, Boundary::Begin);
                    self.begun = (!matches!(boundary, Boundary::End)).then_some(number);
                    break;
                }
            }
        }
        Ok(match card.finish() {
            Some(lines) => Ok(RawCard { line, lines, has_end }),
            None => {
                let limit =
                    format!("{} or {MAX_PROPERTIES} properties", ByteSize(self.max_bytes as u64));
                Err(Reading::refused(
                    line,
                    format!("the card has more than {limit}; make it smaller"),
                )
                .into())
            }
        })
    }
}

impl<R: Read> Iterator for Splitter<R> {
    type Item = io::Result<Result<RawCard, Box<Reading>>>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.skip_to_begin() {
            Ok(None) => self.begun.take().map(|line| self.read_card(line)),
            Ok(Some(line)) => Some(Ok(Err(Reading::refused(
                line,
                "this text is in no card; a card starts with BEGIN:VCARD",
            )
            .into()))),
            Err(error) => Some(Err(error)),
        }
    }
}

#[derive(Default)]
struct Unfolder {
    lines: Vec<RawLine>,
    /// The line that a fold or a soft break may still continue.
    open: Option<RawLine>,
    /// Whether that line is quoted-printable, once enough of it has come to tell.
    is_quoted_printable: Option<bool>,
    after_soft_break: bool,
    /// Inside the card that 2.1 nests in `AGENT`, which becomes that property's text.
    in_agent: bool,
    size: usize,
    max_bytes: usize,
}

impl Unfolder {
    fn is_too_large(&self) -> bool {
        self.size > self.max_bytes || self.lines.len() > MAX_PROPERTIES
    }

    fn push(&mut self, number: u64, bytes: Vec<u8>) {
        self.size += bytes.len() + 2;
        if self.is_too_large() {
            self.open = None;
            return;
        }
        match &mut self.open {
            Some(open) if self.in_agent => open.bytes.extend([&bytes[..], b"\n"].concat()),
            Some(open) if self.after_soft_break => open.bytes.extend(&bytes),
            Some(open) if is_indented(&bytes) => open.bytes.extend(&bytes[1..]),
            _ if bytes.trim_ascii().is_empty() => {}
            _ => {
                self.close();
                self.is_quoted_printable = None;
                self.open = Some(RawLine { number, bytes: bytes.trim_ascii_start().to_vec() });
            }
        }
        self.after_soft_break = false;
        if let Some(open) = &mut self.open
            && !self.in_agent
            && bytes.trim_ascii_end().ends_with(b"=")
        {
            self.is_quoted_printable =
                self.is_quoted_printable.or_else(|| is_quoted_printable(&open.bytes));
            if self.is_quoted_printable.unwrap_or_else(|| is_within_label(&open.bytes)) {
                open.bytes.truncate(open.bytes.trim_ascii_end().len() - 1);
                self.after_soft_break = true;
            }
        }
    }

    /// A line that is no property belongs to the value before it, after a raw line break.
    fn close(&mut self) {
        match (self.open.take(), self.lines.last_mut()) {
            (Some(stray), Some(before)) if colon(&stray.bytes).is_none() => {
                before.bytes.push(b'\n');
                before.bytes.extend(stray.bytes);
            }
            (line, _) => self.lines.extend(line),
        }
    }

    /// Where a file without a last `END` or line end was joined to another, a value runs into `BEGIN`.
    fn take_trailing_begin(&mut self) -> bool {
        const BEGIN: &[u8; 11] = b"BEGIN:VCARD";
        let Some(open) = self.open.as_mut().filter(|_| !self.in_agent) else { return false };
        match open.bytes.trim_ascii_end().split_last_chunk::<11>() {
            Some((value, end)) if end.eq_ignore_ascii_case(BEGIN) => {
                open.bytes.truncate(value.strip_suffix(BYTE_ORDER_MARK).unwrap_or(value).len());
                true
            }
            _ => false,
        }
    }

    fn awaits_agent(&self) -> bool {
        self.open
            .as_ref()
            .is_some_and(|open| open.bytes.trim_ascii_end().eq_ignore_ascii_case(b"AGENT:"))
    }

    fn open_agent(&mut self) {
        self.in_agent = true;
        self.push(0, b"BEGIN:VCARD".to_vec());
    }

    fn close_agent(&mut self) {
        self.push(0, b"END:VCARD".to_vec());
        self.in_agent = false;
    }

    fn finish(mut self) -> Option<Vec<RawLine>> {
        self.close();
        (!self.is_too_large()).then_some(self.lines)
    }
}

/// `None` while the rest of the line may still decide it.
fn is_quoted_printable(line: &[u8]) -> Option<bool> {
    let start = &line[..line.len().min(HEAD)];
    let head = colon(start).map(|colon| String::from_utf8_lossy(&start[..colon]));
    // With a quote still open, that colon is inside a parameter that goes on after a fold.
    match head.filter(|head| head.matches('"').count().is_multiple_of(2)) {
        Some(head) => Some(Property::of_head(&head).has_param("ENCODING", "quoted-printable")),
        None => (line.len() >= HEAD).then_some(false),
    }
}

/// Samsung breaks a long label, which stands before the colon, as it would a value.
fn is_within_label(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    !line.contains(':') && line.contains("X-CUSTOM(") && line.contains("QUOTED-PRINTABLE,")
}
