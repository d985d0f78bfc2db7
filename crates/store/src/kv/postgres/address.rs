//! Reading a `postgres://` URL, and reaching the one of its hosts that takes writes.
//!
//! No message here quotes the URL, which may hold a password.

use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use percent_encoding::percent_decode_str;
use tokio::time::timeout;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Error, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::{ANSWER_TIMEOUT, Fault};
use super::tls::TlsFiles;

/// How long a host may be silent before the next is tried beside it.
const HEAD_START: Duration = Duration::from_secs(1);
/// For each network address that a host's name has, unless the URL sets `connect_timeout`.
const TCP_TIMEOUT: Duration = Duration::from_secs(3);

type Link =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// Where the server is, and how to know it.
pub(super) struct Address {
    /// One for each host, and one at least.
    hosts: Vec<Config>,
    /// The host that last took a connection, which is tried first.
    primary: AtomicUsize,
    tls: MakeRustlsConnect,
    /// As an identifier in SQL. Without one, the role's search path decides.
    pub(super) schema: Option<String>,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let url = url.trim();
        let Some(url) = ["postgres://", "postgresql://"].iter().find_map(|it| url.strip_prefix(it))
        else {
            return Err("write it as postgres://USER:PASSWORD@HOST/DATABASE".into());
        };
        // The rest of such a password would be taken for a host or an option, and be shown.
        if url.matches('@').count() > 1 {
            return Err("write an @ within a name or a password as %40".into());
        }
        let (credentials, rest) = url.split_at(url.find('@').map_or(0, |at| at + 1));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut options: Vec<_> = query.split('&').filter(|option| !option.is_empty()).collect();
        let [mode, roots, certificate, key, schema] =
            ["sslmode=", "sslrootcert=", "sslcert=", "sslkey=", "schema="]
                .map(|name| take(name, &mut options));
        let parse = |place: &str, options: &[&str]| {
            let url = format!("postgres://{credentials}{place}?{}", options.join("&"));
            url.parse::<Config>().map_err(|error| Fault::from(error).to_string())
        };
        let all_hosts = parse(place, &options)?;
        options
            .retain(|it| !["host=", "hostaddr=", "port="].iter().any(|name| it.starts_with(name)));
        let mut common = parse(place.find('/').map_or("", |at| &place[at..]), &options)?;

        let files = TlsFiles { roots, certificate, key };
        let uses_tls = match mode.as_deref() {
            None => files.has_any() || !is_on_this_machine(&all_hosts),
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => return Err("`sslmode` must be `verify-full` or `disable`".into()),
        };
        common.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        // A standby's reads may be stale.
        common.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if common.get_application_name().is_none() {
            common.application_name("ebl");
        }
        if common.get_connect_timeout().is_none() {
            common.connect_timeout(TCP_TIMEOUT);
        }
        Ok(Self {
            hosts: each_host(&all_hosts, &common)?,
            primary: AtomicUsize::new(0),
            tls: MakeRustlsConnect::new(files.config(uses_tls)?),
            schema: schema.map(|name| format!("\"{}\"", name.replace('"', "\"\""))),
        })
    }

    /// Tries the hosts in turn. One that is silent is not given up, but neither waited for.
    pub(super) async fn connect(&self) -> Result<(Client, Link), Error> {
        let (first, count) = (self.primary.load(Relaxed), self.hosts.len());
        let head_start = HEAD_START.min(ANSWER_TIMEOUT / 2 / count as u32);
        let mut untried = (first..count).chain(0..first).map(|place| {
            self.hosts[place].connect(self.tls.clone()).map(move |outcome| (place, outcome)).boxed()
        });
        let mut tries = FuturesUnordered::new();
        loop {
            tries.extend(untried.next());
            match timeout(head_start, tries.select_next_some()).await {
                Ok((place, Ok(connected))) => {
                    self.primary.store(place, Relaxed);
                    return Ok(connected);
                }
                Ok((_, Err(error))) if tries.is_empty() && untried.size_hint().0 == 0 => {
                    return Err(error);
                }
                Ok(_) | Err(_) => {}
            }
        }
    }
}

