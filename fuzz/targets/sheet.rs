//! Tables: as they come, and as the rows of a workbook, whose archive no fuzzer would find by chance.
#![no_main]

use std::io::{Cursor, Write};

use ebl_sheet::{Charset, Error, Mapping, Sheet, Upload};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const RELATION: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

fn workbook(rows: &[u8]) -> Vec<u8> {
    let link = |kind: &str, target: &str| {
        let link = format!(r#"<Relationship Id="r" Type="{RELATION}/{kind}" Target="{target}"/>"#);
        format!("<Relationships>{link}</Relationships>").into_bytes()
    };
    let sheets = r#"<sheets><sheet name="S" sheetId="1" r:id="r"/></sheets>"#;
    let header =
        br#"<worksheet><sheetData><row r="1"><c t="inlineStr"><is><t>Name</t></is></c></row>"#;
    let parts = [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        (
            "xl/workbook.xml",
            format!(r#"<workbook xmlns:r="{RELATION}">{sheets}</workbook>"#).into(),
        ),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/s.xml")),
        ("xl/worksheets/s.xml", [header, rows, b"</sheetData></worksheet>"].concat()),
    ];
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in parts {
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        zip.start_file(name, stored).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Each row is as wide as the header, and comes after the one before it.
fn check_rows(sheet: Sheet) {
    let (width, mut last_line) = (sheet.header().cells.len(), 0);
    for row in sheet.take_while(|row| row.as_ref().err().is_none_or(|it| it.line().is_some())) {
        let Ok(row) = row else { continue };
        assert!(row.cells.len() == width && row.line > last_line, "line {}", row.line);
        last_line = row.line;
    }
}

fn read(file: &[u8]) -> Result<(), Error> {
    let is_known = |title: &str| title.to_lowercase().contains("name");
    Upload::open(file, Charset::default())?.read_table(is_known, Mapping::NONE, drop, check_rows)
}

libfuzzer_sys::fuzz_target!(init: read(&workbook(b"")).unwrap(), |bytes: &[u8]| {
    let _ = (read(bytes), read(&workbook(bytes)));
});
