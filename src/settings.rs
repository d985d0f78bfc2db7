//! What a server is started with. Each flag is also a variable, and a key of the TOML file.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Context;
use axum::http::HeaderValue;
use bytesize::ByteSize;
use clap::Args;
use ebl_api::Secret;
use ebl_backup::Schedule;
use ebl_bus::Workers;
use ebl_ivy::BusAddress;
use ebl_ivy_bridge::Ivy;
use ebl_mail::MailTransport;
use ipnet::IpNet;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use url::Url;

use crate::App;
use crate::cluster::ClusterSettings;
use crate::gateway::cors;
use crate::gateway::transport::TlsSettings;
use crate::limits::LimitSettings;
use crate::logging::LogSettings;

/// The variables that are no flag.
pub(crate) const SECRET_VARIABLES: [&str; 3] =
    ["EBL_ADMIN_PASSWORD", "EBL_SECRET_KEY", "EBL_NEW_SECRET_KEY"];

#[derive(Args, Clone, Debug)]
pub(crate) struct Settings {
    /// The address and port to listen on
    #[arg(long, env = "EBL_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    pub(crate) listen: SocketAddr,

    /// The URL at which people reach the server [default: the address that it listens on]
    #[arg(long, env = "EBL_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    pub(crate) public_url: Option<Url>,

    /// A reverse proxy whose X-Forwarded-For is believed: an address or a network such as 10.0.0.0/8
    #[arg(long, env = "EBL_TRUSTED_PROXY", value_name = "NETWORK", value_delimiter = ',', value_parser = network)]
    pub(crate) trusted_proxy: Vec<IpNet>,

    /// A site whose scripts may call the API, such as https://portal.example.com
    #[arg(long, env = "EBL_CORS_ORIGIN", value_name = "ORIGIN", value_delimiter = ',', value_parser = cors::origin)]
    pub(crate) cors_origin: Vec<HeaderValue>,

    #[command(flatten)]
    pub(crate) tls: TlsSettings,

    #[command(flatten)]
    pub(crate) log: LogSettings,

    #[command(flatten)]
    pub(crate) mail: MailSettings,

    #[command(flatten)]
    pub(crate) ivy: IvySettings,

    #[command(flatten)]
    pub(crate) data: DataSettings,

    #[command(flatten)]
    pub(crate) backup: BackupSettings,

    #[command(flatten)]
    pub(crate) cluster: ClusterSettings,

    /// Secrets come from the environment alone, because flags show in the process list.
    #[arg(skip = secret("EBL_ADMIN_PASSWORD"))]
    pub(crate) admin_password: Option<Secret>,

    // Last, because its heading in the help goes on over all that follows.
    #[command(flatten)]
    pub(crate) limits: LimitSettings,
}

/// Where the data is, for each command that opens the store.
#[derive(Args, Clone, Debug)]
pub(crate) struct DataSettings {
    /// With less free space on the data folder's disk, one can only read, sign in and delete
    #[arg(long, env = "EBL_MIN_FREE_DISK", default_value = "64MiB", value_name = "SIZE", value_parser = min_free_disk)]
    pub(crate) min_free_disk: u64,

    /// A TOML file of settings, named as the flags are. Flags and variables go before it
    #[arg(long, env = "EBL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    /// The folder for the store and the server's key
    #[arg(long, env = "EBL_DATA_DIR", default_value = "./data", value_name = "FOLDER")]
    pub(crate) data_dir: PathBuf,

    /// A PostgreSQL database for the store, which several nodes may share:
    /// postgres://user:password@host/database. Give one with a password as the variable [default: the data folder]
    #[arg(long, env = "EBL_STORE", value_name = "URL", hide_env_values = true)]
    pub(crate) store: Option<Secret>,

    #[arg(skip = secret("EBL_SECRET_KEY"))]
    pub(crate) secret_key: Option<Secret>,
}

#[derive(Args, Clone, Debug)]
pub(crate) struct MailSettings {
    /// The server that takes mail: smtps://user:password@host, smtp://user:password@host?tls=required
    /// or smtp://host:port. Give one with a password as the variable [default: .eml files in the data folder]
    #[arg(long, env = "EBL_SMTP_URL", value_name = "URL", hide_env_values = true)]
    smtp_url: Option<Secret>,

