//! Several calls as one commit, or as none.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ebl::api::authz::CreateGrant;
use ebl::api::user::CreateUser;
use ebl::prelude::*;
use ebl::store::{Cache, Deferred, HeldBack};
use ebl::testing::{TestApp, json};
use futures_util::future::try_join_all;

use crate::support::column;

#[derive(Default, Serialize, Deserialize)]
struct Counter(u32);

impl Record for Counter {
    const KIND: Kind = Kind::new("counter");

    fn id(&self) -> String {
        "one".into()
    }
}

async fn count(cx: &Context) -> Result<u32> {
    Ok(cx.records::<Counter>().find("one").await?.map_or(0, |counter| counter.0))
}

async fn add_one(cx: &Context) -> Result<()> {
    let add = cx.transact(async |tx| {
        let counter = tx.find::<Counter>("one").await?.unwrap_or_default();
        tokio::task::yield_now().await;
        tx.put(&Counter(counter.0 + 1)).await
    });
    add.await.map(drop)
}

async fn hire(name: &str, role: &str, cx: Context) -> Result<String> {
    let create: CreateUser = serde_json::from_value(json!({"username": name})).unwrap();
    let user = cx.call(create).await?.value;
    cx.call(CreateGrant::new(&user.id, role)).await.map(|_| user.id)
}

#[tokio::test]
async fn calls_to_several_services_are_written_together_or_not_at_all() {
    let app = TestApp::start(App::new()).await;
    let (cx, operator) = (app.bus().context(), app.operator());
    cx.atomically(|cx| hire("ada", "no-such-role", cx)).await.unwrap_err();
    cx.dry_run(|cx| hire("ada", "no-such-role", cx)).await.unwrap_err();
    cx.dry_run(|cx| hire("ada", "viewer", cx)).await.unwrap();
    assert_eq!(column(&operator, "~/users", "username").await, ["admin"]);
    assert_eq!(operator.list("~/events?pattern=user/created/user").await.len(), 1);

    let ada = cx.atomically(|cx| hire("ada", "viewer", cx)).await.unwrap();
    let user = operator.get(&format!("~/users/{}", ada.value)).await.expect(200);
    assert_eq!(user.header("etag").unwrap(), format!("\"{}\"", ada.revision));
    assert_eq!(
        column(&operator, &format!("~/grants?subject={}", ada.value), "role").await,
        ["viewer"]
    );
}

#[tokio::test]
async fn scopes_nest_and_lose_no_update() {
    let app = TestApp::start(App::new()).await;
    let (outside, attempts) = (app.bus().context(), AtomicU32::new(0));
    let work = outside.atomically(async |cx| {
        try_join_all((0..3).map(|_| add_one(&cx))).await?;
        try_join_all((0..3).map(|_| cx.atomically(async |cx| add_one(&cx).await))).await?;
        cx.dry_run(async |cx| add_one(&cx).await).await?;
        if attempts.fetch_add(1, Relaxed) == 0 {
            assert_eq!((count(&cx).await?, count(&outside).await?), (6, 0));
            add_one(&outside).await?;
        }
        Ok(())
    });
    work.await.unwrap();
    assert_eq!((count(&outside).await.unwrap(), attempts.into_inner()), (7, 2));
}

#[tokio::test]
async fn another_nodes_part_is_taken_only_if_it_has_missed_no_write() {
    let app = TestApp::start(App::new()).await;
    let node = app.bus().context();
    let (scope, cx) = Deferred::begin(&node).unwrap();
    let add_elsewhere = async || {
        let (part, there) = HeldBack::writes_of(&cx).unwrap().resume(&node).unwrap();
        add_one(&there).await.unwrap();
        serde_json::from_value::<HeldBack>(json!(HeldBack::from(part))).unwrap()
    };
    for _ in 0..2 {
        let (first, overlapping) = (add_elsewhere().await, add_elsewhere().await);
        first.add_to(&cx).unwrap();
        assert_eq!(overlapping.add_to(&cx).unwrap_err().code(), "conflict");
    }
    scope.commit().await.unwrap().unwrap();
    assert_eq!(count(&node).await.unwrap(), 2);
}

#[tokio::test]
async fn a_cache_learns_of_the_time_that_a_scope_within_it_asks_about() {
    let app = TestApp::start(App::new()).await;
    let (cx, cache) = (app.bus().context(), Cache::new(1 << 20));
    let soon = Timestamp::now() + std::time::Duration::from_millis(200);
    let work = async |cx: Context| cx.dry_run(async |cx| Ok(cx.is_past(soon))).await;
    cache.get((), &cx, work).await.unwrap();
    while Timestamp::now() <= soon {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    assert!(*cache.get((), &cx, work).await.unwrap());
}
