//! Backups of the running server: on request, and on a schedule.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod schedule;

use std::sync::Arc;

use bytes::Bytes;
use ebl_bus::{
    Address, ByteStream, Context, Error, Event, Handle, Manifest, Result, Service, Workers,
    operation,
};
use ebl_store::{Stored, Tx};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use tokio::sync::Semaphore;

pub use self::schedule::Schedule;
use self::schedule::Scheduler;

/// Each holds a snapshot for as long as its reader takes.
const MAX_DOWNLOADS: usize = 2;
/// Names sort by time, and have no character that any file system refuses.
const FILE_NAME: &str = "ebl-%Y%m%dT%H%M%SZ.backup";

/// The workers of this service. They need an `Option<Schedule>` shared on the bus.
pub fn services() -> Vec<Workers> {
    let places = Arc::new(Semaphore::new(MAX_DOWNLOADS));
    vec![Workers::single(move || Downloads(places.clone())), Workers::single(Scheduler::default)]
}

/// What a backup of that time is called.
pub fn file_name(time: Timestamp) -> String {
    time.strftime(FILE_NAME).to_string()
}

/// Download a backup of the whole server.
///
/// It holds one moment of every client's data, and writes go on meanwhile. It is compressed, and
/// encrypted under the server's key, which `ebl restore` needs to read it.
#[operation("store/dump/backup" -> ByteStream, operator, get = "/v1/backup")]
#[serde(deny_unknown_fields)]
struct DumpBackup {}

struct Downloads(Arc<Semaphore>);

impl Service for Downloads {
    const CONTEXT: &str = "store";
    const ABOUT: &str = "The store as a whole.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<DumpBackup>();
    }
}

impl Handle<DumpBackup> for Downloads {
    async fn handle(&mut self, _: DumpBackup, cx: &Context) -> Result<ByteStream> {
        let place = self.0.clone().try_acquire_owned().map_err(|_| {
            Error::overloaded(format!("{MAX_DOWNLOADS} backups are under way; wait for one to end"))
        })?;
        let event = Event::new(Address::new("store/dumped/backup"), cx);
        let log = async |tx: Tx| {
            tx.exempt_from_quota();
            tx.log(event.clone())
        };
        // A store that takes no more writes is the one that most needs a backup.
        if let Err(error) = cx.transact(log).await {
            tracing::warn!(actor = event.actor.id, "a backup is not in the audit trail: {error}");
        }
        let pieces = cx.storage()?.backup().await?.map_ok(move |piece| {
            let _held_until_the_end = &place;
            Bytes::from(piece)
        });
        let backup = ByteStream::new("application/octet-stream", pieces);
        Ok(backup.with_file_name(file_name(event.time)))
    }
}
