//! Writes CSV rows that a spreadsheet shows as text and never runs.

/// Appends one row, with commas and CRLF.
///
/// A cell that a spreadsheet would take for a formula gets an apostrophe before it, which
/// [`Sheet`](crate::Sheet) takes off again.
///
/// ```
/// let mut file = String::new();
/// ebl_sheet::write_row(&mut file, ["Doe, Jo", "=1+1", ""]);
/// assert_eq!(file, "\"Doe, Jo\",'=1+1,\r\n");
/// ```
pub fn write_row(file: &mut String, cells: impl IntoIterator<Item = impl AsRef<str>>) {
    for (index, text) in cells.into_iter().enumerate() {
        file.push_str(if index > 0 { "," } else { "" });
        file.push_str(&cell(text.as_ref()));
    }
    file.push_str("\r\n");
}

/// One cell, as [`write_row`] writes it.
pub fn cell(text: &str) -> String {
    // Semicolons and tabs too: where they are the separator, what follows one would start a cell.
    let quote = if text.contains([',', ';', '\t', '"', '\r', '\n']) { "\"" } else { "" };
    let guard = if looks_like_formula(text) { "'" } else { "" };
    [quote, guard, &text.replace('"', "\"\""), quote].concat()
}

/// Looks past apostrophes, so that a cell which already starts with one comes back as it was.
fn looks_like_formula(cell: &str) -> bool {
    cell.trim_start_matches(|c: char| c == '\'' || c.is_whitespace())
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

pub(crate) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| looks_like_formula(rest)).map_or(cell, str::trim_start)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{Charset, Mapping, Sheet};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_is_written_reads_back(cells in prop::array::uniform2("[-=+@'\",;\t\n aé安]{0,8}")) {
            let cells = ["x", cells[0].trim(), cells[1].trim()];
            let mut file = String::new();
            write_row(&mut file, ["key", "key", "key"]);
            write_row(&mut file, cells);

            let rows: Vec<_> = Sheet::open(file.as_bytes(), Charset::default(), |title| title == "key", Mapping::NONE)?.collect();
            prop_assert_eq!(rows.len(), 1);
            prop_assert_eq!(&rows[0].as_ref().unwrap().cells, &cells);
        }
    }

    #[test]
    fn formulas_stay_text() {
        let mut file = String::new();
        write_row(&mut file, ["+1 555", " @SUM(A1)", "\t-2", "'=x", "'tis", "a=b"]);
        assert_eq!(file, "'+1 555,' @SUM(A1),\"'\t-2\",''=x,'tis,a=b\r\n");
    }
}
