//! `ebl admin`: what someone with access to the store can do without signing in.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Args, Subcommand};
use ebl_api::authn::RecoverAccount;
use ebl_api::authz::{CheckPermission, CreateGrant};
use ebl_bus::{Bus, Pattern};
use ebl_store::Stored;

use super::rotate_key::{self, RotateKey};
use crate::App;
use crate::bootstrap::ADMIN;
use crate::data::open_storage;
use crate::settings::DataSettings;

#[derive(Subcommand)]
pub(super) enum Admin {
    /// Let a locked-out operator back in, while the server is stopped
    ///
    /// Gives a user of `system` a new password, ends their sessions, removes their second factor,
    /// enables them and grants them `admin`. The audit trail shows all of it.
    Recover(Recover),
    /// Replace the server's key, after a leak
    ///
    /// Passwords, second factors, sessions, API keys, refresh tokens and secrets go on working. The
    /// keys that sign access tokens are replaced too. With sled, stop the server first.
    #[command(after_help = rotate_key::HELP)]
    RotateKey(RotateKey),
}

#[derive(Args)]
pub(super) struct Recover {
    /// The operator's username or e-mail address
    #[arg(default_value = ADMIN)]
    username: String,

    #[command(flatten)]
    data: DataSettings,
}

pub(super) async fn run(app: App, command: Admin) -> Result<()> {
    match command {
        Admin::Recover(arguments) => recover(app, arguments).await,
        Admin::RotateKey(rotate) => rotate.run(app).await,
    }
}

async fn recover(app: App, Recover { username, data }: Recover) -> Result<()> {
    data.require_store()?;
    let bus = app.install(open_storage(&data).await?.attach(Bus::builder())).build()?;
    ebl_migrations::migrate(&bus).await?;
    let cx = bus.context_of("admin-recover");
    let recovered = cx.call(RecoverAccount::new(&username)).await?;
    if !cx.call(CheckPermission::new(&recovered.user_id, Pattern::ALL)).await?.allowed {
        cx.call(CreateGrant::new(&recovered.user_id, "admin")).await?;
    }
    bus.stop().await;
    cx.storage()?.leases().leave().await;
    let mut out = io::stdout();
    writeln!(out, "Start the server, and sign in to the client `system` as `{username}`.")?;
    Ok(writeln!(out, "The new password, shown only this once: {}", recovered.password.expose())?)
}
