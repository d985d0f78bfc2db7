//! The card of a user, or of the client itself.

use ebl_api::address::ContactFields;
use ebl_bus::Resource;
use ebl_store::{Kind, Record};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Serialize, Deserialize)]
pub(crate) struct CardRecord {
    /// `None` for the client's card.
    pub(crate) user: Option<String>,
    pub(crate) fields: ContactFields,
}

impl CardRecord {
    pub(crate) fn id_of(user: Option<&str>) -> &str {
        user.unwrap_or("client")
    }
}

impl Record for CardRecord {
    const KIND: Kind = Kind::new("card");

    fn id(&self) -> String {
        Self::id_of(self.user.as_deref()).to_owned()
    }

    fn resource(&self) -> Resource {
        Resource::new(self.user.iter().flat_map(|user| ["users", user]).chain(["card"]))
    }

    fn audited(&self) -> Value {
        json!(self.fields)
    }

    fn person(&self) -> Option<String> {
        self.user.clone()
    }
}
