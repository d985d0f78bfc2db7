//! Who counts as one party, of those who are known by their address alone.

use std::net::{IpAddr, Ipv6Addr};

/// What to count a [source](crate::Context::source) under: one household has a whole IPv6 /64.
pub fn network_of(source: IpAddr) -> IpAddr {
    match source.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address @ IpAddr::V4(_) => address,
    }
}
