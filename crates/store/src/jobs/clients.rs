//! The client that stored work runs in. Keys hold only its uid, and events name its id too.

use ebl_bus::{Client, ClientUid, Context, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

type Find = dyn Fn(ClientUid, Context) -> BoxFuture<'static, Result<Option<Client>>> + Send + Sync;

/// Finds a client by its uid. Give one to [`Builder::share`](ebl_bus::Builder::share); on a bus
/// without one, a client's id is its uid.
pub struct ClientLookup(Box<Find>);

impl ClientLookup {
    /// `find` gives `None` for a client that has been deleted.
    pub fn new<F: Future<Output = Result<Option<Client>>> + Send + 'static>(
        find: impl Fn(ClientUid, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        Self(Box::new(move |uid, cx| find(uid, cx).boxed()))
    }

    /// `cx` in the client with this uid, unless that has been deleted.
    pub async fn enter(uid: &ClientUid, cx: &Context) -> Result<Option<Context>> {
        let client = match cx.bus().shared::<Self>() {
            Ok(lookup) if *uid != Client::SYSTEM => lookup.0(uid.into(), cx.clone()).await?,
            _ => Some(Client::from(uid)),
        };
        Ok(client.map(|client| cx.in_client(client)))
    }
}
