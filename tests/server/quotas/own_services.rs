//! A service that knows nothing of quotas.

use ebl::prelude::*;
use ebl::testing::{TestApp, json};

use super::{leave_room, used};

#[derive(Serialize, Deserialize, ToSchema)]
struct AddItem {
    cart: String,
    item: String,
}

impl Operation for AddItem {
    type Reply = usize;
    const SPEC: Spec = Spec::new("cart/add/item");
}

#[derive(Default)]
struct Cart(Vec<String>);

impl Service for Cart {
    const CONTEXT: &str = "cart";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.keyed_by(|add: &AddItem| add.cart.clone()).handle();
        manifest.save_state("items", Saving::AfterEachMessage, |it| &mut it.0);
    }
}

impl Handle<AddItem> for Cart {
    async fn handle(&mut self, add: AddItem, _: &Context) -> Result<usize> {
        self.0.push(add.item);
        Ok(self.0.len())
    }
}

#[tokio::test]
async fn a_processors_state_is_counted_and_a_message_that_has_no_room_changes_nothing() {
    let app = TestApp::start(App::new().service(Workers::keyed(10, |_| Cart::default()))).await;
    let acme = app.client("acme").await;
    let add =
        |bytes| acme.post("~/bus/cart/add/item", json!({"cart": "1", "item": "x".repeat(bytes)}));
    leave_room(&acme, 10_000).await;
    let before = used(&acme, "~/usage").await;
    add(6000).await.expect(200);
    assert!(used(&acme, "~/usage").await > before + 6000);
    add(6000).await.expect_problem(409, "quota_exceeded");
    assert_eq!(*add(1).await.expect(200).json(), 2);
}
