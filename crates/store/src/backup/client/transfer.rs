//! What a service says about its records in a client's backup.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebl_bus::{Bus, Context, Error, Result, model};
use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Origin, senseless};
use crate::{Query, Record, Tx};

/// A report names so many records for each reason.
const MAX_NAMED: usize = 100;
const MAX_NAME_BYTES: usize = 300;

type Step<I> = Box<dyn Fn(I, Arrival) -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// How one kind of record goes through the backup and the restore of a client. Give it to
/// [`Manifest::annex`](ebl_bus::Manifest::annex).
///
/// Without one, a client's records arrive as the file has them, with their index entries, and
/// server-wide records stay behind. Whoever knows a file's passphrase can put anything into it. So
/// a kind needs a [`check`](Self::check) if it is found across clients or names another client.
pub struct Transfer {
    pub(super) noun: &'static str,
    pub(super) rule: Rule,
}

pub(super) enum Rule {
    /// With the reason that a report gives, if it is to give any.
    Leave(Option<&'static str>),
    Check {
        ids_after: IdsAfter,
        check: Step<String>,
    },
    Shared(Shared),
}

type IdsAfter = fn(Option<String>, Context) -> BoxFuture<'static, Result<Vec<String>>>;

type OfClient<T> = Box<dyn Fn(&Context) -> T + Send + Sync>;

pub(super) struct Shared {
    pub(super) read: OfClient<BoxStream<'static, Result<Value>>>,
    pub(super) remove: OfClient<BoxFuture<'static, Result<()>>>,
    pub(super) admit: Step<Arc<[u8]>>,
}

impl Transfer {
    /// No `T` is carried, and the report of a restore says so with this reason.
    pub fn leave<T: Record>(reason: &'static str) -> Self {
        Self { noun: T::KIND.noun, rule: Rule::Leave(Some(reason)) }
    }

    /// No `T` is carried or reported: for bookkeeping that holds on this server alone.
    pub fn skip<T: Record>() -> Self {
        Self { noun: T::KIND.noun, rule: Rule::Leave(None) }
    }

    /// Each `T` must be readable as one, and gets its index entries anew.
    pub fn plain<T: Record>() -> Self {
        Self::check(async |record: T, _| Ok(Some(record)))
    }

    /// [`plain`](Self::plain), and `check` gives what is stored of each, if anything. All of the
    /// client's records are there by then. An error refuses the whole backup.
    pub fn check<T: Record, F: Future<Output = Result<Option<T>>> + Send + 'static>(
        check: impl Fn(T, Arrival) -> F + Copy + Send + Sync + 'static,
    ) -> Self {
        let check = move |id: String, arrival: Arrival| {
            async move {
                let tx = arrival.tx.clone();
                let record = tx.find::<T>(&id).await.map_err(unreadable)?;
                let record = record.filter(|record| record.id() == id).ok_or_else(senseless)?;
                match check(record, Arrival { id: id.clone(), ..arrival }).await? {
                    Some(record) => tx.amend(&record).await,
                    None => tx.remove::<T>(&id).await.map(drop),
                }
            }
            .boxed()
        };
        let ids_after: IdsAfter = |id, cx| {
            async move { crate::Stored::records::<T>(&cx).ids_after(id.as_deref()).await }.boxed()
        };
        Self { noun: T::KIND.noun, rule: Rule::Check { ids_after, check: Box::new(check) } }
    }

