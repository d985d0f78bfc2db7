//! The sizes that the operator allows.

use ebl_bus::Context;

/// The sizes that the operator allows, shared on the bus.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The bytes of an imported file.
    pub import_bytes: usize,
    /// The bytes of one contact's card.
    pub card_bytes: usize,
}

impl Limits {
    /// The most that `card_bytes` can be. A stored card of this size is read whatever the limit is.
    pub const LARGEST_CARD: usize = 64 << 20;

    /// Those that the bus was built with, or else the defaults.
    pub fn of(cx: &Context) -> Self {
        cx.bus().shared().copied().unwrap_or_default()
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { import_bytes: 128 << 20, card_bytes: 10 << 20 }
    }
}
