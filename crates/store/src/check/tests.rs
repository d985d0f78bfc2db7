use std::io::Cursor;

use ebl_bus::{Bus, Client};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::*;
use crate::kv::Commit;
use crate::{Blob, Index, Kind, Record, SledOptions, Stored, Vault};

#[derive(Serialize, Deserialize)]
struct Note {
    id: String,
    attachments: Vec<Blob>,
}

impl Record for Note {
    const KIND: Kind = Kind::new("note");

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.unique("title", [&self.id]);
        index.add("tag", ["all"]);
        index.across_clients("tag", ["all"]);
        index.words("word", &self.id);
        self.attachments.iter().for_each(|blob| index.blob(blob));
    }
}

fn empty(vault: Vault) -> (Storage, TempDir) {
    let folder = TempDir::new().unwrap();
    (Storage::open(folder.path(), vault, &SledOptions::default()).unwrap(), folder)
}

async fn write(storage: &Storage, id: &str) {
    let bus = storage.attach(Bus::builder()).build().unwrap();
    let cx = bus.context_of("notes").in_client(Client::new("acme", "acme"));
    let write = async |tx| {
        let attachments = vec![Blob::write(&tx, &[7; 5000]).await?];
        tx.insert(&Note { id: id.into(), attachments }).await
    };
    cx.transact(write).await.unwrap();
}

async fn two_notes() -> (Storage, TempDir) {
    let (storage, folder) = empty(Vault::new(&Vault::generate_key().unwrap()).unwrap());
    write(&storage, "a").await;
    write(&storage, "b").await;
    (storage, folder)
}

async fn set(storage: &Storage, key: &Key, value: Option<Arc<[u8]>>) {
    let commit = Commit { writes: [(key.clone(), value)].into(), ..Commit::default() };
    storage.store().commit(commit).await.unwrap();
}

#[tokio::test]
async fn the_loss_of_any_one_cell_is_found() {
    let (storage, _folder) = two_notes().await;
    let sound = storage.check().await.unwrap();
    assert_eq!((sound.fault_count, sound.records["notes/note"]), (0, 2), "{sound:?}");
    assert_eq!((sound.index_entries, sound.blobs, sound.events), (8, 2, 2));

    let all = kv::walk(storage.snapshot().await.unwrap(), Key::default());
    let mut cells: Vec<_> = all.try_collect().await.unwrap();
    // An event's values may be erased at any time.
    cells.retain(|(key, _)| !key.starts_with(&keys::event_values("acme", None)));
    // A store that is yet to be migrated has no meters.
    cells.retain(|(key, _)| *key != keys::meter("acme"));
    assert_eq!(cells.len(), 19);
    for (key, cell) in cells {
        set(&storage, &key, None).await;
        assert_ne!(storage.check().await.unwrap().fault_count, 0, "{}", shown(&key));
        set(&storage, &key, Some(cell.value)).await;
    }
}

#[tokio::test]
async fn a_repair_and_a_count_make_up_for_lost_entries_and_lost_records() {
    let (storage, _folder) = two_notes().await;
    let notes = keys::space(Some("acme")).parts(["notes", "note"]);
    let bus = storage.attach(Bus::builder()).build().unwrap();
    let cx = bus.context_of("notes").in_client(Client::new("acme", "acme"));
    let lose = async |parts: &[&str]| set(&storage, &notes.clone().parts(parts), None).await;
    lose(&["i", "title", "a"]).await;
    lose(&["t", "word"]).await;
    lose(&["r", "b"]).await;
    // Two that `a` lacks, and four that `b` has left.
    assert_eq!(storage.repair_indexes().await.unwrap(), 6);
    Storage::count_clients(&cx).await.unwrap();
    assert_eq!(storage.check().await.unwrap().faults, [""; 0]);
    assert!(cx.records::<Note>().find_by("title", ["a"]).await.unwrap().is_some());
    write(&storage, "b").await;

    lose(&["r", "a"]).await;
    lose(&["r", "b"]).await;
    Storage::count_clients(&cx).await.unwrap();
    assert_eq!(Storage::usage(None, &cx).await.unwrap().bytes, 0);
}

#[tokio::test]
async fn what_is_wrong_is_named_unless_its_client_is_deleted() {
    let (storage, _folder) = two_notes().await;
    let notes = keys::space(Some("acme")).parts(["notes", "note"]);
    set(&storage, &notes.clone().parts(["i", "title", "\u{1b}"]), Some(b"a"[..].into())).await;
    set(&storage, &notes.parts(["r", "c"]), Some(b"[]\n{"[..].into())).await;
    assert_eq!(
        storage.check().await.unwrap().faults,
        [
            "c/acme/notes/note/r/c: the record cannot be read",
            r"c/acme/notes/note/i/title/\u{1b}: no record has this index entry",
            "c/acme//meter: it has 12114 bytes of notes/note, and there are 12372",
        ]
    );
    set(&storage, &keys::retired("acme"), Some([].into())).await;
    assert_eq!(storage.check().await.unwrap().fault_count, 0);
}

#[tokio::test]
async fn the_numbers_that_restores_skip_are_no_gap() {
    let (mut storage, mut _folder) = two_notes().await;
    for (id, events) in [(None, 2), (Some("c"), 3), (None, 3)] {
        let backup = storage.backup().await.unwrap().try_concat().await.unwrap();
        (storage, _folder) = empty(storage.vault().clone());
        storage.clone().restore(Cursor::new(backup)).await.unwrap();
        if let Some(id) = id {
            write(&storage, id).await;
        }
        let report = storage.check().await.unwrap();
        assert_eq!((report.events, report.faults), (events, vec![]));
    }
}

#[derive(Serialize, Deserialize)]
struct FreeForm(serde_json::Value);

impl Record for FreeForm {
    const KIND: Kind = Kind::new("free-form");

    fn id(&self) -> String {
        "only".into()
    }
}

#[tokio::test]
async fn data_that_looks_like_a_handle_is_told_from_a_blob_that_is_wholly_lost() {
    let (storage, _folder) = two_notes().await;
    let bus = storage.attach(Bus::builder()).build().unwrap();
    let cx = bus.context_of("notes").in_client(Client::new("acme", "acme"));
    let lookalike = serde_json::json!({"id": crate::new_id("blob"), "size": 9});
    cx.records().create(FreeForm(lookalike)).await.unwrap();
    let report = storage.check().await.unwrap();
    assert_eq!((report.faults, report.blobs), (vec![], 2));

    let lost = &cx.records::<Note>().get("a").await.unwrap().value.attachments[0].id;
    for number in 0..2 {
        set(&storage, &keys::blob("acme", lost).numbered(number), None).await;
    }
    let faults = storage.check().await.unwrap().faults;
    assert_eq!(faults, [format!("c/acme/notes/note/r/a: {lost} has 0 of its 5000 bytes")]);
}
