//! JSON merge patches (RFC 7396).

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Result};

/// The changes that an update asks for: a field that is left out stays, and `null` removes one.
///
/// The operation names the type whose fields may be changed, and any other field is refused:
///
/// ```
/// # use ebl_bus::MergePatch;
/// # #[derive(utoipa::ToSchema)] struct TicketFields { title: String }
/// #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
/// struct UpdateTicket {
///     id: String,
///     #[serde(flatten)]
///     #[schema(value_type = TicketFields)]
///     patch: MergePatch,
/// }
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MergePatch(Map<String, Value>);

impl MergePatch {
    /// Adds the change of one field.
    #[must_use]
    pub fn set(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0.insert(field.into(), value.into());
        self
    }

    /// Refuses to remove `field`, for one whose default nobody should get by accident.
    pub fn keeping(&self, field: &str) -> Result<&Self> {
        match self.0.get(field) {
            Some(Value::Null) => {
                Err(Error::invalid(format!("`{field}` cannot be null; leave it out to keep it")))
            }
            _ => Ok(self),
        }
    }

    /// `fields` with the changes made, or an error if the result is not a valid `T`.
    pub fn apply<T: Serialize + DeserializeOwned>(&self, fields: &T) -> Result<T> {
        let mut json = serde_json::to_value(fields).map_err(Error::internal)?;
        json_patch::merge(&mut json, &Value::Object(self.0.clone()));
        super::from_json(json)
    }
}
