//! A user's own service for the fixtures, with each kind of index, a sealed value and a digest.

use ebl::KeyRotation;
use ebl::bus::{Bus, Client};
use ebl::prelude::*;
use ebl::store::Storage;
use serde_json::{Value, json};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: String,
    number: String,
    customer: String,
    text: String,
    parcel: String,
    sealed_card: String,
    pin_digest: String,
}

impl Record for Order {
    const KIND: Kind = Kind::new("order");

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.unique("number", [&self.number]);
        index.add("customer", [&self.customer, &self.number]);
        index.words("text", &self.text);
        index.across_clients("parcel", [&self.parcel]);
    }
}

struct Orders;

impl Service for Orders {
    const CONTEXT: &str = "orders";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.annex(KeyRotation::rewrite::<Order>(|order, cx| {
            cx.storage()?.vault().reseal(&order.id, &mut order.sealed_card)
        }));
    }
}

/// How many orders are sealed under an earlier data key.
pub(super) async fn outdated(storage: &Storage) -> usize {
    let [cx, _] = contexts(storage, "");
    let orders = cx.records::<Order>().across_clients("parcel").collect().await.unwrap();
    orders.iter().filter(|order| !storage.vault().is_current(&order.sealed_card)).count()
}

/// What a program with this service does at its start.
pub(super) async fn start(storage: &Storage) {
    let bus = storage.attach(Bus::builder()).service(Workers::single(|| Orders)).build().unwrap();
    ebl_migrations::migrate(&bus).await.unwrap();
    bus.stop().await;
}

const TEXTS: [&str; 3] = ["Grüne Äpfel, zwei Kisten", "Green apples and pears", "Pears in syrup"];

/// The service in `system`, and in the client `acme`.
fn contexts(storage: &Storage, acme_uid: &str) -> [Context; 2] {
    let cx = storage.attach(Bus::builder()).build().unwrap().context_of("orders");
    [Client::system(), Client::new("acme", acme_uid)].map(|client| cx.in_client(client))
}

pub(super) async fn write(storage: &Storage, acme_uid: &str) -> Result<()> {
    for cx in contexts(storage, acme_uid) {
        for n in 0..9 {
            let id = new_id("ord");
            let order = Order {
                number: format!("A-{n}"),
                customer: ["ada", "grace"][n % 2].into(),
                text: TEXTS[n % 3].into(),
                parcel: format!("P-{n}"),
                sealed_card: storage.vault().seal(&id, b"4111 1111")?,
                pin_digest: storage.vault().digest(&id, "1234"),
                id,
            };
            cx.records().create(order).await?;
        }
    }
    Ok(())
}

/// What the service's queries give, with revisions and cursors.
pub(super) async fn read(storage: &Storage, acme_uid: &str) -> Result<Value> {
    let mut found = Vec::new();
    for cx in contexts(storage, acme_uid) {
        let orders = cx.records::<Order>();
        for order in orders.all().collect().await? {
            assert_eq!(storage.vault().open(&order.id, &order.sealed_card)?, b"4111 1111");
            assert_eq!(storage.vault().digest(&order.id, "1234"), order.pin_digest);
            found.push(json!([order.id, orders.get(&order.id).await?.revision]));
        }
        let queries: [&dyn Fn() -> _; _] = [
            &|| orders.by("number").is("A-4"),
            &|| orders.by("customer").is("ada"),
            &|| orders.by("text").search("apfel"),
            &|| orders.by("text").search("pea"),
            &|| orders.across_clients("parcel").is("P-7"),
        ];
        for query in queries {
            let mut paging: Paging = serde_json::from_value(json!({"limit": 2})).unwrap();
            loop {
                let page = query().page(&paging).await?.map(|order| order.id);
                assert!(!page.items.is_empty() || paging.cursor.is_some());
                found.push(json!([page.items, page.next_cursor]));
                paging.cursor = page.next_cursor;
                if paging.cursor.is_none() {
                    break;
                }
            }
        }
    }
    Ok(found.into())
}

/// The old entries of the indexes still guard, and go with their record.
pub(super) async fn change(storage: &Storage, acme_uid: &str) -> Result<()> {
    let [_, cx] = contexts(storage, acme_uid);
    let orders = cx.records::<Order>();
    let order = orders.by("number").is("A-0").first().await?.unwrap().value;
    let twin = Order { id: new_id("ord"), ..order.clone() };
    assert_eq!(orders.create(twin.clone()).await.err().unwrap().code(), "already_exists");
    orders.delete(&order.id).await?;
    assert_eq!(orders.by("text").search("kisten").collect().await?.len(), 2);
    assert_eq!(orders.across_clients("parcel").is("P-0").collect().await?.len(), 1);
    orders.create(twin).await.map(drop)
}
