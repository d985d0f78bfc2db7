//! Keyed processors, shown on the squares of a checkerboard.

mod cycles;
mod messages;
mod ownership;
mod saving;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ebl_bus::{
    Builder, Bus, Client, Context, Error, Handle, Key, Manifest, Operation, Result, Saving,
    Service, Spec, States, Workers,
};
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::probe::*;

/// Keeps states in memory, by key.
#[derive(Clone, Default)]
pub(crate) struct Shelf {
    states: Arc<Mutex<HashMap<Key, String>>>,
    writes: Journal,
    is_broken: Arc<AtomicBool>,
    /// Holds up each save.
    gate: Option<Gate>,
}

impl States for Shelf {
    fn load<'a>(
        &'a self,
        _: &'a Context,
        _: &'static str,
        key: &'a Key,
    ) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async {
            tokio::task::yield_now().await;
            Ok(self.states.lock().get(key).cloned())
        })
    }

    fn save<'a>(
        &'a self,
        _: &'a Context,
        _: &'static str,
        key: &'a Key,
        epoch: u64,
        state: Option<String>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match &self.gate {
                Some(gate) => gate.pass().await,
                None => tokio::task::yield_now().await,
            }
            if self.is_broken.load(Ordering::SeqCst) {
                return Err(Error::unavailable("the shelf is broken"));
            }
            let state = state.unwrap();
            self.writes.note(format!("{key}={state} in {epoch}"));
            self.states.lock().insert(key.clone(), state);
            Ok(())
        })
    }
}

/// Counts a visit, does what `then` says, and replies with the count.
#[derive(Default, Serialize, Deserialize, ToSchema)]
struct Visit {
    square: String,
    #[serde(skip)]
    then: Then,
}

#[derive(Default)]
enum Then {
    #[default]
    Nothing,
    Wait(Gate),
    Visit(&'static str),
    Panic,
    Finish,
}

impl Operation for Visit {
    type Reply = u32;
    const SPEC: Spec = Spec::new("board/visit/square");
}

fn visit(square: &str) -> Visit {
    visit_and(square, Then::Nothing)
}

fn visit_and(square: &str, then: Then) -> Visit {
    Visit { square: square.into(), then }
}

const PLAIN: u8 = 0;
const SAVED_AT_THE_END: u8 = 1;
const SAVED_EACH_TIME: u8 = 2;
/// Saved at the end, with a key source and an output cycle.
const LISTED: u8 = 3;

struct Square<const KIND: u8> {
    key: Key,
    visits: u32,
    is_finished: bool,
    lives: Journal,
}

/// Holds up the key source after half of its keys.
struct Halfway(Gate);

impl<const KIND: u8> Service for Square<KIND> {
    const CONTEXT: &str = "board";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.keyed_by(|visit: &Visit| visit.square.clone()).handle();
        if KIND != PLAIN {
            let is_eager = KIND == SAVED_EACH_TIME;
            let saving = if is_eager { Saving::AfterEachMessage } else { Saving::OnPassivation };
            manifest.save_state("square", saving, |square| &mut square.visits);
        }
        if KIND == LISTED {
            manifest.every(10 * SECOND, Self::report).key_source(|cx| {
                stream::iter(0..64).then(move |number| Self::listed(number, cx.clone()))
            });
        }
    }

    async fn init(&mut self, _: &Context) -> Result<()> {
        if self.key.name() == "off the board" {
            return Err(Error::not_found("there is no such square"));
        }
        self.lives.note(format!("init {}", self.key));
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    async fn terminate(&mut self, _: &Context) {
        self.lives.note(format!("terminate {}", self.key));
    }
}

impl<const KIND: u8> Square<KIND> {
    async fn listed(number: u32, cx: Context) -> Result<Key> {
        if let (32, Ok(Halfway(gate))) = (number, cx.bus().shared()) {
            gate.pass().await;
        }
        Ok(Key::new(&Client::system(), number))
    }

    /// Emits to a later stage, which writes the journal.
    async fn report(&mut self, _: Timestamp, cx: &Context) -> Result<()> {
        cx.call(note(self.key.name())).await.map(drop)
    }
}

impl<const KIND: u8> Handle<Visit> for Square<KIND> {
    async fn handle(&mut self, message: Visit, cx: &Context) -> Result<u32> {
        self.visits += 1;
        match message.then {
            Then::Nothing => {}
            Then::Wait(gate) => gate.pass().await,
            Then::Visit(other) => return cx.call(visit(other)).await,
            Then::Panic => panic!("a trapdoor"),
            Then::Finish => self.is_finished = true,
        }
        Ok(self.visits)
    }
}

#[derive(Default)]
struct Board {
    lab: Lab,
    shelf: Shelf,
    /// Each activation and passivation.
    lives: Journal,
}

impl Board {
    fn squares<const KIND: u8>(&self) -> Workers {
        let lives = self.lives.clone();
        Workers::keyed(64, move |key| Square::<KIND> {
            key: key.clone(),
            visits: 0,
            is_finished: false,
            lives: lives.clone(),
        })
    }

    fn builder(&self, squares: Workers) -> Builder {
        let builder = Bus::builder().share(self.lab.journal.clone()).states(self.shelf.clone());
        builder.service(squares).service(self.lab.single())
    }

    fn start(&self, squares: Workers) -> Context {
        self.builder(squares).start().unwrap().context()
    }

    /// The squares that have taken part in output cycles since the last look.
    fn reported(&self) -> Vec<u32> {
        let mut squares =
            Vec::from_iter(self.lab.journal.take().iter().map(|n| n.parse().unwrap()));
        squares.sort_unstable();
        squares
    }
}
