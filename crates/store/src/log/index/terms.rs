//! What events are found by. This is stored format.
//!
//! Terms are cut and never hashed: ids sort by time, so the keys of new records are neighbours,
//! which take far less room.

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
    Key::of([field, &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]])
}

fn last_segment(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, last)| last)
}

/// Each of the entry's terms, once.
pub(crate) fn terms_of(entry: &LogEntry) -> Vec<Key> {
    if entry.is_internal() {
        return Vec::new();
    }
    let event = &entry.event;
    let (address, record) = (&event.address, event.record_id.as_deref());
    let mut terms = Vec::new();
    for context in [address.context(), "*"] {
        for verb in [address.verb(), "*"] {
            let patterns = [address.noun(), "*"].map(|noun| [context, verb, noun]);
            let narrow = patterns.into_iter().filter(|parts| *parts != ["*"; 3]);
            terms.extend(narrow.map(|parts| term(PATTERN, &parts.join("/"))));
        }
    }
    terms.extend(event.actor.involved().map(|id| term(ACTOR, id)));
    // A record's id stands in for its own path and person, so that a new record adds one key.
    terms.extend(record.map(|id| term(RECORD, id)));
    terms.extend(entry.person().filter(|id| Some(*id) != record).map(|id| term(PERSON, id)));
    terms.extend(entry.owner().map(|id| term(OWNER, id)));
    if let Some(resource) = &event.resource {
        let is_own = |path: &str| path == resource.as_str() && Some(last_segment(path)) == record;
        let paths = resource.ancestors().take(MAX_DEPTH).filter(|path| !is_own(path));
        terms.extend(paths.map(|path| term(PATH, path)));
    }
    terms.sort_unstable();
    terms.dedup();
    terms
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
