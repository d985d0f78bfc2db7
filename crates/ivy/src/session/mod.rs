//! One connection to a peer, from the handshake to the goodbye.
//!
//! Reading and writing go on side by side, so two agents that flood each other cannot both be
//! stuck in a write.

mod incoming;
mod outgoing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use ebl_bus::{Context, Interest};
use futures_util::{Stream, TryStreamExt};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;

use crate::Peer;
use crate::frame::{Frame, FrameDecoder};
use crate::roster::{Roster, Seat};

/// How long a peer has for each half of its handshake, and to take what is written to it.
pub(crate) const PEER_TIMEOUT: Duration = Duration::from_secs(10);

const FAREWELL_TIME: Duration = Duration::from_secs(1);
const OUTBOX_FRAMES: usize = 64;

/// This side of every connection.
pub(crate) struct Host {
    pub(crate) name: Arc<str>,
    pub(crate) port: u16,
    pub(crate) roster: Arc<Roster>,
    pub(crate) cx: Context,
    pub(crate) leaving: CancellationToken,
}

struct Session<'h> {
    host: &'h Host,
    seat: Seat<'h>,
    /// Our side's subscriptions that the peer knows of, by the id that it knows them by.
    announced: Mutex<BTreeMap<i64, Interest>>,
}

struct Writer<W> {
    stream: W,
    /// Kept when a write is cut short, so that the goodbye starts on a line of its own.
    unsent: BytesMut,
}

impl Host {
    /// Returns when either side leaves, or with the peer's fault, which it is told as well.
    pub(crate) async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite,
        ip: IpAddr,
    ) -> io::Result<()> {
        let (reader, writer) = tokio::io::split(stream);
        let reader = FramedRead::new(reader, FrameDecoder::default());
        let mut writer = Writer { stream: writer, unsent: BytesMut::new() };
        let session = self.leaving.run_until_cancelled(self.session(reader, &mut writer, ip));
        let outcome = session.await.unwrap_or(Ok(()));

        let fault = outcome.as_ref().err().map(|e| Frame::Error { number: 0, text: e.to_string() });
        let farewell = writer.write(fault.into_iter().chain([Frame::Goodbye]));
        // It may have gone already, or have stopped reading.
        let _ = timeout(FAREWELL_TIME, farewell).await;
        outcome
    }

    async fn session(
        &self,
        mut reader: impl Stream<Item = io::Result<Frame>> + Unpin,
        writer: &mut Writer<impl AsyncWrite + Unpin>,
        ip: IpAddr,
    ) -> io::Result<()> {
        writer
            .write([Frame::HandshakeBegins { port: self.port, name: self.name.to_string() }])
            .await?;
        let peer = match in_time("send its name", reader.try_next()).await? {
            Some(Frame::HandshakeBegins { port, name }) => {
                Peer { name, address: SocketAddr::new(ip, port) }
            }
            Some(_) => return Err(io::Error::other("the handshake must come first")),
            None => return Ok(()),
        };
        tracing::info!(name = peer.name, address = %peer.address, "an Ivy agent has connected");

        let (outbox, mut queued) = mpsc::channel(OUTBOX_FRAMES);
        let seat = self.roster.seat(peer, outbox);
        let session = Session { host: self, seat, announced: Mutex::default() };
        let (listener, heard) = self.cx.listener();
        let writing = async {
            let mut batch = Vec::new();
            while queued.recv_many(&mut batch, OUTBOX_FRAMES).await > 0 {
                writer.write(batch.drain(..)).await?;
            }
            Ok(())
        };
        tokio::select! {
            outcome = session.listen(reader, listener) => outcome,
            outcome = session.speak(heard) => outcome,
            outcome = writing => outcome,
        }
    }
}

impl Session<'_> {
    async fn send(&self, frame: Frame) {
        // The receiver lives as long as the session.
        let _ = self.seat.outbox.send(frame).await;
    }
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    async fn write(&mut self, frames: impl IntoIterator<Item = Frame>) -> io::Result<()> {
        frames.into_iter().for_each(|frame| frame.write_to(&mut self.unsent));
        in_time("read", self.stream.write_all_buf(&mut self.unsent)).await
    }
}

async fn in_time<T>(duty: &str, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::other(format!("the agent did not {duty} within {PEER_TIMEOUT:?}"));
    timeout(PEER_TIMEOUT, work).await.map_err(late)?
}
