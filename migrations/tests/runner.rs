//! The runner, against data that an older version of a service has stored.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};

use ebl_bus::{Bus, Client, ClientUid, Context, Error, Manifest, Service, Workers};
use ebl_migrations::{
    Migration, MigrationError, for_each_record, in_each_client, migrate, rewrite_each,
};
use ebl_store::{Blob, ClientLookup, Index, Kind, Record, SledOptions, Storage, Stored, Tx, Vault};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

/// In version 0 a price is in euros. Version 1 has cents, and an index.
#[derive(Serialize, Deserialize)]
struct Item<const VERSION: u32> {
    id: u32,
    price: u64,
}

impl<const VERSION: u32> Record for Item<VERSION> {
    const KIND: Kind = Kind::new("item");

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn index(&self, index: &mut Index) {
        if VERSION > 0 {
            index.add("price", [self.price.to_string()]);
        }
    }
}

/// The rewrite of this number fails, once.
const BREAKS_AT: usize = 270;
static REWRITES: AtomicUsize = AtomicUsize::new(0);

struct Shop<const VERSION: u32>;

impl<const VERSION: u32> Service for Shop<VERSION> {
    const CONTEXT: &str = "shop";

    fn declare(manifest: &mut Manifest<Self>) {
        if VERSION > 0 {
            manifest.annex(Migration::rewrite::<Item<1>>(VERSION, "prices in cents", |item| {
                if REWRITES.fetch_add(1, Ordering::Relaxed) == BREAKS_AT {
                    return Err(Error::internal("interrupted"));
                }
                item["price"] = (item["price"].as_u64().unwrap() * 100).into();
                Ok(())
            }));
        }
    }
}

fn storage() -> (Storage, TempDir) {
    let (folder, vault) =
        (TempDir::new().unwrap(), Vault::new(&Vault::generate_key().unwrap()).unwrap());
    (Storage::open(folder.path(), vault, &SledOptions::default()).unwrap(), folder)
}

async fn start<const VERSION: u32>(storage: &Storage) -> Result<Context, MigrationError> {
    let bus = storage
        .attach(Bus::builder())
        .service(Workers::single(|| Shop::<VERSION>))
        .build()
        .unwrap();
    migrate(&bus).await.map(|()| bus.context_of("shop"))
}

#[tokio::test]
async fn an_interrupted_step_resumes_changes_each_record_once_and_shuts_out_the_old_program() {
    let (storage, _folder) = storage();
    let clients = ["a", "ab", "b"].map(|uid| Client::new(uid, uid));
    let old = start::<0>(&storage).await.unwrap();
    for client in &clients {
        let stock = async |tx: ebl_store::Tx| {
            for id in 0..150 {
                tx.put(&Item::<0> { id, price: 3 }).await?;
            }
            Ok(())
        };
        old.in_client(client.clone()).transact(stock).await.unwrap();
    }

    assert!(matches!(start::<1>(&storage).await, Err(MigrationError::Failed { .. })));
    assert!(matches!(
        start::<0>(&storage).await,
        Err(MigrationError::Newer { stored: 1, known: 0, .. })
    ));
    start::<1>(&storage).await.unwrap();
    let new = start::<1>(&storage).await.unwrap();
    for client in clients {
        let at_300 =
            new.in_client(client).records::<Item<1>>().by("price").is("300").collect().await;
        assert_eq!(at_300.unwrap().len(), 150);
    }
    let refusal = start::<0>(&storage).await.err().unwrap().to_string();
    assert!(refusal.contains("`shop` is at version 1"), "{refusal}");
}

#[tokio::test]
async fn a_gap_in_the_numbers_stops_the_start() {
    let (storage, _folder) = storage();
    assert!(matches!(
        start::<2>(&storage).await,
        Err(MigrationError::Misnumbered { context: "shop", .. })
    ));
}

/// An item whose price has become a term. One of 0 euros does not decode, and so breaks the step.
#[derive(Serialize, Deserialize)]
struct Searched {
    id: u32,
    price: std::num::NonZeroU64,
}

