//! What release 0.1.0 left to be sent or to expire.

use std::collections::BTreeSet;
use std::time::Duration;

use ebl::bus::{Bus, Client};
use ebl::prelude::*;
use ebl::testing::{Value, json};

use super::fixtures::Fixture;
use crate::binary::Process;

/// A delivery as that release stored it.
#[derive(Serialize, Deserialize)]
struct PendingDelivery {
    delivery: Value,
    webhook_id: String,
    event: u64,
    failures: usize,
    created_at: Timestamp,
}

impl Record for PendingDelivery {
    const KIND: Kind = Kind::new("delivery").silent();

    fn id(&self) -> String {
        format!("{}/{:016x}", self.webhook_id, self.event)
    }

    fn index(&self, index: &mut Index) {
        index.add("due", [&self.webhook_id, &format!("{:020}", self.created_at.as_microsecond())]);
    }
}

#[tokio::test]
async fn its_mail_and_deliveries_are_run_and_its_records_expire() {
    let fixture = Fixture::named("0.1.0");
    let (place, expected, now) = (fixture.restored(), &fixture.expected, Timestamp::now());
    // There is no such event, so running it sends nothing.
    let delivery = PendingDelivery {
        delivery: json!({"event_id": "999999", "status": "pending", "attempts": [], "next_attempt_at": now}),
        webhook_id: expected.webhook.0.rsplit('/').next().unwrap().into(),
        event: 999_999,
        failures: 0,
        created_at: now,
    };
    let acme = Client::new("acme", expected.shown[0].1["uid"].as_str().unwrap());
    let bus = place.storage().await.attach(Bus::builder()).build().unwrap();
    bus.context_of("event").in_client(acme).records().create(delivery).await.unwrap();
    drop(bus);

    let server = Process::start(&mut place.serve());
    let acme = server.operator().await.within("acme");
    let both_are_run = async {
        let deliveries = format!("{}/deliveries", expected.webhook.0);
        while acme.list(&deliveries).await[0]["status"] != "withheld" {}
        while acme.list("~/mail").await.iter().any(|mail| mail["id"] == *expected.mail) {}
    };
    tokio::time::timeout(Duration::from_secs(50), both_are_run).await.unwrap();
    drop(server);

    let cells = place.storage().await.cells().await.unwrap();
    let keys = Vec::from_iter(cells.iter().map(|(key, _)| Vec::from_iter(key.split('\0'))));
    for noun in ["session", "key", "tally", "link", "app-grant", "revocation", "answer"] {
        let (mut records, mut expiring) = (BTreeSet::new(), BTreeSet::new());
        for key in &keys {
            match key[..] {
                ["c", uid, _, kind, "r", id, _] if kind == noun => records.insert((uid, id)),
                ["s", _, kind, "x", "_expiry", _, id, uid, _] if kind == noun => {
                    expiring.insert((uid, id))
                }
                _ => false,
            };
        }
        assert!(!records.is_empty(), "{noun}");
        assert_eq!(expiring, records, "{noun}");
    }
}
