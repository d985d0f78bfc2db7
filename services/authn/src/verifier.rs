//! Turns tokens into callers. What has ended is refused by the next request.

use std::time::Duration;

use ebl_api::authn::{
    CountResets, GetIdentity, HasPassword, Identity, IsKeyWorking, Verified, VerifyCredential,
    VerifyToken,
};
use ebl_api::oidc::{TokenBearer, VerifyAccessToken};
use ebl_api::{Secret, Subject};
use ebl_bus::{Client, ClientUid, Context, ErrorKind, Handle, Manifest, Result, Service};
use ebl_store::{Cache, Record, Stored, Unreplaced};
use futures_util::future::BoxFuture;

use crate::credential::Credential;
use crate::key::{Key, Standing};
use crate::password::PasswordRecord;
use crate::session::Session;
use crate::{impersonation, token};

/// A token is looked at afresh this often, where the store would not tell of its end.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Verifier {
    /// By a token's digest, or by a credential's handle.
    verified: Cache<String, Verified>,
}

impl Default for Verifier {
    fn default() -> Self {
        Self { verified: Cache::new(32 << 20) }
    }
}

impl Service for Verifier {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<VerifyToken>()
            .handle::<VerifyCredential>()
            .handle::<IsKeyWorking>()
            .handle::<CountResets>()
            .handle::<GetIdentity>()
            .handle::<HasPassword>();
    }
}

impl Handle<VerifyToken> for Verifier {
    async fn handle(&mut self, input: VerifyToken, cx: &Context) -> Result<Verified> {
        let (shown, digest) = (&input.token, token::digest(&input.token, cx)?);
        let verified = self.verified.get(digest, cx, async |cx| by_token(shown, &cx).await);
        Ok(Verified::clone(&*verified.await?))
    }
}

async fn by_token(shown: &Secret, cx: &Context) -> Result<Verified> {
    Unreplaced::or_cache_at_most(RECHECK, cx);
    let verified = if shown.expose().starts_with(token::SESSION) {
        by_session(token::find(shown, cx).await?, cx).await?
    } else if shown.expose().starts_with(token::KEY) {
        by_key(token::find(shown, cx).await?, cx).await?
    } else {
        by_access_token(VerifyAccessToken::Signed(shown.clone()), cx).await?
    };
    verified.ok_or_else(token::refused)
}

impl Handle<VerifyCredential> for Verifier {
    async fn handle(&mut self, input: VerifyCredential, cx: &Context) -> Result<Verified> {
        let handle = &input.credential;
        let verified =
            self.verified.get(handle.clone(), cx, async |cx| by_handle(handle, &cx).await);
        Ok(Verified::clone(&*verified.await?))
    }
}

async fn by_handle(handle: &str, cx: &Context) -> Result<Verified> {
    Unreplaced::or_cache_at_most(RECHECK, cx);
    let verified = match Credential::from_handle(handle) {
        Some(Credential::Session { client_uid, id }) => {
            by_session(find(&client_uid, &id, cx).await?, cx).await?
        }
        Some(Credential::Key { client_uid, id }) => {
            by_key(find(&client_uid, &id, cx).await?, cx).await?
        }
        Some(Credential::AccessToken { handle, .. }) => {
            by_access_token(VerifyAccessToken::Handle(handle), cx).await?
        }
        None => None,
    };
    verified.ok_or_else(token::refused)
}

async fn find<T: Record>(client_uid: &ClientUid, id: &str, cx: &Context) -> Result<Option<T>> {
    let records = cx.in_client(Client::from(client_uid)).records::<T>();
    Ok(records.find(id).await?.map(|found| found.value))
}

async fn by_session(session: Option<Session>, cx: &Context) -> Result<Option<Verified>> {
    let Some(session) = session else { return Ok(None) };
    Ok(session.resume(cx).await?.map(|holder| session.verified(holder.client)))
}

async fn by_key(key: Option<Key>, cx: &Context) -> Result<Option<Verified>> {
    let Some(key) = key else { return Ok(None) };
    key.verify(cx).await
}

async fn by_access_token(shown: VerifyAccessToken, cx: &Context) -> Result<Option<Verified>> {
    let Some(bearer) = cx.as_service().call(shown).await? else { return Ok(None) };
    let TokenBearer { mut verified, session_id, app_id, .. } = bearer;
    let (handle, acted_in) = (verified.credential, session_id.clone());
    verified.credential = Credential::AccessToken { handle, session_id, app_id }.handle();
    match acted_in.filter(|_| verified.acted_by.is_some()) {
        Some(session_id) => with_helper(verified, session_id, cx).await,
        None => Ok(Some(verified)),
    }
}

/// Boxed, as the helper's credential may be an access token too. It is no call on the bus, as
/// workers that wait for their own pool can all do so at once.
fn with_helper(
    user: Verified,
    session_id: String,
    cx: &Context,
) -> BoxFuture<'_, Result<Option<Verified>>> {
    Box::pin(async move {
        // Whether the helper controls the user depends on the time.
        cx.cache_at_most(RECHECK);
        let session = find::<Session>(&user.client.uid, &session_id, cx).await?;
        let Some(helper) = session.and_then(|session| session.helper) else { return Ok(None) };
        let in_client = cx.in_client((&user.client).into());
        let verified = match by_handle(&helper.credential, cx).await {
            Err(error) if error.kind() == ErrorKind::Unauthenticated => None,
            helper => impersonation::go_on(user, helper?, cx).await?,
        };
        // Or else it would work again once the helper has their right back.
        if verified.is_none() {
            in_client.transact(async |tx| tx.remove::<Session>(&session_id).await).await?;
        }
        Ok(verified)
    })
}

impl Handle<IsKeyWorking> for Verifier {
    async fn handle(&mut self, input: IsKeyWorking, cx: &Context) -> Result<bool> {
        let Some(key) = cx.records::<Key>().find(&input.id).await? else { return Ok(false) };
        Ok(key.standing(cx).await? == Standing::Works)
    }
}

impl Handle<CountResets> for Verifier {
    async fn handle(&mut self, input: CountResets, cx: &Context) -> Result<u64> {
        Ok(PasswordRecord::read(&input.user_id, cx.records()).await?.key_generation)
    }
}

impl Handle<GetIdentity> for Verifier {
    async fn handle(&mut self, _: GetIdentity, cx: &Context) -> Result<Identity> {
        let mut actor = cx.caller().actor();
        Subject::name(&mut actor, None, cx).await?;
        let mut identity = Identity::new(actor.id, actor.kind, actor.client);
        (identity.name, identity.username) = (actor.name, actor.username);
        identity.acted_by = actor.acted_by.map(|helper| *helper);
        Ok(identity)
    }
}

impl Handle<HasPassword> for Verifier {
    async fn handle(&mut self, input: HasPassword, cx: &Context) -> Result<bool> {
        Ok(PasswordRecord::read(&input.user_id, cx.records()).await?.hash.is_some())
    }
}
