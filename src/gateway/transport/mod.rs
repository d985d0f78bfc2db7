//! Connections: how many there may be, their TLS, their time limits and their end.

mod timeouts;
mod tls;

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::{CONNECTION, HeaderValue};
use axum::response::Response;
use futures_util::FutureExt;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::timeouts::{TimedBody, TimedWrites};
pub(crate) use self::tls::{Tls, TlsSettings};
use super::admission::Admission;
use super::edge::Edge;

/// The request line with all headers.
const MAX_HEAD_BYTES: usize = 128 << 10;
/// Connections past the limit that are told so at one time. Any more are closed unanswered.
const MAX_REFUSALS: usize = 128;
/// How long a connection is kept only for its peer to read a refusal.
const LINGER: Duration = Duration::from_secs(2);

/// The usual backlog is 128, which a burst of connections overflows.
pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

pub(crate) struct Transport {
    pub(crate) edge: Edge,
    pub(crate) tls: Option<Arc<Tls>>,
    pub(crate) stopping: CancellationToken,
}

impl Transport {
    /// Ends once it is told to stop and the requests in hand are answered.
    pub(crate) async fn serve(self, mut listener: TcpListener) -> ebl_bus::Result<()> {
        let this = Arc::new(self);
        let admission: &Admission = this.edge.bus.shared()?;
        let (open, refusals) = (TaskTracker::new(), Arc::new(Semaphore::new(MAX_REFUSALS)));
        while let Some((socket, peer)) =
            this.stopping.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await
        {
            let peer = peer.ip().to_canonical();
            let place = admission.connection(peer, this.edge.proxies.contains(peer));
            let connection = Connection {
                transport: this.clone(),
                peer,
                is_welcome: place.is_some(),
                request_timeout: admission.limits.request_timeout,
                is_unread: Arc::default(),
            };
            let talk = connection.open(socket, admission.limits.stall_timeout);
            if let Some(place) = place {
                open.spawn(talk.map(|()| drop(place)));
            } else if let Ok(permit) = refusals.clone().try_acquire_owned() {
                open.spawn(timeout(LINGER, talk).map(|_| drop(permit)));
            }
        }
        drop(listener);
        open.close();
        open.wait().await;
        Ok(())
    }
}

struct Connection {
    transport: Arc<Transport>,
    peer: IpAddr,
    is_welcome: bool,
    request_timeout: Duration,
    /// Whether some of the present request's body has not been read.
    is_unread: Arc<AtomicBool>,
}

impl Connection {
    async fn open(self, socket: TcpStream, stall_timeout: Duration) {
        let _ = socket.set_nodelay(true);
        let socket = TimedWrites::new(socket, stall_timeout);
        let socket = match &self.transport.tls {
            None => Either::Left(socket),
            Some(tls) => {
                // Boxed, so that connections without TLS need no room for its state.
                let handshake =
                    Box::pin(timeout(self.request_timeout, tls.acceptor().accept(socket)));
                match self.transport.stopping.run_until_cancelled(handshake).await {
                    Some(Ok(Ok(secured))) => Either::Right(Box::new(secured)),
                    Some(Ok(Err(error))) => {
                        return tracing::debug!("a TLS handshake failed: {error}");
                    }
                    _ => return,
                }
            }
        };
        self.talk(socket).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Response {
        let request = request.map(|body| match body.is_end_stream() {
            true => Body::empty(),
            false => Body::new(TimedBody::new(body, self.request_timeout, self.is_unread.clone())),
        });
        let mut response = self.transport.edge.answer(request, self.peer, self.is_welcome).await;
        // hyper closes a connection whose body is still on its way, and would not say so.
        if self.is_unread.swap(false, Relaxed) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn talk(&self, mut socket: impl AsyncRead + AsyncWrite + Unpin) {
        // Its own token, because each look at one takes its lock.
        let stopping = self.transport.stopping.child_token();
        let answer = service_fn(|request| self.answer(request).map(Ok::<_, Infallible>));
        let outcome = {
            let mut http = pin!(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(self.request_timeout)
                    .max_buf_size(MAX_HEAD_BYTES)
                    .keep_alive(self.is_welcome)
                    .serve_connection(TokioIo::new(&mut socket), answer)
            );
            match stopping.run_until_cancelled(http.as_mut()).await {
                Some(outcome) => outcome,
                None => {
                    http.as_mut().graceful_shutdown();
                    http.await
                }
            }
        };
        // To close with unread input is to reset, and a peer that still sends would lose the answer.
        if outcome.map_or_else(|error| error.is_parse(), |()| true) {
            let drain = async {
                socket.shutdown().await?;
                io::copy(&mut socket, &mut io::sink()).await
            };
            stopping.run_until_cancelled(timeout(LINGER, drain)).await;
        }
    }
}
