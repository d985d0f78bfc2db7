//! Searches against a plain filter, on a seeded log.

use std::io::Cursor;

use ebl_bus::{ActorKey, Bus, Caller, CallerKind, Client, Event, Pattern, Resource};
use futures_util::{StreamExt, TryStreamExt};
use jiff::SignedDuration;
use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::kv::tests::open_storage;
use crate::kv::walk;
use crate::{Storage, Stored, Vault};

const CLIENTS: [&str; 3] = ["busy", "calm", "rare"];

/// The same numbers in each run.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 += 1;
        xxh3_64(&self.0.to_be_bytes()) % bound
    }

    /// Each item is half as likely as the one before.
    fn pick<'a>(&mut self, items: &[&'a str]) -> &'a str {
        items[(self.below(1 << 20).leading_zeros() as usize - 44).min(items.len() - 1)]
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.below(3) == 0).then(|| make(self))
    }

    fn id(&mut self) -> String {
        match self.below(8) {
            0 => format!("{}{}", "é".repeat(150), self.below(2)),
            1..4 => format!("id{}", self.below(400)),
            _ => self.pick(&["ada", "bob", "users", "a/b", "\0", "eve"]).into(),
        }
    }

    fn resource(&mut self) -> Resource {
        let (id, other) = (self.id(), self.id());
        match self.below(6) {
            0 => Resource::new(["users"]),
            1 => Resource::new(["users", &id, "books", &other]),
            2 => Resource::new(["a"; 10].into_iter().take(self.below(11) as usize).chain([&*id])),
            _ => Resource::new([self.pick(&["users", "books"]), &id]),
        }
    }

    fn address(&mut self, is_pattern: bool) -> String {
        let parts = [["user", "book", "mail"], ["made", "lost", "sent"], ["user", "card", "key"]];
        parts
            .map(|of| if is_pattern && self.below(2) == 0 { "*" } else { self.pick(&of) })
            .join("/")
    }

    /// It mostly rises with `place`, and now and then is far ahead or behind.
    fn time(&mut self, place: u64) -> Timestamp {
        let jump = if self.below(700) == 0 { self.below(2000) } else { 1000 + self.below(20) };
        let nanoseconds = (place + jump) * 500;
        Timestamp::UNIX_EPOCH + SignedDuration::from_nanos(nanoseconds.cast_signed())
    }
}

async fn grow(bus: &Bus, places: std::ops::Range<u64>, dice: &mut Dice) {
    let entries = places.map(|place| {
        let mut user = || Caller::new(CallerKind::User, dice.id(), Client::system());
        let (caller, maker, helper) = (user(), user().actor(), user());
        let caller = caller.with_key(ActorKey::new("key", dice.maybe(|_| maker)));
        let caller = if dice.below(4) == 0 { helper.acting_for(caller) } else { caller };
        let client = dice.pick(&CLIENTS);
        let cx = bus.context().in_client(Client::new(client, client)).as_caller(caller);
        let mut event = Event::new(dice.address(false).parse().unwrap(), &cx);
        (event.time, event.resource) = (dice.time(place), Some(dice.resource()));
        let own_id = event.resource.iter().flat_map(|it| it.as_str().rsplit('/')).next();
        event.record_id = dice.maybe(Dice::id).or(own_id.map(Into::into));
        let entry = LogEntry::new(event).of_person(dice.maybe(Dice::id));
        if dice.below(50) == 0 { entry.internal() } else { entry }
    });
    for some in Vec::from_iter(entries).chunks(100) {
        let log = async |tx: crate::Tx| some.iter().try_for_each(|entry| tx.log(entry.clone()));
        bus.context().transact(log).await.unwrap();
    }
}

type Filter = Box<dyn Fn(&LogEntry) -> bool>;

/// A search, and the same as a plain filter.
fn question(dice: &mut Dice, places: u64) -> (EventSearch, Filter) {
    let mut time = || dice.maybe(|dice| dice.below(places)).map(|place| dice.time(place));
    let (since, until) = (time(), time());
    let pattern = dice.maybe(|dice| dice.address(true).parse::<Pattern>().unwrap());
    let (actor, record) = (dice.maybe(Dice::id), dice.maybe(Dice::id));
    let under = dice.maybe(|dice| [dice.resource(), dice.resource()]);
    let user = dice.maybe(Dice::id).map(|id| (Resource::new(["users", &id]), id));

    let mut search = EventSearch::between(since, until);
    pattern.iter().for_each(|pattern| search.matching(pattern));
    actor.iter().for_each(|actor| search.by(actor));
    record.iter().for_each(|id| search.of_record(id));
    under.iter().for_each(|resources| search.under(resources));
    user.iter().for_each(|(own, id)| search.concerning(id, own));
    let filter = move |entry: &LogEntry| {
        let event = &entry.event;
        let covers = |above: &Resource| event.resource.iter().any(|it| above.covers(it));
        let concerns = |(own, id): &(Resource, String)| {
            let ids = [entry.person(), event.record_id.as_deref()];
            covers(own) || event.actor.involves(id) || ids.contains(&Some(id))
        };
        !entry.is_internal()
            && since.is_none_or(|since| event.time >= since)
            && until.is_none_or(|until| event.time < until)
            && pattern.iter().all(|pattern| pattern.matches(&event.address))
            && actor.iter().all(|actor| event.actor.involves(actor))
            && (record.is_none() || record == event.record_id)
            && under.iter().all(|resources| resources.iter().any(covers))
            && user.iter().all(concerns)
    };
    (search, Box::new(filter))
}

