//! What a contact remembers of the card that it was imported from.

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

/// By this a later import knows the card whatever was edited since, and tells an edited date from
/// one that was misread. Release 0.1.0 noted no marks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Imported {
    /// Short hashes of the card's fingerprint and dates.
    marks: Vec<u32>,
    /// The UID that the card's content gives, if the contact has another, as when a namesake had that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) derived_uid: Option<String>,
}

impl Imported {
    pub(crate) fn new(marks: impl Iterator<Item = String>) -> Self {
        Self { marks: marks.map(|mark| hash(&mark)).collect(), derived_uid: None }
    }

    pub(crate) fn has(&self, mark: &str) -> bool {
        self.marks.contains(&hash(mark))
    }

    pub(crate) fn replace(&mut self, old: &str, new: &str) {
        let (old, new) = (hash(old), hash(new));
        self.marks.iter_mut().filter(|it| **it == old).for_each(|it| *it = new);
    }

    pub(crate) fn has_marks(&self) -> bool {
        !self.marks.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_marks() && self.derived_uid.is_none()
    }
}

/// Contacts are stored with these: never change the recipe.
fn hash(mark: &str) -> u32 {
    let digest = digest(&SHA256, mark.as_bytes());
    u32::from_be_bytes(std::array::from_fn(|index| digest.as_ref()[index]))
}
