//! The `.eml` files. They hold working links, so each goes when it expires, or with its user or client.
//!
//! A file's first header says when and whose. That is not in the store, as each node has a folder of
//! its own, which no backup or restore includes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ebl_api::client::FindClientByUid;
use ebl_api::user::{FindAccount, FindLogin};
use ebl_bus::{Client, Context, Error, Result};
use ebl_migrations::in_each_client_by_uid;
use ebl_store::{Next, Worker, WorkerSet};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::OnceCell;

const HEADER: &str = "X-EBL-Mail: ";
const MAX_HEADER_BYTES: u64 = 4096;
/// For a file without the header. By default, no link works for longer.
const UNLABELLED_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
/// For such a file whose recipient is no user, and so may be one who was deleted.
const OWNERLESS_LIFETIME: SignedDuration = SignedDuration::from_hours(23);

/// Whose a file is, and when it goes. Labels sort by client and then by user.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Label {
    /// Empty if that is not known.
    pub(crate) client_uid: String,
    pub(crate) user_id: Option<String>,
    pub(crate) expires_at: Timestamp,
}

/// Clones share it.
#[derive(Clone)]
pub(crate) struct Folder {
    path: Arc<Path>,
    is_stocked: Arc<OnceCell<()>>,
    files: Arc<Mutex<Files>>,
    sweeper: WorkerSet<()>,
}

/// The files by their mails' ids.
#[derive(Default)]
struct Files {
    by_owner: BTreeSet<(Label, String)>,
    by_expiry: BTreeMap<(Timestamp, String), Label>,
}

impl Folder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self {
            path: path.into(),
            is_stocked: Arc::default(),
            files: Arc::default(),
            sweeper: WorkerSet::default(),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) async fn write(&self, id: &str, label: Label, mail: Vec<u8>) -> Result<()> {
        let (folder, id) = (self.clone(), id.to_owned());
        blocking(move || {
            let written = write_file(&folder.path, &id, &label, &mail);
            folder.note(label, id);
            written
        })
        .await
    }

    /// Removes the files of one user, or else all of the client, and any that may be theirs.
    pub(crate) async fn remove_of(
        &self,
        client_uid: &str,
        user_id: Option<&str>,
        cx: &Context,
    ) -> Result<()> {
        self.take_stock(cx).await?;
        self.remove(self.files_of(client_uid, user_id)).await?;
        self.remove(self.files_of("", None)).await
    }

    fn files_of(&self, client_uid: &str, user_id: Option<&str>) -> Vec<(Label, String)> {
        let (client_uid, user_id) = (client_uid.to_owned(), user_id.map(str::to_owned));
        let first = Label { client_uid, user_id, expires_at: Timestamp::MIN };
        let is_theirs = |(label, _): &&(Label, String)| {
            label.client_uid == first.client_uid
                && (first.user_id.is_none() || label.user_id == first.user_id)
        };
        let from = (first.clone(), String::new());
        self.files.lock().by_owner.range(from..).take_while(is_theirs).cloned().collect()
    }

    /// Finds the files that are there at the start. A deletion waits for it, so that it misses none.
    async fn take_stock(&self, cx: &Context) -> Result<()> {
        let once = self.is_stocked.get_or_try_init(async || {
            let folder = self.clone();
            for (id, label) in blocking(move || folder.read_labels()).await? {
                let labelled = self.add_label(&id, &label, cx).await;
                let labelled = labelled.inspect_err(|error| tracing::warn!("{id}.eml: {error:#}"));
                self.note(labelled.ok().flatten().unwrap_or(label), id);
            }
            Ok(())
        });
        once.await.copied()
    }

    /// Removes each file as it expires.
    pub(crate) async fn keep_swept(&self, cx: &Context) -> Result<()> {
        self.take_stock(cx).await?;
        let sweeping = self.sweeper.run(|()| self.clone());
        self.sweeper.wake(());
        tokio::try_join!(sweeping, self.remove_orphans(cx)).map(drop)
    }

    /// Gives a file without the header one, by its recipient. `None` if it needs none.
    async fn add_label(&self, id: &str, label: &Label, cx: &Context) -> Result<Option<Label>> {
        let (expires_at, [_, path]) = (label.expires_at, paths(&self.path, id));
        if expires_at <= Timestamp::now() {
            return Ok(None);
        }
        let mail = blocking(move || unless_missing(fs::read(path))).await?.unwrap_or_default();
        let Some(recipient) = recipient_of(&mail) else { return Ok(None) };
        let mut owners = Vec::new();
        for cx in in_each_client_by_uid(cx).await? {
            if let Some(account) = cx.call(FindLogin::new(&*recipient)).await? {
                let client_uid = cx.client().uid().into();
                owners.push(Label { client_uid, user_id: Some(account.user.id), expires_at });
            }
        }
        let label = owners.pop().filter(|_| owners.is_empty()).unwrap_or_else(|| Label {
            expires_at: expires_at.min(Timestamp::now() + OWNERLESS_LIFETIME),
            ..Label::default()
        });
        let (path, id) = (self.path.clone(), id.to_owned());
        blocking(move || write_file(&path, &id, &label, &mail).map(|()| Some(label))).await
    }

    /// Users and clients may have gone while this node was stopped.
    async fn remove_orphans(&self, cx: &Context) -> Result<()> {
        let owner = |(label, _): &(Label, _)| (label.client_uid.clone(), label.user_id.clone());
        let owners = BTreeSet::from_iter(self.files.lock().by_owner.iter().map(owner));
        for (client_uid, user_id) in owners.iter().filter(|(uid, _)| !uid.is_empty()) {
            self.remove_if_orphaned(client_uid, user_id.as_deref(), cx).await?;
        }
        Ok(())
    }

    pub(crate) async fn remove_if_orphaned(
        &self,
        client_uid: &str,
        user_id: Option<&str>,
        cx: &Context,
    ) -> Result<()> {
        let client = cx.call(FindClientByUid::new(client_uid)).await?;
        let is_there = match (&client, user_id) {
            (Some(client), Some(id)) => {
                cx.in_client(Client::from(client)).call(FindAccount::new(id)).await?.is_some()
            }
            _ => client.is_some(),
        };
        if is_there { Ok(()) } else { self.remove_of(client_uid, user_id, cx).await }
    }

    /// Notes the files that have the header. Returns the others, with when they go at the latest.
    fn read_labels(&self) -> io::Result<Vec<(String, Label)>> {
        let mut unlabelled = Vec::new();
        for entry in unless_missing(fs::read_dir(&self.path))?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let id = name.strip_suffix(".eml").or(name.strip_prefix('.'));
            if let Some(id) = id.filter(|id| id.starts_with("msg_"))
                && let Some(file) = unless_missing(File::open(entry.path()))?
            {
                match label_of(&file)? {
                    Some(label) => self.note(label, id.into()),
                    None => unlabelled.push((id.into(), label_by_age(&file)?)),
                }
            }
        }
        Ok(unlabelled)
    }

    fn note(&self, label: Label, id: String) {
        let mut files = self.files.lock();
        files.by_expiry.insert((label.expires_at, id.clone()), label.clone());
        files.by_owner.insert((label, id));
        self.sweeper.wake(());
    }

    /// A file that cannot be removed is tried again when it expires.
    async fn remove(&self, doomed: Vec<(Label, String)>) -> Result<()> {
        if doomed.is_empty() {
            return Ok(());
        }
        let folder = self.clone();
        blocking(move || {
            for file in doomed {
                for path in paths(&folder.path, &file.1) {
                    unless_missing(fs::remove_file(path))?;
                }
                let mut files = folder.files.lock();
                files.by_owner.remove(&file);
                files.by_expiry.remove(&(file.0.expires_at, file.1));
            }
            Ok(())
        })
        .await
    }
}

