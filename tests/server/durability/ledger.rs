//! Writers to every service, and a ledger of what the server has acknowledged to them.

use std::collections::BTreeSet;

use ebl::testing::{Pending, Reply, Session, Value, json};
use futures_util::future::join_all;
use tokio::sync::watch;

use crate::binary::Process;
use crate::support::create;

#[derive(Clone, Copy, Debug)]
enum Writer {
    Clients,
    Apps,
    Users,
    Roles,
    Keys,
    Settings,
    Contacts,
    LargeContacts,
    Deletions,
    Webhooks,
    Invitations,
}

const WRITERS: [Writer; 11] = {
    use Writer::*;
    [
        Clients,
        Apps,
        Users,
        Roles,
        Keys,
        Settings,
        Contacts,
        LargeContacts,
        Deletions,
        Webhooks,
        Invitations,
    ]
};

/// What must hold for good, once a write is acknowledged.
#[derive(Debug)]
enum Promise {
    /// The record at this path has this ETag.
    Kept(String, Option<String>),
    Gone(String),
    /// This token signs in.
    Works(String),
    /// A user was invited: their record is at this path, and their mail is sent or waits.
    Invited(String),
}

/// A write that was acknowledged: what it promised, and the id of its request.
type Entry = (Promise, String);

pub(super) struct Ledger {
    /// An operator's API key, which spares each round a password's hashing.
    token: String,
    book: String,
    entries: Vec<Entry>,
    /// How many of the entries have been verified, and the last event that was read for them.
    verified: (usize, String),
    round: usize,
}

impl Ledger {
    pub(super) async fn open(server: &Process) -> Self {
        let acme = server.operator().await.within("acme");
        create(&acme, "/v1/clients", json!({"id": "acme", "name": "Acme"})).await;
        let loopback = json!({"value": ["127.0.0.1/32"]});
        acme.put("/v1/config/ebl.webhook.allowed_networks", loopback).await.expect(201);
        let key = acme.post("/v1/me/keys", json!({"name": "ledger"})).await.expect(201);
        Self {
            token: key.text("token"),
            book: create(&acme, "~/books", json!({"name": "Customers"})).await,
            entries: Vec::new(),
            verified: (0, "0".into()),
            round: 0,
        }
    }

    /// A ledger for further writes, which this one will not expect to find.
    pub(super) fn fork(&self) -> Self {
        let (token, book) = (self.token.clone(), self.book.clone());
        Self {
            token,
            book,
            entries: Vec::new(),
            verified: self.verified.clone(),
            round: self.round,
        }
    }