    /// For a server-wide kind: `of_client` finds those that go with the context's client. `check`
    /// runs after all other checks, and must give a record whose [home](Record::home) is that client.
    pub fn server_wide<T: Record, F: Future<Output = Result<Option<T>>> + Send + 'static>(
        of_client: fn(&Context) -> Query<T>,
        check: impl Fn(T, Arrival) -> F + Copy + Send + Sync + 'static,
    ) -> Self {
        let admit = move |json: Arc<[u8]>, arrival: Arrival| {
            async move {
                let record: T = serde_json::from_slice(&json).map_err(|_| senseless())?;
                let (tx, id) = (arrival.tx.clone(), record.id());
                let Some(record) = check(record, Arrival { id, ..arrival }).await? else {
                    return Ok(());
                };
                if record.home().is_none_or(|home| home.uid() != tx.context().client().uid()) {
                    return Err(senseless());
                }
                tx.insert(&record).await
            }
            .boxed()
        };
        let shared = Shared {
            read: Box::new(move |cx| of_client(cx).stream().map_ok(|it| json!(it.value)).boxed()),
            remove: Box::new(move |cx| of_client(cx).delete_all().boxed()),
            admit: Box::new(admit),
        };
        Self { noun: T::KIND.noun, rule: Rule::Shared(shared) }
    }

    /// For server-wide records that a client depends on and does not own. `used` finds them for the
    /// file, and `compare` is shown each at a restore, which stores none of them.
    pub fn referenced<T: Record, U, F>(
        used: fn(Context) -> U,
        compare: impl Fn(T, Arrival) -> F + Copy + Send + Sync + 'static,
    ) -> Self
    where
        U: Future<Output = Result<Vec<T>>> + Send + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let admit = move |json: Arc<[u8]>, arrival: Arrival| {
            async move {
                let record: T = serde_json::from_slice(&json).map_err(|_| senseless())?;
                let id = record.id();
                compare(record, Arrival { id, ..arrival }).await
            }
            .boxed()
        };
        let each = |all: Vec<T>| stream::iter(all).map(|record| Ok(json!(record)));
        let shared = Shared {
            read: Box::new(move |cx| used(cx.clone()).map_ok(each).try_flatten_stream().boxed()),
            remove: Box::new(|_| future::ok(()).boxed()),
            admit: Box::new(admit),
        };
        Self { noun: T::KIND.noun, rule: Rule::Shared(shared) }
    }

    /// Why the records of this kind stay behind, if they do.
    pub(super) fn leaves(context: &str, noun: &str, bus: &Bus) -> Option<Option<&'static str>> {
        bus.annexes::<Self>().find_map(|(declarer, it)| match it.rule {
            Rule::Leave(reason) if (declarer, it.noun) == (context, noun) => Some(reason),
            _ => None,
        })
    }

    pub(super) fn all_shared(bus: &Bus) -> Vec<(&'static str, &'static str, &Shared)> {
        Vec::from_iter(bus.annexes::<Self>().filter_map(|(context, it)| match &it.rule {
            Rule::Shared(shared) => Some((context, it.noun, shared)),
            _ => None,
        }))
    }
}

/// A record that does not decode is the file's fault, and any other failure the store's.
fn unreadable(error: Error) -> Error {
    if error.kind() == ebl_bus::ErrorKind::Internal { senseless().caused_by(error) } else { error }
}

/// One record on its way into a client that is being restored, which nobody else can see yet.
#[derive(Clone)]
pub struct Arrival {
    pub(super) tx: Tx,
    pub(super) origin: Origin,
    pub(super) kind: String,
    pub(super) id: String,
    pub(super) report: Arc<Mutex<Report>>,
}

impl Arrival {
    /// The transaction that stores it. It logs no events.
    pub fn tx(&self) -> &Tx {
        &self.tx
    }

    /// The service's context in that client.
    pub fn context(&self) -> &Context {
        self.tx.context()
    }

    /// Whether the file is sealed under this server's key, so that nobody can have changed it.
    pub fn is_trusted(&self) -> bool {
        self.origin.is_trusted
    }

    /// Whether its [digests](crate::Vault::digest) were made with this server's key for those.
    pub fn has_our_digests(&self) -> bool {
        self.origin.has_our_digests
    }

    /// Has reports call the record this, where its id would tell nobody anything.
    #[must_use]
    pub fn known_as(self, name: &str) -> Self {
        Self { id: name[..name.floor_char_boundary(MAX_NAME_BYTES)].into(), ..self }
    }

    /// Reports that the record, or a part of it, is not carried.
    pub fn report(&self, reason: &str) {
        self.report.lock().add(&self.kind, reason, 1, [self.id.clone()]);
    }

    /// The refusal of a backup in which a `noun` has an id that it cannot have here.
    pub fn taken(noun: &str, id: &str) -> Error {
        let detail =
            format!("the backup has the {noun} `{id:.63}`, and that id is not free on this server");
        Error::conflict(detail).with_code("already_exists")
    }

    /// [`report`](Self::report), and the answer of a check that leaves the record out.
    pub fn leave<T>(&self, reason: &str) -> Result<Option<T>> {
        self.report(reason);
        Ok(None)
    }
}

/// Records that a restore did not carry, or not whole.
#[model]
#[non_exhaustive]
pub struct LeftOut {
    /// Their kind, as `context/noun`.
    pub kind: String,
    /// Why, and what to do.
    pub reason: String,
    /// How many they are.
    #[serde(default)]
    pub count: u64,
    /// The ids of the first hundred, or what they are, where that is known.
    #[serde(default)]
    pub ids: Vec<String>,
}

#[derive(Default)]
pub(super) struct Report(BTreeMap<(String, String), LeftOut>);

impl Report {
    pub(super) fn add(
        &mut self,
        kind: &str,
        reason: &str,
        count: u64,
        ids: impl IntoIterator<Item = String>,
    ) {
        let entry = self.0.entry((kind.into(), reason.into()));
        let left = entry.or_insert_with(|| LeftOut::new(kind, reason));
        left.count = left.count.saturating_add(count);
        left.ids.extend(ids.into_iter().take(MAX_NAMED - left.ids.len()));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn take(&mut self) -> Vec<LeftOut> {
        std::mem::take(&mut self.0).into_values().collect()
    }
}
