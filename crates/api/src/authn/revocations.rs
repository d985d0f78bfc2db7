//! Format 1 did not note with which key something was made. The audit trail and the keys that are
//! left show with which it may have been. What was made while its maker was signed in is taken to
//! be the session's, or else every key that replaced an older one would end.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use ebl_bus::{CallerKind, Event};
use jiff::{SignedDuration, Timestamp};

use super::{ApiKey, KEY_DELETED};

/// A use is noted once a minute, and nodes' clocks may differ.
const UNNOTED_USE: SignedDuration = SignedDuration::from_mins(2);

/// The default lifetime of a session.
const SESSION: SignedDuration = SignedDuration::from_hours(24);

/// The keys that were revoked and the passwords that were reset, from the audit trail.
#[derive(Default)]
pub struct Revocations {
    made_at: HashMap<String, Timestamp>,
    /// By their owners, with the time in which each existed.
    revoked: HashMap<String, Vec<(String, RangeInclusive<Timestamp>)>>,
    /// By user.
    last_reset: HashMap<String, Timestamp>,
    last_sign_in: HashMap<String, Timestamp>,
    /// The keys and webhooks that were last written by someone who cannot have been signed in.
    without_session: HashSet<String>,
}

impl Revocations {
    /// Takes the next event.
    pub fn note(&mut self, event: &Event) {
        let Some(id) = &event.record_id else { return };
        let address = event.address.as_str();
        if matches!(
            address,
            "authn/created/key" | "event/created/webhook" | "event/updated/webhook"
        ) {
            let signed_in = self.last_sign_in.get(&event.actor.id);
            match signed_in.is_some_and(|time| event.time.duration_since(*time) <= SESSION) {
                true => self.without_session.remove(id),
                false => self.without_session.insert(id.clone()),
            };
        }
        if address == "authn/created/key" {
            self.made_at.insert(id.clone(), event.time);
        } else if address == "authn/created/session" {
            self.last_sign_in.extend(owner(event).map(|user| (user.into(), event.time)));
        } else if is_reset(event, id) {
            self.last_reset.insert(id.clone(), event.time);
        } else if let Some(owner) = owner_of_deleted_key(event) {
            // Its making may be past retention.
            let made_at = self.made_at.remove(id).unwrap_or(Timestamp::MIN);
            self.revoked.entry(owner.into()).or_default().push((id.clone(), made_at..=event.time));
        }
    }

    /// Whether the key or webhook with this id is known to have come from no session.
    pub fn is_without_session(&self, id: &str) -> bool {
        self.without_session.contains(id)
    }

    /// Whether this user's password was reset after `time`.
    pub fn was_reset(&self, user: &str, time: Timestamp) -> bool {
        self.last_reset.get(user).is_some_and(|reset| *reset > time)
    }

    /// The id of a key that `owner` had at some moment of `time`, and that was revoked since. Nothing
    /// tells any more what such a key allowed, or whether it was used.
    pub fn held_by(&self, owner: &str, time: &RangeInclusive<Timestamp>) -> Option<&str> {
        let mut keys = self.revoked.get(owner)?.iter();
        let held = keys.find(|(_, life)| life.start() <= time.end() && time.start() <= life.end());
        held.map(|(id, _)| &**id)
    }
}

fn is_reset(event: &Event, user: &str) -> bool {
    match event.address.as_str() {
        "authn/used/reset" | "authn/recovered/account" => true,
        // Nobody is signed in for a link, which may be an invitation.
        "authn/changed/password" => {
            event.actor.kind != CallerKind::Anonymous && event.actor.id != user
        }
        _ => false,
    }
}

/// Whose key it was, if the event is [`KEY_DELETED`].
pub fn owner_of_deleted_key(event: &Event) -> Option<&str> {
    owner(event).filter(|_| event.address == KEY_DELETED)
}

fn owner(event: &Event) -> Option<&str> {
    event.resource.as_ref()?.as_str().split('/').nth(1)
}

/// Whether `key`, whose last use was at `last_use`, may have been used at some moment of `time`.
pub fn may_have_been_used(
    key: &ApiKey,
    last_use: Option<Timestamp>,
    time: &RangeInclusive<Timestamp>,
) -> bool {
    key.created_at <= *time.end()
        && *time.start() < key.expires_at
        && last_use.is_some_and(|last| time.start().duration_since(last) <= UNNOTED_USE)
}
