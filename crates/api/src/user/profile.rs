//! What users can do about their own record, and the export of a person.

use ebl_bus::{JsonStream, MergePatch, Versioned, model, operation};
use serde_json::{Map, Value};

use super::{Locale, User};
use crate::Name;

/// What users can change about themselves.
#[model]
#[derive(PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// What people call them.
    pub display_name: Option<Name>,
    /// Their first name.
    pub given_name: Option<Name>,
    /// Their last name.
    pub family_name: Option<Name>,
    /// The language that they prefer.
    pub locale: Option<Locale>,
    /// Anything that a portal keeps at their wish.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub preferences: Map<String, Value>,
}

impl Profile {
    /// The display name, or else the first and the last name.
    pub fn full_name(&self) -> Option<String> {
        let parts = [&self.given_name, &self.family_name].into_iter().flatten();
        let joined = Vec::from_iter(parts.map(|part| &**part)).join(" ");
        self.display_name.as_deref().map(Into::into).or((!joined.is_empty()).then_some(joined))
    }
}

/// Get one's own user.
#[operation("user/get/profile" -> Versioned<User>, own, get = "/v1/me/profile")]
#[non_exhaustive]
pub struct GetProfile {}

/// Change one's own names, locale or preferences.
#[operation("user/update/profile" -> Versioned<User>, own, patch = "/v1/me/profile")]
#[schema(examples(json!({"locale": "en-GB"})))]
#[non_exhaustive]
pub struct UpdateProfile {
    /// The changes.
    #[schema(value_type = Profile)]
    pub patch: MergePatch,
}

/// Export all that the services hold about a person.
///
/// The reply has a field for each service that holds anything about people. It includes their
/// personal books and their part of the audit trail, so it needs all the rights that they hold, and
/// `viewer` does not give it.
#[operation(
    "user/reveal/person" -> JsonStream,
    get = "~/users/{id}/export", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct ExportPerson {
    /// The user's id.
    pub id: String,
}

/// Export all that the services hold about oneself.
///
/// A key or a token needs `*/*/*` among its permissions for this.
#[operation("user/reveal/profile" -> JsonStream, own, in_person, get = "/v1/me/export")]
#[non_exhaustive]
pub struct ExportOwnData {}

/// Declares the operation by which the service of a context joins in [`ExportPerson`]: the internal
/// `{context}/export/person`, which takes a `user_id` and replies with any JSON. A service that
/// can hold very much names [`JsonStream`] as a third argument, and replies with that.
///
/// ```
/// ebl_api::person_export!(ExportTickets, "ticket");
/// ```
#[macro_export]
macro_rules! person_export {
    ($name:ident, $context:literal) => {
        $crate::person_export!($name, $context, $crate::__private::serde_json::Value);
    };
    ($name:ident, $context:literal, $reply:ty) => {
        /// Export what this service holds about a person.
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(crate = "serde")]
        pub(crate) struct $name {
            /// The user's id.
            pub(crate) user_id: String,
        }

        impl $crate::__private::ebl_bus::Operation for $name {
            type Reply = $reply;
            const SPEC: $crate::__private::ebl_bus::Spec =
                $crate::__private::ebl_bus::Spec::new(concat!($context, "/export/person"))
                    .internal();
        }
    };
}
