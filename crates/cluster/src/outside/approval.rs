//! The contexts that operators have given to outside services.

use std::collections::BTreeMap;
use std::time::Duration;

use ebl_bus::{
    Address, Bus, Context, Error, Handle, Manifest, Page, Paging, Result, Service, Versioned,
    Workers, model, operation,
};
use ebl_store::{Kind, Record, Storage, Stored, Tx};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Approved;

/// EBL's own, also in a program that leaves them out or has no operation in them.
const RESERVED: [&str; 14] = [
    "address", "authn", "authz", "bus", "client", "config", "event", "gateway", "host", "ivy",
    "mail", "oidc", "store", "user",
];

/// A withdrawn approval must hold on every node within a second.
const REFRESH: Duration = Duration::from_millis(500);

/// The operations by which operators approve outside services.
pub fn services() -> Vec<Workers> {
    vec![Workers::pool(4, || Approvals)]
}

/// Approve a context for a service in another program.
///
/// The NATS user that may publish under `ebl.from.CONTEXT` can then announce operations in it, and
/// learns the input and the caller of each call to them.
#[operation(
    "bus/approve/service" -> Versioned<OutsideService>,
    operator, put = "/v1/bus/services/{context}",
)]
struct ApproveService {
    /// The first part of its addresses, and of its routes within a client.
    #[schema(examples("greeter"))]
    context: String,
}

/// List the approved services in other programs.
#[operation("bus/list/service" -> Page<OutsideService>, operator, get = "/v1/bus/services")]
struct ListServices {
    paging: Paging,
}

/// Withdraw the approval of a service in another program, whose operations then go.
#[operation("bus/delete/service" -> (), operator, delete = "/v1/bus/services/{context}")]
struct DeleteService {
    /// Its context.
    #[schema(examples("greeter"))]
    context: String,
}

/// An approved service in another program.
#[model]
struct OutsideService {
    context: String,
    approved_at: Timestamp,
    /// Whether it was approved in another database, of which this is a copy. It is then out of
    /// service until it is approved again.
    needs_approval: bool,
    /// What it offers now; nothing while it is away.
    operations: Vec<Address>,
}

#[derive(Serialize, Deserialize)]
struct Approval {
    context: String,
    approved_at: Timestamp,
    /// The identity of the database in which it holds, so that a copy on the same NATS takes none
    /// of the service's calls. If it is empty, it holds in the first that has a cluster.
    #[serde(default)]
    database: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Approved,
    /// It was approved in another database.
    Copied,
}

impl Record for Approval {
    const KIND: Kind = Kind::new("service").server_wide();

    fn id(&self) -> String {
        self.context.clone()
    }

    fn audited(&self) -> Value {
        json!({ "context": self.context, "approved_at": self.approved_at })
    }
}

impl Approval {
    fn standing(&self, bus: &Bus) -> Standing {
        let is_here = bus.shared::<Storage>().is_ok_and(|it| it.identity() == self.database);
        if is_here || self.database.is_empty() { Standing::Approved } else { Standing::Copied }
    }

    fn view(self, bus: &Bus) -> OutsideService {
        let needs_approval = self.standing(bus) == Standing::Copied;
        let Self { context, approved_at, .. } = self;
        let catalogue = bus.current_catalogue();
        let addresses = catalogue.entries().map(|entry| entry.address());
        let operations =
            addresses.filter(|address| address.context() == context).cloned().collect();
        OutsideService { context, approved_at, needs_approval, operations }
    }
}

struct Approvals;

impl Service for Approvals {
    const CONTEXT: &str = "bus";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ApproveService>().handle::<ListServices>().handle::<DeleteService>();
    }
}

