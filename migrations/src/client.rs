//! The part that migrations and key rotations have in the backup and the restore of one client.

use std::collections::{BTreeMap, BTreeSet};

use ebl_bus::{Bus, Context, Error, Result};
use ebl_store::ClientRestore;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::step::Effect;
use crate::{KeyRotation, Migration};

/// The version of each context that a program has.
#[derive(Serialize, Deserialize)]
pub struct Versions(BTreeMap<String, u32>);

impl Versions {
    /// Those of this program.
    pub fn of(bus: &Bus) -> Self {
        let catalogue = bus.catalogue().entries().map(|entry| entry.address().context());
        let mut versions = BTreeMap::from_iter(bus.contexts().map(|it| (it.to_owned(), 0)));
        versions.extend(catalogue.map(|context| (context.to_owned(), 0)));
        for (context, step) in bus.annexes::<Migration>() {
            let version = versions.entry(context.into()).or_default();
            *version = step.version.max(*version);
        }
        Self(versions)
    }

    /// The contexts that this program has too. Fails if it could not read the data of one.
    pub fn shared_with(&self, bus: &Bus) -> Result<BTreeSet<String>> {
        let mut shared = BTreeSet::new();
        for (context, known) in Self::of(bus).0 {
            let Some(&stored) = self.0.get(&context) else { continue };
            if stored > known {
                let detail = format!(
                    "the backup has data of `{context}` at version {stored}, and this server knows \
                     only {known}; upgrade it first"
                );
                return Err(Error::invalid(detail).with_code("invalid_backup"));
            }
            shared.insert(context);
        }
        Ok(shared)
    }

    /// Brings a client that was loaded at these versions up to date, and puts its secrets under
    /// this server's key.
    pub async fn upgrade(&self, restore: &ClientRestore, bus: &Bus) -> Result<()> {
        let is_due = |context: &str, step: &Migration| {
            step.effect != Effect::Counts
                && self.0.get(context).is_some_and(|version| step.version > *version)
        };
        let mut steps = Vec::from_iter(bus.annexes().filter(|(it, step)| is_due(it, step)));
        steps.sort_by_key(|(_, step): &(_, &Migration)| step.version);
        let in_system = |context| restore.context_of(context).in_client(ebl_bus::Client::system());
        let mut untidy = Vec::new();
        for (context, step) in steps {
            if step.apply(&in_system(context)).await? {
                untidy.push((context, step));
            }
        }
        for (context, step) in untidy {
            step.tidy(&in_system(context)).await?;
        }
        for (context, rotation) in Vec::from_iter(bus.annexes::<KeyRotation>()) {
            if rotation.of_records.is_some() {
                (rotation.run)(in_system(context)).await?;
            }
        }
        Ok(())
    }
}

/// The JSON of a record after its service's [`KeyRotation::rewrite`], if there is one for its kind.
pub fn reseal(context: &str, noun: &str, json: &[u8], cx: &Context) -> Result<Option<Value>> {
    let mut record = None;
    for (declarer, rotation) in cx.bus().annexes::<KeyRotation>() {
        if let Some((_, change)) =
            rotation.of_records.as_ref().filter(|it| (declarer, it.0) == (context, noun))
        {
            let mut value =
                record.map_or_else(|| serde_json::from_slice(json), Ok).map_err(Error::internal)?;
            change(&mut value, cx)?;
            record = Some(value);
        }
    }
    Ok(record)
}
