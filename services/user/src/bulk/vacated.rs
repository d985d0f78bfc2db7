//! A dry run drops each batch's writes, yet a later row may take a name that an earlier one gave up.

use std::collections::HashMap;

use ebl_api::user::{User, UserFields};
use ebl_bus::{Context, Result};
use ebl_store::{Stored, caseless};
use serde_json::{Map, Value};

use super::import::IDENTIFIERS;
use crate::record::UserRecord;

/// The identifiers that users would have given up, without case, each with the field and the user.
#[derive(Default)]
pub(super) struct Vacated(HashMap<String, Vec<(&'static str, String)>>);

fn identifier<'a>(fields: &'a UserFields, name: &str) -> Option<&'a str> {
    match name {
        "username" => Some(&fields.username),
        "email" => fields.email.as_deref(),
        _ => fields.external_id.as_deref(),
    }
}

impl Vacated {
    /// Notes what `row`, which was taken, replaces of `user`.
    pub(super) fn note(&mut self, user: &User, row: &Map<String, Value>) {
        for name in IDENTIFIERS {
            if let (Some(old), Some(new)) = (identifier(&user.fields, name), row.get(name))
                && new.as_str().map(caseless) != Some(caseless(old))
            {
                self.0.entry(caseless(old)).or_default().push((name, user.id.clone()));
            }
        }
    }

    /// Takes the identifiers of `row` from those who would no longer have them. The writes of
    /// `cx` must be held back.
    pub(super) async fn release(&self, row: &Map<String, Value>, cx: &Context) -> Result<()> {
        for wanted in IDENTIFIERS.iter().filter_map(|name| row.get(*name)?.as_str()).map(caseless) {
            for (name, id) in self.0.get(&wanted).into_iter().flatten() {
                let released = cx.transact(async |tx| {
                    let Some(mut record) = tx.find::<UserRecord>(id).await? else { return Ok(()) };
                    let fields = &mut record.user.fields;
                    match *name {
                        _ if identifier(fields, name).map(caseless).as_ref() != Some(&wanted) => {}
                        "username" => fields.username = id.parse()?,
                        "email" => fields.email = None,
                        _ => fields.external_id = None,
                    }
                    tx.put(&record).await
                });
                released.await?;
            }
        }
        Ok(())
    }
}
