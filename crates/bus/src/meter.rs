//! Counts how often something is done, how long it takes and how it fails, with no lock and no
//! allocation.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use tokio::time::Instant;

use crate::ErrorKind;

/// The upper bounds of the histogram's buckets, in microseconds.
const BOUNDS: [u64; 11] =
    [25, 100, 500, 2_500, 10_000, 25_000, 100_000, 250_000, 1_000_000, 5_000_000, 30_000_000];

const MAX_SENDERS: usize = 16;
const STRIPES: usize = 4;

/// A histogram of how long something took, and its errors by kind.
#[derive(Debug, Default)]
pub struct Meter {
    stripes: [Stripe; STRIPES],
    errors: [AtomicU64; ErrorKind::ALL.len()],
    senders: [OnceLock<&'static str>; MAX_SENDERS],
}

/// What some of the threads have counted. Cores that write to one cache line wait for each other.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Stripe {
    nanoseconds: AtomicU64,
    buckets: [AtomicU64; BOUNDS.len() + 1],
    sent: [AtomicU64; MAX_SENDERS],
}

impl Meter {
    /// Counts one run when the result is dropped, so also a run that is given up halfway.
    pub fn start(&self) -> impl Sized {
        self.start_at(Instant::now())
    }

    pub(crate) fn start_at(&self, started: Instant) -> impl Sized {
        Run { meter: self, started }
    }

    fn own_stripe(&self) -> &Stripe {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static OWN: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);
        &self.stripes[OWN.with(|own| *own)]
    }

    fn sum(&self, count: impl Fn(&Stripe) -> &AtomicU64) -> u64 {
        self.stripes.iter().map(|stripe| count(stripe).load(Relaxed)).sum()
    }

    pub(crate) fn count_sender(&self, service: &'static str) {
        let is_own = |name: &OnceLock<_>| *name.get_or_init(|| service) == service;
        if let Some(place) = self.senders.iter().position(is_own) {
            self.own_stripe().sent[place].fetch_add(1, Relaxed);
        }
    }

    /// How many calls each of the first 16 [services](crate::Context::service) that called has sent.
    pub fn senders(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let names = self.senders.iter().map_while(OnceLock::get).enumerate();
        names.map(|(place, name)| (*name, self.sum(|stripe| &stripe.sent[place])))
    }

    /// Counts the error of a run.
    pub fn fail(&self, kind: ErrorKind) {
        self.errors[kind as usize].fetch_add(1, Relaxed);
    }

    /// How many runs took up to each bound, and longer than the one before. The last has no bound.
    pub fn buckets(&self) -> impl Iterator<Item = (Option<Duration>, u64)> {
        let bounds = BOUNDS.map(|micros| Some(Duration::from_micros(micros)));
        let bounds = bounds.into_iter().chain([None]).enumerate();
        bounds.map(|(place, bound)| (bound, self.sum(|stripe| &stripe.buckets[place])))
    }

    /// The time of all runs together.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.sum(|stripe| &stripe.nanoseconds))
    }

    /// Each kind of error that there has been, with its count.
    pub fn errors(&self) -> impl Iterator<Item = (ErrorKind, u64)> {
        let counts = self.errors.iter().map(|count| count.load(Relaxed));
        ErrorKind::ALL.iter().copied().zip(counts).filter(|(_, count)| *count > 0)
    }
}

struct Run<'a> {
    meter: &'a Meter,
    started: Instant,
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        let nanoseconds = self.started.elapsed().as_nanos() as u64;
        let bucket = BOUNDS.iter().take_while(|micros| nanoseconds > *micros * 1000).count();
        let stripe = self.meter.own_stripe();
        stripe.buckets[bucket].fetch_add(1, Relaxed);
        stripe.nanoseconds.fetch_add(nanoseconds, Relaxed);
    }
}
