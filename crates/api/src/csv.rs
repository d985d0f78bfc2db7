//! A reply that a spreadsheet opens.

use ebl_bus::{ByteStream, Error, Result};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde_json::Value;

const ROWS_IN_A_CHUNK: usize = 64;

/// A CSV file that is written as its reader takes it, with a row for each of `rows`.
///
/// `columns` are names of the rows' fields, and the header. A field that a row lacks is an empty
/// cell, and a list or an object is written as JSON. A spreadsheet takes no text for a formula.
pub fn csv<T: Serialize>(
    file_name: &str,
    columns: &'static [&'static str],
    rows: impl Stream<Item = Result<T>> + Send + 'static,
) -> ByteStream {
    // Without the mark, Excel reads UTF-8 as a Windows code page.
    let mut header = String::from('\u{feff}');
    ebl_sheet::write_row(&mut header, columns);
    let lines = rows.map(move |row| {
        let row = serde_json::to_value(row?).map_err(Error::internal)?;
        Ok(Vec::from_iter(columns.iter().map(|column| cell(&row[column]))).join(",") + "\r\n")
    });
    let chunks = lines.chunks(ROWS_IN_A_CHUNK).map(Result::<String>::from_iter);
    let file = stream::iter([Ok(header)]).chain(chunks).map(|text| text.map(Into::into));
    ByteStream::new("text/csv; charset=utf-8", file).with_file_name(file_name)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(members) if members.is_empty() => String::new(),
        // A minus sign before text would be guarded, and a number must stay one.
        Value::Number(number) => number.to_string(),
        Value::String(text) => ebl_sheet::cell(text),
        other => ebl_sheet::cell(&other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use serde_json::json;

    use super::*;

    fn file(rows: Vec<Result<Value>>) -> Result<String> {
        let file = csv("orders.csv", &["total", "title"], stream::iter(rows));
        Ok(String::from_utf8(file.read_all(1 << 20).now_or_never().unwrap()?).unwrap())
    }

    #[test]
    fn text_stays_text_and_numbers_stay_numbers() {
        let rows = [json!({"title": "=1+1", "total": -5}), json!({"title": ["a", "é"], "x": 1})];
        let expected = "\u{feff}total,title\r\n-5,'=1+1\r\n,\"[\"\"a\"\",\"\"é\"\"]\"\r\n";
        assert_eq!(file(rows.map(Ok).into()).unwrap(), expected);
    }

    #[test]
    fn a_failure_breaks_the_file_off() {
        let rows = vec![Ok(json!({})), Err(Error::unavailable("the store is away"))];
        assert_eq!(file(rows).unwrap_err().code(), "unavailable");
    }
}
