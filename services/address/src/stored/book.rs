//! Books, and who may open one.

use ebl_api::address::{Book, BookFields};
use ebl_bus::{CallerKind, Context, Error, Resource, Result, Revision, Versioned};
use ebl_store::{Arrival, Index, Kind, Record, Records, Stored, Tx, is_id, new_id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::likeness::sort_key;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BookRecord {
    pub(crate) id: String,
    pub(crate) fields: BookFields,
    pub(crate) owner: Option<String>,
    pub(crate) alias: Option<String>,
    pub(crate) created_at: Timestamp,
}

impl Record for BookRecord {
    const KIND: Kind = Kind::new("book");

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        let owner = self.owner.as_deref().unwrap_or(Self::SHARED);
        index.add("owner", [owner, &sort_key(&self.fields.name)]);
        if let Some(alias) = &self.alias {
            index.unique("alias", [owner, alias]);
        }
    }

    fn resource(&self) -> Resource {
        resource(self.owner.as_deref(), &self.id, None)
    }

    fn owner(&self) -> Option<String> {
        self.owner.clone()
    }

    /// The audit trail shows that a personal book changed, and never what it holds.
    fn audited(&self) -> Value {
        if self.owner.is_some() { Value::Null } else { json!(self.fields) }
    }
}

/// A personal book lies outside `books/`, so that no grant on those covers its events.
pub(super) fn resource(owner: Option<&str>, book: &str, contact: Option<&str>) -> Resource {
    let owner = owner.into_iter().flat_map(|owner| ["users", owner]);
    Resource::new(
        owner.chain(["books", book]).chain(contact.into_iter().flat_map(|id| ["contacts", id])),
    )
}

impl BookRecord {
    /// The owner under which the client's own books are indexed.
    pub(crate) const SHARED: &str = "";

    pub(crate) fn new(fields: BookFields, owner: Option<String>, alias: Option<String>) -> Self {
        Self { id: new_id("bok"), fields, owner, alias, created_at: Timestamp::now() }
    }

    pub(crate) fn view(self) -> Book {
        Book::new(self.id, self.fields, self.owner, self.created_at)
    }

    /// The id of the caller's book that has `name` as its alias, or else `name` itself.
    pub(crate) async fn id_behind(name: String, cx: &Context) -> Result<String> {
        let aliased = cx.records::<Self>().find_by("alias", [cx.caller().id(), &name]).await?;
        Ok(aliased.map_or(name, |book| book.value.id))
    }

    /// The book, if the caller may do the present operation on it, or on that one of its contacts.
    pub(crate) async fn open(
        cx: &Context,
        id: &str,
        contact: Option<&str>,
    ) -> Result<Versioned<Self>> {
        Self::open_among(&cx.records(), cx, id, contact).await
    }

    /// [`open`](Self::open), and the transaction commits only while the book exists.
    pub(crate) async fn open_in(tx: &Tx, id: &str, contact: Option<&str>) -> Result<Self> {
        Ok(Self::open_among(&tx.records(), tx.context(), id, contact).await?.value)
    }

    async fn open_among(
        books: &Records<Self>,
        cx: &Context,
        id: &str,
        contact: Option<&str>,
    ) -> Result<Versioned<Self>> {
        let is_granted = cx.allowed_resources().covers(&resource(None, id, contact));
        match books.find(id).await? {
            Some(book) if book.is_owned_by_caller(cx) || cx.has_service_authority() => Ok(book),
            Some(book) if is_granted && book.owner.is_none() => Ok(book),
            _ if is_granted => Err(Error::not_found("there is no such book")),
            _ => Err(Error::forbidden(
                "this needs a grant on the book, unless it is a personal one of yours",
            )),
        }
    }

    pub(crate) fn is_owned_by_caller(&self, cx: &Context) -> bool {
        let caller = cx.caller();
        let is_in_person = caller.kind() == CallerKind::User && caller.acted_by().is_none();
        is_in_person && self.owner.as_deref() == Some(caller.id())
    }

    /// What the audit trail calls it. A personal book's name is its owner's business.
    pub(crate) fn shown_name(&self) -> Option<String> {
        self.owner.is_none().then(|| self.fields.name.to_string())
    }

    /// The check of a client's backup. It comes after that of contacts, whose files have new revisions.
    pub(crate) async fn arrive(self, arrival: Arrival) -> Result<Option<Self>> {
        // It names a file in the client's archive.
        if !is_id("bok", &self.id) {
            return Err(Arrival::taken("book", &self.id));
        }
        arrival.tx().touch(&Self::clock(&self.id));
        Ok(Some(self))
    }

    /// The guard that every change to a contact of this book touches.
    pub(crate) fn clock(id: &str) -> String {
        format!("changes/{id}")
    }

    /// The revision of the last change to any of its contacts.
    pub(crate) async fn last_change(&self, cx: &Context) -> Result<Revision> {
        let clock = Self::clock(&self.id);
        let guard = cx.transact(async |tx| tx.guard(&clock).await).await?;
        Ok(guard.revision().unwrap_or_default())
    }
}
