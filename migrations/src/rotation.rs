//! What services do after the server's key has been replaced, before any request is served.

use std::collections::BTreeSet;

use ebl_bus::{Bus, Context, Error, Result};
use ebl_store::{Kind, Lease, Record, Storage, Stored};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{MigrationError, rewrite_each, store_wide};

/// A service's part in `ebl admin rotate-key`. Give it to
/// [`Manifest::annex`](ebl_bus::Manifest::annex).
///
/// Sealed values go on opening without it. It puts them under the new data key, so that the old
/// server key is of no use with a later copy of the store. A [`rewrite`](Self::rewrite) also takes
/// them to another server with their client's backup, where they would not open without it.
///
/// ```
/// # use ebl_bus::{Manifest, Service};
/// # use ebl_store::{Kind, Record, Stored};
/// use ebl_migrations::KeyRotation;
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Account { id: String, sealed_pin: String }
/// # impl Record for Account {
/// #     const KIND: Kind = Kind::new("account");
/// #     fn id(&self) -> String { self.id.clone() }
/// # }
/// # struct Accounts;
///
/// impl Service for Accounts {
///     const CONTEXT: &str = "account";
///
///     fn declare(manifest: &mut Manifest<Self>) {
///         manifest.annex(KeyRotation::rewrite::<Account>(|account, cx| {
///             cx.storage()?.vault().reseal(&account.id, &mut account.sealed_pin)
///         }));
///     }
/// }
/// ```
pub struct KeyRotation {
    pub(crate) run: Box<dyn Fn(Context) -> BoxFuture<'static, Result<()>> + Send + Sync>,
    /// The noun of the records that it works on one by one, and what it does to each.
    pub(crate) of_records: Option<(&'static str, Box<ChangeJson>)>,
}

type ChangeJson = dyn Fn(&mut Value, &Context) -> Result<()> + Send + Sync;

impl KeyRotation {
    /// Has `change` work on every `T`, in the context of its client. It must be safe to repeat.
    /// The records keep their revisions.
    /// A record on which it fails is named in the log and left as it is, so that one damaged
    /// secret does not keep the server from starting.
    pub fn rewrite<T: Record>(change: fn(&mut T, &Context) -> Result<()>) -> Self {
        let change_json = move |json: &mut Value, cx: &Context| {
            let mut record = T::deserialize(&*json).map_err(Error::internal)?;
            match change(&mut record, cx) {
                Ok(()) => *json = serde_json::to_value(record).map_err(Error::internal)?,
                Err(error) => {
                    let (kind, id) = (T::KIND.noun(), record.id());
                    tracing::warn!(kind, id, "a record is not sealed anew: {error:#}");
                }
            }
            Ok(())
        };
        let of_records = Some((T::KIND.noun(), Box::new(change_json) as _));
        Self { of_records, ..Self::run(move |cx| rewrite_each::<T>(cx, change_json)) }
    }

    /// Runs `step` in `system`, as the service. It must be safe to repeat.
    pub fn run<F>(step: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self { run: Box::new(move |cx| step(cx).boxed()), of_records: None }
    }
}

/// How many rotations a context has had its part in.
#[derive(Serialize, Deserialize)]
struct Followed {
    rotations: usize,
}

impl Followed {
    const ID: &str = "count";
}

impl Record for Followed {
    const KIND: Kind = Kind::new("_rotation").server_wide().silent();

    fn id(&self) -> String {
        Self::ID.into()
    }
}

/// Of the contexts that this node runs, those that have yet to follow the last rotation.
pub(crate) async fn due(bus: &Bus) -> Result<BTreeSet<&'static str>> {
    let rotations = bus.shared::<Storage>()?.vault().rotations();
    let declaring = bus.annexes::<KeyRotation>().map(|(context, _)| context);
    let own = declaring.filter(|context| bus.contexts().any(|own| own == *context));
    let mut due = BTreeSet::new();
    for context in BTreeSet::from_iter(own.chain([store_wide::CONTEXT])) {
        let followed = bus.context_of(context).records::<Followed>().find(Followed::ID).await?;
        if followed.map_or(0, |followed| followed.rotations) < rotations {
            due.insert(context);
        }
    }
    Ok(due)
}

/// Nothing is noted as done until the folder has been rewritten without the old ciphertexts,
/// unless there is no room for that. The store's upkeep then does it later.
pub(crate) async fn follow(bus: &Bus, turn: &Lease) -> Result<(), MigrationError> {
    let due = due(bus).await?;
    if due.is_empty() {
        return Ok(());
    }
    let name = "seal secrets under the new key";
    let failed = |context| move |cause| MigrationError::Failed { context, name, cause };
    for (context, KeyRotation { run, .. }) in bus.annexes().filter(|(it, _)| due.contains(it)) {
        run(turn.fence(&bus.context_of(context))?).await.map_err(failed(context))?;
    }
    let storage = bus.shared::<Storage>()?;
    if !storage.leases().is_shared() {
        match storage.compact().await {
            Err(error) if error.code() == "disk_full" => {
                tracing::warn!(
                    "the folder keeps the old ciphertexts until a compaction: {error:#}"
                );
            }
            outcome => outcome.map(drop).map_err(failed(store_wide::CONTEXT))?,
        }
    }
    let followed = Followed { rotations: storage.vault().rotations() };
    for context in due {
        turn.fence(&bus.context_of(context))?.transact(async |tx| tx.put(&followed).await).await?;
    }
    Ok(())
}
