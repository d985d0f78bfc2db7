//! A file of which only the start has been read, to tell its format.

use std::io::{Chain, Cursor, Read};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::binary::binary_format;
use crate::{Charset, Error, Mapping, Sheet, workbook};

const HEAD_BYTES: u64 = 64 << 10;
const ZIP: &[u8] = b"PK\x03\x04";

/// A file that somebody has sent: text, or a workbook.
pub struct Upload<R> {
    /// `None` for a workbook.
    head: Option<String>,
    charset: Charset,
    file: Chain<Cursor<Vec<u8>>, R>,
}

impl<R: Read> Upload<R> {
    /// Reads the start of `file`. A byte order mark overrules `declared`.
    pub fn open(mut file: R, declared: Charset) -> Result<Self, Error> {
        let mut start = Vec::new();
        file.by_ref().take(HEAD_BYTES).read_to_end(&mut start)?;
        if let Some(name) = binary_format(&start) {
            return Err(Error::Binary(name));
        }
        let (text, encoding, _) = declared.0.decode(&start);
        let head = (!start.starts_with(ZIP)).then(|| text.into_owned());
        Ok(Self { head, charset: Charset(encoding), file: Cursor::new(start).chain(file) })
    }

    /// How it starts, if it is text.
    pub fn head(&self) -> Option<&str> {
        self.head.as_deref()
    }

    /// The whole of it, with its encoding.
    pub fn into_text(self) -> (impl Read, Charset) {
        (self.file, self.charset)
    }

    /// The whole of it as UTF-8, for a format that has no lines. What claims to be that is not checked.
    pub fn into_utf8(self) -> impl Read {
        let other = Some(self.charset.0).filter(|encoding| *encoding != UTF_8);
        DecodeReaderBytesBuilder::new()
            .encoding(other)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self.file)
    }

    /// Has `read` go through it as a table: CSV, or the first sheet of a workbook. `hold` is told
    /// the memory that a workbook is about to take, and the file is then read once more at its end.
    pub fn read_table<T>(
        self,
        is_known: fn(&str) -> bool,
        mapping: &Mapping,
        hold: impl FnOnce(usize),
        read: impl FnOnce(Sheet) -> T,
    ) -> Result<T, Error> {
        match self.head {
            Some(_) => Sheet::open(self.file, self.charset, is_known, mapping).map(read),
            None => workbook::read(self.file, hold, |rows| {
                Sheet::of_rows(rows, is_known, mapping).map(read)
            })?,
        }
    }
}
