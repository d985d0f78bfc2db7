use std::time::Duration;

use ebl::testing::{Session, TestApp, Value, json};
use tokio::time::{sleep, timeout};

use super::app;

/// The squares, once an output cycle has reported all 64.
async fn whole_board(operator: &Session) -> Value {
    let reported = async {
        while operator.get("~/squares").await.expect(200)["reported"] != 64 {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(Duration::from_secs(60), reported).await.expect("a cycle with 64 squares");
    operator.get("~/squares").await["items"].clone()
}

#[tokio::test]
async fn all_squares_report_unasked_and_come_back_with_their_visits() {
    let server = TestApp::start(app()).await;
    let (operator, acme) = (server.operator(), server.client("acme").await);
    assert_eq!(whole_board(&operator).await.as_array().map(Vec::len), Some(64));
    for (caller, visits) in [(&operator, 1), (&acme, 1), (&operator, 2)] {
        assert_eq!(
            caller.post("~/squares/a2/visits", json!({})).await.expect(200)["visits"],
            visits
        );
    }
    operator.post("~/squares/z9/visits", json!({})).await.expect(404);

    let _server = server.restart(app()).await;
    assert_eq!(whole_board(&operator).await[1], json!({"square": "a2", "visits": 2}));
    assert_eq!(acme.post("~/squares/a2/visits", json!({})).await["visits"], 2);
}
