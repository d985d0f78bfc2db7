//! What a directory has sent of a user or a group.

use ebl_api::scim::ResourceType;
use ebl_bus::{Context, Resource, Result};
use ebl_store::{Index, Kind, Record, Stored, caseless};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::values::each;

/// No address or id that a directory searches by is longer.
const MAX_KEY_BYTES: usize = 800;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Document {
    /// That of the user or the group.
    pub(crate) id: String,
    /// Without `active` and `members`, which only the user and the group have.
    pub(crate) attributes: Value,
    pub(crate) modified_at: Option<Timestamp>,
    /// Whether a directory has created the user or the group.
    pub(crate) is_provisioned: bool,
    /// The user's epoch after a directory has deactivated them, which it may undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deactivated_in: Option<u64>,
    /// What `active` was when a directory removed it. It is not shown until it changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) removed_active: Option<bool>,
}

pub(crate) fn type_of(id: &str) -> ResourceType {
    if id.starts_with("grp_") { ResourceType::Group } else { ResourceType::User }
}

impl Document {
    pub(crate) fn blank(id: &str) -> Self {
        Self {
            id: id.into(),
            attributes: json!({}),
            modified_at: None,
            is_provisioned: false,
            deactivated_in: None,
            removed_active: None,
        }
    }

    pub(crate) async fn read(id: &str, cx: &Context) -> Result<Self> {
        Ok(cx.records().find(id).await?.map_or_else(|| Self::blank(id), |found| found.value))
    }

    /// The ids of those that have `text` in an indexed attribute, in any letter case.
    pub(crate) async fn ids_by(attribute: &str, text: &str, cx: &Context) -> Result<Vec<String>> {
        let found = cx.records::<Self>().by(attribute).is(&caseless(text)).collect().await?;
        Ok(found.into_iter().map(|document| document.id).collect())
    }

    /// Stores it with these attributes. A request that changes nothing writes nothing.
    pub(crate) async fn save(
        mut self,
        attributes: Value,
        has_changed: bool,
        cx: &Context,
    ) -> Result<()> {
        if has_changed || attributes != self.attributes {
            self.modified_at = Some(Timestamp::now());
        }
        let has_grown = attributes != self.attributes;
        self.attributes = attributes;
        let saved = cx.transact(async |tx| {
            if !has_grown {
                tx.exempt_from_quota();
            }
            tx.put(&self).await
        });
        saved.await.map(drop)
    }
}

impl Record for Document {
    const KIND: Kind = Kind::new("resource");

    fn id(&self) -> String {
        self.id.clone()
    }

    /// A user's own record is found by their external id.
    fn index(&self, index: &mut Index) {
        let emails =
            each(&self.attributes["emails"]).iter().map(|email| ("emails", &email["value"]));
        let of_group = (type_of(&self.id) == ResourceType::Group)
            .then(|| ("externalId", &self.attributes["externalId"]));
        for (name, value) in emails.chain(of_group) {
            if let Some(text) = value.as_str().filter(|text| text.len() <= MAX_KEY_BYTES) {
                index.add(name, [caseless(text)]);
            }
        }
    }

    fn resource(&self) -> Resource {
        Resource::new([if self.person().is_some() { "users" } else { "groups" }, &self.id])
    }

    fn audited(&self) -> Value {
        self.attributes.clone()
    }

    fn person(&self) -> Option<String> {
        (type_of(&self.id) == ResourceType::User).then(|| self.id())
    }

    fn owner(&self) -> Option<String> {
        None
    }
}
