//! Where a setting comes from: a flag, or else its variable, or else the TOML file.
//!
//! All of it is read off clap's list of arguments, so a new flag needs no code here.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command};
use toml::Value;

use super::backup::PASSPHRASE_VARIABLE;
use super::remote::TOKEN_VARIABLE;
use crate::settings::{SECRET_VARIABLES, Settings};

/// The command line, with a flag added for each setting that only the file gives.
pub(super) fn with_file(root: &Command, mut line: Vec<OsString>) -> Result<Vec<OsString>> {
    // The real parse reports a wrong line, and answers `--help`.
    let Ok(matches) = root.clone().ignore_errors(true).try_get_matches_from(&line) else {
        return Ok(line);
    };
    let (mut command, mut matches) = (root, &matches);
    while let Some((name, inner)) = matches.subcommand() {
        (command, matches) = (command.find_subcommand(name).unwrap_or(command), inner);
    }
    let Ok(Some(path)) = matches.try_get_one::<PathBuf>("config") else { return Ok(line) };
    let flags = flags_from(path, command, matches).with_context(|| path.display().to_string())?;
    let end = line.iter().position(|word| word == "--").unwrap_or(line.len());
    line.splice(end..end, flags.into_iter().map(Into::into));
    Ok(line)
}

/// The server's file serves the other commands too: each takes the settings that it has.
fn flags_from(path: &Path, command: &Command, given: &ArgMatches) -> Result<Vec<String>> {
    let text = fs::read_to_string(path).context("cannot read the settings")?;
    // The library's own report quotes the line, which may hold a password.
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        anyhow!("line {}: {}", before.split(|byte| *byte == b'\n').count(), error.message())
    })?;
    let server = Settings::augment_args(Command::new("serve"));
    let (mut flags, mut seen) = (Vec::new(), Vec::new());
    for (key, value) in &table {
        let setting = find(key, &server)?;
        if seen.contains(&setting.get_id()) {
            bail!("`{key}` is given twice, in two spellings");
        }
        seen.push(setting.get_id());
        let words = words(setting, value).with_context(|| format!("`{key}`"))?;
        let is_open = |own: &Arg| {
            own.get_long() == setting.get_long()
                && given.value_source(own.get_id().as_str()) <= Some(ValueSource::DefaultValue)
        };
        if command.get_arguments().any(is_open) {
            flags.extend(words);
        }
    }
    Ok(flags)
}

fn find<'a>(key: &str, server: &'a Command) -> Result<&'a Arg> {
    let name = key.to_ascii_lowercase().replace('_', "-");
    let settings = || server.get_arguments().filter(|setting| setting.get_id() != "config");
    if let Some(setting) = settings().find(|setting| setting.get_long() == Some(&name)) {
        return Ok(setting);
    }
    let variable = format!("EBL_{}", name.to_ascii_uppercase().replace('-', "_"));
    if SECRET_VARIABLES.contains(&&*variable) {
        bail!("`{key}` is a secret; give it as the variable {variable}");
    }
    match nearest(&name, settings().filter_map(Arg::get_long)) {
        Some(meant) => bail!("`{key}` is not a setting; did you mean `{meant}`?"),
        None => bail!("`{key}` is not a setting; `serve --help` lists them"),
    }
}

/// The flags that say what `value` says. They are tried here, so that a fault names the file.
fn words(setting: &Arg, value: &Value) -> Result<Vec<String>> {
    let flag = format!("--{}", setting.get_long().unwrap_or_default());
    if !setting.get_action().takes_values() {
        return Ok(Vec::from_iter(value.as_bool().context("give true or false")?.then_some(flag)));
    }
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let texts = items.iter().map(|item| match item {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok(item.to_string()),
        _ => bail!("give a text, a number, or a list of those"),
    });
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let words = |flag: &str| texts.iter().map(|text| format!("{flag}={text}")).collect::<Vec<_>>();
    let alone = Arg::new("value")
        .long("value")
        .action(setting.get_action().clone())
        .value_delimiter(setting.get_value_delimiter())
        .value_parser(setting.get_value_parser().clone());
    let trial = Command::new("file").no_binary_name(true).arg(alone);
    match trial.try_get_matches_from(words("--value")) {
        Ok(_) => Ok(words(&flag)),
        Err(error) => match std::error::Error::source(&error) {
            Some(advice) => bail!("{advice}"),
            None => bail!("this value does not fit; see {flag} in `serve --help`"),
        },
    }
}

/// A warning for each `EBL_…` variable that no command reads. They never stop a start: a user's
/// own service may read one, and Kubernetes sets some for a service that is named `ebl`.
pub(super) fn stray_variables(root: &Command) -> Vec<String> {
    let mut known = [&SECRET_VARIABLES[..], &[TOKEN_VARIABLE, PASSPHRASE_VARIABLE]].concat();
    let mut commands = vec![root];
    while let Some(command) = commands.pop() {
        known.extend(command.get_arguments().filter_map(|flag| flag.get_env()?.to_str()));
        commands.extend(command.get_subcommands());
    }
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let warning = |name: String| {
        let upper = name.to_ascii_uppercase();
        let rest = upper.strip_prefix("EBL_").filter(|rest| !rest.starts_with("X_"))?;
        let meant = nearest(rest, known.iter().filter_map(|known| known.strip_prefix("EBL_")));
        let hint = meant.map(|meant| format!("; did you mean EBL_{meant}?")).unwrap_or_default();
        Some(format!("{name} is not a setting and is ignored{hint}"))
    };
    names.filter(|name| !known.contains(&&**name)).filter_map(warning).collect()
}

fn nearest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let distances = known.map(|name| (strsim::damerau_levenshtein(typed, name), name));
    distances.filter(|(distance, name)| distance * 3 <= name.len()).min().map(|(_, name)| name)
}
