//! A processor for each of 64 squares: `cargo run --example checkerboard -- serve`.
//!
//! A key source activates the squares of `system` at the start, so each takes part in the output
//! cycle before any message arrives. `POST ~/squares/e4/visits` counts a visit and saves it,
//! and with `publish` also writes the count to the setting `board.e4`.
//! `GET ~/squares` shows the squares that live on the node that answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ebl::api::config::SetSetting;
use ebl::bus::Client;
use ebl::prelude::*;
use futures_util::{Stream, stream};

const STATE: &str = "visits";

fn squares() -> impl Iterator<Item = String> {
    ('a'..='h').flat_map(|file| (1..=8).map(move |rank| format!("{file}{rank}")))
}

/// A bit for each square that this node's key source has listed, be it the node's own or not.
type Walked = Arc<AtomicU64>;

fn walk(cx: Context) -> impl Stream<Item = Result<Key>> {
    stream::iter(squares().enumerate().map(move |(bit, square)| {
        cx.bus().shared::<Walked>()?.fetch_or(1 << bit, Relaxed);
        Ok(Key::new(&Client::system(), square))
    }))
}

/// Count a visit to a square, and tell how many it has had.
#[operation("board/visit/square" -> Visits, post = "~/squares/{square}/visits")]
struct VisitSquare {
    /// From `a1` to `h8`.
    #[schema(examples("e4"))]
    square: String,
    /// How long to stay, while other visitors of this square wait.
    #[serde(default)]
    stay_ms: u16,
    /// Also write the count to the setting `board.{square}`.
    #[serde(default)]
    publish: bool,
}

/// How often a square has been visited.
#[derive(Serialize, ToSchema)]
struct Visits {
    square: String,
    visits: u64,
}

struct Square {
    key: Key,
    visits: u64,
}

impl Service for Square {
    const CONTEXT: &str = "board";
    const ABOUT: &str = "A checkerboard.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.keyed_by(|visit: &VisitSquare| visit.square.clone()).handle();
        manifest.save_state(STATE, Saving::AfterEachMessage, |square| &mut square.visits);
        manifest.key_source(walk);
        manifest.every(Duration::from_secs(1), Self::report);
    }

    async fn init(&mut self, _: &Context) -> Result<()> {
        let is_on_board = squares().any(|square| square == self.key.name());
        is_on_board.then_some(()).ok_or_else(|| Error::not_found("squares go from a1 to h8"))
    }
}

impl Handle<VisitSquare> for Square {
    async fn handle(&mut self, visit: VisitSquare, cx: &Context) -> Result<Visits> {
        tokio::time::sleep(Duration::from_millis(visit.stay_ms.into())).await;
        if visit.publish {
            // Nobody else writes this setting: a node that has lost the square cannot commit.
            let key = format!("board.{}", visit.square).parse()?;
            cx.as_service().call(SetSetting::new(key, (self.visits + 1).into())).await?;
        }
        self.visits += 1;
        Ok(Visits { square: visit.square, visits: self.visits })
    }
}

impl Square {
    async fn report(&mut self, cycle: Timestamp, cx: &Context) -> Result<()> {
        cx.call(ReportSquare { cycle }).await
    }
}

/// Be counted in an output cycle.
#[operation("board/report/square" -> (), internal)]
struct ReportSquare {
    cycle: Timestamp,
}

/// List the squares that have a processor on the node that answers.
#[operation("board/list/square" -> LiveSquares, get = "~/squares")]
struct ListSquares {}

/// One node's part of the board.
#[derive(Serialize, ToSchema)]
struct LiveSquares {
    /// Each with its visits as they are saved.
    items: Vec<Visits>,
    /// How many squares, of any client, took part in the last whole output cycle.
    reported: usize,
    /// How many squares its key source has listed.
    walked: u32,
}

/// The stage after the squares.
#[derive(Default)]
struct Census {
    cycle: Timestamp,
    reporting: usize,
    reported: usize,
}

impl Service for Census {
    const CONTEXT: &str = Square::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ReportSquare>().handle::<ListSquares>();
    }
}

impl Handle<ReportSquare> for Census {
    async fn handle(&mut self, report: ReportSquare, _: &Context) -> Result<()> {
        if report.cycle > self.cycle {
            *self = Self { cycle: report.cycle, reporting: 0, reported: self.reporting };
        }
        self.reporting += usize::from(report.cycle == self.cycle);
        Ok(())
    }
}

impl Handle<ListSquares> for Census {
    async fn handle(&mut self, _: ListSquares, cx: &Context) -> Result<LiveSquares> {
        let mut keys = cx.bus().live_keys(Square::CONTEXT);
        keys.retain(|key| key.client().uid() == cx.client().uid());
        keys.sort_by(|a, b| a.name().cmp(b.name()));
        let mut items = Vec::new();
        for key in keys {
            let visits = cx.saved_state(STATE, &key).await?.unwrap_or(0);
            items.push(Visits { square: key.to_string(), visits });
        }
        let walked = cx.bus().shared::<Walked>()?.load(Relaxed).count_ones();
        Ok(LiveSquares { items, reported: self.reported, walked })
    }
}

fn app() -> App {
    let squares = Workers::keyed(10_000, |key| Square { key: key.clone(), visits: 0 });
    let app = App::new().with_bus(|bus| bus.share(Walked::default()));
    app.service(Workers::single(Census::default)).service(squares)
}

fn main() -> std::process::ExitCode {
    app().run()
}

#[cfg(test)]
mod tests;
