//! Settings of a service whose type is their schema.

use ebl_bus::{Context, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::Declaration;
use super::policy::value_of;

/// A setting of your service, for each client and without a restart. It takes the values of its
/// type, and any grant that sets settings changes it, also one that is narrowed to its key.
///
/// One that could lead to other people's rights is a [`Policy`](super::Policy).
///
/// ```
/// # use ebl_api::config::TypedSetting;
/// const MAX_OPEN: TypedSetting<u32> =
///     TypedSetting::new("ticket.max_open", "How many tickets a user may have open.", 10);
/// // In `declare`:  manifest.annex(MAX_OPEN.declaration());
/// // In a handler:  let max = MAX_OPEN.read(cx).await?;
/// ```
#[derive(Debug)]
pub struct TypedSetting<T> {
    key: &'static str,
    about: &'static str,
    default: T,
    is_secret: bool,
}

impl TypedSetting<Option<String>> {
    /// A text that is stored sealed and shown masked, and is `None` until somebody sets it.
    pub const fn secret(key: &'static str, about: &'static str) -> Self {
        Self { key, about, default: None, is_secret: true }
    }
}

impl<T: Clone + Serialize + DeserializeOwned + ToSchema> TypedSetting<T> {
    /// A setting that has the value `default` where nobody has set one.
    pub const fn new(key: &'static str, about: &'static str, default: T) -> Self {
        Self { key, about, default, is_secret: false }
    }

    /// What a service gives to [`Manifest::annex`](ebl_bus::Manifest::annex), once for its start.
    pub fn declaration(&self) -> Declaration {
        let (default, schema) = (json!(self.default).to_string().leak(), schema_of::<T>().leak());
        Declaration {
            needs_all_rights: false,
            is_secret: self.is_secret,
            // The reason is left out, as it would quote a secret.
            check: Some(|value| {
                let refusal = |_| Error::invalid("it is out of range for the setting's type");
                T::deserialize(value).map(drop).map_err(refusal)
            }),
            ..Declaration::new(self.key, self.about, default, schema)
        }
    }

    /// Its value in the context's client.
    pub async fn read(&self, cx: &Context) -> Result<T> {
        match value_of(self.key, cx).await? {
            Some(value) => serde_json::from_value(value).map_err(Error::internal),
            None => Ok(self.default.clone()),
        }
    }
}

/// A schema that stands alone, with the types that it refers to.
fn schema_of<T: ToSchema>() -> String {
    let (mut schema, mut parts) = (json!(T::schema()), Vec::new());
    T::schemas(&mut parts);
    if !parts.is_empty() {
        schema["$defs"] = Value::from_iter(parts.into_iter().map(|(name, it)| (name, json!(it))));
    }
    schema.to_string().replace(r##""$ref":"#/components/schemas/"##, r##""$ref":"#/$defs/"##)
}
