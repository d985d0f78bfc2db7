//! `ebl apply`: makes a server agree with a file.
//!
//! The file is read and compared with the server first, which gives either all its problems or a
//! list of steps. Only then is anything written. The steps are separate calls, so the server can
//! refuse one after others are done; applying the file again goes on from there.

mod file;
mod grants;
mod members;
mod plan;
mod settings;
mod step;
mod subjects;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::Value;

use self::file::Source;
use self::step::{Id, Step};
use super::note;
use super::remote::{Connection, Remote};

#[derive(Args)]
pub(super) struct Apply {
    /// A TOML file of clients, roles, groups, apps, grants and settings
    file: PathBuf,

    /// Only show the difference
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    connection: Connection,
}

impl Apply {
    pub(super) async fn run(self) -> Result<()> {
        let source = Source::read(self.file)?;
        let portal = source.parse()?;
        let remote = self.connection.open()?;
        let (steps, problems) = plan::make(&portal, &source, &remote).await?;
        if !problems.is_empty() {
            problems.iter().for_each(note);
            bail!("nothing is written, because of the problems above");
        }
        let mut out = io::stdout();
        let mut created = HashMap::new();
        for (done, step) in steps.iter().enumerate() {
            if self.dry_run {
                write!(out, "{step}")?;
                continue;
            }
            let reply = take(step, &created, &remote).await.with_context(|| {
                let (place, all) = (source.place(step.at), steps.len());
                format!("{place}: stopped at {}, after {done} of {all} changes", step.title)
            })?;
            write!(out, "{step}")?;
            if step.creates {
                let id = reply["id"].as_str().context("the server's answer has no id")?;
                writeln!(out, "    id: {id}")?;
                if let Some(secret) = reply["secret"].as_str() {
                    writeln!(
                        out,
                        "    {id} signs in with this secret, shown only this once: {secret}"
                    )?;
                }
                created.insert(step.title.as_str(), id.to_owned());
            }
        }
        let changes = if steps.len() == 1 { "change" } else { "changes" };
        match steps.len() {
            0 => writeln!(out, "Nothing to change."),
            count if self.dry_run => {
                writeln!(out, "{count} {changes} to make; nothing is written.")
            }
            count => writeln!(out, "{count} {changes} made."),
        }?;
        Ok(())
    }
}

/// `created` has the id of each thing that an earlier step has made.
async fn take(step: &Step, created: &HashMap<&str, String>, remote: &Remote) -> Result<Value> {
    let mut input = step.input.clone();
    for (field, id) in &step.ids {
        input[field] = match id {
            Id::Known(id) => id,
            Id::New(title) => created.get(title.as_str()).context("a step is out of order")?,
        }
        .as_str()
        .into();
    }
    remote.json(remote.operation(&step.client, step.address.as_str()).json(&input)).await
}
