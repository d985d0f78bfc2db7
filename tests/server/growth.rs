//! Work grows no faster than the job. It is counted in keys read from the store, and not in time.

use ebl::App;
use ebl::testing::{TestApp, json};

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
