//! A request through NATS between two connections of this process.

use anyhow::{Ok, Result};
use ebl_bus::{Bus, Workers};
use ebl_cluster::Cluster;
use ebl_store::{Storage, Vault};
use futures_util::StreamExt;

use crate::calls::{Counter, call_rate};
use crate::rate;

pub(crate) async fn ebl(nats: &str, callers: usize, store: &str) -> Result<f64> {
    let vault = Vault::new(&Vault::generate_key()?)?;
    let mut nodes = Vec::new();
    for services in [vec![], vec!["counter".to_owned()]] {
        let storage = Storage::connect(store, vault.clone()).await?;
        let cluster = Cluster::connect(nats, None, &storage).await?;
        let bus = storage.attach(Bus::builder());
        let bus = cluster.attach(bus).service(Workers::single(Counter::default));
        let bus = bus.run_only(services).build()?;
        cluster.join(&bus).await?;
        nodes.push(bus);
    }
    // A node takes another's calls only once it has seen that one's heartbeat.
    for _ in 0..3 {
        call_rate(&nodes[0], 1).await?;
    }
    let rate = call_rate(&nodes[0], callers).await;
    // Or else the next round would take these nodes for living, and try them first with many calls.
    for bus in nodes {
        bus.stop().await;
        bus.shared::<Storage>()?.leases().leave().await;
    }
    rate
}

pub(crate) async fn nats(url: &str, callers: usize) -> Result<f64> {
    let server = async_nats::connect(url).await?;
    let mut requests = server.subscribe("echo").await?;
    server.flush().await?;
    tokio::spawn(async move {
        while let Some(request) = requests.next().await
            && let Some(reply) = request.reply
        {
            server.publish(reply, request.payload).await?;
        }
        Ok(())
    });
    let client = &*Box::leak(Box::new(async_nats::connect(url).await?));
    rate(callers, async move |_| {
        Ok(client.request("echo", r#"{"amount":1}"#.into()).await.map(drop)?)
    })
    .await
}
