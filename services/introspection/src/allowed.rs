//! What a caller may do in a client, so that a page need offer nothing else.

use ebl_api::client::{self, FindClientByUid};
use ebl_bus::{Access, Address, Context, Handle, Pattern, Resource, Result, model, operation};

use super::Introspection;

/// Of one operation.
const MAX_RESOURCES: usize = 20;

/// List the operations that one may call in a client.
///
/// A call can still be refused for its input. A client in which one has no right looks like one that
/// does not exist.
#[operation("bus/list/allowed-operation" -> AllowedOperations, own, get = "/v1/me/operations")]
pub(crate) struct ListAllowedOperations {
    /// The client's id; by default one's own.
    within: Option<String>,
}

/// What a caller may do in a client.
#[model]
pub(crate) struct AllowedOperations {
    /// The client's name, for a caller who belongs to it or has a right in it.
    client_name: Option<String>,
    /// Whether they hold `*/*/*` there, as the settings under `ebl.` and some fields need.
    is_administrator: bool,
    /// Whether they hold that in `system`.
    is_operator: bool,
    /// Every operation but the public ones.
    items: Vec<AllowedOperation>,
}

/// An operation that a caller may call.
#[model]
struct AllowedOperation {
    address: Address,
    /// Whether it is for some records only.
    is_narrowed: bool,
    /// The paths of those, unless there are over 20.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resources: Option<Vec<Resource>>,
}

impl Handle<ListAllowedOperations> for Introspection {
    async fn handle(
        &mut self,
        list: ListAllowedOperations,
        cx: &Context,
    ) -> Result<AllowedOperations> {
        let there = &match &list.within {
            Some(id) => cx.in_client(client::resolve(id, cx).await?),
            None => cx.clone(),
        };
        let (mut items, mut is_known) = (Vec::new(), there.client().uid() == cx.client().uid());
        for entry in
            cx.bus().current_catalogue().exposed().filter(|entry| entry.access() != Access::Public)
        {
            if there.refusal(entry).await.is_some() {
                continue;
            }
            let mut item = AllowedOperation {
                address: entry.address().clone(),
                is_narrowed: false,
                resources: None,
            };
            if entry.access() == Access::Granted {
                let allowed = there.allowed_for(entry.permission()).await?;
                if allowed.is_none() {
                    continue;
                }
                let paths = allowed
                    .resources()
                    .filter(|paths| paths.len() <= MAX_RESOURCES && allowed.owner().is_none());
                (item.is_narrowed, item.resources) =
                    (!allowed.is_all(), paths.map(|it| it.iter().cloned().collect()));
            }
            items.push(item);
            is_known = true;
        }
        let state = cx.as_service().call(FindClientByUid::new(there.client().uid())).await?;
        Ok(AllowedOperations {
            client_name: state.filter(|_| is_known).map(|state| state.name),
            is_administrator: there.require(&Pattern::ALL).await.is_ok(),
            is_operator: cx.require_operator(&Pattern::ALL).await.is_ok(),
            items,
        })
    }
}
