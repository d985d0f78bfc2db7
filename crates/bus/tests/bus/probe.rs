//! A service that does what each message tells it to, and a journal of what happened.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use ebl_bus::{Bus, Context, Error, Handle, Manifest, Operation, Result, Service, Spec, Workers};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use utoipa::ToSchema;

pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// Moves the paused clock on, running all that falls due on the way.
pub(crate) async fn pass(time: Duration) {
    tokio::time::sleep(time).await;
}

/// Returns when every other task waits: the paused clock does not move before that.
pub(crate) async fn settle() {
    pass(Duration::from_millis(1)).await;
}

pub(crate) fn code<T>(outcome: Result<T>) -> String {
    outcome.map_or_else(|error| error.code().into(), |_| "ok".into())
}

#[derive(Clone, Default)]
pub(crate) struct Journal(Arc<Mutex<Vec<String>>>);

impl Journal {
    /// The journal that the bus shares.
    pub(crate) fn of(cx: &Context) -> &Self {
        cx.bus().shared().unwrap()
    }

    pub(crate) fn note(&self, entry: impl Into<String>) {
        self.0.lock().push(entry.into());
    }

    /// What was noted since the last look.
    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    pub(crate) fn take_sorted(&self) -> Vec<String> {
        let mut entries = self.take();
        entries.sort();
        entries
    }
}

/// Holds up whoever comes, until it is opened.
#[derive(Clone)]
pub(crate) struct Gate(Arc<Semaphore>);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    pub(crate) async fn pass(&self) {
        let _ = self.0.acquire().await;
    }

    pub(crate) fn open(&self) {
        self.0.close();
    }
}

type Script = Box<dyn FnOnce(Context) -> BoxFuture<'static, Result<()>> + Send>;

/// Runs a script on a worker of the probe numbered `N`, and replies with that worker's number.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct Run<const N: usize = 0> {
    #[serde(skip)]
    script: Option<Script>,
    is_last: bool,
}

impl<const N: usize> Operation for Run<N> {
    type Reply = usize;
    const SPEC: Spec = Spec::new(["probe/run/first", "probe/run/second"][N]);
}

impl<const N: usize> Run<N> {
    pub(crate) fn script<F>(script: impl FnOnce(Context) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self { script: Some(Box::new(|cx| script(cx).boxed())), is_last: false }
    }
}

pub(crate) fn run<F>(script: impl FnOnce(Context) -> F + Send + 'static) -> Run
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    Run::script(script)
}

pub(crate) fn nothing() -> Run {
    Run::default()
}

/// After this one, the worker opts out.
pub(crate) fn last() -> Run {
    Run { is_last: true, script: None }
}

pub(crate) fn note(entry: impl Into<String>) -> Run {
    let entry = entry.into();
    run(async |cx| {
        Journal::of(&cx).note(entry);
        Ok(())
    })
}

pub(crate) fn wait_at(gate: &Gate) -> Run {
    let gate = gate.clone();
    run(async move |_| {
        gate.pass().await;
        Ok(())
    })
}

pub(crate) struct Probe<const N: usize = 0> {
    number: usize,
    is_finished: bool,
    lab: Lab,
}

impl<const N: usize> Service for Probe<N> {
    const CONTEXT: &str = "probe";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<Run<N>>();
    }

    async fn init(&mut self, _: &Context) -> Result<()> {
        self.lab.lives.note(format!("init {}", self.number));
        let fails = self.lab.init_fails.load(Ordering::SeqCst);
        if fails { Err(Error::internal("no database")) } else { Ok(()) }
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    async fn terminate(&mut self, cx: &Context) {
        let farewell = self.lab.farewell.lock().take();
        if let Some(farewell) = farewell {
            self.lab.journal.note(code(cx.call(farewell).await));
        }
        self.lab.lives.note(format!("terminate {}", self.number));
    }
}

impl<const N: usize> Handle<Run<N>> for Probe<N> {
    async fn handle(&mut self, run: Run<N>, cx: &Context) -> Result<usize> {
        self.is_finished = run.is_last;
        if let Some(script) = run.script {
            script(cx.clone()).await?;
        }
        Ok(self.number)
    }
}

/// Makes probes, numbered from 0, and watches them.
#[derive(Clone, Default)]
pub(crate) struct Lab {
    pub(crate) journal: Journal,
    /// Each `init` and `terminate`.
    pub(crate) lives: Journal,
    pub(crate) init_fails: Arc<AtomicBool>,
    /// What the next worker to terminate calls.
    pub(crate) farewell: Arc<Mutex<Option<Run>>>,
    made: Arc<AtomicUsize>,
}

impl Lab {
    pub(crate) fn probes<const N: usize>(&self) -> impl Fn() -> Probe<N> + use<N> {
        let lab = self.clone();
        move || Probe {
            number: lab.made.fetch_add(1, Ordering::SeqCst),
            is_finished: false,
            lab: lab.clone(),
        }
    }

    pub(crate) fn single(&self) -> Workers {
        Workers::single(self.probes::<0>())
    }

    pub(crate) fn pool(&self, max: usize) -> Workers {
        Workers::pool(max, self.probes::<0>())
    }

    pub(crate) fn start(&self, services: impl IntoIterator<Item = Workers>) -> Context {
        let builder = Bus::builder().share(self.journal.clone());
        services.into_iter().fold(builder, |b, each| b.service(each)).start().unwrap().context()
    }
}

/// Makes a call from another task, and returns once it has got as far as it can.
pub(crate) async fn begin<O: Operation<Reply: ebl_bus::Receivable>>(
    cx: &Context,
    call: O,
) -> JoinHandle<Result<O::Reply>> {
    let cx = cx.clone();
    let call = tokio::spawn(async move { cx.call(call).await });
    settle().await;
    call
}

/// The first service's workers, how many of them are busy, and its queue.
pub(crate) fn load(cx: &Context) -> (usize, usize, usize) {
    let load = &cx.bus().loads()[0];
    (load.workers, load.busy, load.queued)
}
