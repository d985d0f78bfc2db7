//! What other services ask about a client or an app, for nearly every request.

use std::sync::Arc;

use ebl_api::Name;
use ebl_api::client::{
    AppState, ClientState, FindApp, FindClient, FindClientByDomain, FindClientByUid, LocateApp,
};
use ebl_bus::{ClientUid, Context, Handle, Manifest, Result, Service};
use ebl_store::{Cache, Stored, caseless, is_id};

use crate::apps::{AppRecord, ID_PREFIX};
use crate::record::{ClientRecord, DeletedRecord};

const CACHE_BYTES: u64 = 2 << 20;

#[derive(Clone)]
pub(crate) struct Lookup {
    by_slug: Cache<String, Option<ClientState>>,
    by_uid: Cache<ClientUid, Option<ClientState>>,
    /// By the client that asks, as an app's own `client_id` is unique only there.
    apps: Cache<(ClientUid, String), Option<AppRecord>>,
}

impl Default for Lookup {
    fn default() -> Self {
        Self {
            by_slug: Cache::new(CACHE_BYTES),
            by_uid: Cache::new(CACHE_BYTES),
            apps: Cache::new(CACHE_BYTES),
        }
    }
}

impl Service for Lookup {
    const CONTEXT: &str = "client";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<FindClient>()
            .handle::<FindClientByUid>()
            .handle::<FindClientByDomain>()
            .handle::<FindApp>()
            .handle::<LocateApp>();
    }
}

impl Handle<FindClient> for Lookup {
    async fn handle(&mut self, find: FindClient, cx: &Context) -> Result<Option<ClientState>> {
        let read = async |cx: Context| {
            Ok(cx.records::<ClientRecord>().find(&find.id).await?.map(|found| found.value.state()))
        };
        self.by_slug.get(find.id.clone(), cx, read).await.map(Arc::unwrap_or_clone)
    }
}

impl Handle<FindClientByUid> for Lookup {
    async fn handle(&mut self, find: FindClientByUid, cx: &Context) -> Result<Option<ClientState>> {
        let read = async |cx| client_by_uid(&find.uid, &cx).await;
        self.by_uid.get(find.uid.clone(), cx, read).await.map(Arc::unwrap_or_clone)
    }
}

async fn client_by_uid(uid: &ClientUid, cx: &Context) -> Result<Option<ClientState>> {
    let found = cx.records::<ClientRecord>().find_by("uid", [uid]).await?;
    match found.filter(|record| record.client.uid == *uid) {
        Some(found) => Ok(Some(found.value.state())),
        None => Ok(cx.records::<DeletedRecord>().find(uid).await?.map(|it| it.value.state())),
    }
}

impl Handle<FindClientByDomain> for Lookup {
    async fn handle(
        &mut self,
        find: FindClientByDomain,
        cx: &Context,
    ) -> Result<Option<ClientState>> {
        let found =
            cx.records::<ClientRecord>().find_by("domains", [caseless(&find.domain)]).await?;
        Ok(found.map(|found| found.value.state()))
    }
}

impl Handle<LocateApp> for Lookup {
    async fn handle(&mut self, locate: LocateApp, cx: &Context) -> Result<Option<ClientUid>> {
        let found = cx.records::<AppRecord>().across_clients("id").is(&locate.id).first().await?;
        Ok(found.map(|record| record.value.client_uid))
    }
}

impl Handle<FindApp> for Lookup {
    async fn handle(&mut self, find: FindApp, cx: &Context) -> Result<Option<AppState>> {
        let Ok(id) = find.id.parse::<Name>() else { return Ok(None) };
        let read = async |cx| app_by_any_id(&id, &cx).await;
        let found = self.apps.get((cx.client().uid().into(), id.to_string()), cx, read).await?;
        let Some(record) = &*found else { return Ok(None) };
        let vault = cx.storage()?.vault();
        let shown = record.secret_digest.as_ref().zip(find.secret);
        let matches =
            shown.map(|(hash, secret)| hash.matches(&record.app.id, secret.expose(), vault));
        let secret_matches = matches.transpose()?.unwrap_or(false);
        Ok(Some(AppState::new(record.app.clone(), &record.client_uid, secret_matches)))
    }
}

async fn app_by_any_id(id: &str, cx: &Context) -> Result<Option<AppRecord>> {
    let apps = cx.records::<AppRecord>();
    let found = match is_id(ID_PREFIX, id) {
        true => apps.across_clients("id").is(id).first().await?,
        false => apps.find_by("client_id", [id]).await?,
    };
    Ok(found.map(|record| record.value))
}
