//! All users as CSV, streamed.

use ebl_api::user::ExportUsers;
use ebl_bus::{ByteStream, Context, Handle, Result};
use ebl_sheet::write_row;
use ebl_store::Stored;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::Bulk;
use crate::record::UserRecord;

const COLUMNS: [&str; 10] = [
    "id",
    "username",
    "email",
    "display_name",
    "external_id",
    "status",
    "locale",
    "attributes",
    "preferences",
    "created_at",
];

impl Handle<ExportUsers> for Bulk {
    async fn handle(&mut self, _: ExportUsers, cx: &Context) -> Result<ByteStream> {
        // Without the mark, Excel reads UTF-8 as a Windows code page.
        let mut header = String::from('\u{feff}');
        write_row(&mut header, COLUMNS);
        let users = cx.records::<UserRecord>().all().stream();
        let rows = users.chunks(256).map(|records| {
            let mut rows = String::new();
            for record in records {
                let user = json!(record?.user);
                write_row(&mut rows, COLUMNS.map(|column| cell(&user[column])));
            }
            Ok(rows.into())
        });
        let file = stream::iter([Ok(header.into())]).chain(rows);
        Ok(ByteStream::new("text/csv; charset=utf-8", file).with_file_name("users.csv"))
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(members) if members.is_empty() => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
