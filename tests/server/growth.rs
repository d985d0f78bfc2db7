//! Work grows no faster than the job. It is counted in keys read from the store, and not in time.

use ebl::App;
use ebl::bus::{Address, Client, Event, Resource};
use ebl::store::{Stored, Tx, new_id};
use ebl::testing::{Session, TestApp, json};
use jiff::Timestamp;

use crate::metrics::sample;
use crate::support::{create, race};

async fn reads_of(app: &TestApp, work: impl Future<Output = ()>) -> f64 {
    app.settle().await;
    let before = sample(app, "ebl_store_reads_total").await;
    work.await;
    app.settle().await;
    sample(app, "ebl_store_reads_total").await - before
}

#[tokio::test]
async fn a_write_is_read_once_for_all_streams_and_only_for_those_of_its_client() {
    let app = TestApp::start(App::new()).await;
    let (busy, quiet) = (app.client("busy").await, app.client("quiet").await);
    let mut streams = Vec::new();
    for _ in 0..200 {
        streams.push(busy.get("~/events?pattern=authz/deleted/group").events().await);
    }
    for client in [&quiet, &busy] {
        let write = async { drop(create(client, "~/groups", json!({"name": "Sales"})).await) };
        let reads = reads_of(&app, write).await;
        assert!(reads < 200.0, "{reads} keys were read");
    }
    let group = busy.list("~/groups").await.remove(0);
    busy.delete(&format!("~/groups/{}", group["id"].as_str().unwrap())).await.expect(204);
    for stream in &mut streams {
        assert_eq!(stream.next().await.unwrap()["record_id"], group["id"]);
    }
}

#[tokio::test]
async fn five_times_the_holders_or_narrowed_grants_take_about_five_times_the_reads() {
    let app = TestApp::start(App::new()).await;
    let mut reads = Vec::new();
    for (client, count) in [("small", 40), ("large", 200)] {
        let (admin, ada) = (app.client(client).await, app.user(client, "ada").await);
        let named = |number: usize| admin.post("~/groups", json!({"name": number.to_string()}));
        let groups = race((0..count).map(named)).await;
        let grants = groups.iter().flat_map(|group| {
            let narrowed = format!("groups/{}", group.text("id"));
            [
                json!({"subject": group["id"], "role": "viewer"}),
                json!({"subject": ada.id(), "role": "viewer", "resource": narrowed}),
            ]
        });
        race(grants.map(|grant| admin.post("~/grants", grant))).await;
        let holders = "~/holders?permission=user/get/user&limit=5";
        for (caller, path) in [(&admin, holders), (&ada, "~/groups?limit=5")] {
            let walk = async { assert_eq!(caller.list(path).await.len(), count) };
            reads.push(reads_of(&app, walk).await);
        }
    }
    assert!(reads[2] < 7.0 * reads[0] && reads[3] < 7.0 * reads[1], "{reads:?}");
}

/// Logs events about new users, in turns for two clients, by their uids.
async fn lengthen_log(app: &TestApp, clients: &[String; 2], events: usize) {
    let log_some = async |tx: Tx| {
        for uid in clients.iter().cycle().take(256) {
            let (cx, id) = (
                tx.context().in_client(Client::from(&ebl::bus::ClientUid::from(&**uid))),
                new_id("usr"),
            );
            let mut event = Event::new(Address::new("crm/created/user"), &cx);
            (event.resource, event.record_id) = (Some(Resource::new(["users", &id])), Some(id));
            tx.log(event)?;
        }
        Ok(())
    };
    for _ in 0..events / 256 {
        app.bus().context().transact(log_some).await.unwrap();
    }
}

#[tokio::test]
async fn event_filters_read_as_much_in_a_log_that_is_five_times_as_long() {
    let app = TestApp::start(App::new()).await;
    let (acme, other) = (app.client("acme").await, app.client("other").await);
    let uid = async |client: &Session| client.get("~").await.expect(200).text("uid");
    let clients = [uid(&acme).await, uid(&other).await];
    lengthen_log(&app, &clients, 1024).await;
    let (since, ada) = (Timestamp::now(), app.user("acme", "ada").await);
    acme.grant(ada.id(), &["event/list/event"], Some(&format!("users/{}", ada.id()))).await;
    let (until, id) = (Timestamp::now(), ada.id());
    let filters = [
        format!("record_id={id}"),
        format!("actor={id}"),
        format!("resource=users/{id}"),
        "pattern=user/created/user".into(),
        "pattern=*/created/session".into(),
        format!("pattern=*/*/user&record_id={id}"),
        format!("since={since}&until={until}"),
    ];

    let mut reads = Vec::new();
    // Whole spans, so that as many events are not indexed yet in both rounds.
    for more in [1024, 8192] {
        lengthen_log(&app, &clients, more).await;
        let mut round = Vec::new();
        for list in ["~/events", "/v1/events"] {
            for order in ["newest_first=true", "newest_first=false"] {
                let none =
                    ["since=2999-01-01T00:00:00Z", "until=2001-01-01T00:00:00Z", "resource=x"];
                for filter in filters.iter().map(String::as_str).chain(none) {
                    let path = format!("{list}?{order}&{filter}");
                    let find = async {
                        assert_eq!(
                            acme.list(&path).await.is_empty(),
                            none.contains(&filter),
                            "{path}"
                        );
                    };
                    round.push((reads_of(&app, find).await, path));
                }
            }
        }
        let narrowed = async { assert!(ada.list("~/events").await.len() > 2) };
        round.push((reads_of(&app, narrowed).await, "under a narrowed grant".into()));
        let export = async { drop(acme.get(&format!("~/users/{id}/export")).await.expect(200)) };
        round.push((reads_of(&app, export).await, "export".into()));
        let group = create(&acme, "~/groups", json!({"name": more.to_string()})).await;
        let resume = async {
            let path = format!("~/events?record_id={group}&last_event_id=0");
            assert_eq!(acme.get(&path).events().await.next().await.unwrap()["record_id"], *group);
        };
        round.push((reads_of(&app, resume).await, "a stream".into()));
        reads.push(round);
    }
    for ((short, what), (long, _)) in reads[0].iter().zip(&reads[1]) {
        assert!(*long < short + 100.0, "{what}: {short} reads, and then {long}");
    }
}

#[tokio::test]
async fn a_request_reads_no_more_for_a_caller_with_many_grants() {
    let app = TestApp::start(App::new()).await;
    let (admin, ada) = (app.client("acme").await, app.user("acme", "ada").await);
    let narrowed = |resource| json!({"subject": ada.id(), "role": "viewer", "resource": resource});
    race((0..200).map(|it| admin.post("~/grants", narrowed(format!("books/{it}"))))).await;
    let grant = create(&admin, "~/grants", narrowed(format!("users/{}", ada.id()))).await;
    let path = format!("~/users/{}", ada.id());
    ada.get(&path).await.expect(200);
    let reads = reads_of(&app, async { drop(ada.get(&path).await.expect(200)) }).await;
    assert!(reads < 150.0, "{reads} keys were read");
    admin.delete(&format!("~/grants/{grant}")).await.expect(204);
    ada.get(&path).await.expect(403);
}
