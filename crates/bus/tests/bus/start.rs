//! Mistakes that stop the start, and name the culprits.

use std::marker::PhantomData;

use ebl_bus::{Bus, Context, Event, Handle, Manifest, Operation, Pattern, Result, Service};
use ebl_bus::{Spec, Workers};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::probe::*;

/// Handles the one operation `O`.
struct Shop<O>(PhantomData<O>);

impl<O: Operation<Reply: Default>> Service for Shop<O> {
    const CONTEXT: &str = "shop";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<O>();
    }
}

impl<O: Operation<Reply: Default>> Handle<O> for Shop<O> {
    async fn handle(&mut self, _: O, _: &Context) -> Result<O::Reply> {
        Ok(O::Reply::default())
    }
}

fn shop<O: Operation<Reply: Default>>() -> Workers {
    Workers::single(|| Shop::<O>(PhantomData))
}

macro_rules! operations {
    ($($name:ident -> $reply:ty = $spec:expr;)*) => {$(
        #[derive(Serialize, Deserialize, ToSchema)]
        struct $name {
            id: String,
            sku: String,
        }

        impl Operation for $name {
            type Reply = $reply;
            const SPEC: Spec = $spec;
        }
    )*};
}

#[derive(Default, Serialize, ToSchema)]
struct Item {
    price: u32,
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = Item)]
struct OtherItem {
    weight: u32,
}

operations! {
    Get -> Item = Spec::new("shop/get/item").get("~/items/{id}");
    Delete -> Item = Spec::new("shop/delete/item").delete("~/items/{id}");
    Fetch -> () = Spec::new("shop/get/item");
    GetOther -> OtherItem = Spec::new("shop/get/item");
    Show -> () = Spec::new("shop/show/item").get("~/items/{id}");
    Replace -> () = Spec::new("shop/replace/item").put("~/items/{sku}");
    Weigh -> OtherItem = Spec::new("shop/weigh/item");
    Find -> () = Spec::new("shop/find/item").resource("items/{name}");
}

pub(crate) fn mistake(services: impl IntoIterator<Item = Workers>) -> String {
    let builder = services.into_iter().fold(Bus::builder(), |b, each| b.service(each));
    builder.build().err().unwrap().to_string().replace("bus::start::", "")
}

#[test]
fn a_duplicate_address_names_both_services() {
    assert_eq!(
        mistake([shop::<Get>(), shop::<Fetch>()]),
        "the address shop/get/item is handled by both Shop<Get> and Shop<Fetch>"
    );
    assert!(mistake([shop::<Get>(), shop::<GetOther>()]).contains("is handled by both"));
}

#[test]
fn a_duplicate_route_names_both_operations() {
    assert_eq!(
        mistake([shop::<Get>(), shop::<Show>()]),
        "the route GET ~/items/{id} of shop/show/item clashes with the route of shop/get/item"
    );
    assert!(mistake([shop::<Get>(), shop::<Replace>()]).contains("PUT ~/items/{sku}"));
}

#[test]
fn a_duplicate_schema_name_names_both_operations() {
    let mistake = mistake([shop::<Get>(), shop::<Weigh>()]);
    assert!(
        mistake.starts_with("shop/get/item and shop/weigh/item use different types named Item")
    );
}

#[test]
fn a_template_may_name_only_fields_of_the_input() {
    assert_eq!(
        mistake([shop::<Find>()]),
        "in items/{name}, {name} is not a field of the input of shop/find/item"
    );
}

#[test]
fn two_durable_subscriptions_cannot_share_a_cursor() {
    struct Twice;

    impl Service for Twice {
        const CONTEXT: &str = "twice";

        fn declare(manifest: &mut Manifest<Self>) {
            async fn ignore(_: &mut Twice, _: Event, _: &Context) -> Result<()> {
                Ok(())
            }
            manifest
                .subscribe_durably(Pattern::ALL, ignore)
                .subscribe_durably(Pattern::ALL, ignore);
        }
    }
    assert!(mistake([Workers::single(|| Twice)]).contains("subscribes durably to */*/* twice"));
}

#[tokio::test(start_paused = true)]
async fn operations_may_share_a_path_and_a_type() {
    let cx = Lab::default().start([shop::<Get>(), shop::<Delete>()]);
    let catalogue = cx.bus().catalogue();
    let addresses: Vec<_> = catalogue.entries().map(|entry| entry.address().as_str()).collect();
    assert_eq!(addresses, ["shop/get/item", "shop/delete/item"]);
    assert_eq!(catalogue.schemas().iter().map(|(name, _)| name).collect::<Vec<_>>(), ["Item"]);
}