impl Worker for Folder {
    async fn step(&mut self) -> Result<Next> {
        let now = (Timestamp::now(), String::new());
        let file = |((_, id), label): (&(_, String), &Label)| (label.clone(), id.clone());
        let expired = self.files.lock().by_expiry.range(..now).map(file).collect();
        self.remove(expired).await?;
        Ok(self
            .files
            .lock()
            .by_expiry
            .keys()
            .next()
            .map_or(Next::Idle, |(time, _)| Next::At(*time)))
    }
}

fn label_of(file: &File) -> io::Result<Option<Label>> {
    let mut line = Vec::new();
    BufReader::new(file.take(MAX_HEADER_BYTES)).read_until(b'\n', &mut line)?;
    let json = line.strip_prefix(HEADER.as_bytes());
    Ok(json.and_then(|json| serde_json::from_slice(json).ok()))
}

fn label_by_age(file: &File) -> io::Result<Label> {
    let written = Timestamp::try_from(file.metadata()?.modified()?).map_err(io::Error::other)?;
    Ok(Label { expires_at: written + UNLABELLED_LIFETIME, ..Label::default() })
}

/// The bare address that EBL writes into the header `To`.
fn recipient_of(mail: &[u8]) -> Option<String> {
    let mail = String::from_utf8_lossy(mail).replace("\r\n ", " ");
    let mut headers = mail.lines().take_while(|line| !line.is_empty());
    Some(headers.find_map(|line| line.strip_prefix("To:"))?.trim().into())
}

/// Of a mail's draft and of its file.
fn paths(folder: &Path, id: &str) -> [PathBuf; 2] {
    [folder.join(format!(".{id}")), folder.join(format!("{id}.eml"))]
}

/// A file appears whole or not at all.
fn write_file(folder: &Path, id: &str, label: &Label, mail: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let [draft, path] = paths(folder, id);
    let mut file =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(&[format!("{HEADER}{}\r\n", json!(label)).as_bytes(), mail].concat())?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(folder)?.sync_all()
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?.map_err(Error::internal)
}
