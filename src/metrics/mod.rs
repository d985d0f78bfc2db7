//! `/metrics`. Every label comes from the program and none from the data, so their number is fixed.

mod exposition;

use ebl_bus::{
    Bus, ByteStream, Context, Handle, Load, Manifest, Meter, Result, Service, Workers, operation,
};
use ebl_store::{Storage, StoreMetrics};

use self::exposition::{Exposition, Labels, MEDIA_TYPE};
use crate::gateway::{Admission, Statuses};

pub(crate) fn services() -> Vec<Workers> {
    vec![Workers::pool(4, || Metrics).queue(16)]
}

/// Read this node's metrics, in Prometheus's text format.
#[operation("bus/list/metric" -> ByteStream, operator, get = "/metrics", buffered)]
struct ListMetrics {}

struct Metrics;

impl Service for Metrics {
    const CONTEXT: &str = "bus";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ListMetrics>();
    }
}

impl Handle<ListMetrics> for Metrics {
    async fn handle(&mut self, _: ListMetrics, cx: &Context) -> Result<ByteStream> {
        let (bus, mut out) = (cx.bus(), Exposition::default());
        let version = Labels::of("version", env!("CARGO_PKG_VERSION"));
        out.gauge("ebl_build_info", "The version that runs.", [(version, 1)]);
        calls(&mut out, bus);
        loads(&mut out, &bus.loads());
        store(&mut out, bus.shared()?, bus.shared()?);
        http(&mut out, bus.shared()?, bus.shared()?);
        Ok(ByteStream::whole(MEDIA_TYPE, out.into_text()))
    }
}

fn calls(out: &mut Exposition, bus: &Bus) {
    let meters = bus.catalogue().entries().map(|e| (Labels::of("address", e.address()), e.meter()));
    let meters: Vec<_> = meters.collect();
    out.histogram("ebl_call_duration_seconds", "Calls, with their wait for a worker.", &meters);
    out.counter("ebl_call_errors_total", "Calls that were refused or failed.", errors(&meters));
}

fn errors<'a>(meters: &'a [(Labels, &Meter)]) -> impl Iterator<Item = (Labels, u64)> + 'a {
    meters.iter().flat_map(|(labels, meter)| {
        meter.errors().map(|(kind, count)| (labels.and("kind", kind.code()), count))
    })
}

fn loads(out: &mut Exposition, loads: &[Load]) {
    let each = |figure: fn(&Load) -> usize| {
        loads.iter().map(move |load| {
            // Without its module, whose name may change with any release.
            let service = load.service.split('<').next().and_then(|path| path.rsplit(':').next());
            let labels = Labels::of("context", &load.context).and("service", service.unwrap_or(""));
            (labels, figure(load) as u64)
        })
    };
    out.gauge("ebl_workers", "Workers or processors that are alive.", each(|load| load.workers));
    out.gauge("ebl_workers_busy", "Workers that handle a message.", each(|load| load.busy));
    out.gauge("ebl_queue_depth", "Messages that wait for a worker.", each(|load| load.queued));
}

fn store(out: &mut Exposition, storage: &Storage, metrics: &StoreMetrics) {
    let commits = [(Labels::default(), metrics.commits())];
    out.histogram("ebl_commit_duration_seconds", "Commits, until they are durable.", &commits);
    out.counter("ebl_commit_errors_total", "Commits that lost a race or failed.", errors(&commits));
    let reads = [(Labels::default(), metrics.reads())];
    out.counter("ebl_store_reads_total", "Keys that were read from the store.", reads);
    let last = [(Labels::default(), storage.log().last())];
    out.gauge("ebl_last_event", "The number of the last event in the log.", last);
    let lags = storage.log().lags().into_iter();
    let lags = lags.map(|(subscriber, lag)| (Labels::of("subscriber", subscriber), lag));
    out.gauge("ebl_subscriber_lag", "Events that a subscriber has yet to look at.", lags);
}

fn http(out: &mut Exposition, admission: &Admission, statuses: &Statuses) {
    let statuses = statuses.counts().map(|(status, count)| (Labels::of("status", status), count));
    out.counter("ebl_http_responses_total", "HTTP responses.", statuses);
    let usages = admission.usages().map(|(limit, usage)| (Labels::of("limit", limit), usage));
    let capacities = usages.clone().map(|(labels, usage)| (labels, usage.capacity.into()));
    out.gauge("ebl_limit_capacity", "How many there may be.", capacities);
    let taken = usages.clone().map(|(labels, usage)| (labels, usage.taken.into()));
    out.gauge("ebl_limit_in_use", "How many there are.", taken);
    let refused = usages.map(|(labels, usage)| (labels, usage.refused));
    out.counter("ebl_limit_refusals_total", "How many were refused.", refused);
}
