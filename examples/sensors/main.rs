//! From texts to events, with a processor for each sensor: `cargo run --example sensors -- serve`.
//!
//! Send `sensor attic temp:18.5°C` to `POST ~/texts`, or over Ivy. Each output cycle logs the mean
//! of a sensor's new readings, which `GET ~/events?pattern=sensor/*/*` lists.

use std::time::Duration;

use ebl::bus::{Address, Resource};
use ebl::prelude::*;
use serde_json::json;

const READING: &str = r"^sensor (\w{1,32}) temp:(-?[0-9]{1,4}(?:\.[0-9]+)?)°C";
const AVERAGED: Address = Address::new("sensor/averaged/temperature");

/// The readings since the last output.
#[derive(Serialize, Deserialize, Default)]
struct Readings {
    count: u32,
    sum: f64,
}

struct Sensor {
    key: Key,
    readings: Option<Readings>,
}

impl Service for Sensor {
    const CONTEXT: &str = "sensor";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .keyed_by(|captures: &Captures| captures[0].clone())
            .subscribe_texts(READING, Self::read);
        manifest.save_state("readings", Saving::OnPassivation, |sensor| &mut sensor.readings);
        manifest.every(Duration::from_secs(2), Self::output);
    }
}

impl Sensor {
    async fn read(&mut self, captures: Captures, _: &Context) -> Result<()> {
        // An Ivy agent does its own matching, and may send anything.
        let celsius = captures[1].parse().ok().filter(|celsius: &f64| celsius.abs() < 1e4);
        let celsius = celsius.ok_or_else(|| Error::invalid("that is no temperature"))?;
        let readings = self.readings.get_or_insert_default();
        readings.count += 1;
        readings.sum += celsius;
        Ok(())
    }

    async fn output(&mut self, _: Timestamp, cx: &Context) -> Result<()> {
        let Some(Readings { count, sum }) = self.readings else { return Ok(()) };
        let event = Event::new(AVERAGED, cx)
            .about(Resource::new(["sensors", self.key.name()]))
            .with_data(json!({"readings": count, "celsius": sum / f64::from(count)}));
        cx.transact(async |tx| tx.log(event.clone())).await?;
        self.readings = None;
        Ok(())
    }
}

fn app() -> App {
    let sensors = Workers::keyed(1_000_000, |key| Sensor { key: key.clone(), readings: None });
    App::new().service(sensors.idle_timeout(Duration::from_secs(600)))
}

fn main() -> std::process::ExitCode {
    app().run()
}

#[cfg(test)]
mod tests;
