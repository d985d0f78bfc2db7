//! The meters of all operations, summed by context.

use std::collections::BTreeMap;

use ebl_bus::{Catalogue, ErrorKind};
use serde::Serialize;
use utoipa::ToSchema;

/// The calls to one context.
#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Traffic {
    context: String,
    calls: u64,
    /// Those that the caller got wrong, or may not make.
    refused: u64,
    /// Those that failed by a fault, an overload or a deadline.
    failed: u64,
    /// The time of all calls together.
    seconds: f64,
    /// How many each other context has sent. Those from outside come from `gateway`.
    #[schema(value_type = BTreeMap<String, u64>)]
    senders: BTreeMap<&'static str, u64>,
}

pub(crate) fn of(catalogue: &Catalogue) -> Vec<Traffic> {
    let mut contexts = BTreeMap::new();
    for entry in catalogue.entries() {
        let (context, meter) = (entry.address().context(), entry.meter());
        let sum = contexts
            .entry(context)
            .or_insert_with(|| Traffic { context: context.into(), ..Traffic::default() });
        sum.calls += meter.buckets().map(|(_, count)| count).sum::<u64>();
        sum.seconds += meter.time().as_secs_f64();
        for (kind, count) in meter.errors() {
            match kind {
                ErrorKind::Internal
                | ErrorKind::Unavailable
                | ErrorKind::Overloaded
                | ErrorKind::DeadlineExceeded => sum.failed += count,
                _ => sum.refused += count,
            }
        }
        for (sender, count) in meter.senders().filter(|(sender, _)| *sender != context) {
            *sum.senders.entry(sender).or_default() += count;
        }
    }
    contexts.into_values().collect()
}
