//! A portal's orders: approved above a limit, with a reminder, a page and a signed webhook.

use ebl::api::address::{GetClientCard, PostalAddress};
use ebl::api::mail::{MailHolders, MailTemplate};
use ebl::prelude::*;
use ebl::web::{Outcome, Router, Visitor, Webhook, routing};

const LIMIT: TypedSetting<u64> =
    TypedSetting::new("order.approval_limit_cents", "Larger orders need approval.", 50_000);
const WAIT: TypedSetting<u32> =
    TypedSetting::new("order.remind_after_seconds", "When approvers are reminded.", 172_800);
const SECRET: TypedSetting<Option<String>> = TypedSetting::secret("order.secret", "For webhooks.");

#[model]
enum Status {
    Pending,
    Approved,
    Shipped,
}

#[model]
struct Draft {
    title: String,
    total_cents: u64,
    note: Option<String>,
}

#[record("order", owner = author, index = status, words = [number, draft.title, draft.note])]
struct Order {
    id: String,
    number: u64,
    author: String,
    status: Status,
    approved_by: Option<String>,
    created_at: Timestamp,
    deliver_to: PostalAddress,
    #[serde(flatten)]
    draft: Draft,
}

#[model]
struct Filter {
    status: Option<Status>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    q: Option<String>,
}

fn select(Filter { status, since, until, q }: Filter, cx: &Context) -> Query<Order> {
    let found: Query<Order> = match (q, status) {
        (Some(words), _) => cx.records().by("words").search(&words),
        (None, Some(status)) => cx.records().by("status").equals(&status),
        (None, None) => cx.records().all(),
    };
    let period = since.unwrap_or(Timestamp::MIN)..until.unwrap_or(Timestamp::MAX);
    let found = found.filter(move |order| period.contains(&order.created_at));
    found.filter(move |order| status.is_none_or(|it| it == order.status)).reversed()
}

fn pending(order: &Order) -> Result<&Order> {
    (order.status == Status::Pending).then_some(order).ok_or(Error::conflict("it is not pending"))
}

struct Orders;

#[service("order", owned_records, settings = [LIMIT, WAIT, SECRET])]
impl Orders {
    /// Place an order, for an address on the client's card.
    #[operation("order/create/order", post = "~/orders", flatten = draft)]
    async fn create(address_id: String, draft: Draft, cx: &Context) -> Result<Versioned<Order>> {
        let card = cx.as_service().call(GetClientCard::new()).await?;
        let address = card.addresses.iter().find(|it| it.id.as_ref() == Some(&address_id));
        let address = address.ok_or_else(|| Error::invalid("`address_id` is not on the card"))?;
        let is_large = draft.total_cents > LIMIT.read(cx).await?;
        cx.transact(async |tx| {
            let order = Order {
                id: new_id("ord"),
                number: tx.next_number("orders").await?,
                author: cx.caller().id().into(),
                status: if is_large { Status::Pending } else { Status::Approved },
                approved_by: None,
                created_at: Timestamp::now(),
                deliver_to: address.clone(),
                draft: draft.clone(),
            };
            if is_large {
                let ask = AskApprovers { id: order.id.clone(), again: false };
                tx.schedule(&order.id, order.created_at, &ask).await?;
            }
            tx.insert(&order).await.map(|()| order)
        })
        .await
    }

    /// List orders, newest first. `q` has words of the number, title or note.
    #[operation("order/list/order", get = "~/orders", filtered, flatten = filter)]
    async fn list(filter: Filter, paging: Paging, cx: &Context) -> Result<Page<Order>> {
        select(filter, cx).page(&paging).await
    }

    /// Download orders as CSV.
    #[operation("order/export/order", get = "~/orders/export", filtered, flatten = filter)]
    async fn export(filter: Filter, cx: &Context) -> Result<ByteStream> {
        let columns = &["number", "status", "created_at", "total_cents", "title"];
        Ok(ebl::csv("orders.csv", columns, select(filter, cx)))
    }

