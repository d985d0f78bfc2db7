//! What a contact remembers of the card that it was imported from.

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

/// Short hashes of that card's fingerprint and dates. By them a later import knows the card
/// whatever was edited since, and tells an edited date from one that was misread.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Imported(Vec<u32>);

impl Imported {
    pub(crate) fn new(marks: impl Iterator<Item = String>) -> Self {
        Self(marks.map(|mark| hash(&mark)).collect())
    }

    pub(crate) fn has(&self, mark: &str) -> bool {
        self.0.contains(&hash(mark))
    }

    pub(crate) fn replace(&mut self, old: &str, new: &str) {
        let (old, new) = (hash(old), hash(new));
        self.0.iter_mut().filter(|it| **it == old).for_each(|it| *it = new);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Contacts are stored with these: never change the recipe.
fn hash(mark: &str) -> u32 {
    let digest = digest(&SHA256, mark.as_bytes());
    u32::from_be_bytes(std::array::from_fn(|index| digest.as_ref()[index]))
}
