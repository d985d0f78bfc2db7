//! Sources that start and stop with the bus.

use std::sync::atomic::{AtomicBool, Ordering};

use ebl_bus::{Adaptor, Bus, Context, Result};

use crate::probe::*;

#[derive(Default)]
struct Meter {
    is_warm: AtomicBool,
}

impl Adaptor for Meter {
    const CONTEXT: &str = "meter";

    async fn run(&self, cx: &Context) -> Result<()> {
        assert!(self.is_warm.swap(true, Ordering::SeqCst), "cold");
        loop {
            cx.send(note("reading")).await?;
            pass(10 * SECOND).await;
        }
    }

    async fn stop(&self, cx: &Context) {
        cx.send(note("last reading")).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_adaptor_feeds_the_bus_from_its_start_to_its_stop_and_outlives_a_panic() {
    let lab = Lab::default();
    let bus = Bus::builder().share(lab.journal.clone()).service(lab.single());
    let bus = bus.adaptor(Meter::default()).build().unwrap();
    pass(15 * SECOND).await;
    assert!(lab.journal.take().is_empty());
    bus.start();
    pass(15 * SECOND).await;
    bus.stop().await;
    pass(100 * SECOND).await;
    assert_eq!(lab.journal.take(), ["reading", "reading", "last reading"]);
}
