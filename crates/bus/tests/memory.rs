//! What idle processors cost. This is a binary of its own because it counts every allocation.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::time::Duration;

use ebl_bus::{Bus, Client, Key, Manifest, Service, Workers};
use futures_util::{StreamExt, stream};

const PROCESSORS: usize = 1_000_000;

/// What glibc adds to a small block at most: a header, and padding to 16 bytes or to its least size.
const ALLOCATOR_OVERHEAD: i64 = 24;

struct Stateless;

impl Service for Stateless {
    const CONTEXT: &str = "idle";

    fn declare(manifest: &mut Manifest<Self>) {
        // The costly case: keys that do not share their client's names.
        let client = || Client::new("acme", "cli_0123456789abcdef0123456789abcdef");
        let key = move |number| Ok(Key::new(&client(), format_args!("sensor-{number:09}")));
        manifest.key_source(move |_| stream::iter(0..PROCESSORS).map(key));
    }
}

#[test]
fn a_million_idle_processors_take_under_500_bytes_each() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let bus = Bus::builder().service(Workers::keyed(PROCESSORS, |_| Stateless)).build().unwrap();
    let heap = allocation_counter::measure(|| {
        runtime.block_on(async {
            bus.start();
            tokio::time::sleep(Duration::from_secs(1)).await;
        });
    });
    assert_eq!(bus.loads()[0].workers, PROCESSORS);
    let each = (heap.bytes_current + heap.count_current * ALLOCATOR_OVERHEAD) / PROCESSORS as i64;
    println!("{each} bytes for each idle processor");
    assert!(each < 500);
}
