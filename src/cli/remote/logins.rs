//! The tokens that `ebl login` keeps, one for each server, in a file that only its owner can read.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ebl_api::Secret;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use url::Url;

const FILE: &str = "logins.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Logins {
    last: Option<Url>,
    servers: BTreeMap<Url, SavedLogin>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedLogin {
    pub(crate) token: Secret,
    /// Signing out ends a session, but leaves an API key to its other users.
    pub(crate) is_session: bool,
    pub(crate) ca_cert: Option<PathBuf>,
}

impl Logins {
    pub(crate) fn load() -> Result<Self> {
        let path = folder()?.join(FILE);
        let logins = match fs::read(&path) {
            Ok(json) => serde_json::from_slice(&json).map_err(io::Error::other),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error),
        };
        logins.with_context(|| format!("cannot read {}; mend or delete it", path.display()))
    }

    /// The server of the last login, even after signing out, so that no command meant for it
    /// goes to another.
    pub(super) fn last(&self) -> Option<&Url> {
        self.last.as_ref()
    }

    pub(crate) fn get(&self, url: &Url) -> Option<&SavedLogin> {
        self.servers.get(url)
    }

    pub(crate) fn remember(url: Url, login: SavedLogin) -> Result<()> {
        Self::change(|logins| {
            logins.servers.insert(url.clone(), login);
            logins.last = Some(url);
        })
    }

    pub(crate) fn forget(url: &Url) -> Result<()> {
        Self::change(|logins| drop(logins.servers.remove(url)))
    }

    /// Reads the file again, since a prompt may have waited for long.
    fn change(change: impl FnOnce(&mut Self)) -> Result<()> {
        let (mut logins, folder) = (Self::load()?, folder()?);
        change(&mut logins);
        logins.write(&folder).with_context(|| format!("cannot write to {}", folder.display()))
    }

    /// A temporary file has the mode 600 from the start, and replaces the old one whole.
    fn write(&self, folder: &Path) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.as_file().sync_all()?;
        file.persist(folder.join(FILE))?;
        Ok(())
    }
}

fn folder() -> Result<PathBuf> {
    let named = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let config = named.or_else(|| Some(env::home_dir()?.join(".config")));
    Ok(config.context("there is no home folder; set XDG_CONFIG_HOME or EBL_TOKEN")?.join("ebl"))
}
