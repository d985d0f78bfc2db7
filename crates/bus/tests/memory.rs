//! What idle processors cost. This is a binary of its own because it counts every allocation.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::time::Duration;

use ebl_bus::{Bus, Client, Key, Manifest, Service, Workers};
use futures_util::{StreamExt, stream};

/// What glibc adds to a small block at most: a header, and padding to 16 bytes or to its least size.
const ALLOCATOR_OVERHEAD: i64 = 24;

struct Stateless;

impl Service for Stateless {
    const CONTEXT: &str = "idle";

    fn declare(manifest: &mut Manifest<Self>) {
        // The costly case: keys that do not share their client's names.
        let client = || Client::new("acme", "cli_0123456789abcdef0123456789abcdef");
        let key = move |number| Ok(Key::new(&client(), format_args!("sensor-{number:09}")));
        manifest
            .key_source(move |cx| stream::iter(0..*cx.bus().shared::<usize>().unwrap()).map(key));
    }
}

/// The maps double as they grow, so a sixteenth fills them just as a million does.
#[test]
fn idle_processors_take_under_500_bytes_each() {
    assert!(bytes_for_each_of(1_000_000 / 16) < 500);
}

#[test]
#[ignore = "slow in a debug build"]
fn a_million_idle_processors_take_under_500_bytes_each() {
    assert!(bytes_for_each_of(1_000_000) < 500);
}

fn bytes_for_each_of(processors: usize) -> i64 {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let bus = Bus::builder()
        .share(processors)
        .service(Workers::keyed(processors, |_| Stateless))
        .build()
        .unwrap();
    let heap = allocation_counter::measure(|| {
        runtime.block_on(async {
            bus.start();
            tokio::time::sleep(Duration::from_secs(1)).await;
        });
    });
    assert_eq!(bus.loads()[0].workers, processors);
    let each = (heap.bytes_current + heap.count_current * ALLOCATOR_OVERHEAD) / processors as i64;
    println!("{each} bytes for each idle processor");
    each
}
