//! The memory that JSON bodies take while their requests are in hand. A large one waits for room.
//!
//! Small ones never wait: the limit on requests bounds what they take together. A text is counted
//! while it arrives and its tree afterwards, so that a slow sender holds no room for trees.

use ebl_bus::{CallerKind, Context, FairPermit, FairSemaphore, Result, json};

pub(in crate::gateway) const SMALL_TEXT_BYTES: usize = 16 << 10;
const SMALL_TREE_BYTES: usize = 64 << 10;
/// A request's input is copied on its way into a record and an event.
const COPIES: usize = 4;

pub(in crate::gateway) struct Bodies {
    texts: FairSemaphore,
    trees: FairSemaphore,
}

impl Bodies {
    pub(super) fn new() -> Self {
        Self {
            texts: FairSemaphore::new(48 << 20, 6 << 20),
            trees: FairSemaphore::new(96 << 20, 40 << 20),
        }
    }

    pub(in crate::gateway) async fn room_for_text(
        &self,
        bytes: usize,
        cx: &Context,
    ) -> Result<FairPermit> {
        self.texts.acquire(party(cx), bytes).await
    }

    pub(in crate::gateway) async fn room_for_tree(
        &self,
        text: &[u8],
        cx: &Context,
    ) -> Result<Option<FairPermit>> {
        match COPIES * json::weight(text) {
            ..=SMALL_TREE_BYTES => Ok(None),
            bytes => self.trees.acquire(party(cx), bytes).await.map(Some),
        }
    }
}

/// Strangers count as one, since networks are cheap and signing in needs no large body.
pub(super) fn party(cx: &Context) -> &str {
    match cx.caller().kind() {
        CallerKind::Anonymous => "",
        _ => cx.caller().client().uid(),
    }
}
