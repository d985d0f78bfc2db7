//! The bus's own service, which shows what is on it.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod allowed;
mod describe;
mod traffic;

use ebl_bus::{
    Access, Address, Context, Entry, Handle, Load, Manifest, Result, Service, Workers, operation,
};
use serde::Serialize;
use utoipa::ToSchema;

pub use self::describe::{DescribeOperations, FieldDescription, OperationDescription, ValueKind};

/// The workers of this service.
pub fn services() -> Vec<Workers> {
    vec![Workers::pool(4, || Introspection)]
}

/// List the operations on the bus, each service's workers and queue, and the calls between them.
#[operation("bus/list/operation" -> Operations, operator, get = "/v1/bus")]
struct ListOperations {}

/// What is on the bus.
#[derive(Serialize, ToSchema)]
struct Operations {
    /// Every operation that is not internal.
    items: Vec<OperationSummary>,
    /// Always null: the list is never split.
    next_cursor: Option<String>,
    /// How busy each service is.
    services: Vec<Load>,
    /// The calls to each context on this node since its start, internal ones included.
    traffic: Vec<traffic::Traffic>,
}

/// One operation on the bus.
#[derive(Serialize, ToSchema)]
struct OperationSummary {
    address: Address,
    summary: String,
    access: Access,
    /// Its method and path, with `~` for `/v1/clients/{client}`.
    route: Option<String>,
    /// The service that handles it.
    service: &'static str,
}

struct Introspection;

impl Service for Introspection {
    const CONTEXT: &str = "bus";
    const ABOUT: &str = "The message bus itself.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<ListOperations>()
            .handle::<DescribeOperations>()
            .handle::<allowed::ListAllowedOperations>();
    }
}

impl Handle<ListOperations> for Introspection {
    async fn handle(&mut self, _: ListOperations, cx: &Context) -> Result<Operations> {
        let catalogue = cx.bus().current_catalogue();
        let items = catalogue.exposed().map(|entry| OperationSummary {
            address: entry.address().clone(),
            summary: entry.summary(),
            access: entry.access(),
            route: route(entry),
            service: entry.service(),
        });
        Ok(Operations {
            items: items.collect(),
            next_cursor: None,
            services: cx.bus().loads(),
            traffic: traffic::of(&catalogue),
        })
    }
}

fn route(entry: &Entry) -> Option<String> {
    entry.route().map(|route| format!("{} {}", route.method.as_str(), route.path))
}
