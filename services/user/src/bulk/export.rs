//! All users as CSV, streamed.

use ebl_api::user::ExportUsers;
use ebl_bus::{ByteStream, Context, Handle, Result};
use ebl_sheet::write_row;
use ebl_store::Stored;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::record::UserRecord;
use crate::users::Users;

const COLUMNS: [&str; 13] = [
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
    "given_name",
    "family_name",
    "email_verified",
];

impl Handle<ExportUsers> for Users {
    async fn handle(&mut self, _: ExportUsers, cx: &Context) -> Result<ByteStream> {
        // Without the mark, Excel reads UTF-8 as a Windows code page.
        let mut header = String::from('\u{feff}');
        write_row(&mut header, COLUMNS);
        let rows = cx.records::<UserRecord>().all().stream().map_ok(|record| {
            let (user, mut row) = (json!(record.user), String::new());
            write_row(&mut row, COLUMNS.map(|column| cell(&user[column])));
            row
        });
        let rows =
            rows.chunks(64).map(|rows| Ok(rows.into_iter().collect::<Result<String>>()?.into()));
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
