//! The runner, against data that an older version of a service has stored.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};

use ebl_bus::{Bus, Client, Context, Error, Manifest, Service, Workers};
use ebl_migrations::{Migration, MigrationError, migrate, rewrite_each};
use ebl_store::{Index, Kind, Record, SledOptions, Storage, Stored, Vault};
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
