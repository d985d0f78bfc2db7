//! The command line. A failure is one line on stderr that says what to do, and a non-zero exit.

mod admin;
mod serve;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use ebl_bus::Bus;

use crate::settings::Settings;
use crate::{App, gateway};

/// The back office of a web portal
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    #[command(after_help = serve::SECRETS_HELP)]
    Serve(Box<Settings>),
    /// Work on the store directly
    #[command(subcommand)]
    Admin(admin::Admin),
    /// Print the OpenAPI document
    Openapi,
}

pub(crate) fn run(app: App) -> ExitCode {
    match execute(Arguments::parse().command, app) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn execute(command: Command, app: App) -> Result<()> {
    match command {
        Command::Serve(settings) => serve::serve(app, *settings).await,
        Command::Admin(command) => admin::run(app, command).await,
        Command::Openapi => {
            let bus = app.install(Bus::builder()).build()?;
            Ok(writeln!(io::stdout(), "{:#}", gateway::openapi::document(bus.catalogue()))?)
        }
    }
}
