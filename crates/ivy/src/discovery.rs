//! How agents find each other: a newcomer broadcasts its TCP port once, and the others dial it.

use std::io;
use std::net::{SocketAddr, SocketAddrV4};

use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;

use crate::BusAddress;

const VERSION: &str = "3";

pub(crate) struct Discovery {
    socket: UdpSocket,
    bus: SocketAddrV4,
    /// Tells our own announcement from the others'.
    id: String,
}

impl Discovery {
    pub(crate) fn bind(address: BusAddress) -> io::Result<Self> {
        let (bus, interface) = (address.0, address.interface());
        let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_reuse_port(true)?;
        socket.set_broadcast(true)?;
        socket.set_nonblocking(true)?;
        // A socket that is bound to 127.0.0.1 would hear no broadcast.
        let heard = if interface.is_loopback() { *bus.ip() } else { interface };
        socket.bind(&SocketAddrV4::new(heard, bus.port()).into())?;
        if bus.ip().is_multicast() {
            socket.join_multicast_v4(bus.ip(), &interface)?;
        }
        let id = uuid::Uuid::now_v7().simple().to_string();
        Ok(Self { socket: UdpSocket::from_std(socket.into())?, bus, id })
    }

    pub(crate) async fn announce(&self, port: u16, name: &str) -> io::Result<()> {
        let announcement = format!("{VERSION} {port} {} {name}\n", self.id);
        self.socket.send_to(announcement.as_bytes(), self.bus).await.map(drop)
    }

    /// Where the next agent to announce itself listens.
    pub(crate) async fn newcomer(&self) -> io::Result<SocketAddr> {
        let mut datagram = [0; 1024];
        loop {
            let (length, sender) = self.socket.recv_from(&mut datagram).await?;
            let text = String::from_utf8_lossy(&datagram[..length]);
            let mut words = text.split_ascii_whitespace();
            if words.next() == Some(VERSION)
                && let Some(Ok(port)) = words.next().map(str::parse)
                && words.next() != Some(&self.id)
            {
                return Ok(SocketAddr::new(sender.ip(), port));
            }
        }
    }
}
