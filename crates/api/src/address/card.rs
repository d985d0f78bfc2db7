//! The one card that each user and each client has, for a portal's billing and delivery addresses.
//!
//! A card that was never written reads as an empty one.

use derive_new::new;
use ebl_bus::{MergePatch, Operation, Spec, Versioned};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ContactFields;

/// Get your own card.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct GetOwnCard {}

impl Operation for GetOwnCard {
    type Reply = Versioned<ContactFields>;
    const SPEC: Spec = Spec::new("address/get/own-card").get("/v1/me/card").own();
}

/// Replace your own card.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SetOwnCard {
    /// All that it is to hold.
    #[serde(flatten)]
    pub fields: ContactFields,
}

impl Operation for SetOwnCard {
    type Reply = Versioned<ContactFields>;
    const SPEC: Spec = Spec::new("address/set/own-card").put("/v1/me/card").own();
}

/// Edit your own card.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct UpdateOwnCard {
    /// The changes.
    #[serde(flatten)]
    #[schema(value_type = ContactFields)]
    pub patch: MergePatch,
}

impl Operation for UpdateOwnCard {
    type Reply = Versioned<ContactFields>;
    const SPEC: Spec = Spec::new("address/update/own-card").patch("/v1/me/card").own();
}

/// Get a user's card.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetUserCard {
    /// The user's id.
    #[new(into)]
    pub id: String,
}

impl Operation for GetUserCard {
    type Reply = Versioned<ContactFields>;
    const SPEC: Spec =
        Spec::new("address/get/user-card").get("~/users/{id}/card").resource("users/{id}/card");
}

/// Replace a user's card.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SetUserCard {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// All that it is to hold.
    #[serde(flatten)]
    pub fields: ContactFields,
}

impl Operation for SetUserCard {
    type Reply = Versioned<ContactFields>;
    const SPEC: Spec =
        Spec::new("address/set/user-card").put("~/users/{id}/card").resource("users/{id}/card");
}

/// Edit a user's card.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct UpdateUserCard {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// The changes.
    #[serde(flatten)]
    #[schema(value_type = ContactFields)]
    pub patch: MergePatch,
}

impl Operation for UpdateUserCard {
    type Reply = Versioned<ContactFields>;
    const SPEC: Spec = Spec::new("address/update/user-card")
        .patch("~/users/{id}/card")
        .resource("users/{id}/card");
}

/// Get the client's card.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct GetClientCard {}

impl Operation for GetClientCard {
    type Reply = Versioned<ContactFields>;
    const SPEC: Spec = Spec::new("address/get/client-card").get("~/card").resource("card");
}

/// Replace the client's card.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SetClientCard {
    /// All that it is to hold.
    #[serde(flatten)]
    pub fields: ContactFields,
}

impl Operation for SetClientCard {
    type Reply = Versioned<ContactFields>;
    const SPEC: Spec = Spec::new("address/set/client-card").put("~/card").resource("card");
}

/// Edit the client's card.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct UpdateClientCard {
    /// The changes.
    #[serde(flatten)]
    #[schema(value_type = ContactFields)]
    pub patch: MergePatch,
}

impl Operation for UpdateClientCard {
    type Reply = Versioned<ContactFields>;
    const SPEC: Spec = Spec::new("address/update/client-card").patch("~/card").resource("card");
}
