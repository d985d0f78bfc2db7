//! Hands the calls of other nodes to this one's workers. Their access has been checked already.

use std::collections::BTreeSet;

use bytes::Bytes;
use ebl_bus::remote::{Body, Chunks, Form, Parcel, stopping};
use ebl_bus::{Bus, ByteStream, Result};
use ebl_store::{HeldBack, Storage};
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use tokio_util::sync::DropGuard;

use super::{Outcome, Request, Response, STALL, Upload, join, node_topic, service_topic, split};
use crate::wire::{Wire, from_json};

pub(crate) async fn serve(wire: &Wire, bus: &Bus, node: &str) -> Result<()> {
    wire.serve(&node_topic(node), answerer(wire, bus)).await?;
    let storage = bus.shared::<Storage>()?.clone();
    let mut served = serve_services(storage.last_restore(), wire, bus).await?;
    let (wire, own_bus, mut roster) = (wire.clone(), bus.clone(), storage.leases().roster());
    bus.spawn_until_stop(async move {
        while roster.changed().await.is_ok() {
            if storage.last_restore() != served.last_restore {
                match serve_services(storage.last_restore(), &wire, &own_bus).await {
                    Ok(anew) => served = anew,
                    Err(error) => {
                        tracing::warn!("no calls are taken since the failover: {error:#}")
                    }
                }
            }
        }
    });
    Ok(())
}

/// This node's services take calls until it is dropped.
struct Served {
    last_restore: u64,
    _until: DropGuard,
}

async fn serve_services(last_restore: u64, wire: &Wire, bus: &Bus) -> Result<Served> {
    let until = wire.leaving().child_token();
    let served = Served { last_restore, _until: until.clone().drop_guard() };
    for context in BTreeSet::from_iter(bus.contexts()) {
        let topic = service_topic(context, last_restore);
        wire.serve_until(&topic, until.clone(), answerer(wire, bus)).await?;
    }
    Ok(served)
}

fn answerer(
    wire: &Wire,
    bus: &Bus,
) -> impl Fn(Bytes) -> BoxFuture<'static, Result<Vec<u8>>> + use<> {
    let (wire, bus) = (wire.clone(), bus.clone());
    move |call| Box::pin(answer(call, wire.clone(), bus.clone()))
}

async fn answer(call: Bytes, wire: Wire, bus: Bus) -> Result<Vec<u8>> {
    let (Request { target, circumstances, wants_reply, upload, held_back, fence }, input) =
        split(&call)?;
    let cx = fence.apply(&circumstances.resume(&bus))?;
    let (deferred, cx) = match held_back {
        Some(held_back) => held_back.resume(&cx).map(|(deferred, cx)| (Some(deferred), cx))?,
        None => (None, cx),
    };
    let upload = upload.map(|upload| open(upload, wire.clone()));
    let (outcome, payload) = match cx.accept(&target, from_json(input)?, upload, wants_reply) {
        Err(refusal) => (Outcome::Refused(refusal.into()), Vec::new()),
        Ok(handling) => match handling.await {
            Err(error) => (Outcome::Failed(error.into()), Vec::new()),
            Ok(Parcel { form, body: Body::Whole(payload) }) => (Outcome::Whole(form), payload),
            Ok(Parcel { form, body: Body::Streamed(chunks) }) => {
                let chunks =
                    if matches!(form, Form::Items) { until_stop(chunks, &wire) } else { chunks };
                (Outcome::Streamed(form, wire.offer(chunks, STALL).await?.detach()), Vec::new())
            }
        },
    };
    join(&Response { outcome, held_back: deferred.map(HeldBack::from) }, &payload)
}

/// It is opened at its first read, so that a refusal leaves it whole for the next node.
fn open(Upload { subject, media_type, file_name }: Upload, wire: Wire) -> ByteStream {
    let chunks = stream::once(async move { wire.pull(subject) }).flatten();
    file_name.into_iter().fold(ByteStream::new(media_type, chunks), ByteStream::with_file_name)
}

/// Items may come for ever, and must not hold up a stop.
fn until_stop(chunks: Chunks, wire: &Wire) -> Chunks {
    stream::unfold((chunks, wire.leaving().clone()), async |(mut chunks, leaving)| {
        let next = leaving.run_until_cancelled(chunks.next()).await;
        Some((next.unwrap_or_else(|| Some(Err(stopping())))?, (chunks, leaving)))
    })
    .boxed()
}
