//! `ebl completions`.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Command;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;
use ebl_bus::Bus;

use crate::App;

/// The script completes this program's name and its addresses, so also those of a user's services.
pub(super) fn print(shell: Shell, command: Command, app: App) -> Result<()> {
    let bus = app.install(Bus::builder()).build()?;
    // clap keeps names for good, and the program is about to end.
    let addresses = bus.catalogue().exposed().map(|entry| &*entry.address().to_string().leak());
    let addresses = PossibleValuesParser::new(addresses);
    let mut command = command.mut_subcommand("call", |call| {
        // `mut_arg` would move the address behind the input.
        call.mut_args(|argument| match argument.get_id().as_str() {
            "address" => argument.value_parser(addresses.clone()),
            _ => argument,
        })
    });
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    let name = program.file_name().context("the program has no name")?.to_string_lossy();
    // The generator panics where it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, &*name, &mut script);
    // For bash it spells a hyphen in the program's name in two ways, which then never match.
    let script = String::from_utf8(script)?
        .replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"));
    Ok(io::stdout().write_all(script.as_bytes())?)
}