impl Record for Searched {
    const KIND: Kind = Kind::new("item");

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn index(&self, index: &mut Index) {
        index.words("price", &self.price.to_string());
    }
}

struct SearchingShop;

impl Service for SearchingShop {
    const CONTEXT: &str = "shop";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.annex(Migration::reindex::<Searched>(1, "prices as terms", &["price"]));
    }
}

#[tokio::test]
async fn an_index_that_an_interrupted_step_has_emptied_is_unfinished_and_no_fault() {
    let (storage, _folder) = storage();
    let old = start::<0>(&storage).await.unwrap();
    for price in [3, 0] {
        old.records().create(Item::<1> { id: price as u32, price }).await.unwrap();
    }
    let service = Workers::single(|| SearchingShop);
    let bus = storage.attach(Bus::builder()).service(service).build().unwrap();
    let check = async || {
        let report = storage.check().await.unwrap();
        (Vec::from_iter(report.unfinished), report.faults)
    };
    migrate(&bus).await.unwrap_err();
    assert_eq!(check().await, (vec!["shop/item/price".into()], vec![]));

    old.records::<Item<1>>().delete("0").await.unwrap();
    migrate(&bus).await.unwrap();
    assert_eq!(check().await, (vec![], vec![]));
}

#[derive(Serialize, Deserialize)]
struct OldNote {
    id: String,
    title: String,
    draft: String,
}

/// The same kind, some releases later. `Heading` decides whether an old note can be read as one.
#[derive(Serialize, Deserialize)]
struct Note<Heading> {
    id: String,
    heading: Heading,
}

impl Record for OldNote {
    const KIND: Kind = Kind::new("note");

    fn id(&self) -> String {
        self.id.clone()
    }
}

impl<Heading: Serialize + DeserializeOwned + Send + Sync + 'static> Record for Note<Heading> {
    const KIND: Kind = Kind::new("note");

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.unique("heading", ebl_store::index_text(&self.heading));
    }
}

struct Notes<T, const RENAMES: bool>(PhantomData<T>);

impl<T: Record, const RENAMES: bool> Service for Notes<T, RENAMES> {
    const CONTEXT: &str = "shop";

    fn declare(manifest: &mut Manifest<Self>) {
        let shout = |note: &mut Value| {
            note["title"] = note["title"].as_str().unwrap().to_uppercase().into();
            Ok(())
        };
        let exclaim = |note: &mut Value, _: &Context| {
            note["title"] = format!("{}!", note["title"].as_str().unwrap()).into();
            Ok(())
        };
        manifest
            .annex(Migration::reindex::<T>(1, "index notes", &[]))
            .annex(Migration::rewrite::<T>(2, "shout", shout))
            .annex(Migration::count::<T>(3))
            .annex(Migration::run(4, "exclaim", move |cx| rewrite_each::<T>(cx, exclaim)));
        if RENAMES {
            manifest.annex(Migration::rewrite::<T>(5, "titles are headings", |note| {
                note["heading"] = note["title"].take();
                Ok(())
            }));
        }
    }
}

async fn upgrade_notes<T: Record, const RENAMES: bool>() -> Result<(), MigrationError> {
    let ((storage, _folder), acme) = (storage(), Client::new("acme", "acme"));
    let old = start::<0>(&storage).await.unwrap().in_client(acme.clone());
    for (id, title) in [("a", "hello"), ("b", "bye")] {
        let note = OldNote { id: id.into(), title: title.into(), draft: "hullo".into() };
        old.records().create(note).await.unwrap();
    }

    let service = Workers::single(|| Notes::<T, RENAMES>(PhantomData));
    let bus = storage.attach(Bus::builder()).service(service).build().unwrap();
    migrate(&bus).await?;
    let cx = bus.context_of("shop").in_client(acme);
    assert!(cx.records::<T>().find_by("heading", ["BYE!"]).await.unwrap().is_some());
    let stored = |note: &mut Value| {
        assert_eq!(*note, json!({"id": "a", "heading": "HELLO!"}));
        Ok(())
    };
    cx.transact(async |tx| tx.rewrite::<T>("a", stored).await).await.unwrap();
    assert_eq!(storage.check().await.unwrap().faults, Vec::<String>::new());
    Ok(())
}

