//! The server's log, on stderr.

use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

/// Below warnings these libraries log URLs, keys and query parameters, which may be secrets or
/// contact data. So they are heard only when the filter names them.
const TALKATIVE: [&str; 7] =
    ["async_nats", "hyper", "hyper_util", "lettre", "reqwest", "rustls", "tokio_postgres"];
/// sled logs keys too, and what it says of damage the store says more plainly.
const SILENT: &str = "sled=off,";

#[derive(Args, Clone, Debug)]
pub(crate) struct LogSettings {
    /// What to log: a level, or levels by module as in `warn,ebl=debug`. At `debug` each request gets a line
    #[arg(long, env = "EBL_LOG", default_value = "info", value_name = "FILTER", value_parser = filter)]
    log: String,

    /// How to write the log
    #[arg(long, env = "EBL_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    #[arg(ignore_case = true)]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    /// One object on each line
    Json,
}

impl LogSettings {
    pub(crate) fn install(&self) {
        let wanted = format!("{SILENT}{}", self.log);
        let mut filter = EnvFilter::new(&wanted);
        if filter.max_level_hint() > Some(LevelFilter::WARN) {
            let muted = TALKATIVE.map(|library| format!("{library}=warn,")).concat();
            filter = EnvFilter::new(muted + &wanted);
        }
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
        // A user's program may have set up its own.
        let _ = match self.log_format {
            Format::Text => log.with_ansi(io::stderr().is_terminal()).try_init(),
            Format::Json => log.json().flatten_event(true).try_init(),
        };
    }
}

/// For commands whose work on the store may take long.
pub(crate) fn install_for_progress() {
    LogSettings {
        log: "ebl_store::kv::sled::rewrite=info,ebl_migrations=info".into(),
        log_format: Format::Text,
    }
    .install();
}

/// The library takes a mistyped level for a module's name, and would log nothing.
fn filter(text: &str) -> Result<String, &'static str> {
    let is_whole = |part: &str| part.contains('=') || part.parse::<LevelFilter>().is_ok();
    if text.split(',').all(is_whole) && EnvFilter::try_new(text).is_ok() {
        return Ok(text.into());
    }
    Err("give error, warn, info, debug or trace, or levels by module as in warn,ebl=debug")
}
