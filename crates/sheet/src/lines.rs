//! The numbered lines of a file, whatever ends them, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::Charset;

/// One line, without its line end and not yet decoded.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line {
    /// Counted from 1, as an editor shows it.
    pub number: u64,
    /// In [`Lines::charset`]. A line past the limit is cut to one byte more than the limit.
    pub bytes: Vec<u8>,
}

/// Splits a file at LF, CRLF or CR. Lines stay bytes, as a format may give one a charset of its own.
pub struct Lines<R> {
    source: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    charset: Charset,
    transcoded: bool,
    limit: usize,
    number: u64,
    /// Carriage returns that were read ahead, each of which ends an empty line.
    empty_lines: usize,
}

impl<R: Read> Lines<R> {
    /// Starts on `file`, which is in `charset`. A byte order mark is no part of the first line.
    pub fn new(file: R, charset: Charset, limit: usize) -> Self {
        // Only UTF-16 cannot be split on the bytes of CR and LF.
        let transcoded = [UTF_16LE, UTF_16BE].contains(&charset.0);
        let source = DecodeReaderBytesBuilder::new()
            .encoding(transcoded.then_some(charset.0))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file);
        let charset = if transcoded { Charset::default() } else { charset };
        Self {
            source: BufReader::new(source),
            charset,
            transcoded,
            limit,
            number: 0,
            empty_lines: 0,
        }
    }

    /// The encoding of the lines.
    pub fn charset(&self) -> Charset {
        self.charset
    }

    /// Whether the file is UTF-16, so that its lines were turned into UTF-8.
    pub fn is_transcoded(&self) -> bool {
        self.transcoded
    }

    fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        if self.empty_lines > 0 {
            self.empty_lines -= 1;
            return Ok(Some(line));
        }
        loop {
            let buffer = self.source.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!line.is_empty()).then_some(line));
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let length = end.unwrap_or(buffer.len());
            let room = (self.limit + 1).saturating_sub(line.len());
            line.extend_from_slice(&buffer[..length.min(room)]);
            self.source.consume(length);
            if end.is_some() {
                self.skip_line_end()?;
                return Ok(Some(line));
            }
        }
    }

    /// CR CR LF is one line end: it is what CRLF becomes when a file is converted twice.
    fn skip_line_end(&mut self) -> io::Result<()> {
        let mut returns = 0;
        while self.skip(b'\r')? {
            returns += 1;
        }
        if !self.skip(b'\n')? {
            self.empty_lines = returns - 1;
        }
        Ok(())
    }

    fn skip(&mut self, byte: u8) -> io::Result<bool> {
        let found = self.source.fill_buf()?.first() == Some(&byte);
        self.source.consume(found.into());
        Ok(found)
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        let bytes = self.read().transpose()?;
        self.number += 1;
        Some(bytes.map(|bytes| Line { number: self.number, bytes }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(file: &[u8], limit: usize) -> Vec<String> {
        let lines = Lines::new(file, Charset::default(), limit);
        lines.map(|line| String::from_utf8(line.unwrap().bytes).unwrap()).collect()
    }

    #[test]
    fn every_kind_of_line_end_ends_one_line() {
        assert_eq!(
            lines(b"a\nb\r\nc\rd\r\r\ne\r\rf\n\ng", 9),
            ["a", "b", "c", "d", "e", "", "f", "", "g"]
        );
    }

    #[test]
    fn a_long_line_is_cut_just_past_the_limit() {
        assert_eq!(lines(b"abcdefgh\nij", 3), ["abcd", "ij"]);
    }

    #[test]
    fn a_byte_order_mark_declares_the_encoding() {
        let utf16: Vec<u8> =
            "\u{feff}Zoë\r\n安".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(lines(&utf16, 9), ["Zoë", "安"]);
        assert_eq!(lines("\u{feff}Zoë".as_bytes(), 9), ["Zoë"]);
    }
}
