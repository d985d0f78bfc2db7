//! Answers the bus's access check by asking the services that know.

use ebl_api::authn::VerifyCredential;
use ebl_api::authz::FindAllowed;
use ebl_api::client::FindClientByUid;
use ebl_bus::{AllowedResources, Client, Context, Pattern, Result, Rights};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

pub(crate) struct GrantedRights;

impl Rights for GrantedRights {
    fn allowed<'a>(
        &'a self,
        cx: &'a Context,
        permission: &'a Pattern,
    ) -> BoxFuture<'a, Result<AllowedResources>> {
        let find = FindAllowed::new(cx.caller().id(), permission.clone());
        async move { cx.as_service().call(find).await }.boxed()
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
