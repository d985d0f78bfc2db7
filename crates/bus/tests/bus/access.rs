//! The access layer, with each kind of operation and caller.

use std::sync::Arc;

use ebl_bus::{Address, Bus, Caller, CallerKind, Client, Context, Error, Handle, Manifest};
use ebl_bus::{AllowedResources, Operation, Pattern, Result, Rights, Service, Spec, Workers};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::probe::*;

/// What the one user of these tests holds: every permission, in one client, so far.
#[derive(Clone, Default)]
pub(crate) struct Grant {
    held: Arc<Mutex<Option<(&'static str, AllowedResources)>>>,
    pub(crate) is_signed_out: Arc<Mutex<bool>>,
}

impl Grant {
    pub(crate) fn set(&self, client: &'static str, allowed: AllowedResources) {
        *self.held.lock() = Some((client, allowed));
    }

    /// The context of a user of `acme`, on a bus that checks access.
    pub(crate) fn user_of(&self, service: Workers) -> Context {
        let bus = Bus::builder().service(service).rights(self.clone()).start().unwrap();
        let acme = Client::new("acme", "uid-1");
        bus.context().in_client(acme.clone()).as_caller(Caller::new(CallerKind::User, "ann", acme))
    }
}

impl Rights for Grant {
    fn allowed<'a>(
        &'a self,
        cx: &'a Context,
        _: &'a Pattern,
    ) -> BoxFuture<'a, Result<AllowedResources>> {
        let held = self.held.lock().clone().filter(|(client, _)| *client == cx.client().id());
        async { Ok(held.map_or_else(AllowedResources::none, |(_, allowed)| allowed)) }.boxed()
    }

    fn refresh<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, Result<Client>> {
        let is_signed_out = *self.is_signed_out.lock();
        let client = cx.client().clone();
        async move { if is_signed_out { Err(Error::unauthenticated("ended")) } else { Ok(client) } }
            .boxed()
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
struct Open<const N: usize> {
    door: u32,
}

impl<const N: usize> Operation for Open<N> {
    type Reply = ();
    const SPEC: Spec = [
        Spec::new("house/open/public").public(),
        Spec::new("house/open/own").own(),
        Spec::new("house/open/granted").resource("doors/{door}"),
        Spec::new("house/open/operator").operator(),
        Spec::new("house/open/internal").internal(),
    ][N];
}

struct House;

impl Service for House {
    const CONTEXT: &str = "house";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<Open<0>>().handle::<Open<1>>().handle::<Open<2>>();
        manifest.handle::<Open<3>>().handle::<Open<4>>();
    }
}

impl<const N: usize> Handle<Open<N>> for House {
    async fn handle(&mut self, _: Open<N>, _: &Context) -> Result<()> {
        Ok(())
    }
}

/// The answers of the public, own, granted, operator's and internal operation.
async fn answers(cx: &Context) -> String {
    let answers = [
        cx.call(Open::<0> { door: 1 }).await,
        cx.call(Open::<1> { door: 1 }).await,
        cx.call(Open::<2> { door: 1 }).await,
        cx.call(Open::<3> { door: 1 }).await,
        cx.call(Open::<4> { door: 1 }).await,
    ];
    answers.map(code).join(" ")
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_access_admits_just_its_callers() {
    let grant = Grant::default();
    let cx = grant.user_of(Workers::single(|| House));
    assert_eq!(
        answers(&cx.as_caller(Caller::anonymous())).await,
        "ok unauthenticated unauthenticated unauthenticated unknown_address"
    );
    assert_eq!(answers(&cx).await, "ok ok forbidden forbidden unknown_address");
    assert_eq!(answers(&cx.as_service()).await, "ok ok ok ok ok");

    grant.set("acme", AllowedResources::ALL);
    assert_eq!(answers(&cx).await, "ok ok ok forbidden unknown_address");
    let abroad = cx.in_client(Client::new("globex", "uid-2"));
    assert_eq!(answers(&abroad).await, "ok forbidden forbidden forbidden unknown_address");
    let limited = cx.as_caller(cx.caller().clone().limited_to([Pattern::new("house/*/granted")]));
    assert_eq!(answers(&limited).await, "ok forbidden ok forbidden unknown_address");

    grant.set("system", AllowedResources::ALL);
    assert_eq!(code(cx.call(Open::<3> { door: 1 }).await), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_narrowed_grant_covers_the_resource_that_the_input_names() {
    let grant = Grant::default();
    let cx = grant.user_of(Workers::single(|| House));
    grant.set("acme", AllowedResources::only(["doors/4".parse().unwrap()]));
    assert_eq!(code(cx.call(Open::<2> { door: 4 }).await), "ok");
    assert_eq!(code(cx.call(Open::<2> { door: 42 }).await), "forbidden");
    assert_eq!(code(cx.send(Open::<2> { door: 42 }).await), "forbidden");
}

#[tokio::test(start_paused = true)]
async fn a_caller_without_rights_learns_nothing_about_the_input() {
    let cx = Grant::default().user_of(Workers::single(|| House));
    let address = Address::new("house/open/granted");
    assert_eq!(code(cx.call_json(&address, Default::default(), None).await), "forbidden");
    assert_eq!(
        code(cx.as_service().call_json(&address, Default::default(), None).await),
        "invalid"
    );
}
