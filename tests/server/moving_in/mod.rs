//! The files that other products export.

mod contacts;
mod users;

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use ebl::testing::Value;
use ebl_sheet::{Mapping, Sheet};

pub(crate) fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/imports").join(name)
}

fn file(name: &str) -> Vec<u8> {
    std::fs::read(path(name)).unwrap()
}

/// What the file must give.
fn expected(name: &str) -> Value {
    serde_json::from_slice::<Value>(&file("expected.json")).unwrap()[name]["expect"].take()
}

/// Whether `found` has all that `wanted` has. A text stands for an entry with that value.
fn has(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(_), Value::String(_)) => found["value"] == *wanted,
        (_, Value::Object(members)) => members.iter().all(|(name, value)| has(&found[name], value)),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len()
                && wanted.iter().all(|one| found.iter().any(|it| has(it, one)))
        }
        _ => found == wanted,
    }
}

/// The file as it is, and as people and spreadsheets save it again. Each has its query.
fn saved_again(name: &str) -> Vec<(&'static str, &'static str, Vec<u8>)> {
    let (bytes, is_old) = (file(name), name == "outlook-de.csv");
    let charset = if is_old { "windows-1252" } else { "utf-8" }.parse().unwrap();
    let mut all =
        vec![("as it is", if is_old { "?charset=windows-1252" } else { "" }, bytes.clone())];
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    if !name.ends_with(".csv") {
        let text = String::from_utf8(bytes).unwrap().replace("\r\n", "\n");
        all.push(("by Notepad", "", format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")).into()));
        all.push(("as UTF-16", "", utf16(&text)));
        return all;
    }
    let every_row = Mapping::new(&["#1=".into()], false).unwrap();
    let rows = Sheet::open(&*bytes, charset, |_| false, &every_row).unwrap();
    let rows = Vec::from_iter(rows.map(|row| row.unwrap().cells));
    let line = |row: &Vec<String>, separator| {
        Vec::from_iter(row.iter().map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))))
            .join(separator)
            + "\r\n"
    };
    let text = |separator| String::from_iter(rows.iter().map(|row| line(row, separator)));
    let (header, body) = text(",")
        .split_once("\r\n")
        .map(|(header, body)| (header.to_uppercase(), body.to_owned()))
        .unwrap();
    all.extend([
        ("with semicolons", "", format!("\u{feff}{}", text(";")).into()),
        ("as Unicode text", "", utf16(&text("\t"))),
        (
            "with a title, capitals and empty rows",
            "",
            format!("Export of March\n\n{header}\n,,\n{body}\n,,\n").into(),
        ),
        ("as a workbook", "", workbook(&rows)),
    ]);
    all
}

fn workbook(rows: &[Vec<String>]) -> Vec<u8> {
    const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let cell = |text: &String| {
        format!(
            r#"<c t="inlineStr"><is><t>{}</t></is></c>"#,
            text.replace('&', "&amp;").replace('<', "&lt;")
        )
    };
    let rows = String::from_iter(
        rows.iter().map(|row| format!("<row>{}</row>", String::from_iter(row.iter().map(cell)))),
    );
    let relation = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="r1" Type="{RELATIONS}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/workbook.xml",
            format!(
                r#"<workbook xmlns:r="{RELATIONS}"><sheets><sheet name="A" sheetId="1" r:id="r1"/></sheets></workbook>"#
            ),
        ),
        (
            "xl/worksheets/sheet1.xml",
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
