//! Takes a call to the node that can handle it.

use std::time::Duration;

use ebl_bus::remote::{Body, Call, Circumstances, Parcel};
use ebl_bus::{Context, Error, Result};
use ebl_store::{Fence, HeldBack, Stored};
use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Outcome, Request, Response, STALL, Upload, join, node_topic, service_topic, split};
use crate::shards::Shard;
use crate::wire::{Wire, to_json};

/// How long a call waits for some node to run its service, as after a restart of NATS.
const WAIT_FOR_SERVICE: Duration = Duration::from_secs(3);
/// How long it waits for its key to have an owner, which covers the death of the last one.
const WAIT_FOR_OWNER: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(200);

pub(crate) async fn send(wire: Wire, call: Call) -> Result<Parcel> {
    let Call { target, context, key, cx, input, upload: stream, wants_reply } = call;
    wire.check()?;
    let (input, shard) = (to_json(&input)?, key.map(|key| Shard::of(context, &key)));
    let last_try = Instant::now() + shard.map_or(WAIT_FOR_SERVICE, |_| WAIT_FOR_OWNER);
    let last_try = cx.deadline().map_or(last_try, |deadline| deadline.min(last_try));

    let (mut upload, mut offer) = (None, None);
    if let Some(stream) = stream {
        let (media_type, file_name) =
            (stream.media_type().into(), stream.file_name().map(Into::into));
        // It is not read while the call waits in a queue.
        let time_left = cx.deadline().map(|deadline| deadline - Instant::now()).unwrap_or_default();
        let offer = offer.insert(wire.offer(stream.boxed(), time_left + STALL).await?);
        upload = Some(Upload { subject: offer.subject().into(), media_type, file_name });
    }

    loop {
        let request = Request {
            target: target.clone(),
            circumstances: Circumstances::of(&cx),
            wants_reply,
            upload: upload.clone(),
            held_back: HeldBack::writes_of(&cx),
            fence: Fence::of(&cx),
        };
        let answer = match topic(context, shard, &cx)? {
            Some(topic) => in_time(&cx, wire.ask(&topic, join(&request, &input)?)).await?,
            None => None,
        };
        let refusal = match answer.map(|answer| read(&answer, &wire, &cx)) {
            Some(reading) => match reading? {
                Ok(parcel) => {
                    // The handler, or its reply, may still be reading.
                    if !wants_reply || matches!(parcel.body, Body::Streamed(_)) {
                        offer.map(crate::wire::Offer::detach);
                    }
                    return Ok(parcel);
                }
                Err(refusal) => refusal,
            },
            None => {
                Error::unavailable(format!("no node serves `{context}` now; try again shortly"))
                    .with_code(NO_NODE)
            }
        };
        let may_pass = matches!(refusal.code(), NO_NODE | "not_owner" | "stopping");
        if !may_pass || Instant::now() + 2 * RETRY >= last_try {
            return Err(refusal);
        }
        sleep(RETRY).await;
    }
}

const NO_NODE: &str = "no_node";

/// `None` while the shard has no owner.
fn topic(context: &str, shard: Option<Shard>, cx: &Context) -> Result<Option<String>> {
    let storage = cx.storage()?;
    let Some(shard) = shard else {
        return Ok(Some(service_topic(context, storage.last_restore())));
    };
    Ok(storage.leases().roster().borrow().holder(&shard.to_string()).map(node_topic))
}

async fn in_time<T>(cx: &Context, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(deadline) = cx.deadline() else { return work.await };
    timeout_at(deadline, work).await.map_err(|_| ebl_bus::remote::overdue())?
}

/// The inner error is a refusal, and the outer one the failure of a call that ran.
fn read(answer: &[u8], wire: &Wire, cx: &Context) -> Result<Result<Parcel>> {
    let (Response { outcome, held_back }, payload) = split(answer)?;
    held_back.into_iter().try_for_each(|held_back| held_back.add_to(cx))?;
    Ok(match outcome {
        Outcome::Refused(fault) => Err(fault.into()),
        Outcome::Failed(fault) => return Err(fault.into()),
        Outcome::Whole(form) => Ok(Parcel { form, body: Body::Whole(payload.into()) }),
        Outcome::Streamed(form, from) => Ok(Parcel { form, body: Body::Streamed(wire.pull(from)) }),
    })
}
