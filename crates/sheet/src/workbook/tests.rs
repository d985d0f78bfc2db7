use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::{Charset, Error, Mapping, Upload};

const STYLES: &str = r#"<numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts>
    <cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="164"/></cellXfs>"#;

fn workbook(sheets: &[&str], strings: &str, styles: &str) -> Vec<u8> {
    let each = |line: &dyn Fn(usize) -> String| String::from_iter((0..sheets.len()).map(line));
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let listed = each(&|n| format!(r#"<sheet name="S{n}" sheetId="{n}" r:id="r{n}"/>"#));
    let related = each(&|n| {
        format!(r#"<Relationship Id="r{n}" Type="{kind}/worksheet" Target="worksheets/s{n}.xml"/>"#)
    });
    let root =
        format!(r#"<Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>"#);
    let mut parts = vec![
        ("_rels/.rels".to_owned(), format!("<Relationships>{root}</Relationships>")),
        (
            "xl/workbook.xml".into(),
            format!(r#"<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>"#),
        ),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{related}</Relationships>")),
        ("xl/sharedStrings.xml".into(), format!("<sst>{strings}</sst>")),
        ("xl/styles.xml".into(), format!("<styleSheet>{styles}</styleSheet>")),
    ];
    for (n, rows) in sheets.iter().enumerate() {
        parts.push((
            format!("xl/worksheets/s{n}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ));
    }
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        zip.start_file(name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn rows(file: &[u8]) -> Result<Vec<String>, Error> {
    let shown = |row: Result<crate::Row, Error>| match row {
        Ok(row) => Ok(format!("{}: {:.80}", row.line, row.cells.join("|"))),
        Err(error) if error.line().is_some() => Ok(error.to_string()),
        Err(error) => Err(error),
    };
    let upload = Upload::open(file, Charset::default())?;
    upload.read_table(
        |title| title == "Name",
        Mapping::NONE,
        drop,
        |sheet| sheet.map(shown).collect(),
    )?
}

const HEADER: &str = r#"<row r="3"><c r="A3" t="s"><v>0</v></c><c r="E3" t="inlineStr"><is><t>Id</t></is></c></row>"#;
const STRINGS: &str =
    r#"<si><t>Name</t></si><si><r><t xml:space="preserve">Ada </t></r><r><t>King </t></r></si>"#;

#[test]
fn cells_read_as_a_spreadsheet_shows_them_and_a_further_sheet_is_told_of() {
    let first = format!(
        r#"<row r="1"><c r="A1" t="str"><v>Members</v></c></row>{HEADER}
        <row r="5"><c r="A5" t="s"><v>1</v></c><c r="B5" s="1"><v>29699</v></c><c r="C5" s="2"><v>1067</v></c>
        <c r="D5" t="b"><v>1</v></c><c r="E5"><v>1001</v></c></row>
        <row r="6"><c r="A6" s="1"/></row><row r="7"><c r="B7"><v>1.5</v></c><c r="E7"><v>1.08234E+20</v></c></row>"#
    );
    let found = rows(&workbook(&["", &first, HEADER], STRINGS, STYLES)).unwrap();
    assert_eq!(found[..2], ["5: Ada King|1981-04-23|01067|TRUE|1001", "7: |1.5|||1.08234E+20"]);
    assert!(found.len() == 3 && found[2].contains("`S2`"), "{found:?}");
}

#[test]
fn a_small_file_buys_no_large_work() {
    let long = "x".repeat(400_000);
    let font = format!(
        r#"<fonts><font><name val="{long}"/></font></fonts><cellXfs>{}</cellXfs>"#,
        "<xf/>".repeat(1000)
    );
    let repeats = HEADER.to_owned() + &r#"<row><c t="s"><v>1</v></c></row>"#.repeat(400);
    for (file, limit) in [
        (workbook(&[HEADER], STRINGS, &font), "texts and styles"),
        (
            workbook(
                &[HEADER],
                &format!("<si>{}</si>", format!("<r><t>{long}</t></r>").repeat(2)),
                "",
            ),
            "a cell of",
        ),
        (
            workbook(&[&repeats], &format!("<si><t>Name</t></si><si><t>{long}</t></si>"), ""),
            "MiB of text",
        ),
        ([&b"PK\x03\x04"[..], &vec![0; 17 << 20]].concat(), "has over 16 MiB"),
    ] {
        let refusal = rows(&file).unwrap_err().to_string();
        assert!(refusal.contains(limit), "{refusal}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_read_and_never_a_panic() {
    let file = workbook(&[HEADER], STRINGS, STYLES);
    assert!(rows(&file).unwrap().is_empty());
    for end in (4..file.len()).step_by(37) {
        assert!(matches!(rows(&file[..end]), Err(Error::BrokenWorkbook(_))), "{end}");
    }
    for cell in [r#"<c t="s"><v>9</v></c>"#, r#"<c r="ZZZZZZZ9"><v>1</v></c>"#, r#"<c><v>1</c>"#] {
        assert!(
            rows(&workbook(&[&format!("{HEADER}<row>{cell}</row>")], STRINGS, "")).is_err(),
            "{cell}"
        );
    }
}

#[test]
fn a_number_has_what_its_format_adds() {
    for (number, format, wanted) in [
        ("1711234567", r"0000\ 0000000", "0171 1234567"),
        ("351123456", r#""0"0"#, "0351123456"),
        ("4930123456", "+0", "+4930123456"),
        ("42", r#""E"00000"#, "E00042"),
        ("1001", "#,##0.00", "1001"),
        ("1.5", "000", "1.5"),
    ] {
        assert_eq!(super::shown(number.into(), format), wanted);
    }
}