#[tokio::test]
async fn a_step_finds_what_the_one_before_left_whatever_the_type_has_become() {
    upgrade_notes::<Note<Option<String>>, true>().await.unwrap();
    upgrade_notes::<Note<String>, true>().await.unwrap();
}

#[tokio::test]
async fn a_record_that_no_step_brings_into_shape_is_named() {
    let refusal = upgrade_notes::<Note<String>, false>().await.unwrap_err().to_string();
    let named = "the note `a` in `acme` does not fit its type: missing field `heading`";
    assert!(refusal.contains(named), "{refusal}");
}

/// A release whose steps are given by a function.
struct Release<S>(PhantomData<S>);

trait Steps: Send + Sync + 'static {
    fn all() -> Vec<Migration>;
}

impl<S: Steps> Service for Release<S> {
    const CONTEXT: &str = "shop";

    fn declare(manifest: &mut Manifest<Self>) {
        S::all().into_iter().for_each(|step| _ = manifest.annex(step));
    }
}

fn acme() -> Client {
    Client::new("acme", "cli_1")
}

async fn with_old_note() -> (Storage, TempDir) {
    let (storage, folder) = storage();
    let note = OldNote { id: "a".into(), title: "hello".into(), draft: "hullo".into() };
    start::<0>(&storage).await.unwrap().in_client(acme()).records().create(note).await.unwrap();
    (storage, folder)
}

async fn upgrade_to<S: Steps>(storage: &Storage) -> Result<Context, MigrationError> {
    let lookup = ClientLookup::new(async |uid: ClientUid, _| Ok((uid == "cli_1").then(acme)));
    let service = Workers::single(|| Release::<S>(PhantomData));
    let bus = storage.attach(Bus::builder()).share(lookup).service(service).build().unwrap();
    migrate(&bus).await?;
    assert_eq!(storage.check().await.unwrap().faults, Vec::<String>::new());
    Ok(bus.context_of("shop").in_client(acme()))
}

#[derive(Serialize, Deserialize)]
struct Raw(Value);

impl Record for Raw {
    const KIND: Kind = Kind::new("note");

    fn id(&self) -> String {
        "a".into()
    }
}

async fn stored_note(cx: &Context) -> Value {
    cx.records::<Raw>().get("a").await.unwrap().value.0
}

type Today = Note<Option<String>>;

#[tokio::test]
async fn a_typed_write_keeps_what_a_later_step_needs_and_names_its_client() {
    struct Writes;
    impl Steps for Writes {
        fn all() -> Vec<Migration> {
            let put = async |tx: Tx, id| tx.put(&Today { id, heading: Some("Re".into()) }).await;
            vec![
                Migration::run(1, "put", move |cx| async move {
                    for_each_record::<Today, _>(&cx, put).await
                }),
                Migration::rewrite::<Today>(2, "join", |note| {
                    let [heading, title] =
                        ["heading", "title"].map(|it| note[it].as_str().unwrap());
                    note["heading"] = format!("{heading}: {title}").into();
                    Ok(())
                }),
            ]
        }
    }
    let (storage, _folder) = with_old_note().await;
    let cx = upgrade_to::<Writes>(&storage).await.unwrap();
    assert_eq!(stored_note(&cx).await, json!({"id": "a", "heading": "Re: hello"}));
    let mut updates = storage.log().walk(ebl_bus::Pattern::new("shop/updated/note"));
    assert_eq!(updates.try_next().await.unwrap().unwrap().event.client, "acme");

    let in_each = in_each_client(&cx).await.unwrap();
    assert!(in_each.iter().any(|cx| cx.client().id() == "acme"));
}