/// `common` with each of the hosts of `all`, which are paired with ports as libpq does it.
fn each_host(all: &Config, common: &Config) -> Result<Vec<Config>, String> {
    let (hosts, addresses, ports) = (all.get_hosts(), all.get_hostaddrs(), all.get_ports());
    let count = hosts.len().max(addresses.len());
    let fits = |length| length == 0 || length == count;
    if count == 0 || !fits(hosts.len()) || !fits(addresses.len()) {
        return Err("name a host, and for each host one `hostaddr` or none".into());
    }
    if !fits(ports.len()) && ports.len() != 1 {
        return Err("give one port, or one for each host".into());
    }
    let config_of = |place: usize| {
        let mut config = common.clone();
        match hosts.get(place) {
            Some(Host::Tcp(name)) => _ = config.host(name),
            Some(Host::Unix(path)) => _ = config.host_path(path),
            None => {}
        }
        if let Some(address) = addresses.get(place) {
            config.hostaddr(*address);
        }
        if let Some(port) = ports.get(place).or(ports.first()) {
            config.port(*port);
        }
        config
    };
    Ok((0..count).map(config_of).collect())
}

/// Removes an option that tokio-postgres does not know, or knows only in part.
fn take(name: &str, options: &mut Vec<&str>) -> Option<String> {
    let last = options.extract_if(.., |option| option.starts_with(name)).last()?;
    Some(percent_decode_str(&last[name.len()..]).decode_utf8_lossy().into())
}

fn is_on_this_machine(config: &Config) -> bool {
    config.get_hostaddrs().iter().all(IpAddr::is_loopback)
        && config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            Host::Unix(_) => true,
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_the_url_says_so() {
        for (url, is_local) in [
            ("postgres://ebl@localhost/ebl", true),
            ("postgresql://ebl@[::1]:5433,127.0.0.1/ebl", true),
            ("postgres:///ebl?host=/run/postgresql", true),
            ("postgres://ebl@db.example/ebl", false),
            ("postgres://ebl@localhost,db.example/ebl", false),
            ("postgres://ebl@localhost/ebl?hostaddr=192.0.2.1", false),
        ] {
            assert_eq!(is_on_this_machine(&url.parse().unwrap()), is_local, "{url}");
        }
        let plain = Address::parse("postgres://ebl@db.example/ebl?sslmode=disable").unwrap();
        assert_eq!(plain.hosts[0].get_ssl_mode(), SslMode::Disable);
    }

    #[test]
    fn a_password_may_look_like_options_and_a_schema_like_sql() {
        let url = "postgres://ebl:a?schema=b&c%40@localhost/ebl?schema=x%22;y&connect_timeout=3";
        let address = Address::parse(url).unwrap();
        assert_eq!(address.hosts[0].get_password(), Some(&b"a?schema=b&c@"[..]));
        assert_eq!(address.schema.as_deref(), Some(r#""x"";y""#));
    }

    #[test]
    fn each_host_has_its_own_port_and_all_else_in_common() {
        for url in [
            "postgres://ebl@one:1,two:2/shop?sslmode=disable",
            "postgresql:///shop?user=ebl&host=one&host=two&port=1,2&sslmode=disable",
        ] {
            let hosts = Address::parse(url).unwrap().hosts;
            let [one, two] = &hosts[..] else { panic!("{url} has {} hosts", hosts.len()) };
            for (config, name, port) in [(one, "one", 1), (two, "two", 2)] {
                assert_eq!(config.get_hosts(), [Host::Tcp(name.into())]);
                assert_eq!(config.get_ports(), [port]);
                assert_eq!((config.get_user(), config.get_dbname()), (Some("ebl"), Some("shop")));
            }
        }
    }

    #[test]
    fn a_refusal_names_the_cause_and_never_the_password() {
        for (url, cause) in [
            ("mysql://ebl:hunter2@localhost/ebl", "postgres://"),
            ("postgres://ebl:a@hunter2@localhost/ebl", "%40"),
            ("postgres://ebl:hunter2/ebl", "port"),
            ("postgres://ebl:hunter2@localhost/ebl?sslmode=prefer", "verify-full"),
            ("postgres://ebl:hunter2@localhost/ebl?colour=red", "colour"),
            ("postgres://ebl:hunter2@localhost/ebl?sslrootcert=/dev/null", "it has none"),
            ("postgres://ebl:hunter2@localhost/ebl?sslkey=/dev/null", "needs `sslcert`"),
            ("postgres://ebl:hunter2@/ebl", "name a host"),
        ] {
            let message = Address::parse(url).err().unwrap();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
