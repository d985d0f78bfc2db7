//! Work that the bus starts by itself, and supervises.

use ebl_bus::{Context, Error, Manifest, Result, Service, Workers};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::probe::*;

#[derive(Default)]
struct Clock {
    ticks: u32,
}

impl Service for Clock {
    const CONTEXT: &str = "clock";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.every(10 * SECOND, Self::tick);
    }
}

impl Clock {
    async fn tick(&mut self, _: Timestamp, cx: &Context) -> Result<()> {
        self.ticks += 1;
        Journal::of(cx).note(self.ticks.to_string());
        assert!(self.ticks < 2, "the spring broke");
        Err(Error::unavailable("it runs late"))
    }
}

#[tokio::test(start_paused = true)]
async fn a_scheduled_task_outlives_errors_and_panics_and_ends_with_the_bus() {
    let lab = Lab::default();
    let cx = lab.start([Workers::single(Clock::default)]);
    pass(9 * SECOND).await;
    assert!(lab.journal.take().is_empty());
    pass(22 * SECOND).await;
    assert_eq!(lab.journal.take(), ["1", "2", "1"]);
    cx.bus().stop().await;
    pass(100 * SECOND).await;
    assert!(lab.journal.take().is_empty());
}

struct Flaky;

impl Service for Flaky {
    const CONTEXT: &str = "flaky";

    fn declare(manifest: &mut Manifest<Self>) {
        let start = Instant::now();
        manifest.task(move |cx| async move {
            let elapsed = start.elapsed().as_millis();
            Journal::of(&cx).note(elapsed.to_string());
            match elapsed {
                0 => panic!("cold"),
                1..700 => Err(Error::unavailable("not yet")),
                _ => Ok(()),
            }
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_background_task_is_restarted_with_growing_pauses_until_it_succeeds() {
    let lab = Lab::default();
    let _cx = lab.start([Workers::single(|| Flaky)]);
    pass(100 * SECOND).await;
    assert_eq!(lab.journal.take(), ["0", "100", "300", "700"]);
}
