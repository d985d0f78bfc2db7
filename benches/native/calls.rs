//! One counter that is called with a deadline: as a single worker, and as an actor of each peer.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use ebl_bus::{Bus, Context, Handle, Manifest, Operation, Service, Spec, Workers};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::rate;

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Add {
    pub(crate) amount: u64,
}

impl Operation for Add {
    type Reply = u64;
    const SPEC: Spec = Spec::new("counter/add/amount").timeout(DEADLINE);
}

#[derive(Default)]
pub(crate) struct Counter(u64);

impl Counter {
    fn add(&mut self, Add { amount }: Add) -> u64 {
        self.0 += amount;
        self.0
    }
}

impl Service for Counter {
    const CONTEXT: &str = "counter";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<Add>();
    }
}

impl Handle<Add> for Counter {
    async fn handle(&mut self, add: Add, _: &Context) -> ebl_bus::Result<u64> {
        Ok(self.add(add))
    }
}

pub(crate) async fn ebl(callers: usize) -> Result<f64> {
    let bus = Bus::builder().service(Workers::single(Counter::default)).start()?;
    call_rate(&bus, callers).await
}

pub(crate) async fn call_rate(bus: &Bus, callers: usize) -> Result<f64> {
    let cx = &*Box::leak(Box::new(bus.context()));
    rate(callers, async move |_| Ok(cx.call(Add { amount: 1 }).await.map(drop)?)).await
}

impl ractor::Actor for Counter {
    type Msg = (Add, ractor::RpcReplyPort<u64>);
    type State = Self;
    type Arguments = ();

    async fn pre_start(
        &self,
        _: ractor::ActorRef<Self::Msg>,
        (): (),
    ) -> Result<Self, ractor::ActorProcessingErr> {
        Ok(Self::default())
    }

    async fn handle(
        &self,
        _: ractor::ActorRef<Self::Msg>,
        (add, reply): Self::Msg,
        counter: &mut Self,
    ) -> Result<(), ractor::ActorProcessingErr> {
        Ok(reply.send(counter.add(add))?)
    }
}

pub(crate) async fn ractor(callers: usize) -> Result<f64> {
    let (actor, _) = ractor::Actor::spawn(None, Counter::default(), ()).await?;
    let actor = &*Box::leak(Box::new(actor));
    rate(callers, async move |_| {
        let answer = actor.call(|reply| (Add { amount: 1 }, reply), Some(DEADLINE)).await;
        ensure!(answer.is_ok_and(|answer| answer.is_success()), "ractor did not answer");
        Ok(())
    })
    .await
}

impl kameo::Actor for Counter {
    type Args = Self;
    type Error = kameo::error::Infallible;

    async fn on_start(counter: Self, _: kameo::actor::ActorRef<Self>) -> Result<Self, Self::Error> {
        Ok(counter)
    }
}

impl kameo::message::Message<Add> for Counter {
    type Reply = u64;

    async fn handle(&mut self, add: Add, _: &mut kameo::message::Context<Self, u64>) -> u64 {
        self.add(add)
    }
}

pub(crate) async fn kameo(callers: usize) -> Result<f64> {
    let actor = &*Box::leak(Box::new(<Counter as kameo::actor::Spawn>::spawn(Counter::default())));
    rate(callers, async move |_| {
        let answer = actor.ask(Add { amount: 1 }).reply_timeout(DEADLINE).await;
        answer.map(drop).map_err(|error| anyhow!("{error}"))
    })
    .await
}
