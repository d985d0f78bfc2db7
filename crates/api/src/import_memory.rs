//! Bounds the memory of all imports together.
//!
//! An import keeps a little for each row until it ends, and all of the row or card that is
//! arriving. Its file is read on only while there is room for both.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ebl_bus::{Context, Error, FairPermit, FairSemaphore, Result};
use tokio::runtime;

const SHARE: usize = 72 << 20;
/// What is kept is counted in such steps. The first is free, so a small import never waits.
const STEP: usize = 256 << 10;
/// A row is held as bytes, and as text beside them.
const COPIES: usize = 2;
/// An item that has passed each of these sizes gets room for the next.
const ITEM_SIZES: [usize; 2] = [256 << 10, 1 << 20];
/// Imports that wait for each other's memory would do so for ever.
const TIMEOUT: Duration = Duration::from_secs(60);

static MEMORY: LazyLock<FairSemaphore> =
    LazyLock::new(|| FairSemaphore::new(96 << 20, SHARE as u32).with_reserve(40 << 20, 4 << 20));

/// What one import holds. Clones share it.
#[derive(Clone, Default)]
pub struct ImportMemory(Arc<Counts>);

#[derive(Default)]
struct Counts {
    kept: AtomicUsize,
    /// The bytes that were read since the last row or card.
    arriving: AtomicUsize,
}

impl ImportMemory {
    /// Notes that so many more bytes are kept until the import ends.
    pub fn keep(&self, bytes: usize) {
        self.0.kept.fetch_add(bytes, Relaxed);
    }

    /// Notes that a row or card is dealt with, of which so many bytes are kept.
    pub fn end_item(&self, kept: usize) {
        self.keep(kept);
        self.0.arriving.store(0, Relaxed);
    }

    /// The same file, for a thread that may block. It keeps the room until it is dropped. `max_item`
    /// is the size of the largest row or card.
    pub fn meter<R: Read>(&self, file: R, max_item: usize, cx: &Context) -> impl Read + use<R> {
        Metered {
            file,
            counts: self.0.clone(),
            max_item,
            client_uid: cx.client().uid().into(),
            runtime: runtime::Handle::current(),
            steps: Vec::new(),
            item: None,
        }
    }
}

struct Metered<R> {
    file: R,
    counts: Arc<Counts>,
    max_item: usize,
    client_uid: String,
    runtime: runtime::Handle,
    steps: Vec<FairPermit>,
    /// Room for the item that is arriving, and its size.
    item: Option<(FairPermit, usize)>,
}

impl<R> Metered<R> {
    fn make_room(&mut self) -> Result<()> {
        // An import that is alone always has room, and its own limits bound it.
        let for_largest_item = (COPIES * self.max_item).min(SHARE / 2);
        let kept = self.counts.kept.load(Relaxed).min(SHARE - for_largest_item);
        while self.steps.len() < kept / STEP {
            self.steps.push(self.acquire(STEP)?);
        }
        let wanted = match (self.counts.arriving.load(Relaxed), ITEM_SIZES) {
            (size, [small, _]) if size <= small => None,
            (size, [_, medium]) if size <= medium => Some(COPIES * medium),
            _ => Some(for_largest_item),
        };
        if wanted != self.item.as_ref().map(|(_, size)| *size) {
            // Given back first, so that no import waits with a part of what another needs.
            self.item = None;
            self.item = wanted.map(|size| self.acquire(size).map(|it| (it, size))).transpose()?;
        }
        Ok(())
    }

    fn acquire(&self, bytes: usize) -> Result<FairPermit> {
        let acquire =
            async { tokio::time::timeout(TIMEOUT, MEMORY.acquire(&self.client_uid, bytes)).await };
        self.runtime.block_on(acquire).map_err(|_| {
            let detail = "other imports hold the memory that this one needs to go on; what it has \
                          stored stays, so send the file again later";
            Error::overloaded(detail).with_code("no_room_for_import")
        })?
    }
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.make_room().map_err(io::Error::other)?;
        let count = self.file.read(buffer)?;
        self.counts.arriving.fetch_add(count, Relaxed);
        Ok(count)
    }
}
