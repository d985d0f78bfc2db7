//! All users as CSV, streamed.

use ebl_api::user::ExportUsers;
use ebl_bus::{ByteStream, Context, Handle, Result};
use ebl_store::Stored;
use futures_util::TryStreamExt;

use crate::record::UserRecord;
use crate::users::Users;

const COLUMNS: &[&str] = &[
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
        let users = cx.records::<UserRecord>().all().stream().map_ok(|record| record.value.user);
        Ok(ebl_api::csv("users.csv", COLUMNS, users))
    }
}