    /// The sender of mail [default: the client's name, and no-reply at the public URL's domain]
    #[arg(long, env = "EBL_MAIL_FROM", value_name = "ADDRESS")]
    mail_from: Option<String>,
}

impl MailSettings {
    pub(crate) fn transport(
        &self,
        public_url: &Url,
        data: &DataSettings,
    ) -> anyhow::Result<MailTransport> {
        let default = format!("no-reply@{}", public_url.domain().unwrap_or("localhost"));
        let from = self.mail_from.as_ref().unwrap_or(&default);
        MailTransport::new(
            from,
            self.smtp_url.as_ref().map(Secret::expose),
            data.data_dir.join("mail"),
        )
        .map_err(|error| anyhow::anyhow!("check --smtp-url and --mail-from: {error}"))
    }
}

#[derive(Args, Clone, Debug)]
pub(crate) struct BackupSettings {
    /// A folder for scheduled backups, best on another disk [default: none are made]
    #[arg(long, env = "EBL_BACKUP_DIR", value_name = "FOLDER")]
    backup_dir: Option<PathBuf>,

    /// The time from one scheduled backup to the next, such as 30m, 6h or 7d
    #[arg(long, env = "EBL_BACKUP_EVERY", default_value = "24h", value_name = "TIME", value_parser = interval)]
    backup_every: SignedDuration,

    /// How many scheduled backups are kept
    #[arg(long, env = "EBL_BACKUP_KEEP", default_value = "7", value_name = "COUNT")]
    backup_keep: NonZeroUsize,
}

impl BackupSettings {
    pub(crate) fn schedule(&self) -> anyhow::Result<Option<Schedule>> {
        let Some(folder) = &self.backup_dir else { return Ok(None) };
        Schedule::new(folder, self.backup_every, self.backup_keep).map(Some).with_context(|| {
            format!("cannot write to {}; choose another --backup-dir", folder.display())
        })
    }
}

#[derive(Args, Clone, Debug)]
pub(crate) struct IvySettings {
    /// Join this Ivy bus, such as 127.255.255.255:2010. Whoever can reach it can read and send the client's texts
    #[arg(long, env = "EBL_IVY", value_name = "BUS", requires = "ivy_client")]
    ivy: Option<BusAddress>,

    /// The client whose texts go on the Ivy bus
    #[arg(long, env = "EBL_IVY_CLIENT", value_name = "CLIENT", requires = "ivy")]
    ivy_client: Option<ebl_api::Slug>,
}

impl IvySettings {
    pub(crate) fn add_to(&self, app: App) -> anyhow::Result<App> {
        let Some((address, client)) = self.ivy.zip(self.ivy_client.as_deref()) else {
            return Ok(app);
        };
        let ivy = Ivy::new(address, client)
            .with_context(|| format!("cannot join the Ivy bus {address}; check --ivy"))?;
        let adaptor = ivy.clone();
        let app = app.service(Workers::single(move || ivy.clone()));
        Ok(app.with_bus(|bus| bus.adaptor(adaptor)))
    }
}

fn interval(text: &str) -> Result<SignedDuration, &'static str> {
    let days = SpanRelativeTo::days_are_24_hours();
    let interval = text.parse::<Span>().and_then(|span| span.to_duration(days)).ok();
    let interval = interval.filter(|interval| interval.as_mins() >= 1);
    interval.ok_or("give a minute or more, such as 30m, 6h or 7d")
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "give an address, or a network such as 10.0.0.0/8")
}

pub(crate) fn secret(variable: &str) -> Option<Secret> {
    std::env::var(variable).ok().filter(|text| !text.is_empty()).map(Into::into)
}

fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("give a whole URL, such as https://portal.example.com")
}

fn min_free_disk(text: &str) -> Result<u64, String> {
    let bytes = text.parse::<ByteSize>()?.as_u64();
    if bytes < 32 << 20 { Err("it must be 32MiB at least".into()) } else { Ok(bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_a_minute_or_more() {
        assert_eq!(interval("1h 30m"), Ok(SignedDuration::from_mins(90)));
        assert!(["59s", "-1h", "24", "1 month"].map(interval).iter().all(Result::is_err));
    }
}
