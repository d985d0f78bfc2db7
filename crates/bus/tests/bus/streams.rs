//! Streamed inputs and replies, and the access checks that go on while they run.

use ebl_bus::{Address, ByteStream, Context, Handle, Inflow, ItemStream, Manifest, Operation};
use ebl_bus::{AllowedResources, Output, Result, Service, Spec, Workers};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::access::Grant;
use crate::probe::*;

/// Counts up to `to`, and then stays silent.
#[derive(Serialize, Deserialize, ToSchema)]
struct Count {
    to: u32,
}

impl Operation for Count {
    type Reply = ItemStream<u32>;
    const SPEC: Spec = Spec::new("abacus/count/number");
}

#[derive(Serialize, Deserialize, ToSchema)]
struct Sum {
    #[serde(skip)]
    numbers: ItemStream<u32>,
}

impl Operation for Sum {
    type Reply = u32;
    const SPEC: Spec = Spec::new("abacus/sum/number").upload(&["application/jsonl"]);

    fn inflow(&mut self) -> Option<&mut dyn Inflow> {
        Some(&mut self.numbers)
    }
}

struct Abacus;

impl Service for Abacus {
    const CONTEXT: &str = "abacus";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<Count>().handle::<Sum>();
    }
}

impl Handle<Count> for Abacus {
    async fn handle(&mut self, count: Count, _: &Context) -> Result<ItemStream<u32>> {
        Ok(ItemStream::new(stream::iter(1..=count.to).map(Ok).chain(stream::pending())))
    }
}

impl Handle<Sum> for Abacus {
    async fn handle(&mut self, sum: Sum, _: &Context) -> Result<u32> {
        sum.numbers.try_fold(0, async |sum, number| Ok(sum + number)).await
    }
}

fn granted() -> (Grant, Context) {
    let grant = Grant::default();
    grant.set("acme", AllowedResources::ALL);
    let cx = grant.user_of(Workers::single(|| Abacus));
    (grant, cx)
}

async fn upload(cx: &Context, body: ByteStream) -> Result<Output> {
    cx.call_json(&Address::new("abacus/sum/number"), Default::default(), Some(body)).await?.encode()
}

#[tokio::test(start_paused = true)]
async fn a_streamed_reply_holds_no_worker_and_outlives_the_deadline() {
    let (_, cx) = granted();
    let mut numbers = cx.call(Count { to: u32::MAX }).await.unwrap();
    pass(100 * SECOND).await;
    assert_eq!(numbers.try_next().await.unwrap(), Some(1));
    assert_eq!(load(&cx), (1, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn no_item_follows_a_revoked_grant() {
    let (grant, cx) = granted();
    let mut numbers = cx.call(Count { to: 9 }).await.unwrap();
    assert_eq!(numbers.try_next().await.unwrap(), Some(1));
    grant.set("acme", AllowedResources::none());
    assert_eq!(code(numbers.try_next().await), "forbidden");
    assert!(numbers.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn an_idle_stream_ends_within_a_second_of_a_sign_out() {
    let (grant, cx) = granted();
    let (mut numbers, start) = (cx.call(Count { to: 0 }).await.unwrap(), Instant::now());
    *grant.is_signed_out.lock() = true;
    assert_eq!(code(numbers.try_next().await), "unauthenticated");
    assert!(start.elapsed() <= SECOND);
}

#[tokio::test(start_paused = true)]
async fn an_upload_is_read_as_json_lines() {
    let (_, cx) = granted();
    let sum = upload(&cx, ByteStream::whole("application/jsonl", "1\r\n\n2\n3")).await.unwrap();
    assert!(matches!(sum, Output::Json { body, .. } if body == b"6"));
    let error = upload(&cx, ByteStream::whole("application/jsonl", "1\nx")).await.err().unwrap();
    assert!(error.detail().starts_with("line 2: "), "{error}");
    let endless = stream::repeat_with(|| Ok(vec![b'1'; 1 << 16].into()));
    assert_eq!(code(upload(&cx, ByteStream::new("application/jsonl", endless)).await), "too_large");
}

#[tokio::test(start_paused = true)]
async fn an_upload_is_checked_as_it_runs_and_is_not_read_without_a_grant() {
    let (grant, cx) = granted();
    let revoking = stream::iter(1..9).map(move |number| {
        grant
            .set("acme", if number < 3 { AllowedResources::ALL } else { AllowedResources::none() });
        Ok(number)
    });
    assert_eq!(code(cx.call(Sum { numbers: ItemStream::new(revoking) }).await), "forbidden");
    let untouchable = stream::repeat_with(|| panic!("the upload was read"));
    let refused = upload(&cx, ByteStream::new("application/jsonl", untouchable)).await;
    assert_eq!(code(refused), "forbidden");
}
