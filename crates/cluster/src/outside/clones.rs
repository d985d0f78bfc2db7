//! Tells whether the database is a clone of one that runs on the same NATS.
//!
//! Outside services name no cluster, so both would take their calls. A clone holds all that its
//! original does, so only a challenge can tell: a node that has just written its pulse asks the
//! nodes that are there already whether they can read it.

use std::time::Duration;

use bytes::Bytes;
use ebl_bus::{Context, Result};
use ebl_store::{Kind, Record, Stored};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::approval;
use crate::wire::{Wire, from_json, to_json};

const TOPIC: &str = "challenge";
/// The node that is asked may be paused.
const TIMEOUT: Duration = Duration::from_secs(3);

/// The database is known to be a clone. Its nodes stay out of challenges, in which they would make
/// the original's look like one.
#[derive(Serialize, Deserialize)]
struct CloneMark {}

impl CloneMark {
    const ID: &str = "mark";
}

impl Record for CloneMark {
    const KIND: Kind = Kind::new("clone").server_wide().silent();

    fn id(&self) -> String {
        Self::ID.into()
    }
}

/// Suspends the approvals that a clone has from its original. The node must be in the roster.
pub(super) async fn challenge(wire: &Wire, cx: &Context) -> Result<()> {
    if cx.records::<CloneMark>().find(CloneMark::ID).await?.is_some() {
        return Ok(());
    }
    let leases = cx.storage()?.leases().clone();
    if let Ok(Ok(Some(answer))) = timeout(TIMEOUT, wire.ask(TOPIC, to_json(&leases.node())?)).await
        && !from_json::<bool>(&answer)?
    {
        let marked = cx.transact(async |tx| {
            approval::suspend_all(&tx).await?;
            tx.put(&CloneMark {}).await
        });
        return marked.await.map(drop);
    }
    let answer = move |node: Bytes| {
        let leases = leases.clone();
        async move { to_json(&leases.is_peer(&from_json::<String>(&node)?).await?) }
    };
    wire.serve(TOPIC, answer).await
}
