//! Prometheus's text format, version 0.0.4.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use ebl_bus::Meter;

pub(super) const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Labels(Vec<String>);

impl Labels {
    pub(super) fn of(name: &str, value: impl Display) -> Self {
        Self::default().and(name, value)
    }

    pub(super) fn and(&self, name: &str, value: impl Display) -> Self {
        let value =
            value.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        Self([&self.0[..], &[format!("{name}=\"{value}\"")]].concat())
    }
}

impl Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, "{{{}}}", self.0.join(",")) }
    }
}

#[derive(Default)]
pub(super) struct Exposition(String);

impl Exposition {
    pub(super) fn counter(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        self.family(name, help, "counter");
        self.samples(name, samples);
    }

    pub(super) fn gauge(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        self.family(name, help, "gauge");
        self.samples(name, samples);
    }

    /// A meter that has counted nothing is left out, as most addresses are never called.
    pub(super) fn histogram(&mut self, name: &str, help: &str, meters: &[(Labels, &Meter)]) {
        self.family(name, help, "histogram");
        for (labels, meter) in meters {
            let buckets = meter.histogram();
            let Some(&(_, count @ 1..)) = buckets.last() else { continue };
            for (bound, count) in buckets {
                let bound = bound.map_or("+Inf".into(), |bound| bound.as_secs_f64().to_string());
                self.0 += &format!("{name}_bucket{} {count}\n", labels.and("le", bound));
            }
            self.0 += &format!("{name}_sum{labels} {}\n", meter.time().as_secs_f64());
            self.0 += &format!("{name}_count{labels} {count}\n");
        }
    }

    pub(super) fn into_text(self) -> String {
        self.0
    }

    fn family(&mut self, name: &str, help: &str, kind: &str) {
        self.0 += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
    }

    /// Samples with the same labels are added up, because a series may stand only once.
    fn samples(&mut self, name: &str, samples: impl IntoIterator<Item = (Labels, u64)>) {
        let mut sums = BTreeMap::<Labels, u64>::new();
        for (labels, value) in samples {
            *sums.entry(labels).or_default() += value;
        }
        self.0.extend(sums.iter().map(|(labels, sum)| format!("{name}{labels} {sum}\n")));
    }
}
