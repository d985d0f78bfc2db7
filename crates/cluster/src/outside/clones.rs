//! Tells whether the database is a clone of one that runs on the same NATS.
//!
//! Outside services name no cluster, so both would take their calls. A clone holds all that its
//! original does, so only a challenge can tell: a node that has just written its heartbeat asks the
//! nodes that are there already whether they can read it. A clone then starts a lineage of its own,
//! so that it no longer answers the original's nodes, and can tell its own clones in turn.

use std::time::Duration;

use bytes::Bytes;
use ebl_bus::{Context, Result};
use ebl_store::{Kind, Record, Records, Stored, new_id};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::approval;
use crate::wire::{Wire, from_json, to_json};

/// The node that is asked may be paused.
const TIMEOUT: Duration = Duration::from_secs(3);

/// What a database shares with its clones until they are found out. The first has none.
#[derive(Serialize, Deserialize)]
struct Lineage {
    name: String,
}

impl Lineage {
    const ID: &str = "current";

    /// Where the nodes of this lineage are challenged.
    async fn topic(records: Records<Self>) -> Result<String> {
        let lineage = records.find(Self::ID).await?;
        Ok(format!("challenge.{}", lineage.as_ref().map_or("first", |it| &it.name)))
    }
}

impl Record for Lineage {
    const KIND: Kind = Kind::new("lineage").server_wide().silent();

    fn id(&self) -> String {
        Self::ID.into()
    }
}

/// Suspends the approvals that a clone has from its original. The node must be in the roster.
pub(super) async fn challenge(wire: &Wire, cx: &Context) -> Result<()> {
    let leases = cx.storage()?.leases().clone();
    let mut topic = Lineage::topic(cx.records()).await?;
    if let Ok(Ok(Some(answer))) = timeout(TIMEOUT, wire.ask(&topic, to_json(&leases.node())?)).await
        && !from_json::<bool>(&answer)?
    {
        cx.transact(async |tx| {
            // Another node of the clone may have found out first.
            if Lineage::topic(tx.records()).await? == topic {
                approval::suspend_all(&tx).await?;
                tx.put(&Lineage { name: new_id("lin") }).await?;
            }
            Ok(())
        })
        .await?;
        topic = Lineage::topic(cx.records()).await?;
    }
    let answer = move |node: Bytes| {
        let leases = leases.clone();
        async move { to_json(&leases.is_peer(&from_json::<String>(&node)?).await?) }
    };
    wire.serve(&topic, answer).await
}
