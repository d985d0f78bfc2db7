//! When a session or a key was last used. That is stored only now and then, so most requests write nothing.

use std::time::Duration;

use ebl_bus::{Client, ClientUid, Context};
use ebl_store::{Record, Stored};
use jiff::{SignedDuration, Timestamp};

pub(crate) trait Used: Record {
    /// The uid of the client that it is kept in.
    fn client_uid(&self) -> &ClientUid;

    /// From when on another use is worth noting.
    fn next_note_at(&self) -> Timestamp;

    fn set_last_use(&mut self, now: Timestamp);
}

pub(crate) const NOTE_USE_EVERY: SignedDuration = SignedDuration::from_mins(1);

/// A failure is only logged: a store that refuses writes must still let people read.
pub(crate) async fn note_use<T: Used>(used: &T, cx: &Context) {
    if !cx.is_past(used.next_note_at()) {
        return;
    }
    // The write outdates what is cached. If it fails, it is tried again after this.
    cx.cache_at_most(Duration::from_secs(1));
    let now = Timestamp::now();
    let (cx, id) = (cx.in_client(Client::from(used.client_uid())), used.id());
    let noted = cx.transact(async |tx| match tx.find::<T>(&id).await? {
        Some(mut record) if record.next_note_at() <= now => {
            record.set_last_use(now);
            tx.exempt_from_quota();
            tx.exempt_from_shares();
            tx.put(&record).await
        }
        _ => Ok(()),
    });
    if let Err(error) = noted.await {
        tracing::warn!("the use of {id} was not noted: {error:#}");
    }
}
