//! Measures a workbook before `calamine` opens it, as that holds all but the cells in memory and
//! has no limits. It is given only the parts that were measured.

use std::io::{BufReader, Cursor, Read};

use quick_xml::events::Event;
use zip::result::ZipError;
use zip::{ZipArchive, ZipWriter};

use crate::Error;

const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_UNPACKED_BYTES: u64 = 128 << 20;
const MAX_MEMORY: usize = 48 << 20;
const MAX_PARTS: usize = 1000;
/// For a cell, a shared text, and any other tag or text. A spreadsheet's cell has 32,767 characters.
const MAX_ITEM_BYTES: u64 = 512 << 10;

pub(super) struct Package {
    /// A ZIP file.
    pub(super) bytes: Vec<u8>,
    /// About what it takes once it is open.
    pub(super) memory: usize,
}

impl From<ZipError> for Error {
    fn from(error: ZipError) -> Self {
        Self::BrokenWorkbook(error.to_string())
    }
}

fn too_large(limit: impl std::fmt::Display, bytes: u64) -> Error {
    Error::WorkbookTooLarge(format!("{limit} over {} MiB", bytes.div_ceil(1 << 20)))
}

impl Package {
    pub(super) fn read(file: impl Read) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        if file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_FILE_BYTES {
            return Err(too_large("has", MAX_FILE_BYTES as u64));
        }
        let (mut zip, mut copy) =
            (ZipArchive::new(Cursor::new(bytes))?, ZipWriter::new(Cursor::new(Vec::new())));
        if zip.len() > MAX_PARTS {
            return Err(Error::WorkbookTooLarge(format!("has over {MAX_PARTS} parts")));
        }
        let mut meter = Meter::default();
        for index in 0..zip.len() {
            let part = zip.by_index(index)?;
            let name = part.name()?.to_lowercase();
            // A sheet's own relationships are its links and pictures.
            if name.ends_with(".xml") || (name.ends_with(".rels") && !name.contains("worksheets")) {
                // Parts can overlap in the file.
                meter.memory = meter
                    .memory
                    .saturating_add(part.compressed_size().try_into().unwrap_or(usize::MAX));
                meter.measure(part)?;
                copy.raw_copy_file(zip.by_index_raw(index)?)?;
            }
        }
        Ok(Self { bytes: copy.finish()?.into_inner(), memory: meter.memory })
    }
}

#[derive(Default)]
struct Meter {
    unpacked: u64,
    memory: usize,
}

impl Meter {
    fn measure(&mut self, part: impl Read) -> Result<(), Error> {
        let mut xml = quick_xml::Reader::from_reader(BufReader::new(part).take(MAX_ITEM_BYTES));
        let (mut buffer, mut depth, mut longest_style) = (Vec::new(), 0_usize, 0);
        // The depth of the cell or the shared text that is open, and whether it stays in memory.
        let mut item = None;
        loop {
            buffer.clear();
            let before = xml.get_ref().limit();
            let event = xml.read_event_into(&mut buffer);
            let length = (before - xml.get_ref().limit()) as usize;
            if xml.get_ref().limit() == 0 {
                return Err(Error::WorkbookTooLarge(format!(
                    "has a cell of over {} KiB",
                    MAX_ITEM_BYTES >> 10
                )));
            }
            let event = event.map_err(|error| Error::BrokenWorkbook(error.to_string()))?;
            if let Event::Start(tag) | Event::Empty(tag) = &event {
                self.memory += match tag.local_name().as_ref() {
                    "c" | "si" if item.is_none() => {
                        item = Some((depth, tag.local_name().as_ref() == "si"));
                        if item == Some((depth, true)) { 48 } else { 0 }
                    }
                    "row" | "v" | "f" | "is" | "t" | "r" | "hyperlink" => 0,
                    // Each gets a copy of a font and of a number format.
                    "xf" => 512 + 2 * longest_style,
                    name => {
                        if matches!(name, "name" | "numFmt" | "family" | "scheme") {
                            longest_style = longest_style.max(length);
                        }
                        128 + length
                    }
                };
            }
            match event {
                Event::Start(_) => depth += 1,
                Event::End(_) => depth = depth.saturating_sub(1),
                Event::Eof => return self.check(),
                Event::Empty(_) => {}
                _ if item.is_none_or(|(_, is_kept)| is_kept) => self.memory += length,
                _ => {}
            }
            self.unpacked += length as u64;
            // The reader keeps the name of each tag that is open.
            self.memory += if depth > 64 { 16 * length } else { 0 };
            self.check()?;
            item.take_if(|(level, _)| depth <= *level);
            if item.is_none() {
                xml.get_mut().set_limit(MAX_ITEM_BYTES);
            }
        }
    }

    fn check(&self) -> Result<(), Error> {
        if self.unpacked > MAX_UNPACKED_BYTES {
            return Err(too_large("unpacks to", MAX_UNPACKED_BYTES));
        }
        if self.memory > MAX_MEMORY {
            return Err(too_large("has texts and styles of", MAX_MEMORY as u64));
        }
        Ok(())
    }
}
