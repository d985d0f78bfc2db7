//! The connection to NATS, which is made again for as long as it takes.

use std::path::Path;
use std::time::Duration;

use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use ebl_bus::{Error, Result};
use percent_encoding::percent_decode_str;

/// A server that has left three pings unanswered is taken to be gone.
const PING: Duration = Duration::from_secs(5);

pub(super) async fn connect(urls: &str, authority: Option<&Path>, inbox: String) -> Result<Client> {
    let servers = servers(urls)?;
    let mut options = ConnectOptions::new()
        .name("ebl")
        .custom_inbox_prefix(inbox)
        .request_timeout(None)
        .ping_interval(PING)
        .reconnect_delay_callback(|tries| Duration::from_millis(100) * tries.min(10) as u32)
        .event_callback(async |event| match event {
            Event::Connected | Event::Draining | Event::Closed => tracing::info!("NATS: {event}"),
            _ => tracing::warn!("NATS: {event}"),
        });
    if let Some(server) = servers.iter().find(|server| server.has_user_pass()) {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let name = decode(server.username().unwrap_or_default());
        options = match server.password() {
            Some(password) => options.user_and_password(name, decode(password)),
            None => options.token(name),
        };
    }
    if let Some(authority) = authority {
        options = options.add_root_certificates(authority.into()).require_tls(true);
    }
    options.connect(servers).await.map_err(|error| Error::unavailable(error.to_string()))
}

/// The error never quotes a URL, which may hold a password.
fn servers(urls: &str) -> Result<Vec<ServerAddr>> {
    let server = |url: &str| {
        let is_known = url.split_once("://").is_some_and(|(to, _)| matches!(to, "nats" | "tls"));
        url.parse().ok().filter(|_| is_known)
    };
    let servers: Option<_> = urls.split(',').map(str::trim).map(server).collect();
    servers.ok_or_else(|| {
        Error::invalid(
            "give URLs such as tls://user:password@host:4222, tls://token@host or nats://host, \
             with commas between",
        )
    })
}
