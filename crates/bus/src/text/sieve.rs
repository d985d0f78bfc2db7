//! Finds the few subscribers, among many, whose regex may match a text.

use std::sync::Arc;

use regex::{RegexSet, RegexSetBuilder};

use super::Subscriber;

const MAX_SET_BYTES: usize = 64 << 20;
const MAX_CACHE_BYTES: usize = 16 << 20;

/// Never changes while a sender holds it.
#[derive(Clone, Default)]
pub(super) struct Sieve {
    combined: Arc<Combined>,
    /// Those that need backtracking, or came since the set was built. Each is a candidate always.
    pub(super) loose: Vec<Arc<Subscriber>>,
}

/// Regexes that are tried in one pass.
#[derive(Default)]
struct Combined {
    set: RegexSet,
    members: Vec<Arc<Subscriber>>,
}

impl Sieve {
    /// Takes long for many subscribers.
    pub(super) fn new(subscribers: Vec<Arc<Subscriber>>) -> Self {
        let (members, mut loose): (Vec<_>, Vec<_>) =
            subscribers.into_iter().partition(|subscriber| subscriber.regex.linear().is_some());
        let mut builder = RegexSetBuilder::new(members.iter().filter_map(|m| m.regex.linear()));
        match builder.size_limit(MAX_SET_BYTES).dfa_size_limit(MAX_CACHE_BYTES).build() {
            Ok(set) => Self { combined: Arc::new(Combined { set, members }), loose },
            Err(error) => {
                tracing::warn!("{} regexes are tried one by one: {error}", members.len());
                loose.extend(members);
                Self { loose, ..Self::default() }
            }
        }
    }

    pub(super) fn subscribers(&self) -> impl Iterator<Item = &Arc<Subscriber>> {
        self.combined.members.iter().chain(&self.loose)
    }

    /// In the order that they subscribed.
    pub(super) fn candidates(&self, text: &str) -> Vec<&Subscriber> {
        let Combined { set, members } = &*self.combined;
        let matched = (!members.is_empty()).then(|| set.matches(text)).into_iter().flatten();
        let mut candidates: Vec<&Subscriber> =
            matched.map(|index| &members[index]).chain(&self.loose).map(Arc::as_ref).collect();
        candidates.sort_by_key(|subscriber| subscriber.id);
        candidates
    }
}
