//! Finds the few subscribers, among many, whose regex may match a text.

use std::sync::Arc;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Input, MatchKind, PatternSet};

use super::Subscriber;
use super::spares::Spares;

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
    dfa: DFA,
    caches: Spares<Cache>,
    members: Vec<Arc<Subscriber>>,
    steps: usize,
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
            match lazy_dfa(&members) {
                Some(dfa) => {
                    let steps = steps_of(&members);
                    combined.push(Combined { dfa, caches: Spares::default(), members, steps });
                }
                // Each compiles by itself, so together they can only be too large for the cache.
                None => batches.extend([members.split_off(members.len() / 2), members]),
            }
        }
        Self { combined: combined.into(), loose }
    }

    pub(super) fn subscribers(&self) -> impl Iterator<Item = &Arc<Subscriber>> {
        self.combined.iter().flat_map(|combined| &combined.members).chain(&self.loose)
    }

    /// The most steps that one byte of a text can take.
    pub(super) fn steps(&self) -> usize {
        self.combined.iter().map(|it| it.steps).fold(steps_of(&self.loose), usize::saturating_add)
    }

    /// In the order that they subscribed.
    pub(super) fn candidates(&self, text: &str) -> Vec<&Subscriber> {
        let mut candidates = Vec::from_iter(self.loose.iter().map(Arc::as_ref));
        for Combined { dfa, caches, members, .. } in &*self.combined {
            let mut cache = caches.take_or(|| dfa.create_cache());
            let mut matched = PatternSet::new(members.len());
            match dfa.try_which_overlapping_matches(&mut cache, &Input::new(text), &mut matched) {
                Ok(()) => candidates.extend(matched.iter().map(|id| &*members[id.as_usize()])),
                // It gives up on a word boundary beyond ASCII, and when its cache is of no use.
                Err(_) => candidates.extend(members.iter().map(Arc::as_ref)),
            }
            caches.put_back(cache);
        }
        candidates.sort_by_key(|subscriber| subscriber.id);
        candidates
    }
}

fn steps_of(subscribers: &[Arc<Subscriber>]) -> usize {
    subscribers.iter().map(|subscriber| subscriber.regex.steps()).fold(0, usize::saturating_add)
}

/// A `RegexSet` would also compile them backwards, at thrice the memory.
fn lazy_dfa(members: &[Arc<Subscriber>]) -> Option<DFA> {
    let config = DFA::config()
        .match_kind(MatchKind::All)
        .unicode_word_boundary(true)
        .cache_capacity(MAX_CACHE_BYTES)
        .minimum_cache_clear_count(Some(3))
        .minimum_bytes_per_state(Some(10));
    let nfa = thompson::Config::new().which_captures(WhichCaptures::None);
    let sources = Vec::from_iter(members.iter().filter_map(|member| member.regex.linear()));
    DFA::builder().configure(config).thompson(nfa).build_many(&sources).ok()
}