#[tokio::test]
async fn a_typed_write_over_what_its_type_cannot_read_is_refused() {
    struct Overwrites;
    impl Steps for Overwrites {
        fn all() -> Vec<Migration> {
            let amend = async |tx: Tx, id| tx.amend(&Note { id, heading: 1 }).await;
            vec![
                Migration::run(1, "amend", move |cx| async move {
                    for_each_record::<Raw, _>(&cx, amend).await
                }),
                Migration::rewrite::<Raw>(2, "read the title", |_| Ok(())),
            ]
        }
    }
    let (storage, _folder) = with_old_note().await;
    let refusal = upgrade_to::<Overwrites>(&storage).await.err().unwrap().to_string();
    assert!(refusal.contains("writing the note `a` in `cli_1` as today's type"), "{refusal}");
}

#[tokio::test]
async fn fields_that_the_type_lacks_go_after_the_last_step_even_if_that_is_interrupted() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    struct ReadsLater;
    impl Steps for ReadsLater {
        fn all() -> Vec<Migration> {
            let read = async |cx: Context| {
                assert_eq!(stored_note(&cx.in_client(acme())).await["draft"], "hullo");
                match RUNS.fetch_add(1, Ordering::Relaxed) {
                    0 => Err(Error::internal("interrupted")),
                    _ => Ok(()),
                }
            };
            vec![
                Migration::rewrite::<Today>(1, "drop", |_| Ok(())),
                Migration::run(2, "read", read),
            ]
        }
    }
    let (storage, _folder) = with_old_note().await;
    assert!(upgrade_to::<ReadsLater>(&storage).await.is_err());
    let cx = upgrade_to::<ReadsLater>(&storage).await.unwrap();
    assert_eq!(stored_note(&cx).await, json!({"id": "a", "heading": null}));
}

#[tokio::test]
async fn a_record_that_is_not_of_its_type_yet_has_the_limits_of_any() {
    struct Inflates;
    impl Steps for Inflates {
        fn all() -> Vec<Migration> {
            let inflate = |note: &mut Value| {
                note["title"] = "x".repeat(300_000).into();
                Ok(())
            };
            vec![
                Migration::rewrite::<Note<String>>(1, "inflate", inflate),
                Migration::rewrite::<Note<String>>(2, "never reached", |_| unreachable!()),
            ]
        }
    }
    let (storage, _folder) = with_old_note().await;
    let refusal = upgrade_to::<Inflates>(&storage).await.err().unwrap().to_string();
    assert!(refusal.contains("`inflate`") && refusal.contains("262144 bytes"), "{refusal}");
}

#[tokio::test]
async fn a_record_that_is_not_of_its_type_yet_holds_the_blob_that_it_is_given() {
    struct MovesApart;
    impl Steps for MovesApart {
        fn all() -> Vec<Migration> {
            let move_apart = async |tx: Tx, id: String| {
                let blob = Blob::write(&tx, &[7; 100_000][..]).await?;
                let give = |note: &mut Value| {
                    note["title"] = json!(blob);
                    Ok(())
                };
                tx.rewrite::<Note<Blob>>(&id, give).await
            };
            vec![
                Migration::run(1, "move", move |cx| async move {
                    for_each_record::<Raw, _>(&cx, move_apart).await
                }),
                Migration::rewrite::<Note<Blob>>(2, "rename", |note| {
                    note["heading"] = note["title"].take();
                    Ok(())
                }),
            ]
        }
    }
    let (storage, _folder) = with_old_note().await;
    let cx = upgrade_to::<MovesApart>(&storage).await.unwrap();
    let blob = cx.records::<Note<Blob>>().get("a").await.unwrap().value.heading;
    let holders = cx.records::<Raw>().by("_blob").is(json!(blob)["id"].as_str().unwrap());
    assert_eq!(holders.collect().await.unwrap().len(), 1);
    assert_eq!(blob.read(&cx).await.unwrap().len(), 100_000);
}
