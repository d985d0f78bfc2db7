//! Takes a call to the node that can handle it.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::remote::{Body, Call, WireContext, WireReply};
use ebl_bus::{Context, Error, Result};
use ebl_store::{Fence, HeldBack, Storage, Stored};
use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout_at};

use super::{NO_NODE, Outcome, Request, Response, STALL, Upload, join, node_topic, split};
use crate::members::Directory;
use crate::shards::Shard;
use crate::wire::{Wire, to_json};

/// How long a call waits for some node to run its service, as after a restart of NATS.
const WAIT_FOR_SERVICE: Duration = Duration::from_secs(3);
/// How long it waits for its key to have an owner, which covers the death of the last one.
const WAIT_FOR_OWNER: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(200);

pub(crate) async fn send(wire: Wire, directory: Arc<Directory>, call: Call) -> Result<WireReply> {
    let Call { target, context, key, cx, input, upload: stream, wants_reply } = call;
    wire.check()?;
    // Said at once, so that nobody waits for a cache to have the answer.
    cx.cache_at_most(Duration::ZERO);
    let (input, shard) = (to_json(&input)?, key.map(|key| Shard::of(context, &key)));
    let last_try = Instant::now() + shard.map_or(WAIT_FOR_SERVICE, |_| WAIT_FOR_OWNER);
    let last_try = cx.deadline().map_or(last_try, |deadline| deadline.min(last_try));

    let (mut upload, mut offer) = (None, None);
    if let Some(stream) = stream {
        let (media_type, file_name) =
            (stream.media_type().into(), stream.file_name().map(Into::into));
        // It is not read while the call waits in a queue.
        let time_left = cx.deadline().map(|deadline| deadline - Instant::now()).unwrap_or_default();
        let offer = offer.insert(Box::pin(wire.offer(stream.boxed(), time_left + STALL)).await?);
        upload = Some(Upload { subject: offer.subject().into(), media_type, file_name });
    }

    loop {
        let mut refusal = None;
        for node in candidates(context, shard, &directory, &cx)? {
            let request = Request {
                sender: cx.storage()?.leases().node().into(),
                target: target.clone(),
                context: WireContext::of(&cx),
                wants_reply,
                upload: upload.clone(),
                held_back: HeldBack::writes_of(&cx).map(Box::new),
                fence: Fence::of(&cx),
            };
            let answer = in_time(&cx, wire.ask(&node_topic(&node), join(&request, &input)?)).await;
            Storage::note_remote_call(&cx);
            let Some(answer) = answer? else { continue };
            match read(&answer, &wire, &cx)? {
                Ok(reply) => {
                    // The handler, or its reply, may still be reading.
                    if !wants_reply || matches!(reply.body, Body::Streamed(_)) {
                        offer.map(crate::wire::Offer::detach);
                    }
                    return Ok(reply);
                }
                Err(passing) if matches!(passing.code(), NO_NODE | "not_owner" | "stopping") => {
                    refusal = Some(passing);
                }
                Err(lasting) => return Err(lasting),
            }
        }
        if Instant::now() + 2 * RETRY >= last_try {
            let detail = format!("no node serves `{context}` now; try again shortly");
            return Err(refusal.unwrap_or_else(|| Error::unavailable(detail).with_code(NO_NODE)));
        }
        sleep(RETRY).await;
    }
}

/// The nodes to try, in order: the shard's owner, or else those that run the service, from any of them on.
fn candidates(
    context: &str,
    shard: Option<Shard>,
    directory: &Directory,
    cx: &Context,
) -> Result<Vec<String>> {
    let leases = cx.storage()?.leases();
    if let Some(shard) = shard {
        let roster = leases.roster();
        return Ok(Vec::from_iter(roster.borrow().holder(&shard.to_string()).map(Into::into)));
    }
    let mut nodes = directory.running(context, leases);
    let random = RandomState::new().hash_one(()) as usize;
    let first = random.checked_rem(nodes.len()).unwrap_or_default();
    nodes.rotate_left(first);
    Ok(nodes)
}

async fn in_time<T>(cx: &Context, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(deadline) = cx.deadline() else { return work.await };
    timeout_at(deadline, work).await.map_err(|_| ebl_bus::remote::overdue())?
}

/// The inner error is a refusal, and the outer one the failure of a call that ran.
fn read(answer: &[u8], wire: &Wire, cx: &Context) -> Result<Result<WireReply>> {
    let (Response { outcome, held_back }, payload) = split(answer)?;
    held_back.into_iter().try_for_each(|held_back| held_back.add_to(cx))?;
    Ok(match outcome {
        Outcome::Refused(fault) => Err(fault.into()),
        Outcome::Failed(fault) => return Err(fault.into()),
        Outcome::Whole(form) => Ok(WireReply { form, body: Body::Whole(payload.into()) }),
        Outcome::Streamed(form, from) => {
            Ok(WireReply { form, body: Body::Streamed(wire.pull(from)) })
        }
    })
}