async fn compare(bus: &Bus, places: u64, dice: &mut Dice) {
    let storage: &Storage = bus.shared().unwrap();
    let log = storage.log();
    let (all, mut found_in_all) = (log.after(None, 0, 1 << 20).await.unwrap(), 0);
    for round in 0..60 {
        let (search, filter) = question(dice, places);
        let client = (dice.below(3) > 0).then(|| dice.pick(&CLIENTS));
        let from = dice.maybe(|dice| all[dice.below(all.len() as u64) as usize].number());
        let newest_first = dice.below(2) == 0;
        let is_beyond = |n| from.is_none_or(|from| if newest_first { n < from } else { n > from });
        let wanted = all.iter().filter(|entry| {
            client.is_none_or(|uid| entry.event.client_uid == uid)
                && is_beyond(entry.number())
                && filter(entry)
        });
        let mut wanted = Vec::from_iter(wanted.map(LogEntry::number));
        if newest_first {
            wanted.reverse();
        }
        let numbers = async |entries: futures_util::stream::BoxStream<'_, Result<LogEntry>>,
                             count| {
            let entries = entries.try_filter(|entry| std::future::ready(filter(entry))).take(count);
            entries.map_ok(|entry| entry.number()).try_collect::<Vec<_>>().await.unwrap()
        };
        let found = log.search(client, &search, from, newest_first).await.unwrap();
        assert_eq!(numbers(found, usize::MAX).await, wanted, "{round}: {search:?} in {client:?}");
        if !newest_first {
            let live = log.follow_search(client, search, from.unwrap_or(all[0].number() - 1));
            assert_eq!(numbers(live, wanted.len()).await, wanted, "{round}: live");
        }
        found_in_all += wanted.len();
    }
    assert!(found_in_all > 100, "the questions find too little to prove anything");
    assert_eq!(storage.check().await.unwrap().faults, [""; 0]);
}

async fn index_keys(storage: &Storage, client: Option<&str>) -> Vec<Key> {
    let cells = walk(storage.snapshot().await.unwrap(), keys::event_index(client));
    cells.map_ok(|(key, _)| key).try_collect().await.unwrap()
}

async fn settle(bus: &Bus) {
    bus.shared::<Storage>().unwrap().log().settled(bus).await;
}

#[tokio::test]
async fn a_search_finds_what_a_plain_filter_does_through_a_restore_and_retention() {
    let (vault, dice) = (Vault::new(&Vault::generate_key().unwrap()).unwrap(), &mut Dice(0));
    let ([storage, _], _folder) = open_storage(&vault).await;
    let bus = storage.attach(Bus::builder()).build().unwrap();
    grow(&bus, 0..1100, dice).await;
    assert_eq!(index_keys(&storage, None).await, []);
    bus.start();
    settle(&bus).await;
    assert!(index_keys(&storage, Some("busy")).await.len() > 100, "an old log is indexed");
    compare(&bus, 1100, dice).await;

    let backup = storage.backup().await.unwrap().try_concat().await.unwrap();
    bus.stop().await;
    let ([storage, other], _folder) = open_storage(&vault).await;
    other.restore(Cursor::new(backup)).await.unwrap();
    storage.log().latest().await.unwrap();
    let bus = storage.attach(Bus::builder()).start().unwrap();
    grow(&bus, 1100..2700, dice).await;
    settle(&bus).await;
    compare(&bus, 2700, dice).await;

    let log = bus.shared::<Storage>().unwrap().log();
    log.trim(&bus, |entry| entry.number() <= 700).await.unwrap();
    compare(&bus, 2700, dice).await;
    log.trim(&bus, |_| true).await.unwrap();
    for client in CLIENTS.map(Some).into_iter().chain([None]) {
        assert_eq!(index_keys(&storage, client).await, [IndexKeys(client).last()]);
    }
    bus.stop().await;
}

#[tokio::test]
async fn a_deleted_client_loses_its_index_and_a_damaged_one_is_found() {
    let vault = Vault::new(&Vault::generate_key().unwrap()).unwrap();
    let ([storage, _], _folder) = open_storage(&vault).await;
    let bus = storage.attach(Bus::builder()).start().unwrap();
    grow(&bus, 0..700, &mut Dice(1)).await;
    settle(&bus).await;
    assert_ne!(index_keys(&storage, Some("busy")).await, []);
    bus.context().transact(async |tx| tx.retire(Client::new("busy", "busy"))).await.unwrap();
    settle(&bus).await;
    assert_eq!(index_keys(&storage, Some("busy")).await, []);
    assert_eq!(storage.check().await.unwrap().fault_count, 0);

    let mut commit = Commit::default();
    commit.put(IndexKeys(None).terms().parts(["r", "nobody"]).numbered(7), []);
    storage.store().commit(commit).await.unwrap();
    assert_eq!(storage.check().await.unwrap().fault_count, 1);
    bus.stop().await;
}
