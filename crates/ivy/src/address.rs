//! Where the agents of a bus announce themselves.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::str::FromStr;

use ebl_bus::{Error, Result};

const DEFAULT_NETWORK: &str = "127";
const DEFAULT_PORT: &str = "2010";

/// A broadcast or multicast address with a UDP port, such as `127.255.255.255:2010`.
///
/// As in other Ivy programs, a short address is filled up with 255, and either half may be left
/// out: `127`, `:2010` and `127:2010` all name that same bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BusAddress(pub(crate) SocketAddrV4);

impl BusAddress {
    /// Where an agent listens for its peers. A loopback bus is closed to other machines.
    pub(crate) fn interface(self) -> Ipv4Addr {
        if self.0.ip().is_loopback() { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED }
    }
}

impl FromStr for BusAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (network, port) = text.trim().split_once(':').unwrap_or((text.trim(), DEFAULT_PORT));
        let network = if network.is_empty() { DEFAULT_NETWORK } else { network };
        let filling = ".255".repeat(4_usize.saturating_sub(network.split('.').count()));
        let address = format!("{network}{filling}:{port}").parse().ok();
        address.filter(|address: &SocketAddrV4| address.port() != 0).map(Self).ok_or_else(|| {
            Error::invalid("give a broadcast address and a port, such as 127.255.255.255:2010")
        })
    }
}

impl fmt::Display for BusAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_forms_are_filled_up() {
        for text in ["127", ":2010", " 127.255:2010 ", "127.255.255.255"] {
            assert_eq!(text.parse::<BusAddress>().unwrap().to_string(), "127.255.255.255:2010");
        }
        for text in ["localhost:2010", "127:0", "127:port", "1.2.3.4.5:1", "256:1"] {
            assert!(text.parse::<BusAddress>().is_err(), "{text}");
        }
    }
}
