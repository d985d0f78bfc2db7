//! What a server is started with. Each flag is also a variable, and a key of the TOML file.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use axum::http::HeaderValue;
use bytesize::ByteSize;
use clap::Args;
use ebl_api::Secret;
use ebl_mail::MailTransport;
use ipnet::IpNet;
use url::Url;

use crate::cluster::ClusterSettings;
use crate::gateway::cors;
use crate::gateway::transport::TlsSettings;
use crate::ivy::IvySettings;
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
    pub(crate) backup: crate::backup::BackupSettings,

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