    /// Get an order.
    #[operation("order/get/order", get = "~/orders/{id}", resource = "orders/{id}")]
    async fn get(id: String, cx: &Context) -> Result<Versioned<Order>> {
        cx.records().get(&id).await
    }

    /// Change a pending order.
    #[operation("order/update/order", patch = "~/orders/{id}", resource = "orders/{id}")]
    async fn update(
        id: String,
        #[schema(value_type = Draft)] patch: MergePatch,
        cx: &Context,
    ) -> Result<Versioned<Order>> {
        let change = |it: &mut Order| patch.apply(&pending(it)?.draft).map(|new| it.draft = new);
        cx.records().update(&id, change).await
    }

    /// Approve somebody else's order.
    #[operation("order/approve/order", post = "~/orders/{id}/approve", resource = "orders/{id}")]
    async fn approve(id: String, cx: &Context) -> Result<Versioned<Order>> {
        let approve = |order: &mut Order| {
            if pending(order)?.author == cx.caller().id() {
                return Err(Error::forbidden("this order is your own").with_code("own_order"));
            }
            (order.status, order.approved_by) = (Status::Approved, Some(cx.caller().id().into()));
            Ok(())
        };
        cx.records().update(&id, approve).await
    }

    /// Delete a pending order.
    #[operation("order/delete/order", delete = "~/orders/{id}", resource = "orders/{id}")]
    async fn delete(id: String, cx: &Context) -> Result<()> {
        cx.transact(async |tx| tx.delete(pending(&tx.edit(&id).await?)?).await).await.map(drop)
    }

    #[operation("order/ship/order", internal)]
    async fn ship(order: String, cx: &Context) -> Result<Versioned<Order>> {
        let ship = |order: &mut Order| match std::mem::replace(&mut order.status, Status::Shipped) {
            Status::Pending => Err(Error::conflict("the order is not approved")),
            Status::Approved | Status::Shipped => Ok(()),
        };
        cx.records().update(&order, ship).await
    }

    #[job("ask-approvers")]
    async fn ask_approvers(id: String, again: bool, tx: &Tx) -> Result<()> {
        let order = tx.find::<Order>(&id).await?.filter(|order| order.status == Status::Pending);
        let Some(Order { number, author, draft, .. }) = order else { return Ok(()) };
        if !again {
            let due = Timestamp::now() + Duration::from_secs(WAIT.read(tx.context()).await?.into());
            tx.schedule(&id, due, &AskApprovers { id: id.clone(), again: true }).await?;
        }
        let subject = format!("{}Order {number} waits", if again { "Reminder: " } else { "" });
        let template = MailTemplate::new(subject, "Please look at {{ title }}.");
        let mut mail = MailHolders::new("order/approve/order".parse()?, template);
        (mail.except, mail.values) = (Some(author), [("title".into(), draft.title)].into());
        tx.call(mail).await
    }
}

async fn page(visitor: Visitor) -> Outcome {
    if let Some(approve) = visitor.form::<ApproveOrder>()? {
        visitor.cx.call(approve).await?;
    }
    visitor.show(include_str!("orders.html"), visitor.cx.call(visitor.query::<ListOrder>()?).await?)
}

async fn shipped(call: Webhook) -> Outcome<()> {
    let (ship, cx) = call.verify::<ShipOrder>(&SECRET).await?;
    Ok(cx.call(ship).await.map(drop)?)
}

fn app() -> App {
    let routes = Router::new()
        .route("/oidc/{client}/x-orders", routing::get(page).post(page))
        .route("/x-erp/{client}/shipped", routing::post(shipped));
    App::new().service(Workers::pool(16, || Orders)).routes(routes)
}

fn main() -> std::process::ExitCode {
    app().run()
}

#[cfg(test)]
mod tests;
