//! Hands the calls of other nodes to this one's workers. Their access has been checked already.

use bytes::Bytes;
use ebl_bus::remote::{Body, Chunks, Form, WireReply, stopping};
use ebl_bus::{Bus, ByteStream, Error, Result};
use ebl_store::{HeldBack, Storage};
use futures_util::{StreamExt, stream};

use super::{NO_NODE, Outcome, Request, Response, STALL, Upload, join, node_topic, split};
use crate::wire::{Wire, from_json};

pub(crate) async fn serve(wire: &Wire, bus: &Bus, node: &str) -> Result<()> {
    let (own_wire, bus) = (wire.clone(), bus.clone());
    wire.serve(&node_topic(node), move |call| answer(call, own_wire.clone(), bus.clone())).await
}

async fn answer(call: Bytes, wire: Wire, bus: Bus) -> Result<Vec<u8>> {
    let (Request { sender, target, context, wants_reply, upload, held_back, fence }, input) =
        split(&call)?;
    if !bus.shared::<Storage>()?.leases().is_peer(&sender).await? {
        let detail = "the node that was asked does not find this one in its database";
        let outcome = Outcome::Refused(Error::unavailable(detail).with_code(NO_NODE).into());
        return join(&Response { outcome, held_back: None }, &[]);
    }
    let cx = fence.apply(&context.resume(&bus))?;
    let (deferred, cx) = match held_back {
        Some(held_back) => held_back.resume(&cx).map(|(deferred, cx)| (Some(deferred), cx))?,
        None => (None, cx),
    };
    let upload = upload.map(|upload| open(upload, wire.clone()));
    let (outcome, payload) = match cx.accept(&target, from_json(input)?, upload, wants_reply) {
        Err(refusal) => (Outcome::Refused(refusal.into()), Vec::new()),
        Ok(handling) => match handling.await {
            Err(error) => (Outcome::Failed(error.into()), Vec::new()),
            Ok(WireReply { form, body: Body::Whole(payload) }) => (Outcome::Whole(form), payload),
            Ok(WireReply { form, body: Body::Streamed(chunks) }) => {
                let chunks =
                    if matches!(form, Form::Items) { until_stop(chunks, &wire) } else { chunks };
                let offer = Box::pin(wire.offer(chunks, STALL)).await?;
                (Outcome::Streamed(form, offer.detach()), Vec::new())
            }
        },
    };
    join(
        &Response { outcome, held_back: deferred.map(|it| Box::new(HeldBack::from(it))) },
        &payload,
    )
}

/// It is opened at its first read, so that a refusal leaves it whole for the next node.
fn open(Upload { subject, media_type, file_name }: Upload, wire: Wire) -> ByteStream {
    let chunks = stream::once(async move { wire.pull(subject) }).flatten();
    let bytes = ByteStream::new(media_type, chunks);
    if let Some(name) = file_name { bytes.with_file_name(name) } else { bytes }
}

/// Items may come for ever, and must not hold up a stop.
fn until_stop(chunks: Chunks, wire: &Wire) -> Chunks {
    stream::unfold((chunks, wire.leaving().clone()), async |(mut chunks, leaving)| {
        let next = leaving.run_until_cancelled(chunks.next()).await;
        Some((next.unwrap_or_else(|| Some(Err(stopping())))?, (chunks, leaving)))
    })
    .boxed()
}
