//! Guests: services outside the program, whose operations come and go while the bus runs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::WireReply;
use crate::envelope::{Addressee, Destination};
use crate::{
    Access, Address, Bus, Catalogue, Context, Entry, Error, Method, Result, Route, Spec, StartError,
};

/// The catalogue's names are `'static`, so a guest's are never freed. This bounds those of a context.
const MAX_NAME_BYTES: usize = 256 << 10;

/// Takes an input to a guest, in the sender's context, and brings back the reply.
pub type Forwarder =
    Box<dyn Fn(Context, Value) -> BoxFuture<'static, Result<WireReply>> + Send + Sync>;

/// What a type and its [`Spec`] say of one of the program's own operations.
#[expect(missing_docs, reason = "the names are those of `Spec`")]
pub struct GuestOperation {
    pub address: Address,
    pub access: Access,
    pub route: Option<(Method, String)>,
    pub resource: Option<String>,
    pub timeout: Duration,
    /// A JSON Schema without references. Its `description` documents the operation.
    pub input: Value,
    /// The same for the reply, unless that is empty.
    pub reply: Option<Value>,
    pub forwarder: Forwarder,
}

#[derive(Default)]
pub(crate) struct Guests {
    present: BTreeMap<String, Guest>,
    /// The contexts that are given to guests, present or not.
    expected: HashSet<String>,
    names: HashMap<String, Names>,
    pub(crate) destinations: HashMap<&'static str, Arc<Destination>>,
    /// The program's own with the guests' operations, once there has been a guest.
    pub(crate) catalogue: Option<Arc<Catalogue>>,
}

#[derive(Clone)]
struct Guest {
    context: &'static str,
    about: &'static str,
    destinations: Vec<Arc<Destination>>,
}

#[derive(Default)]
struct Names {
    known: HashSet<&'static str>,
    bytes: usize,
}

impl Names {
    fn keep(&mut self, name: &str) -> Result<&'static str> {
        if let Some(known) = self.known.get(name) {
            return Ok(known);
        }
        if self.bytes + name.len() > MAX_NAME_BYTES {
            let detail = "this service has used too many different names; restart the nodes";
            return Err(Error::too_large(detail));
        }
        let kept = &*String::from(name).leak();
        self.bytes += kept.len();
        self.known.insert(kept);
        Ok(kept)
    }
}

impl GuestOperation {
    fn into_destination(self, names: &mut Names) -> Result<Arc<Destination>> {
        let mut spec = Spec::new(names.keep(self.address.as_str())?).timeout(self.timeout);
        spec.access = self.access;
        spec.resource = self.resource.map(|template| names.keep(&template)).transpose()?;
        if let Some((method, path)) = self.route {
            spec.route = Some(Route { method, path: names.keep(&path)? });
        }
        let entry = Entry::of_guest(spec, &self.input, self.reply).map_err(mistake)?;
        let addressee = Addressee::Guest(self.forwarder);
        Ok(Arc::new(Destination { entry: Arc::new(entry), addressee }))
    }
}

fn mistake(error: StartError) -> Error {
    Error::invalid(error.to_string())
}

impl Guests {
    /// Changes nothing if it fails.
    fn seat(&mut self, present: BTreeMap<String, Guest>, own: &Catalogue) -> Result<()> {
        let (mut catalogue, mut destinations) = (own.clone(), HashMap::new());
        for guest in present.values() {
            catalogue.describe(guest.context, guest.about);
            for destination in &guest.destinations {
                let entry = &destination.entry;
                catalogue.require_free(entry.spec.address, entry.service()).map_err(mistake)?;
                catalogue.add(entry.clone()).map_err(mistake)?;
                destinations.insert(destination.entry.spec.address, destination.clone());
            }
        }
        (self.present, self.destinations) = (present, destinations);
        self.catalogue = Some(Arc::new(catalogue));
        Ok(())
    }
}

/// The error of a call to a guest that is not there.
pub fn away(context: &str) -> Error {
    Error::unavailable(format!("the service `{context}` is away; try again shortly"))
        .with_code("service_away")
}

impl Bus {
    /// Names all contexts that are given to guests.
    #[doc(hidden)]
    pub fn expect_guests(&self, contexts: HashSet<String>) {
        self.guests().write().expected = contexts;
    }

    /// Fails if the context is that of a guest who is away, so that nobody knows its operations.
    #[doc(hidden)]
    pub fn require_not_away(&self, context: &str) -> Result<()> {
        let guests = self.guests().read();
        let is_away = guests.expected.contains(context) && !guests.present.contains_key(context);
        if is_away { Err(away(context)) } else { Ok(()) }
    }

    /// Puts a guest's operations in the place of any that it had. With none, it has gone.
    #[doc(hidden)]
    pub fn set_guest(
        &self,
        context: &str,
        about: &str,
        operations: Vec<GuestOperation>,
    ) -> Result<()> {
        let mut guests = self.guests().write();
        let mut present = guests.present.clone();
        present.remove(context);
        if !operations.is_empty() {
            let names = guests.names.entry(context.into()).or_default();
            let (context, about) = (names.keep(context)?, names.keep(about)?);
            let destinations = operations.into_iter().map(|each| each.into_destination(names));
            let destinations = destinations.collect::<Result<_>>()?;
            present.insert(context.into(), Guest { context, about, destinations });
        }
        guests.seat(present, self.catalogue())
    }
}
