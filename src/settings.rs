//! What a server is started with.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use ebl_api::Secret;
use url::Url;

#[derive(Args, Clone, Debug)]
pub(crate) struct Settings {
    /// The address and port to listen on
    #[arg(long, env = "EBL_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    pub(crate) listen: SocketAddr,

    /// The URL at which people reach the server [default: the address that it listens on]
    #[arg(long, env = "EBL_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    pub(crate) public_url: Option<Url>,

    #[command(flatten)]
    pub(crate) data: DataSettings,

    /// Secrets come from the environment alone, because flags show in the process list.
    #[arg(skip = secret("EBL_ADMIN_PASSWORD"))]
    pub(crate) admin_password: Option<Secret>,
}

/// Where the data is, for each command that opens the store.
#[derive(Args, Clone, Debug)]
pub(crate) struct DataSettings {
    /// The folder for the store and the server's key
    #[arg(long, env = "EBL_DATA_DIR", default_value = "./data", value_name = "FOLDER")]
    pub(crate) data_dir: PathBuf,

    #[arg(skip = secret("EBL_SECRET_KEY"))]
    pub(crate) secret_key: Option<Secret>,
}

fn secret(variable: &str) -> Option<Secret> {
    std::env::var(variable).ok().filter(|text| !text.is_empty()).map(Into::into)
}

fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("give a whole URL, such as https://portal.example.com")
}
