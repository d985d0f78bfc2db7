//! The one card that each user and each client has, for a portal's billing and delivery addresses.
//!
//! A card that was never written reads as an empty one.

use ebl_bus::{MergePatch, Versioned, operation};

use super::ContactFields;

/// Get your own card.
#[operation("address/get/own-card" -> Versioned<ContactFields>, own, get = "/v1/me/card")]
#[non_exhaustive]
pub struct GetOwnCard {}

/// Replace your own card.
#[operation("address/set/own-card" -> Versioned<ContactFields>, own, put = "/v1/me/card")]
#[non_exhaustive]
pub struct SetOwnCard {
    /// All that it is to hold.
    #[serde(flatten)]
    pub fields: ContactFields,
}

/// Edit your own card.
#[operation("address/update/own-card" -> Versioned<ContactFields>, own, patch = "/v1/me/card")]
#[non_exhaustive]
pub struct UpdateOwnCard {
    /// The changes.
    #[schema(value_type = ContactFields)]
    pub patch: MergePatch,
}

/// Get a user's card.
#[operation(
    "address/get/user-card" -> Versioned<ContactFields>,
    get = "~/users/{id}/card", resource = "users/{id}/card",
)]
#[non_exhaustive]
pub struct GetUserCard {
    /// The user's id.
    pub id: String,
}

/// Replace a user's card.
#[operation(
    "address/set/user-card" -> Versioned<ContactFields>,
    put = "~/users/{id}/card", resource = "users/{id}/card",
)]
#[non_exhaustive]
pub struct SetUserCard {
    /// The user's id.
    pub id: String,
    /// All that it is to hold.
    #[serde(flatten)]
    pub fields: ContactFields,
}

/// Edit a user's card.
#[operation(
    "address/update/user-card" -> Versioned<ContactFields>,
    patch = "~/users/{id}/card", resource = "users/{id}/card",
)]
#[non_exhaustive]
pub struct UpdateUserCard {
    /// The user's id.
    pub id: String,
    /// The changes.
    #[schema(value_type = ContactFields)]
    pub patch: MergePatch,
}

/// Get the client's card.
#[operation(
    "address/get/client-card" -> Versioned<ContactFields>,
    get = "~/card", resource = "card",
)]
#[non_exhaustive]
pub struct GetClientCard {}

/// Replace the client's card.
#[operation(
    "address/set/client-card" -> Versioned<ContactFields>,
    put = "~/card", resource = "card",
)]
#[non_exhaustive]
pub struct SetClientCard {
    /// All that it is to hold.
    #[serde(flatten)]
    pub fields: ContactFields,
}

/// Edit the client's card.
#[operation(
    "address/update/client-card" -> Versioned<ContactFields>,
    patch = "~/card", resource = "card",
)]
#[non_exhaustive]
pub struct UpdateClientCard {
    /// The changes.
    #[schema(value_type = ContactFields)]
    pub patch: MergePatch,
}
