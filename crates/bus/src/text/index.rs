//! Finds the few subscribers, among many, whose regex may match a text.

use std::sync::Arc;

use regex_automata::hybrid::dfa::{Cache, DFA, OverlappingState};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Input, MatchError, MatchKind, PatternID};

use super::Subscriber;
use super::spares::CachePool;

/// Building takes several times the memory of the result, so large regexes are built in batches.
const MAX_BATCH_BYTES: usize = 16 << 20;
/// For all batches together.
const MAX_CACHE_BYTES: usize = 16 << 20;

/// Never changes while a sender holds it.
#[derive(Clone, Default)]
pub(super) struct RegexIndex {
    combined: Arc<[Combined]>,
    /// Those that need backtracking, or came since the set was built. Each is a candidate always.
    pub(super) loose: Vec<Arc<Subscriber>>,
}

/// Regexes that are tried in one pass.
struct Combined {
    dfa: DFA,
    /// Each with a mark for every member, which is clear between searches.
    caches: CachePool<(Cache, Vec<bool>)>,
    members: Vec<Arc<Subscriber>>,
    steps: usize,
}

impl RegexIndex {
    /// Takes long for many subscribers.
    pub(super) fn new(subscribers: Vec<Arc<Subscriber>>) -> Self {
        let (linear, mut loose): (Vec<_>, Vec<_>) =
            subscribers.into_iter().partition(|subscriber| subscriber.regex.linear().is_some());
        let batches = in_batches(linear);
        let (max_cache_bytes, mut combined) = (MAX_CACHE_BYTES / batches.len(), Vec::new());
        for members in batches {
            match (members.len() > 1).then(|| lazy_dfa(&members, max_cache_bytes)).flatten() {
                Some(dfa) => {
                    let steps = steps_of(&members);
                    combined.push(Combined { dfa, caches: CachePool::default(), members, steps });
                }
                None => loose.extend(members),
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
            let new_search = || (dfa.create_cache(), vec![false; members.len()]);
            let mut search = caches.take_or(new_search);
            match matching(dfa, &mut search, text) {
                Ok(ids) => candidates.extend(ids.iter().map(|id| &*members[id.as_usize()])),
                // It gives up on a word boundary beyond ASCII, and when its cache is of no use.
                Err(_) => candidates.extend(members.iter().map(Arc::as_ref)),
            }
            caches.put_back(search);
        }
        candidates.sort_by_key(|subscriber| subscriber.id);
        candidates
    }
}

/// The regexes that match. The library's own way would look at each regex once more for each text.
fn matching(
    dfa: &DFA,
    (cache, seen): &mut (Cache, Vec<bool>),
    text: &str,
) -> Result<Vec<PatternID>, MatchError> {
    let (input, mut state, mut ids) = (Input::new(text), OverlappingState::start(), Vec::new());
    let outcome = loop {
        match dfa.try_search_overlapping_fwd(cache, &input, &mut state).map(|()| state.get_match())
        {
            Ok(Some(found)) if ids.len() < seen.len() => {
                if !std::mem::replace(&mut seen[found.pattern()], true) {
                    ids.push(found.pattern());
                }
            }
            outcome => break outcome,
        }
    };
    ids.iter().for_each(|id| seen[*id] = false);
    outcome.map(|_| ids)
}

fn steps_of(subscribers: &[Arc<Subscriber>]) -> usize {
    subscribers.iter().map(|subscriber| subscriber.regex.steps()).fold(0, usize::saturating_add)
}

/// One batch at least.
fn in_batches(subscribers: Vec<Arc<Subscriber>>) -> Vec<Vec<Arc<Subscriber>>> {
    let (mut full, mut batch, mut bytes) = (Vec::new(), Vec::new(), 0);
    for subscriber in subscribers {
        if bytes >= MAX_BATCH_BYTES {
            full.push(std::mem::take(&mut batch));
            bytes = 0;
        }
        bytes += subscriber.regex.bytes();
        batch.push(subscriber);
    }
    full.push(batch);
    full
}

/// A `RegexSet` would also compile them backwards, at thrice the memory.
fn lazy_dfa(members: &[Arc<Subscriber>], max_cache_bytes: usize) -> Option<DFA> {
    // Chosen texts fill any cache, so it is no larger than what its regexes are counted as.
    let counted: usize = members.iter().map(|member| member.regex.bytes()).sum();
    let config = DFA::config()
        .match_kind(MatchKind::All)
        .unicode_word_boundary(true)
        .cache_capacity(counted.min(max_cache_bytes))
        .skip_cache_capacity_check(true)
        .minimum_cache_clear_count(Some(3))
        .minimum_bytes_per_state(Some(10));
    let nfa = thompson::Config::new().which_captures(WhichCaptures::None);
    let sources = Vec::from_iter(members.iter().filter_map(|member| member.regex.linear()));
    DFA::builder().configure(config).thompson(nfa).build_many(&sources).ok()
}
