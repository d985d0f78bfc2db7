//! Backups of the running server, on request and on a schedule; the backup and the restore of one
//! client; and the archive of a client that leaves.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod archive;
mod client;
mod schedule;
mod zipper;

use std::sync::Arc;

use bytes::Bytes;
use ebl_bus::{
    Address, ByteStream, Context, Error, Event, Handle, Manifest, Result, Service, Workers,
    operation,
};
use ebl_store::{Stored, Tx};
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use jiff::Timestamp;
use tokio::sync::Semaphore;

use self::archive::Archives;
use self::client::ClientBackups;
pub use self::client::RestoredClient;
pub use self::schedule::Schedule;
use self::schedule::Scheduler;

/// Each holds a snapshot for as long as its reader takes.
const MAX_DOWNLOADS: usize = 2;
/// Names sort by time, and have no character that any file system refuses.
const FILE_NAME: &str = "ebl-%Y%m%dT%H%M%SZ.backup";

/// The workers of this service. They need an `Option<Schedule>` shared on the bus.
pub fn services() -> Vec<Workers> {
    let places = Places(Arc::new(Semaphore::new(MAX_DOWNLOADS)));
    let for_clients = places.clone();
    vec![
        Workers::single(move || Downloads(places.clone())),
        Workers::pool(4, move || ClientBackups(for_clients.clone())),
        Workers::pool(4, || Archives),
        Workers::single(Scheduler::default),
    ]
}

/// What a backup of that time is called.
pub fn file_name(time: Timestamp) -> String {
    time.strftime(FILE_NAME).to_string()
}

/// Download a backup of the whole server.
///
/// It holds one moment of every client's data, and writes go on meanwhile. It is compressed, and
/// encrypted under the server's key, which `ebl restore` needs to read it.
#[operation("store/dump/backup" -> ByteStream, operator, in_person, get = "/v1/backup")]
#[serde(deny_unknown_fields)]
struct DumpBackup {}

/// The backups that may be under way at once.
#[derive(Clone)]
struct Places(Arc<Semaphore>);

impl Places {
    /// Logs `event`, and holds a place until the file that `pieces` gives has been read.
    async fn download<F: Future<Output = Result<BoxStream<'static, Result<Vec<u8>>>>>>(
        &self,
        event: Address,
        pieces: F,
        cx: &Context,
    ) -> Result<ByteStream> {
        let place = self.0.clone().try_acquire_owned().map_err(|_| {
            Error::overloaded(format!("{MAX_DOWNLOADS} backups are under way; wait for one to end"))
        })?;
        let event = Event::new(event, cx);
        // A store that takes no more writes is the one that most needs a backup.
        if let Err(error) = log(&event, cx).await {
            tracing::warn!(actor = event.actor.id, "a backup is not in the audit trail: {error}");
        }
        let pieces = pieces.await?.map_ok(move |piece| {
            let _held_until_the_end = &place;
            Bytes::from(piece)
        });
        let backup = ByteStream::new("application/octet-stream", pieces);
        Ok(backup.with_file_name(file_name(event.time)))
    }
}

/// Taking one's data away must work whatever the quota.
async fn log(event: &Event, cx: &Context) -> Result<()> {
    let log = async |tx: Tx| {
        tx.exempt_from_quota();
        tx.log(event.clone())
    };
    cx.transact(log).await.map(drop)
}

struct Downloads(Places);

impl Service for Downloads {
    const CONTEXT: &str = "store";
    const ABOUT: &str = "The store as a whole.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<DumpBackup>();
    }
}

impl Handle<DumpBackup> for Downloads {
    async fn handle(&mut self, _: DumpBackup, cx: &Context) -> Result<ByteStream> {
        self.0.download(Address::new("store/dumped/backup"), cx.storage()?.backup(), cx).await
    }
}