    pub(super) fn operator(&self, server: &Process) -> Session {
        server.anonymous.within("acme").with_token(&self.token)
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Keeps all writers busy until the server is gone, or refuses them for lack of space.
    /// `progress` counts the writes of the one that has had the fewest acknowledged.
    pub(super) async fn write(&mut self, acme: &Session, progress: watch::Sender<usize>) {
        self.round += 1;
        let (ledger, counts) = (&*self, parking_lot::Mutex::new([0; WRITERS.len()]));
        let keep_writing = async |place: usize| {
            let mut entries = Vec::new();
            let name = |count| format!("n{}-{place}-{count}", ledger.round);
            while let Some(entry) = ledger.one(WRITERS[place], &name(entries.len()), acme).await {
                entries.push(entry);
                let mut counts = counts.lock();
                counts[place] += 1;
                progress.send_replace(counts.into_iter().min().unwrap());
            }
            entries
        };
        let entries = join_all((0..WRITERS.len()).map(keep_writing)).await;
        self.entries.extend(entries.into_iter().flatten());
    }

    /// Has each writer write `count` times.
    pub(super) async fn write_each(&mut self, acme: &Session, count: usize) {
        self.round += 1;
        for (number, writer) in WRITERS.repeat(count).into_iter().enumerate() {
            let entry = self.one(writer, &format!("n{}-{number}", self.round), acme).await;
            self.entries.push(entry.unwrap());
        }
    }

    async fn one(&self, writer: Writer, name: &str, acme: &Session) -> Option<Entry> {
        let contacts = format!("~/books/{}/contacts", self.book);
        let email = format!("{name}@example.com");
        let (method, path, body) = match writer {
            Writer::Clients => ("POST", "/v1/clients".into(), json!({"id": name, "name": name})),
            Writer::Apps => ("POST", "~/apps".into(), json!({"name": name})),
            Writer::Users => ("POST", "~/users".into(), json!({"username": name, "email": email})),
            Writer::Roles => ("PUT", format!("~/roles/{name}"), json!({"permissions": ["x/*/*"]})),
            Writer::Keys => ("POST", "~/users".into(), json!({"username": name})),
            Writer::Settings => ("PUT", format!("~/config/shop.{name}"), json!({"value": name})),
            Writer::Contacts | Writer::Deletions => {
                ("POST", contacts, json!({"full_name": name, "emails": [{"value": email}]}))
            }
            Writer::LargeContacts => {
                // Random, so that it is large on the disk too.
                let mut random = fastrand::Rng::with_seed(self.round as u64);
                let note = String::from_iter((0..40_000).map(|_| random.alphanumeric()));
                ("POST", contacts, json!({"full_name": name, "note": note}))
            }
            Writer::Webhooks => {
                ("POST", "~/webhooks".into(), json!({"url": acme.url(), "pattern": "never/*/*"}))
            }
            Writer::Invitations => ("POST", "~/invitations".into(), json!({"email": email})),
        };
        let mut reply = acknowledged(acme.request(method, &path).json(&body)).await?;
        let record = if method == "PUT" { path } else { format!("{path}/{}", reply.text("id")) };
        let promise = match writer {
            Writer::Keys => {
                let key = acme.post(&format!("{record}/keys"), json!({"name": name}));
                reply = acknowledged(key).await?;
                Promise::Works(reply.text("token"))
            }
            Writer::Deletions => {
                reply = acknowledged(acme.delete(&record)).await?;
                Promise::Gone(record)
            }
            Writer::Invitations => Promise::Invited(format!("~/users/{}", reply.text("id"))),
            _ => Promise::Kept(record, reply.header("etag").map(Into::into)),
        };
        Some((promise, reply.header("x-request-id").unwrap().into()))
    }

    /// Verifies all that was ever acknowledged.
    pub(super) async fn verify_all(&mut self, acme: &Session) -> Result<(), String> {
        self.verified = (0, "0".into());
        self.verify_new(acme).await
    }

    /// Verifies what was acknowledged since the last time: its record, and its event.
    pub(super) async fn verify_new(&mut self, acme: &Session) -> Result<(), String> {
        let (done, last_event) = &self.verified;
        let events = acme.list(&format!("/v1/events?limit=1000&last_event_id={last_event}")).await;
        let logged = BTreeSet::from_iter(events.iter().map(|event| event["request_id"].as_str()));
        for (promise, request) in &self.entries[*done..] {
            if !promise.holds(acme).await {
                return Err(format!("an acknowledged write is lost: {promise:?}"));
            }
            if !logged.contains(&Some(request)) {
                return Err(format!("an acknowledged write has no event: {promise:?}"));
            }
        }
        let last = events.last().and_then(|event| event["id"].as_str()).unwrap_or(last_event);
        self.verified = (self.entries.len(), last.into());
        self.verify_mail(acme).await
    }

    /// The queue is read first, as mail moves from there to the log.
    async fn verify_mail(&self, acme: &Session) -> Result<(), String> {
        let waiting = acme.list("~/mail?limit=1000").await;
        let sent = acme.list("~/events?limit=1000&pattern=mail/sent/message").await;
        let ids = waiting.iter().map(|it| &it["id"]).chain(sent.iter().map(|it| &it["record_id"]));
        let found = BTreeSet::from_iter(ids.map(Value::as_str)).len();
        let due = self.entries.iter().filter(|(it, _)| matches!(it, Promise::Invited(_))).count();
        if found < due { Err(format!("{found} mails are left of {due}")) } else { Ok(()) }
    }
}

impl Promise {
    async fn holds(&self, acme: &Session) -> bool {
        match self {
            Self::Kept(path, etag) => {
                let reply = acme.get(path).await;
                reply.status() == 200
                    && etag.as_deref().is_none_or(|it| reply.header("etag") == Some(it))
            }
            Self::Gone(path) => acme.get(path).await.status() == 404,
            Self::Works(token) => acme.with_token(token).get("/v1/me").await.status() == 200,
            Self::Invited(path) => acme.get(path).await["status"] == "invited",
        }
    }
}

/// `None` if the server is gone or its disk is full. Any other failure is a fault.
async fn acknowledged(request: Pending) -> Option<Reply> {
    let reply = request.attempt().await?;
    if reply["code"] == "disk_full" {
        return None;
    }
    assert!(reply.status() < 300, "{}", reply.json());
    Some(reply)
}
