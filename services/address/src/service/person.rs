//! This service's part in the export of all that is held about a person.

use ebl_bus::{Context, Handle, Result};
use ebl_store::Stored;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::Bulk;
use crate::stored::{BookRecord, CardRecord, ContactRecord};

ebl_api::person_export!(ExportAddresses, "address");

impl Handle<ExportAddresses> for Bulk {
    async fn handle(&mut self, person: ExportAddresses, cx: &Context) -> Result<Value> {
        let card = cx.records::<CardRecord>().find(&person.user_id).await?;
        let mut books = Vec::new();
        for book in cx.records::<BookRecord>().by("owner").is(&person.user_id).collect().await? {
            let (mut contacts, mut vcards) = (ContactRecord::all(&book.id, cx), Vec::new());
            while let Some(contact) = contacts.try_next().await? {
                vcards.push(contact.text(cx).await?);
            }
            books.push(json!({ "book": book.view(), "vcards": vcards }));
        }
        Ok(json!({ "card": card.map(|card| card.value.fields), "books": books }))
    }
}
