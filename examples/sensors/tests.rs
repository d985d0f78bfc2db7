use std::collections::BTreeMap;

use ebl::testing::{TestApp, json};

use super::app;

#[tokio::test]
async fn each_sensors_readings_become_events_with_their_mean() {
    let app = TestApp::start(app()).await;
    let acme = app.client("acme").await;
    let mut events = acme.get("~/events?pattern=sensor/*/*").events().await;
    for reading in ["attic temp:18°C", "cellar temp:-2.5°C", "attic temp:21°C"] {
        let text = json!({"text": format!("sensor {reading}")});
        assert_eq!(acme.post("~/texts", text).await.expect(200)["delivered"], 1);
    }

    // A cycle may fall between two readings.
    let (mut sums, mut readings) = (BTreeMap::new(), 0.0);
    while readings < 3.0 {
        let event = events.next().await.expect("an event");
        let number = |field| event["data"][field].as_f64().expect("a number");
        *sums.entry(event["resource"].to_string()).or_insert(0.0) +=
            number("celsius") * number("readings");
        readings += number("readings");
    }
    assert_eq!(Vec::from_iter(sums.into_values()), [39.0, -2.5]);
}
