//! Brings the keys of format 1 under today's rules, by what the audit trail shows of them.

use std::collections::HashMap;

use ebl_api::authn::revocations::Revocations;
use ebl_bus::{Actor, CallerKind, Context, Event, Pattern, Result};
use ebl_migrations::in_each_client_by_uid;
use ebl_store::{Record, Stored};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::origin::{Maker, made_by};
use super::unknown_parent::UnknownParent;
use super::{Key, cleanup};

#[derive(Default)]
struct Trail {
    /// By the keys' ids.
    makers: HashMap<String, Actor>,
    revocations: Revocations,
    /// By user.
    last_change_of_status: HashMap<String, Timestamp>,
}

pub(crate) async fn note_origins(cx: Context) -> Result<()> {
    let (mut trail, mut entries) = (Trail::default(), cx.storage()?.log().walk(Pattern::ALL));
    while let Some(entry) = entries.try_next().await? {
        trail.note(entry.event);
    }
    // All are noted first, as a key that ends takes with it those that it may have made.
    let mut ended = Vec::new();
    for cx in in_each_client_by_uid(&cx).await? {
        let mut keys = cx.records::<Key>().all().stream();
        while let Some(key) = keys.try_next().await? {
            let key = trail.with_origin(key.value);
            let replace = |stored: &mut Value| {
                *stored = json!(key);
                Ok(())
            };
            let id = key.id();
            cx.transact(async |tx| tx.rewrite_keeping_revision::<Key>(&id, replace).await).await?;
            ended.extend(trail.why_ended(&key).map(|reason| (key, reason)));
        }
    }
    for (key, reason) in ended {
        tracing::warn!("the API key {} of {} ends, as {reason}", key.id(), key.shown.owner);
        cleanup::end(&key, &cx).await?;
    }
    Ok(())
}

impl Trail {
    fn note(&mut self, event: Event) {
        // What an interrupted run has ended is no news.
        if (event.actor.kind, &*event.actor.id) != (CallerKind::Service, crate::CONTEXT) {
            self.revocations.note(&event);
        }
        let Some(id) = event.record_id else { return };
        match event.address.as_str() {
            "authn/created/key" => _ = self.makers.insert(id, event.actor),
            "user/updated/user" if event.changes.iter().any(|it| it.field == "status") => {
                self.last_change_of_status.insert(id, event.time);
            }
            _ => {}
        }
    }

    fn with_origin(&self, mut key: Key) -> Key {
        let actor = self.makers.get(&key.shown.id).cloned();
        key.shown.made_by = actor.and_then(|actor| made_by(&key.shown.owner, actor));
        key.origin.maker = key.shown.made_by.as_ref().and_then(|maker| {
            let id = maker.id.clone();
            match (key.owner_kind, maker.kind) {
                (CallerKind::User, CallerKind::User) => {
                    Some(Maker::User { id, epoch: None, key_generation: 0 })
                }
                (CallerKind::User, CallerKind::App) => Some(Maker::App { id }),
                _ => None,
            }
        });
        let is_without_session = self.revocations.is_without_session(&key.shown.id);
        key.unknown_parent = Some(UnknownParent::of(&key, is_without_session));
        key
    }

    fn why_ended(&self, key: &Key) -> Option<String> {
        let (owner, maker, made_at) = (&key.shown.owner, key.maker_id(), key.shown.created_at);
        let was_reset = |user| self.revocations.was_reset(user, made_at);
        let was_disabled =
            self.last_change_of_status.get(maker).is_some_and(|time| *time > made_at);
        if key.owner_kind != CallerKind::User {
            None
        } else if was_reset(owner.as_str()) || was_reset(maker) {
            Some("its owner's or its maker's password was reset".into())
        } else if maker != owner && was_disabled {
            Some("its maker was disabled".into())
        } else if !self.revocations.is_without_session(&key.shown.id) {
            None
        } else {
            let parent = self.revocations.held_by(maker, &(made_at..=made_at));
            parent.map(|id| format!("it may have been made with {id}, which was revoked"))
        }
    }
}
