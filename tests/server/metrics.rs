//! `/metrics`.

use std::collections::BTreeMap;

use ebl::App;
use ebl::testing::{TestApp, json};

async fn scrape(app: &TestApp) -> BTreeMap<String, f64> {
    let reply = app.operator().get("/metrics").await.expect(200);
    let lines = str::from_utf8(reply.bytes()).unwrap().lines().filter(|l| !l.starts_with('#'));
    let samples = lines.map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
}

pub(crate) async fn sample(app: &TestApp, series: &str) -> f64 {
    scrape(app).await[series]
}

#[tokio::test]
async fn a_scrape_needs_its_own_grant_in_system() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await;
    app.anonymous().get("/metrics").await.expect(401);
    app.user_with("acme", "admin", &["*/*/*"]).await.get("/metrics").await.expect(403);
    let scraper = app.user_with("system", "prometheus", &["bus/list/metric"]).await;
    let reply = scraper.get("/metrics").await.expect(200);
    assert_eq!(reply.header("content-type"), Some("text/plain; version=0.0.4; charset=utf-8"));
}

#[tokio::test]
async fn calls_errors_commits_and_lag_are_counted() {
    let app = TestApp::start(App::new()).await;
    let (acme, ada) = (app.client("acme").await, app.user("acme", "ada").await);
    let before = scrape(&app).await;
    let create = |body| acme.post("~/groups", body);
    create(json!({"name": "Staff"})).await.expect(201);
    create(json!({"name": "Staff"})).await.expect(409);
    create(json!({"name": 1})).await.expect(422);
    ada.post("~/groups", json!({"name": "Mine"})).await.expect(403);
    app.settle().await;

    let after = scrape(&app).await;
    let growth = |series: &str| after[series] - before.get(series).unwrap_or(&0.0);
    let address = r#"address="authz/create/group""#;
    assert_eq!(growth(&format!("ebl_call_duration_seconds_count{{{address}}}")), 4.0);
    assert_eq!(growth(&format!("ebl_call_duration_seconds_bucket{{{address},le=\"30\"}}")), 4.0);
    assert!(growth(&format!("ebl_call_duration_seconds_sum{{{address}}}")) > 0.0);
    for (kind, status) in [("conflict", 409), ("invalid", 422), ("forbidden", 403)] {
        assert_eq!(growth(&format!("ebl_call_errors_total{{{address},kind=\"{kind}\"}}")), 1.0);
        assert_eq!(growth(&format!("ebl_http_responses_total{{status=\"{status}\"}}")), 1.0);
    }
    assert!(growth("ebl_commit_duration_seconds_count") >= 1.0 && growth("ebl_last_event") >= 1.0);
    assert_eq!(after[r#"ebl_workers_busy{context="bus",service="Metrics"}"#], 1.0);
    let lags = after.iter().filter(|(series, _)| series.starts_with("ebl_subscriber_lag"));
    assert_eq!(lags.map(|(_, lag)| *lag).reduce(f64::max), Some(0.0));
}

#[tokio::test]
async fn the_metrics_and_their_labels_are_those_of_the_manual() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await.get("~/users/nobody").await.expect(404);
    let mut served = BTreeMap::new();
    for series in scrape(&app).await.into_keys() {
        let (name, labels) = series.split_once('{').unwrap_or((&series, ""));
        let labels = labels.split("\",").filter_map(|label| Some(label.split_once('=')?.0.into()));
        // A histogram's `_count` has its name and labels.
        if !name.ends_with("_bucket") && !name.ends_with("_sum") {
            served.insert(
                name.trim_end_matches("_count").to_owned(),
                Vec::<String>::from_iter(labels),
            );
        }
    }

    let quoted = |cell: &str| Vec::from_iter(cell.split('`').skip(1).step_by(2).map(String::from));
    let rows =
        include_str!("../../docs/operations.md").lines().filter(|l| l.starts_with("| `ebl_"));
    let mut documented = BTreeMap::new();
    for cells in rows.map(|row| Vec::from_iter(row.split('|').map(quoted))) {
        documented.extend(cells[1].iter().map(|name| (name.clone(), cells[2].clone())));
    }
    // It is there only if a commit happened to lose a race.
    served.entry("ebl_commit_errors_total".into()).or_insert_with(|| vec!["kind".into()]);
    assert_eq!(served, documented);
}

#[tokio::test]
async fn no_series_is_named_after_data() {
    let app = TestApp::start(App::new()).await;
    app.client("zebra").await;
    let user = app.user_with("zebra", "zebra", &["*/*/*"]).await;
    user.put("~/config/zebra", json!({"value": "zebra"})).await.expect(201);
    user.get("/zebra").await.expect(404);
    user.post("~/bus/zebra/get/zebra", json!({})).await.expect(404);
    assert!(scrape(&app).await.keys().all(|s| !s.contains("zebra") && !s.contains(user.id())));
}
