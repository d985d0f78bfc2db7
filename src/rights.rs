//! Finds out who calls and what they may do, by asking the services that know.
//!
//! Nearly every request has both questions, so their answers are kept here, in front of the bus.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use ebl_api::authn::{VerifyCredential, VerifyToken};
use ebl_api::authz::FindAllowed;
use ebl_api::client::FindClientByUid;
use ebl_bus::{
    AllowedResources, Caller, Client, ClientUid, Context, Error, Operation, Pattern, Receivable,
    Result, Rights,
};
use ebl_store::{Cache, Unreplaced};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

const CACHE_BYTES: u64 = 16 << 20;

/// Who holds each token, by its hash. Shared on the bus.
pub(crate) struct Bearers(Cache<[u8; SHA256_OUTPUT_LEN], Caller>);

impl Bearers {
    pub(crate) fn new() -> Self {
        Self(Cache::new(CACHE_BYTES))
    }

    pub(crate) async fn find(token: &str, cx: &Context) -> Result<Caller> {
        let Self(known) = cx.bus().shared()?;
        let hash =
            digest(&SHA256, token.as_bytes()).as_ref().try_into().map_err(Error::internal)?;
        let verify = async |cx: Context| {
            ask(VerifyToken::new(token), cx.in_client(Client::system())).await.map(Caller::from)
        };
        known.get(hash, cx, verify).await.map(Arc::unwrap_or_clone)
    }
}

pub(crate) struct GrantedRights(Cache<Question, AllowedResources>);

#[derive(PartialEq, Eq, Hash)]
struct Question {
    subject: String,
    permission: Pattern,
    client_uid: ClientUid,
    is_client_active: bool,
}

impl GrantedRights {
    pub(crate) fn new() -> Self {
        Self(Cache::new(CACHE_BYTES))
    }
}

/// For a cache. A program that has put something else behind the address has it asked each time.
async fn ask<O: Operation<Reply: Receivable>>(question: O, cx: Context) -> Result<O::Reply> {
    Unreplaced::or_cache_at_most(Duration::ZERO, &cx);
    cx.as_service().call(question).await
}

impl Rights for GrantedRights {
    fn allowed<'a>(
        &'a self,
        cx: &'a Context,
        permission: &'a Pattern,
    ) -> BoxFuture<'a, Result<AllowedResources>> {
        let question = Question {
            subject: cx.caller().id().into(),
            permission: permission.clone(),
            client_uid: cx.client().uid().into(),
            is_client_active: cx.client().is_active(),
        };
        let find = |cx: Context| ask(FindAllowed::new(cx.caller().id(), permission.clone()), cx);
        async move { self.0.get(question, cx, find).await.map(Arc::unwrap_or_clone) }.boxed()
    }

    fn refresh<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, Result<Client>> {
        async move {
            let service = cx.as_service().in_client(Client::system());
            if let Some(credential) = cx.caller().credential() {
                service.call(VerifyCredential::new(credential)).await?;
            }
            let found = service.call(FindClientByUid::new(cx.client().uid())).await?;
            let found = found.filter(|client| !client.is_deleted);
            Ok(found.as_ref().map_or_else(|| Client::unknown(cx.client().id()), Into::into))
        }
        .boxed()
    }
}
