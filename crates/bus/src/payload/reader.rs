//! A stream of bytes for code that reads with [`Read`].

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use futures_util::TryStreamExt;
use tokio::runtime;

use crate::{ByteStream, Error};

struct Reader {
    stream: ByteStream,
    chunk: Bytes,
    size: usize,
    limit: usize,
    runtime: runtime::Handle,
}

impl ByteStream {
    /// A reader for a thread that may block, such as one of `spawn_blocking`. It fails once the
    /// stream passes `limit` bytes. Each of its errors [holds](io::Error::downcast) an [`Error`].
    pub fn into_blocking_reader(self, limit: usize) -> impl Read + Send + 'static {
        let runtime = runtime::Handle::current();
        Reader { stream: self, chunk: Bytes::new(), size: 0, limit, runtime }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let next = self.runtime.block_on(self.stream.try_next()).map_err(io::Error::other)?;
            let Some(chunk) = next else {
                self.stream = ByteStream::default();
                return Ok(0);
            };
            self.size += chunk.len();
            if self.size > self.limit {
                let detail = format!("a file may have {} bytes at most; split it", self.limit);
                return Err(io::Error::other(Error::too_large(detail)));
            }
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
