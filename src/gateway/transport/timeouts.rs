//! Limits on how long a peer may keep the server waiting. No timer is set until it does wait.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use ebl_bus::Error;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

use crate::gateway::problem::REQUEST_TIMEOUT;

/// A body that arrives at this many bytes a second never runs out of time.
const SLOWEST_RATE: f64 = 16.0 * 1024.0;

/// A request's body, with a store of time that waiting for it uses up and its bytes refill.
/// Time in which the server does not read is not counted.
pub(super) struct TimedBody {
    body: Incoming,
    most: Duration,
    left: Duration,
    is_unread: Arc<AtomicBool>,
    waiting: Option<Pin<Box<Sleep>>>,
}

impl TimedBody {
    pub(super) fn new(body: Incoming, time: Duration, is_unread: Arc<AtomicBool>) -> Self {
        is_unread.store(true, Relaxed);
        Self { body, most: time, left: time, is_unread, waiting: None }
    }
}

impl Body for TimedBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let Self { body, most, left, is_unread, waiting } = self.get_mut();
        let Poll::Ready(frame) = Pin::new(body).poll_frame(cx) else {
            ready!(waiting.get_or_insert_with(|| Box::pin(sleep(*left))).as_mut().poll(cx));
            let late = Error::unreadable("the body came too slowly; send it again");
            return Poll::Ready(Some(Err(late.with_code(REQUEST_TIMEOUT))));
        };
        if let Some(waited) = waiting.take() {
            *left = waited.deadline().saturating_duration_since(Instant::now());
        }
        is_unread.store(frame.is_some(), Relaxed);
        if let Some(Ok(frame)) = &frame {
            let bytes = frame.data_ref().map_or(0, Bytes::len);
            *left = (*left + Duration::from_secs_f64(bytes as f64 / SLOWEST_RATE)).min(*most);
        }
        let broken =
            |cause| Error::unreadable("the body broke off; send it again").caused_by(cause);
        Poll::Ready(frame.map(|frame| frame.map_err(broken)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A socket whose writes fail when its peer has taken nothing for a time.
pub(super) struct TimedWrites {
    socket: TcpStream,
    time: Duration,
    waiting: Option<Pin<Box<Sleep>>>,
}

impl TimedWrites {
    pub(super) fn new(socket: TcpStream, time: Duration) -> Self {
        Self { socket, time, waiting: None }
    }

    fn timed(
        &mut self,
        written: Poll<io::Result<usize>>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.waiting = None;
            return written;
        }
        ready!(self.waiting.get_or_insert_with(|| Box::pin(sleep(self.time))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for TimedWrites {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for TimedWrites {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.timed(written, cx)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.timed(written, cx)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
