//! `ebl serve`.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use clap::CommandFactory;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Arguments, sources};
use crate::App;
use crate::bootstrap::ADMIN;
use crate::data::open_storage;
use crate::gateway::transport::Tls;
use crate::server::Server;
use crate::settings::Settings;

pub(super) const SECRETS_HELP: &str = "\
Environment:
  EBL_ADMIN_PASSWORD  The first administrator's password [default: random, and printed once]
  EBL_SECRET_KEY      The server's key, 32 bytes in base64 [default: a file in the data folder]";

pub(super) async fn serve(app: App, settings: Settings) -> Result<()> {
    settings.log.install();
    for warning in sources::stray_variables(&Arguments::command()) {
        tracing::warn!("{warning}");
    }
    // Each connection is a file, and the soft limit is often 1,024. Fewer are taken if this fails.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Also without a certificate to read again, or it would kill the server.
    let hangup = signal(SignalKind::hangup())?;

    let server = Server::start(app, &settings, &open_storage(&settings.data).await?).await?;
    if let Some(tls) = &server.tls {
        tokio::spawn(renew(tls.clone(), hangup));
    }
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

async fn renew(tls: Arc<Tls>, mut hangup: Signal) {
    while hangup.recv().await.is_some() {
        match tls.reload() {
            Ok(()) => tracing::info!("the certificate was read again"),
            Err(error) => tracing::error!("the old certificate stays: {error:#}"),
        }
    }
}

fn greeting(server: &Server) -> String {
    let url = server.public_url.as_str().trim_end_matches('/');
    let mut lines = format!("EBL is listening on {}\n", server.local_url);
    lines += &format!("Manage it at {url}/console: sign in as `{ADMIN}`.\n");
    if let Some(password) = &server.new_password {
        lines += &format!("Its password, shown only this once: {}\n", password.expose());
    }
    if let Ok(transport) = server.bus.shared::<ebl_mail::MailTransport>() {
        lines += &format!("{transport}\n");
    }
    lines
}
