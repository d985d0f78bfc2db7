//! The figures of one moment, in a registry of `prometheus-client`.

use std::fmt;
use std::sync::atomic::AtomicU64;

use ebl_bus::{ByteStream, Error, Meter, Result};
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// The names and values that tell the series of one metric apart.
pub type Labels = Vec<(&'static str, String)>;

/// The metrics of one reply. Samples with the same labels are added up.
#[derive(Debug, Default)]
pub struct Scrape(Registry);

impl Scrape {
    /// Adds the counter `{name}_total`.
    pub fn counter(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        let family = Family::<Labels, Counter>::default();
        for (labels, value) in samples {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }

    /// Adds a gauge.
    pub fn gauge(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        let family = Family::<Labels, Gauge<u64, AtomicU64>>::default();
        for (labels, value) in samples {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }

    /// A meter that has counted nothing is left out, as most addresses are never called.
    pub(crate) fn histogram(&mut self, name: &str, help: &str, meters: &[(Labels, &Meter)]) {
        let series = meters.iter().map(|(labels, meter)| Histogram::of(labels, meter));
        self.0.register(name, help, Histograms(series.filter(|it| it.count > 0).collect()));
    }

    pub(crate) fn encode(&self) -> Result<ByteStream> {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0).map_err(Error::internal)?;
        Ok(ByteStream::whole(prometheus_text::CONTENT_TYPE, text))
    }
}

/// The library's own histogram can only be filled one observation at a time.
#[derive(Debug)]
struct Histograms(Vec<Histogram>);

#[derive(Debug)]
struct Histogram {
    labels: Labels,
    sum: f64,
    count: u64,
    buckets: Vec<(f64, u64)>,
}

impl Histogram {
    fn of(labels: &Labels, meter: &Meter) -> Self {
        let buckets: Vec<_> = (meter.buckets())
            .map(|(bound, count)| (bound.map_or(f64::INFINITY, |it| it.as_secs_f64()), count))
            .collect();
        let count = buckets.iter().map(|(_, count)| count).sum();
        Self { labels: labels.clone(), sum: meter.time().as_secs_f64(), count, buckets }
    }
}

impl EncodeMetric for Histograms {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        for Histogram { labels, sum, count, buckets } in &self.0 {
            let mut series = encoder.encode_family(labels)?;
            series.encode_histogram::<NoLabelSet>(*sum, *count, buckets, None)?;
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
