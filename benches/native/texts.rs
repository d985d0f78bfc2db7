//! Texts that each match one of 1,000 regexes.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ebl_bus::Bus;
use futures_util::TryStreamExt;

use crate::SPELL;

const SUBSCRIPTIONS: i64 = 1000;

fn regex(number: i64) -> String {
    format!("^sensor{number} temp:(.*) C")
}

/// Has `round` send all the texts again and again, and times that after a first spell.
async fn text_rate(mut round: impl AsyncFnMut(&[String]) -> Result<()>) -> Result<f64> {
    let texts = Vec::from_iter((0..SUBSCRIPTIONS).map(|n| format!("sensor{n} temp:{} C", n % 40)));
    let mut spell = async || {
        let (started, mut count) = (Instant::now(), 0);
        while started.elapsed() < SPELL {
            round(&texts).await?;
            count += texts.len();
        }
        Ok(count as f64 / started.elapsed().as_secs_f64())
    };
    spell().await?;
    spell().await
}

/// Each text's captures are taken from the listener's stream.
pub(crate) async fn ebl() -> Result<f64> {
    let bus = Bus::builder().start()?;
    let (listener, mut heard) = bus.context_of("hearer").listener();
    let mut bindings = Vec::new();
    for number in 0..SUBSCRIPTIONS {
        bindings.push(listener.subscribe(number, &regex(number)).await?);
    }
    let cx = bus.context();
    text_rate(async |texts| {
        texts.iter().try_for_each(|text| cx.publish_text(text).map(drop))?;
        for number in 0..SUBSCRIPTIONS {
            let heard = heard.try_next().await?.context("the listener has ended")?;
            ensure!(heard.tag == number && heard.captures.len() == 1, "another text was heard");
        }
        Ok(())
    })
    .await
}

/// It finds the match, and captures and delivers nothing.
pub(crate) async fn regex_set() -> Result<f64> {
    let set = regex::RegexSetBuilder::new((0..SUBSCRIPTIONS).map(regex))
        .dfa_size_limit(16 << 20)
        .build()?;
    text_rate(async |texts| {
        ensure!(texts.iter().all(|text| set.matches(text).matched_any()), "a text had no match");
        Ok(())
    })
    .await
}
