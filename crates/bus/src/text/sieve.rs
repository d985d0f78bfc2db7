//! Finds the few subscribers, among many, whose regex may match a text.

use std::sync::Arc;

use regex::{RegexSet, RegexSetBuilder};

use super::Subscriber;

const MAX_SET_BYTES: usize = 64 << 20;
const MAX_CACHE_BYTES: usize = 16 << 20;

/// Never changes while a sender holds it.
#[derive(Clone, Default)]
pub(super) struct Sieve {
    combined: Arc<[Combined]>,
    /// Those that need backtracking, or came since the set was built. Each is a candidate always.
    pub(super) loose: Vec<Arc<Subscriber>>,
}

/// Regexes that are tried in one pass.
struct Combined {
    set: RegexSet,
    members: Vec<Arc<Subscriber>>,
}

impl Sieve {
    /// Takes long for many subscribers.
    pub(super) fn new(subscribers: Vec<Arc<Subscriber>>) -> Self {
        let (linear, mut loose): (Vec<_>, Vec<_>) =
            subscribers.into_iter().partition(|subscriber| subscriber.regex.linear().is_some());
        let (mut combined, mut batches) = (Vec::new(), vec![linear]);
        while let Some(mut members) = batches.pop() {
            if members.len() <= 1 {
                loose.extend(members);
                continue;
            }
            let mut builder = RegexSetBuilder::new(members.iter().filter_map(|m| m.regex.linear()));
            match builder.size_limit(MAX_SET_BYTES).dfa_size_limit(MAX_CACHE_BYTES).build() {
                Ok(set) => combined.push(Combined { set, members }),
                // Each compiles by itself, so together they can only be too large.
                Err(_) => batches.extend([members.split_off(members.len() / 2), members]),
            }
        }
        Self { combined: combined.into(), loose }
    }

    pub(super) fn subscribers(&self) -> impl Iterator<Item = &Arc<Subscriber>> {
        self.combined.iter().flat_map(|combined| &combined.members).chain(&self.loose)
    }

    /// In the order that they subscribed.
    pub(super) fn candidates(&self, text: &str) -> Vec<&Subscriber> {
        let matched = self.combined.iter().flat_map(|Combined { set, members }| {
            set.matches(text).into_iter().map(|index| &members[index])
        });
        let mut candidates = Vec::from_iter(matched.chain(&self.loose).map(Arc::as_ref));
        candidates.sort_by_key(|subscriber| subscriber.id);
        candidates
    }
}
