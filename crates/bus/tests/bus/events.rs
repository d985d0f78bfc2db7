//! Publishing to subscribers by pattern.

use ebl_bus::{
    Address, Client, Context, Error, Event, Manifest, Pattern, Result, Service, Workers,
};

use crate::probe::*;

struct Audit(Gate);

impl Service for Audit {
    const CONTEXT: &str = "audit";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.subscribe(Pattern::new("user/*/*"), Self::record);
    }
}

impl Audit {
    async fn record(&mut self, event: Event, cx: &Context) -> Result<()> {
        let (client, request, caller) = (cx.client().id(), cx.request_id(), cx.caller().id());
        Journal::of(cx).note(format!("{} in {client} for {request} as {caller}", event.address));
        self.0.pass().await;
        Ok(())
    }
}

struct Sweeper;

impl Service for Sweeper {
    const CONTEXT: &str = "sweeper";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.subscribe_durably(Pattern::new("*/deleted/*"), Self::sweep);
    }
}

impl Sweeper {
    async fn sweep(&mut self, _: Event, cx: &Context) -> Result<()> {
        Journal::of(cx).note("sweep");
        Err(Error::unavailable("no broom"))
    }
}

fn audit() -> Audit {
    Audit(Gate::new())
}

fn publish(cx: &Context, address: &'static str) -> Result<usize> {
    let cx = cx.in_client(Client::new("acme", "uid-1")).with_request_id("r-1");
    cx.publish(&Event::new(Address::new(address), &cx))
}

#[tokio::test(start_paused = true)]
async fn an_event_reaches_each_matching_subscriber_in_its_client() {
    let lab = Lab::default();
    let cx = lab.start([Workers::single(audit), Workers::single(|| Sweeper)]);
    assert_eq!(publish(&cx, "book/created/book").unwrap(), 0);
    assert_eq!(publish(&cx, "user/deleted/user").unwrap(), 2);
    settle().await;
    assert_eq!(lab.journal.take_sorted(), ["sweep", "user/deleted/user in acme for r-1 as audit"]);
}

#[tokio::test(start_paused = true)]
async fn a_pool_is_one_subscriber_whose_workers_share_the_events() {
    let lab = Lab::default();
    let cx = lab.start([Workers::pool(2, audit)]);
    for _ in 0..3 {
        assert_eq!(publish(&cx, "user/created/user").unwrap(), 1);
    }
    settle().await;
    assert_eq!((lab.journal.take().len(), load(&cx)), (2, (2, 2, 1)));
}

#[tokio::test(start_paused = true)]
async fn a_full_subscriber_is_reported_and_the_others_get_the_event() {
    let lab = Lab::default();
    let cx = lab.start([Workers::single(audit).queue(0), Workers::single(|| Sweeper)]);
    publish(&cx, "user/created/user").unwrap();
    assert_eq!(code(publish(&cx, "user/deleted/user")), "overloaded");
    settle().await;
    assert!(lab.journal.take().contains(&"sweep".into()));
}

#[tokio::test(start_paused = true)]
async fn a_log_learns_how_a_durable_subscriber_fared() {
    let cx = Lab::default().start([Workers::single(audit), Workers::single(|| Sweeper)]);
    let durable = cx.bus().subscriptions().find(|s| s.is_durable()).unwrap();
    let event = Event::new(Address::new("user/deleted/user"), &cx);
    assert_eq!(durable.deliver(event.clone(), &cx).await.unwrap_err().detail(), "no broom");
}

#[tokio::test]
async fn a_caller_who_acts_for_another_keeps_its_limits_and_is_named_also_across_nodes() {
    use ebl_bus::remote::WireContext;
    use ebl_bus::{Caller, CallerKind};

    let cx = Lab::default().start([Workers::single(audit)]);
    let user = |id| Caller::new(CallerKind::User, id, Client::new("acme", "uid-1"));
    let helper = user("helper").limited_to([Pattern::new("note/*/*"), Pattern::new("user/get/*")]);
    let ann = user("ann").limited_to([Pattern::new("note/get/*")]);
    assert_eq!(helper.acting_for(user("ann")).limits(), helper.limits());

    let sent = serde_json::json!(WireContext::of(&cx.as_caller(helper.acting_for(ann))));
    let there = serde_json::from_value::<WireContext>(sent).unwrap().resume(cx.bus());
    assert_eq!(there.caller().limits().unwrap(), [Pattern::new("note/get/*")]);
    let actor = Event::new(Address::new("note/read/note"), &there).actor;
    assert_eq!(Vec::from_iter(actor.involved()), ["ann", "helper"]);
}
