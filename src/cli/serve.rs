//! `ebl serve`.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::App;
use crate::bootstrap::ADMIN;
use crate::server::{Server, open_storage};
use crate::settings::Settings;

pub(super) const SECRETS_HELP: &str = "\
Environment:
  EBL_ADMIN_PASSWORD  The first administrator's password [default: random, and printed once]
  EBL_SECRET_KEY      The server's key, 32 bytes in base64 [default: a file in the data folder]
  EBL_LOG             What to log, such as `debug` [default: info]";

pub(super) async fn serve(app: App, settings: Settings) -> Result<()> {
    let filter = EnvFilter::try_from_env("EBL_LOG").unwrap_or_else(|_| "info".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    // A user's program may have set up its own.
    let _ = log.with_ansi(io::stderr().is_terminal()).try_init();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let server = Server::start(app, &settings, &open_storage(&settings.data)?).await?;
    // Nobody may be reading, which is no reason to stop.
    let _ = io::stdout().write_all(greeting(&server).as_bytes());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping, once the work in hand is done");
    server.stop().await;
    Ok(())
}

fn greeting(server: &Server) -> String {
    let url = server.public_url.as_str().trim_end_matches('/');
    let mut lines = format!("EBL is listening on http://{}\n", server.address);
    lines += &format!("Manage it at {url}/docs: sign in to the client `system` as `{ADMIN}`.\n");
    if let Some(password) = &server.new_password {
        lines += &format!("Its password, shown only this once: {}\n", password.expose());
    }
    if let Ok(outlet) = server.bus.shared::<ebl_mail::Outlet>() {
        lines += &format!("{outlet}\n");
    }
    lines
}
