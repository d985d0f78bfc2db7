//! A keyed processor for the fixtures, as no built-in service saves a processor's state.

use ebl::bus::{Bus, Client};
use ebl::prelude::*;
use ebl::store::Storage;

/// Count a visit, and tell how many there have been.
#[derive(Serialize, Deserialize, ToSchema)]
struct Visit {
    door: String,
}

impl Operation for Visit {
    type Reply = u64;
    const SPEC: Spec = Spec::new("doors/visit/door").internal();
}

struct Door {
    visits: u64,
}

impl Service for Door {
    const CONTEXT: &str = "doors";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.keyed_by(|visit: &Visit| visit.door.clone()).handle();
        manifest.save_state("visits", Saving::AfterEachMessage, |door| &mut door.visits);
    }
}

impl Handle<Visit> for Door {
    async fn handle(&mut self, _: Visit, _: &Context) -> Result<u64> {
        self.visits += 1;
        Ok(self.visits)
    }
}

/// The visits that the store has seen, with this one.
pub(super) async fn visit(storage: &Storage) -> u64 {
    let doors = Workers::keyed(1, |_| Door { visits: 0 });
    let bus = storage.attach(Bus::builder()).service(doors).build().unwrap();
    let cx = bus.context_of("doors").in_client(Client::system());
    let visits = cx.call(Visit { door: "front".into() }).await.unwrap();
    bus.stop().await;
    visits
}