impl Handle<ApproveService> for Approvals {
    async fn handle(
        &mut self,
        input: ApproveService,
        cx: &Context,
    ) -> Result<Versioned<OutsideService>> {
        let context = input.context;
        require_free(&context, cx.bus())?;
        let database = cx.storage()?.identity();
        let approved = cx.transact(async |tx| {
            let earlier = tx.edit_or_none::<Approval>(&context).await?;
            let approval =
                earlier.filter(|it| it.database == database).unwrap_or_else(|| Approval {
                    context: context.clone(),
                    approved_at: Timestamp::now(),
                    database: database.into(),
                });
            tx.put(&approval).await.map(|()| approval)
        });
        Ok(approved.await?.map(|approval| approval.view(cx.bus())))
    }
}

impl Handle<ListServices> for Approvals {
    async fn handle(&mut self, list: ListServices, cx: &Context) -> Result<Page<OutsideService>> {
        Ok(cx.records::<Approval>().page(&list.paging).await?.map(|each| each.view(cx.bus())))
    }
}

impl Handle<DeleteService> for Approvals {
    async fn handle(&mut self, delete: DeleteService, cx: &Context) -> Result<()> {
        cx.records::<Approval>().delete(&delete.context).await
    }
}

/// Fails unless an outside service can have this context, and the routes under `~/CONTEXT`.
pub(super) fn require_free(context: &str, bus: &Bus) -> Result<()> {
    if format!("{context}/verb/noun").parse::<Address>().is_err() {
        return Err(Error::invalid("`context` must be 1 to 64 lower-case letters, digits, - or _"));
    }
    let is_taken = RESERVED.into_iter().chain(bus.contexts()).any(|own| own == context)
        || bus.catalogue().entries().any(|entry| {
            let root =
                entry.route().and_then(|route| route.path.strip_prefix("~/")?.split('/').next());
            entry.address().context() == context || root == Some(context)
        });
    if is_taken {
        let detail = format!("`{context}` is a context or a route of the server; choose another");
        return Err(Error::conflict(detail).with_code("context_taken"));
    }
    Ok(())
}

/// The approved contexts, as last read until the bus stops.
pub(super) async fn follow(bus: &Bus) -> Result<Approved> {
    let cx = bus.context_of(Approvals::CONTEXT);
    bind_to_database(&cx).await?;
    let (sender, approved) = watch::channel(refresh(&cx).await?);
    bus.spawn_until_stop(async move {
        loop {
            tokio::time::sleep(REFRESH).await;
            // While the store is away no token can be checked, so no call gets as far as a service.
            if let Ok(contexts) = refresh(&cx).await {
                sender.send_replace(contexts);
            }
        }
    });
    Ok(approved)
}

/// Makes every approval one that was given in another database.
pub(super) async fn suspend_all(tx: &Tx) -> Result<()> {
    for approval in tx.records::<Approval>().all().collect().await? {
        let unbind = |approval: &mut Value| {
            approval["database"] = "the original".into();
            Ok(())
        };
        tx.rewrite::<Approval>(&approval.context, unbind).await?;
    }
    Ok(())
}

async fn bind_to_database(cx: &Context) -> Result<()> {
    let database = cx.storage()?.identity();
    for Approval { context, database: bound, .. } in cx.records().all().collect().await? {
        if bound.is_empty() {
            let bind = |approval: &mut Value| {
                approval["database"] = database.into();
                Ok(())
            };
            cx.transact(async |tx| tx.rewrite::<Approval>(&context, bind).await).await?;
        } else if bound != database {
            tracing::warn!(
                "this database is a copy, so an outside service must be approved again: \
                 PUT /v1/bus/services/{context}"
            );
        }
    }
    Ok(())
}

/// Tells the bus of them too.
async fn refresh(cx: &Context) -> Result<BTreeMap<String, Standing>> {
    let approvals = cx.records::<Approval>().all().collect().await?;
    cx.bus().expect_guests(approvals.iter().map(Record::id).collect());
    Ok(approvals.iter().map(|approval| (approval.id(), approval.standing(cx.bus()))).collect())
}
