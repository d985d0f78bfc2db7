//! A ZIP file that is sent while it is written.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use ebl_bus::{Error, Producer, Result};
use jiff::Timestamp;
use jiff::tz::Offset;
use parking_lot::Mutex;
use zip::ZipWriter;
use zip::write::{SimpleFileOptions, StreamWriter};

/// So much is compressed before others get the thread, and gathered before it is sent.
const PIECE: usize = 32 << 10;

pub(crate) struct Zipper {
    zip: ZipWriter<StreamWriter<Unsent>>,
    unsent: Unsent,
    out: Producer<Bytes>,
}

#[derive(Clone, Default)]
struct Unsent(Arc<Mutex<Vec<u8>>>);

impl Unsent {
    fn take_if_over(&self, size: usize) -> Option<Bytes> {
        let mut bytes = self.0.lock();
        (bytes.len() > size).then(|| std::mem::take(&mut *bytes).into())
    }
}

impl Write for Unsent {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Zipper {
    pub(crate) fn new(out: Producer<Bytes>) -> Self {
        let unsent = Unsent::default();
        Self { zip: ZipWriter::new_stream(unsent.clone()), unsent, out }
    }

    /// What is written from now on is the file of this name.
    pub(crate) fn begin(&mut self, name: &str) -> Result<()> {
        let now = Offset::UTC.to_datetime(Timestamp::now()).try_into().unwrap_or_default();
        let options = SimpleFileOptions::default().last_modified_time(now).large_file(true);
        self.zip.start_file(name, options).map_err(Error::internal)
    }

    pub(crate) async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.chunks(PIECE) {
            self.zip.write_all(piece).map_err(Error::internal)?;
            if let Some(packed) = self.unsent.take_if_over(PIECE) {
                self.out.send(packed).await?;
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    pub(crate) async fn finish(self) -> Result<()> {
        self.zip.finish().map_err(Error::internal)?;
        self.out.send(self.unsent.take_if_over(0).unwrap_or_default()).await
    }
}
