//! What events are found by. This is stored format.
//!
//! Terms are cut and never hashed: ids sort by time, so the keys of new records are neighbours,
//! which take far less room.

use std::mem::take;

use ebl_bus::{Pattern, Resource};
use jiff::Timestamp;

use crate::LogEntry;
use crate::keys::Key;

const MAX_TEXT_BYTES: usize = 200;
/// The levels of a resource's path that have terms.
const MAX_DEPTH: usize = 8;

const ACTOR: &str = "a";
const OWNER: &str = "o";
const PATH: &str = "d";
const PATTERN: &str = "m";
const PERSON: &str = "p";
const RECORD: &str = "r";

fn term(field: &str, text: &str) -> Key {
    with_term(Key::default(), field, text)
}

fn with_term(key: Key, field: &str, text: &str) -> Key {
    key.part(field).part(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
}

fn last_segment(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, last)| last)
}

/// Each of the entry's terms, once.
pub(crate) fn terms_of(entry: &LogEntry) -> Vec<Key> {
    let mut terms = Vec::from_iter(TermList::of(entry).each().map(|it| Key::default().joined(it)));
    terms.sort_unstable();
    terms.dedup();
    terms
}

/// An event's terms in one piece, of which some may be there twice.
pub(super) struct TermList(Key);

impl TermList {
    pub(super) fn of(entry: &LogEntry) -> Self {
        let mut terms = Key::with_capacity(512);
        let mut add = |field: &str, text: &str| terms = with_term(take(&mut terms), field, text);
        if !entry.is_internal() {
            each_term(entry, &mut add);
        }
        Self(terms)
    }

    /// As they are stored.
    pub(super) fn each(&self) -> impl Iterator<Item = &str> {
        let (text, mut start) = (self.0.as_str(), 0);
        let ends = memchr::memchr_iter(0, text.as_bytes()).skip(1).step_by(2);
        ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..=end])
    }
}

fn each_term(entry: &LogEntry, add: &mut impl FnMut(&str, &str)) {
    let event = &entry.event;
    let (address, record) = (&event.address, event.record_id.as_deref());
    let ([context, verb, noun], mut pattern) = (
        [address.context(), address.verb(), address.noun()].map(|part| [part, "*"]),
        String::new(),
    );
    // The eighth, with three wildcards, matches all events and needs no term.
    for wildcards in 0..7 {
        pattern.clear();
        pattern.extend([context[wildcards >> 2], "/", verb[wildcards >> 1 & 1], "/"]);
        pattern += noun[wildcards & 1];
        add(PATTERN, &pattern);
    }
    event.actor.involved().for_each(|id| add(ACTOR, id));
    // A record's id stands in for its own path and person, so that a new record adds one key.
    let person = entry.person().filter(|id| Some(*id) != record);
    for (field, id) in [(RECORD, record), (PERSON, person), (OWNER, entry.owner())] {
        id.into_iter().for_each(|id| add(field, id));
    }
    if let Some(resource) = &event.resource {
        let is_own = |path: &str| path == resource.as_str() && Some(last_segment(path)) == record;
        let paths = resource.ancestors().take(MAX_DEPTH).filter(|path| !is_own(path));
        paths.for_each(|path| add(PATH, path));
    }
}

fn terms_under(resource: &Resource) -> impl Iterator<Item = Key> {
    let path = resource.ancestors().take(MAX_DEPTH).last().map(|path| term(PATH, path));
    path.into_iter().chain([term(RECORD, last_segment(resource.as_str()))])
}

/// Conditions that an event must all meet, for [`Log::search`](crate::Log::search).
#[derive(Clone, Debug, Default)]
pub struct EventSearch {
    /// An event has one term at least of each of these.
    pub(super) conditions: Vec<Vec<Key>>,
    pub(super) since: Option<Timestamp>,
    pub(super) until: Option<Timestamp>,
}

impl EventSearch {
    /// Events at or after `since`, and before `until`.
    pub fn between(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self { conditions: Vec::new(), since, until }
    }

    /// Its address matches `pattern`.
    pub fn matching(&mut self, pattern: &Pattern) {
        if *pattern != Pattern::ALL {
            self.conditions.push(vec![term(PATTERN, pattern.as_str())]);
        }
    }

    /// Its actor [involves](ebl_bus::Actor::involves) the subject with this id.
    pub fn by(&mut self, actor: &str) {
        self.conditions.push(vec![term(ACTOR, actor)]);
    }

    /// It is about the record with this id.
    pub fn of_record(&mut self, id: &str) {
        self.conditions.push(vec![term(RECORD, id)]);
    }

    /// One of `resources` covers its resource.
    pub fn under<'a>(&mut self, resources: impl IntoIterator<Item = &'a Resource>) {
        self.under_or_owned_by(resources, None);
    }

    /// One of `resources` covers its resource, or its [owner](LogEntry::owner) is this one.
    pub fn under_or_owned_by<'a>(
        &mut self,
        resources: impl IntoIterator<Item = &'a Resource>,
        owner: Option<&str>,
    ) {
        let owned = owner.map(|id| term(OWNER, id));
        self.conditions.push(resources.into_iter().flat_map(terms_under).chain(owned).collect());
    }

    /// The user with this id is its actor, record or person, or it lies under their path `own`.
    pub fn concerning(&mut self, user: &str, own: &Resource) {
        let by_id = [ACTOR, RECORD, PERSON].map(|field| term(field, user));
        self.conditions.push(terms_under(own).chain(by_id).collect());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.conditions.is_empty() && self.since.is_none() && self.until.is_none()
    }
}
