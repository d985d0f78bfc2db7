//! This side's presence on an Ivy bus.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use ebl_bus::{Context, Error, Result};
use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::discovery::Discovery;
use crate::frame::Frame;
use crate::roster::Roster;
use crate::session::{Host, PEER_TIMEOUT};
use crate::{BusAddress, Peer};

const MAX_CONNECTIONS: usize = 256;

/// One agent on an Ivy bus. Clones share it.
#[derive(Clone)]
pub struct Agent {
    name: Arc<str>,
    address: BusAddress,
    roster: Arc<Roster>,
    connections: TaskTracker,
}

impl Agent {
    /// An agent that has not joined yet. Fails if the bus's port cannot be shared. Must be called
    /// within a tokio runtime.
    pub fn new(name: &str, address: BusAddress) -> io::Result<Self> {
        Discovery::bind(address)?;
        // A tracker can be waited for only when it is closed, which stops nothing.
        let connections = TaskTracker::new();
        connections.close();
        Ok(Self { name: name.into(), address, roster: Arc::default(), connections })
    }

    /// Joins the bus, and carries the texts of the context's client until this future is dropped.
    ///
    /// Give it a context of its own: texts of the context's service do not go out, which is what
    /// keeps one peer's texts from being passed on to another.
    pub async fn serve(&self, cx: &Context) -> io::Result<Infallible> {
        let listener = TcpListener::bind((self.address.interface(), 0)).await?;
        let (port, discovery) = (listener.local_addr()?.port(), Discovery::bind(self.address)?);
        discovery.announce(port, &self.name).await?;
        tracing::info!("on the Ivy bus {}, at TCP port {port}", self.address);

        let leaving = CancellationToken::new();
        let _when_dropped = leaving.clone().drop_guard();
        let (name, roster, cx) = (self.name.clone(), self.roster.clone(), cx.clone());
        let host = Arc::new(Host { name, port, roster, cx, leaving });
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, from)) => self.connect(&host, from, future::ok(stream).boxed()),
                    // Such as a lack of file handles, which is no reason to leave the others.
                    Err(error) => {
                        tracing::warn!("an Ivy agent could not be let in: {error}");
                        sleep(PEER_TIMEOUT / 10).await;
                    }
                },
                newcomer = discovery.newcomer() => {
                    let address = newcomer?;
                    let dial = async move { timeout(PEER_TIMEOUT, TcpStream::connect(address)).await? };
                    self.connect(&host, address, dial.boxed());
                }
            }
        }
    }

    fn connect(
        &self,
        host: &Arc<Host>,
        address: SocketAddr,
        opening: BoxFuture<'static, io::Result<TcpStream>>,
    ) {
        if self.connections.len() >= MAX_CONNECTIONS {
            return tracing::warn!("Ivy has {MAX_CONNECTIONS} connections, so {address} gets none");
        }
        let host = host.clone();
        let connection = async move {
            let Some(stream) = host.leaving.run_until_cancelled(opening).await.transpose()? else {
                return Ok(());
            };
            stream.set_nodelay(true)?;
            host.converse(stream, address.ip()).await
        };
        self.connections.spawn(async move {
            if let Err(error) = connection.await {
                tracing::warn!("the Ivy agent at {address} is cut off: {error}");
            }
        });
    }

    /// Once [`serve`](Self::serve) is dropped, waits until each peer has been told goodbye.
    pub async fn left(&self) {
        self.connections.wait().await;
    }

    /// The agents that are connected, by name.
    pub fn peers(&self) -> Vec<Peer> {
        self.roster.peers()
    }

    /// Sends a direct message to each peer of this name, whatever it subscribes to.
    pub fn send_direct(&self, name: &str, number: i32, text: &str) -> Result<()> {
        let frame = Frame::Direct { number: number.into(), text: text.into() };
        if !frame.can_travel() {
            return Err(Error::invalid(
                "`text` must be one line under 128 KiB, without NUL, STX or ETX",
            ));
        }
        let outboxes = self.roster.outboxes(name);
        if outboxes.is_empty() {
            return Err(Error::not_found("no Ivy agent of this name is connected"));
        }
        match outboxes.iter().filter(|outbox| outbox.try_send(frame.clone()).is_err()).count() {
            0 => Ok(()),
            _ => Err(Error::overloaded("the Ivy agent is not keeping up; try again shortly")),
        }
    }
}
