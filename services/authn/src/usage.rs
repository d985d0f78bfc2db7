//! When a session or a key was last used. That is stored only now and then, so most requests write nothing.

use ebl_bus::{Client, ClientUid, Context};
use ebl_store::{Record, Stored};
use jiff::{SignedDuration, Timestamp};

pub(crate) trait Used: Record {
    /// The uid of the client that it is kept in.
    fn client_uid(&self) -> &ClientUid;

    fn is_use_worth_noting(&self, now: Timestamp) -> bool;

    fn set_last_use(&mut self, now: Timestamp);
}

pub(crate) const NOTE_USE_EVERY: SignedDuration = SignedDuration::from_mins(1);

/// A failure is only logged: a store that refuses writes must still let people read.
pub(crate) async fn note_use<T: Used>(used: &T, cx: &Context) {
    let now = Timestamp::now();
    if !used.is_use_worth_noting(now) {
        return;
    }
    let (cx, id) = (cx.in_client(Client::from(used.client_uid())), used.id());
    let noted = cx.transact(async |tx| match tx.find::<T>(&id).await? {
        Some(mut record) if record.is_use_worth_noting(now) => {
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
