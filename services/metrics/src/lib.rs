//! `/metrics`. Every label comes from the program and none from the data, so their number is fixed.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod scrape;

use ebl_bus::{
    Bus, ByteStream, Context, Handle, Load, Manifest, Meter, Result, Service, Workers, operation,
};
use ebl_store::{Storage, StoreMetrics};

pub use self::scrape::{Labels, Scrape};

/// Adds what an edge has counted.
pub type Report = fn(&Bus, &mut Scrape) -> Result<()>;

/// The workers of this service, which report on the bus and the store, and on the edges by `edges`.
pub fn services(edges: Report) -> Vec<Workers> {
    vec![Workers::pool(4, move || Metrics { edges }).queue(16)]
}

/// Read this node's metrics, in Prometheus's text format.
#[operation("bus/list/metric" -> ByteStream, operator, get = "/metrics", buffered)]
struct ListMetrics {}

struct Metrics {
    edges: Report,
}

impl Service for Metrics {
    const CONTEXT: &str = "bus";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ListMetrics>();
    }
}

impl Handle<ListMetrics> for Metrics {
    async fn handle(&mut self, _: ListMetrics, cx: &Context) -> Result<ByteStream> {
        let (bus, mut scrape) = (cx.bus(), Scrape::default());
        let version = vec![("version", env!("CARGO_PKG_VERSION").into())];
        scrape.gauge("ebl_build_info", "The version that runs", [(version, 1)]);
        calls(&mut scrape, bus);
        loads(&mut scrape, &bus.loads());
        store(&mut scrape, bus.shared()?, bus.shared()?);
        (self.edges)(bus, &mut scrape)?;
        scrape.encode()
    }
}

fn calls(scrape: &mut Scrape, bus: &Bus) {
    let entries = bus.catalogue().entries();
    let meters: Vec<_> =
        entries.map(|it| (vec![("address", it.address().to_string())], it.meter())).collect();
    scrape.histogram("ebl_call_duration_seconds", "Calls, with their wait for a worker", &meters);
    scrape.counter("ebl_call_errors", "Calls that were refused or failed", errors(&meters));
}

fn errors<'a>(meters: &'a [(Labels, &Meter)]) -> impl Iterator<Item = (Labels, u64)> + 'a {
    meters.iter().flat_map(|(labels, meter)| {
        let with_kind = |kind: &str| [&labels[..], &[("kind", kind.into())]].concat();
        meter.errors().map(move |(kind, count)| (with_kind(kind.code()), count))
    })
}

fn loads(scrape: &mut Scrape, loads: &[Load]) {
    let each = |figure: fn(&Load) -> usize| {
        loads.iter().map(move |load| {
            // Without its module, whose name may change with any release.
            let service = load.service.split('<').next().and_then(|path| path.rsplit(':').next());
            let service = service.unwrap_or_default().into();
            (vec![("context", load.context.to_string()), ("service", service)], figure(load) as u64)
        })
    };
    scrape.gauge("ebl_workers", "Workers or processors that are alive", each(|load| load.workers));
    scrape.gauge("ebl_workers_busy", "Workers that handle a message", each(|load| load.busy));
    scrape.gauge("ebl_queue_depth", "Messages that wait for a worker", each(|load| load.queued));
}

fn store(scrape: &mut Scrape, storage: &Storage, metrics: &StoreMetrics) {
    let commits = [(Labels::new(), metrics.commits())];
    scrape.histogram("ebl_commit_duration_seconds", "Commits, until they are durable", &commits);
    scrape.counter("ebl_commit_errors", "Commits that lost a race or failed", errors(&commits));
    let reads = [(Labels::new(), metrics.reads())];
    scrape.counter("ebl_store_reads", "Keys that were read from the store", reads);
    let last = [(Labels::new(), storage.log().last())];
    scrape.gauge("ebl_last_event", "The number of the last event in the log", last);
    let lags = storage.log().lags().into_iter();
    let lags = lags.map(|(subscriber, lag)| (vec![("subscriber", subscriber)], lag));
    scrape.gauge("ebl_subscriber_lag", "Events that a subscriber has yet to look at", lags);
}
