//! The command line. A failure is one line on stderr that says what to do, and a non-zero exit.

mod admin;
mod apply;
mod backup;
mod call;
mod check;
mod compact;
mod completions;
mod contacts;
mod login;
mod realm;
mod remote;
mod restore;
mod rotate_key;
mod serve;
mod sources;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use ebl_bus::Bus;

use crate::settings::Settings;
use crate::{App, gateway};

/// The status that a shell reports for a program that SIGPIPE has ended.
const CLOSED_PIPE: u8 = 141;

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
    /// Sign in to a running server, and keep the token for the commands that follow
    #[command(after_help = login::HELP)]
    Login(login::Login),
    /// Sign out, and forget the token
    Logout(remote::Connection),
    /// Call an operation of a running server
    #[command(after_help = call::HELP)]
    Call(call::Call),
    /// Import contacts from a vCard, CSV, .xlsx or LDIF file
    Import(contacts::Import),
    /// Import the users, groups, roles and apps of a Keycloak realm
    ImportRealm(realm::ImportRealm),
    /// Export a book's contacts as vCard or CSV
    Export(contacts::Export),
    /// Make a running server agree with a file of clients, roles, groups, apps and settings
    Apply(apply::Apply),
    /// Download a backup of a running server, or of one client
    Backup(backup::Backup),
    /// Fill an empty store from a backup, or restore one client into a running server
    Restore(restore::Restore),
    /// Verify a store, or a backup
    Check(check::Check),
    /// Rewrite a stopped server's store without what was deleted, or salvage a damaged one
    Compact(compact::Compact),
    /// Work on the store directly
    #[command(subcommand)]
    Admin(admin::Admin),
    /// Print the OpenAPI document
    Openapi,
    /// Print the script that completes commands and addresses in a shell
    Completions { shell: clap_complete::Shell },
}

pub(crate) fn run(app: App) -> ExitCode {
    match sources::with_file(&Arguments::command(), std::env::args_os().collect())
        .and_then(|line| execute(Arguments::parse_from(line).command, app))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::from(CLOSED_PIPE),
        Err(error) => {
            note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Whether the reader of stdout has gone, as `head` does. A broken connection is another type.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Writes a line to stderr. That nobody reads it is no reason to stop.
fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

/// A text may quote a file, which must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

#[tokio::main]
async fn execute(command: Command, app: App) -> Result<()> {
    match command {
        Command::Serve(settings) => serve::serve(app, *settings).await,
        Command::Login(login) => login.run().await,
        Command::Logout(connection) => login::logout(connection).await,
        Command::Call(call) => call.run().await,
        Command::Import(import) => import.run().await,
        Command::ImportRealm(import) => import.run().await,
        Command::Export(export) => export.run().await,
        Command::Apply(apply) => apply.run().await,
        Command::Completions { shell } => completions::print(shell, Arguments::command(), app),
        Command::Backup(backup) => backup.run().await,
        Command::Restore(restore) => restore.run().await,
        Command::Check(check) => check.run().await,
        Command::Compact(compact) => compact.run(app).await,
        Command::Admin(command) => admin::run(app, command).await,
        Command::Openapi => {
            let bus = app.install(Bus::builder()).build()?;
            Ok(writeln!(io::stdout(), "{:#}", gateway::openapi::document(bus.catalogue()))?)
        }
    }
}
