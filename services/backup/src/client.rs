//! The backup of one client, and its restore beside the others.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use ebl_api::client::{AdoptClient, Client, GetClient};
use ebl_api::{Secret, Slug};
use ebl_bus::{
    Address, ByteStream, Context, Error, Handle, Manifest, Pattern, Result, Service, model,
    operation,
};
use ebl_migrations::{Versions, reseal};
use ebl_store::{ClientBackup, ClientRestore, LeftOut, Storage, Stored, Tx};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_util::io::StreamReader;

use crate::Places;

/// Whoever has the file can guess at leisure.
const MIN_PASSPHRASE_CHARS: usize = 12;

/// Download a backup of one client.
///
/// It holds one moment of all that the client has, and writes go on meanwhile. Without a
/// passphrase only this server can restore it.
#[operation("store/dump/client" -> ByteStream, operator, in_person, post = "~/backup")]
struct DumpClient {
    /// Seals the file for any server, and lets its holder read every secret. This needs `*/*/*`.
    passphrase: Option<Secret>,
}

/// Restore a client from its backup.
///
/// It appears whole or not at all. The server must no longer have that client. This needs `*/*/*`.
#[operation(
    "store/restore/client" -> RestoredClient,
    operator, in_person, post = "/v1/restored-clients", timeout = Duration::from_secs(3600),
    upload = &["application/octet-stream", "application/x-www-form-urlencoded"],
)]
struct RestoreClient {
    /// The slug that it is to have; unless given, the one in the file.
    id: Option<Slug>,
    /// The one that the file is sealed with, if any.
    passphrase: Option<Secret>,
    /// The file.
    file: ByteStream,
}

/// What a restore did.
#[model]
pub struct RestoredClient {
    /// The client.
    pub client: Client,
    /// When the backup was made.
    pub backup_created_at: Timestamp,
    /// What could not be carried.
    pub left_out: Vec<LeftOut>,
}

/// What a file says of itself. This is stored format.
#[derive(Serialize, Deserialize)]
struct Description {
    client: Client,
    versions: Versions,
}

pub(crate) struct ClientBackups(pub(crate) Places);

impl Service for ClientBackups {
    const CONTEXT: &str = "store";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<DumpClient>().handle::<RestoreClient>();
        manifest.task(async |cx| ClientRestore::undo_abandoned(&cx).await);
        manifest.every(Duration::from_secs(300), Self::undo_abandoned);
    }
}

impl ClientBackups {
    /// Another node may have died in the middle of one.
    async fn undo_abandoned(&mut self, _: Timestamp, cx: &Context) -> Result<()> {
        ClientRestore::undo_abandoned(cx).await
    }
}

impl Handle<DumpClient> for ClientBackups {
    async fn handle(&mut self, dump: DumpClient, cx: &Context) -> Result<ByteStream> {
        if cx.client().is_system() {
            let detail = "`system` is the server's own; back up the whole server";
            return Err(Error::conflict(detail).with_code("built_in"));
        }
        let passphrase = dump.passphrase.as_ref().map(|text| text.expose().trim());
        if let Some(text) = passphrase {
            cx.require_operator(&Pattern::ALL).await?;
            // A restore takes it in a header.
            if text.chars().count() < MIN_PASSPHRASE_CHARS || text.contains(char::is_control) {
                let detail = format!(
                    "`passphrase` must be one line of {MIN_PASSPHRASE_CHARS} characters at least"
                );
                return Err(Error::invalid(detail));
            }
        }
        let client = cx.as_service().call(GetClient::new()).await?.value;
        let description = Description { client, versions: Versions::of(cx.bus()) };
        let pieces = ClientBackup::write(&description, passphrase, reseal, cx);
        self.0.download(Address::new("store/dumped/client"), pieces, cx).await
    }
}

impl Handle<RestoreClient> for ClientBackups {
    async fn handle(&mut self, input: RestoreClient, cx: &Context) -> Result<RestoredClient> {
        // It makes accounts with any rights, whose passwords the file's author may know.
        cx.require_operator(&Pattern::ALL).await?;
        let file = StreamReader::new(input.file.map_err(io::Error::other));
        let backup =
            ClientBackup::open(file, input.passphrase.as_ref().map(Secret::expose), cx).await?;
        let Description { mut client, versions } = backup.description()?;
        client.id = input.id.unwrap_or(client.id);
        let (contexts, backup_created_at) = (versions.shared_with(cx.bus())?, backup.created_at());

        let hidden = ebl_bus::Client::new(&*client.id, &client.uid);
        let mut restore = ClientRestore::begin(hidden, backup.origin(), cx).await?;
        let adopt = AdoptClient::new(client.clone());
        cx.dry_run(async |cx| cx.as_service().call(adopt.clone()).await).await?;
        match fill(&mut restore, backup, (&versions, &contexts), &adopt, cx).await {
            Ok(mut left_out) => {
                left_out.extend(missing_quota(&client, cx).await?);
                Ok(RestoredClient { client, backup_created_at, left_out })
            }
            Err(error) => {
                if let Err(left) = restore.undo().await {
                    tracing::warn!("what a restore has written is removed later: {left:#}");
                }
                Err(error)
            }
        }
    }
}

async fn missing_quota(client: &Client, cx: &Context) -> Result<Option<LeftOut>> {
    let usage = Storage::usage(None, &cx.in_client((&client.uid).into())).await?;
    let reason = format!(
        "the client takes {} bytes, and cannot grow until you raise its `ebl.store.quota_bytes` of {}",
        usage.bytes, usage.quota_bytes
    );
    let mut left = LeftOut::new("store/quota", reason);
    left.count = 1;
    Ok((usage.bytes > usage.quota_bytes).then_some(left))
}

async fn fill(
    restore: &mut ClientRestore,
    backup: ClientBackup,
    (versions, contexts): (&Versions, &BTreeSet<String>),
    adopt: &AdoptClient,
    cx: &Context,
) -> Result<Vec<LeftOut>> {
    restore.load(backup, contexts).await?;
    versions.upgrade(restore, cx.bus()).await?;
    restore.check().await?;
    restore.finish(cx, async |tx: Tx| tx.as_service().call(adopt.clone()).await).await
}
