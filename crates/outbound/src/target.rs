//! Which addresses a request may reach. A client's administrator must not be able to use the
//! server to call into its own network.
//!
//! A name is judged by the addresses that it resolves to for the connection itself, so it cannot
//! point elsewhere between a check and the call.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, LazyLock};

use ebl_api::config::Policy;
use ebl_bus::{Context, Error, Result};
use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use super::lookup;

const MAX_URL_BYTES: usize = 2000;

/// The private networks that an operator has opened to a client.
pub const ALLOWED_NETWORKS: Policy<Vec<String>> = Policy::new(
    "ebl.webhook.allowed_networks",
    "Private networks, such as 10.1.0.0/16, that webhooks, identity providers and logout notices may reach. Only operators set it: as the default for all clients, or for one.",
    "[]",
    r#"{"type": "array", "maxItems": 100, "items": {"type": "string", "pattern": "^[0-9A-Fa-f.:]+/[0-9]{1,3}$"}}"#,
)
.for_operators();

/// What IANA's special-purpose registries do not list as globally reachable, and multicast. Of
/// IPv6, only global unicast is public to begin with.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
     192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 \
     224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20"
        .split_whitespace()
        .filter_map(|network| network.parse().ok())
        .collect()
});

pub(super) async fn allowed_networks(cx: &Context) -> Result<Vec<IpNet>> {
    let networks = ALLOWED_NETWORKS.read(cx).await?;
    let parse = |text: &String| {
        text.parse()
            .inspect_err(|_| tracing::warn!("`{text}` is not a network, and allows nothing"))
            .ok()
    };
    Ok(networks.iter().filter_map(parse).collect())
}

fn may_dial(address: IpAddr, allowed: &[IpNet]) -> bool {
    let address = match address.to_canonical() {
        IpAddr::V6(v6) => behind_nat64(v6).map_or(v6.into(), IpAddr::V4),
        v4 => v4,
    };
    let is_within = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
    is_within(allowed) || !is_within(&NOT_PUBLIC)
}

fn behind_nat64(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let [.., a, b, c, d] = address.octets();
    matches!(address.segments(), [0x64, 0xff9b, 0, 0, 0, 0, _, _]).then(|| [a, b, c, d].into())
}

fn refusal() -> Error {
    Error::invalid(format!(
        "the URL leads to a private, loopback or link-local address; an operator can allow it in `{}`",
        ALLOWED_NETWORKS.declaration().key
    ))
    .with_code("private_target")
}

/// Judges what can be judged without resolving a name.
pub(super) fn check_url(text: &str, allowed: &[IpNet]) -> Result<Url> {
    let is_usable = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    };
    let url = Url::parse(text).ok().filter(|url| is_usable(url) && text.len() <= MAX_URL_BYTES);
    let url = url.ok_or_else(|| {
        Error::invalid("`url` must be an http or https URL without a user or password")
    })?;
    let address = match url.host() {
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.into(),
        Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
        _ => return Ok(url),
    };
    if may_dial(address, allowed) { Ok(url) } else { Err(refusal()) }
}

/// Resolves names, and keeps back the addresses that may not be dialled.
pub(super) struct JudgingResolver(pub(super) Arc<[IpNet]>);

impl Resolve for JudgingResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (allowed, resolved) = (self.0.clone(), lookup::addresses(name.as_str().into()));
        Box::pin(async move {
            let mut usable = resolved.await?;
            usable.retain(|address| may_dial(address.ip(), &allowed));
            if usable.is_empty() {
                Err(refusal().into())
            } else {
                Ok(Box::new(usable.into_iter()) as Addrs)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only judges the text; nothing is resolved or dialled.
    fn judge(host: &str, allowed: &[IpNet]) -> bool {
        check_url(&format!("http://{host}/hook"), allowed).is_ok()
    }

    #[test]
    fn inner_addresses_are_refused_however_they_are_spelled() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0177.0.0.1 localhost LOCALHOST 0.0.0.0 \
                     10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254 100.64.0.1 \
                     224.0.0.1 255.255.255.255 [::1] [::] [::ffff:127.0.0.1] [::10.0.0.1] [fe80::1] \
                     [fd00::1] [ff02::1] [64:ff9b::10.0.0.1] [2002:7f00:1::] [2001::1]";
        for host in hosts.split_whitespace() {
            assert!(!judge(host, &[]), "{host}");
        }
        assert_eq!(NOT_PUBLIC.len(), 21);
    }

    #[test]
    fn public_addresses_and_allowed_networks_pass() {
        for host in ["9.9.9.9", "172.32.0.1", "[2620:fe::fe]", "[64:ff9b::9.9.9.9]", "example.com"]
        {
            assert!(judge(host, &[]), "{host}");
        }
        let office = ["10.1.0.0/16".parse().unwrap()];
        assert!(judge("10.1.2.3", &office));
        assert!(!judge("10.2.0.1", &office));
    }

    #[tokio::test]
    async fn a_name_is_judged_by_what_it_resolves_to() {
        let resolve = async |allowed: &[IpNet]| {
            let resolver = JudgingResolver(allowed.into());
            let resolve = async { resolver.resolve("localhost".parse().unwrap()).await };
            lookup::for_client(&ebl_bus::Client::system(), resolve).await
        };
        assert!(resolve(&[]).await.is_err());
        let addresses = resolve(&["127.0.0.0/8".parse().unwrap()]).await.unwrap();
        assert!(addresses.map(|address| address.ip()).eq([IpAddr::from(Ipv4Addr::LOCALHOST)]));
    }
}
