//! A service whose handlers have no check of their own.

use std::time::Duration;

use ebl::prelude::*;
use ebl::store::Cache;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
struct Order {
    id: String,
    buyer: String,
    title: String,
}

impl Record for Order {
    const KIND: Kind = Kind::new("order").owned();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.unique("title", [&self.title]);
        index.add("initial", self.title.get(..1));
        index.across_clients("anywhere", [&self.title]);
        index.words("word", &self.title);
    }

    fn owner(&self) -> Option<String> {
        Some(self.buyer.clone())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Counter<const IS_SHARED: bool>(u64);

impl<const IS_SHARED: bool> Record for Counter<IS_SHARED> {
    const KIND: Kind =
        if IS_SHARED { Kind::new("counter").silent().shared() } else { Kind::new("takings") };

    fn id(&self) -> String {
        "all".into()
    }
}

#[derive(Serialize, Deserialize)]
struct Pack;

impl Job for Pack {
    const NAME: &str = "pack";

    async fn run(&self, _: &Tx) -> Result<()> {
        Ok(())
    }
}

/// Declares an operation on owned records with its handler.
macro_rules! operation {
    ($name:ident { $($field:ident: $type:ty),* } -> $reply:ty, $spec:expr,
     |$service:pat_param, $cx:ident| $body:expr) => {
        #[derive(Serialize, Deserialize, ToSchema)]
        struct $name { $($field: $type),* }

        impl Operation for $name {
            type Reply = $reply;
            const SPEC: Spec = $spec.owned_records();
        }

        impl Handle<$name> for Orders {
            async fn handle(&mut self, input: $name, $cx: &Context) -> Result<$reply> {
                let ($service, $name { $($field),* }) = (&*self, input);
                $body
            }
        }
    };
}

operation!(
    Set { id: String, buyer: String, title: String } -> Versioned<Order>,
    Spec::new("order/set/order").put("~/orders/{id}").resource("orders/{id}"),
    |_, cx| {
        let order = Order { id, buyer, title };
        cx.transact(async |tx| {
            tx.put(&order).await?;
            tx.next_number("orders").await?;
            tx.schedule("all", Timestamp::now() + Duration::from_secs(3600), &Pack).await?;
            let count = tx.find::<Counter<true>>("all").await?.unwrap_or_default();
            tx.put(&Counter::<true>(count.0 + 1)).await.map(|()| order.clone())
        })
        .await
    }
);

operation!(
    Get { id: String } -> Versioned<Order>,
    Spec::new("order/get/order").get("~/orders/{id}").resource("orders/{id}"),
    |_, cx| cx.records().get(&id).await
);

operation!(
    Rename { id: String, title: String } -> Versioned<Order>,
    Spec::new("order/update/order").post("~/orders/{id}/title").resource("orders/{id}"),
    |_, cx| {
        let rename = |order: &mut Order| {
            order.title.clone_from(&title);
            Ok(())
        };
        cx.records().update(&id, rename).await
    }
);

operation!(
    Remove { id: String } -> bool,
    Spec::new("order/delete/order").delete("~/orders/{id}").resource("orders/{id}"),
    |_, cx| Ok(cx.transact(async |tx| tx.remove::<Order>(&id).await).await?.is_some())
);

operation!(
    Clear {} -> (),
    Spec::new("order/clear/order").delete("~/orders"),
    |_, cx| cx.records::<Order>().all().delete_all().await
);

operation!(
    List { by: Option<String>, q: Option<String>, limit: Option<u32>, cursor: Option<String> }
        -> Page<Order>,
    Spec::new("order/list/order").get("~/orders").filtered(),
    |_, cx| {
        let orders = cx.records::<Order>();
        let query = match (q, by) {
            (Some(q), _) => orders.by("word").search(&q),
            (_, Some(index)) => orders.by(&index).reversed(),
            _ => orders.all(),
        };
        let paging = serde_json::from_value(json!({"limit": limit, "cursor": cursor})).unwrap();
        query.page(&paging).await
    }
);

operation!(
    Survey {} -> Value,
    Spec::new("order/survey/order").get("~/order-survey"),
    |service, cx| {
        let ids = |orders: Vec<Order>| Vec::from_iter(orders.into_iter().map(|order| order.id));
        let (orders, all) = (cx.records::<Order>(), async |cx: Context| cx.records().all().collect().await);
        let tallies: Vec<_> = orders.by("initial").tallies(None).try_collect().await?;
        Ok(json!({
            "ids": orders.ids_after(None).await?,
            "beyond": ids(orders.all().starting_with("o").beyond("o1").collect().await?),
            "first": orders.all().first().await?.map(|order| order.value.id),
            "found": orders.find_by("title", ["red apples"]).await?.map(|order| order.value.id),
            "anywhere": ids(orders.across_clients("anywhere").within("a".."s").collect().await?),
            "tallies": tallies,
            "cached": ids(service.0.get((), cx, all).await?.to_vec()),
            "as_service": all(cx.as_service()).await?.len(),
        }))
    }
);

operation!(
    GetTakings {} -> bool,
    Spec::new("order/get/takings").get("~/takings"),
    |_, cx| Ok(cx.records::<Counter<false>>().find("all").await?.is_some())
);

operation!(
    Ask { id: String } -> Value,
    Spec::new("order/ask/order").public().get("~/orders/{id}/rights"),
    |_, cx| {
        let order = cx.records::<Order>().get(&id).await?.value;
        Ok(json!([cx.may("order/get/order").await?, cx.may_on("order/get/order", &order).await?]))
    }
);

#[derive(Clone)]
struct Orders(Cache<(), Vec<Order>>);

impl Service for Orders {
    const CONTEXT: &str = "order";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<Set>().handle::<Get>().handle::<Rename>().handle::<Remove>();
        manifest.handle::<Clear>().handle::<List>().handle::<Survey>();
        manifest.handle::<GetTakings>().handle::<Ask>().job::<Pack>();
    }
}

pub(super) fn app() -> App {
    let orders = Orders(Cache::new(1 << 20));
    App::new().service(Workers::pool(16, move || orders.clone()))
}
