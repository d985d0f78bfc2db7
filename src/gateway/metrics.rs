//! The gateway's part of `/metrics`.

use ebl_bus::{Bus, Result};
use ebl_metrics::Scrape;

use super::{Admission, Statuses};

pub(crate) fn report_metrics(bus: &Bus, scrape: &mut Scrape) -> Result<()> {
    let statuses = bus.shared::<Statuses>()?.counts();
    let statuses = statuses.map(|(status, count)| (vec![("status", status.to_string())], count));
    scrape.counter("ebl_http_responses", "HTTP responses", statuses);

    let usages = bus.shared::<Admission>()?.usages();
    let usages = usages.map(|(limit, usage)| (vec![("limit", limit.to_owned())], usage));
    let capacities = usages.clone().map(|(labels, usage)| (labels, usage.capacity.into()));
    scrape.gauge("ebl_limit_capacity", "How many there may be", capacities);
    let taken = usages.clone().map(|(labels, usage)| (labels, usage.taken.into()));
    scrape.gauge("ebl_limit_in_use", "How many there are", taken);
    let refused = usages.map(|(labels, usage)| (labels, usage.refused));
    scrape.counter("ebl_limit_refusals", "How many were refused", refused);
    Ok(())
}
