//! Terms and ranges of an index, as a service uses them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use ebl_bus::{Bus, Client, Context, Paging};
use ebl_store::{Cache, Deferred, Index, Kind, Query, Record, SledOptions, Storage, Stored, Vault};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

#[derive(Serialize, Deserialize)]
struct Note {
    id: String,
    text: String,
}

impl Record for Note {
    const KIND: Kind = Kind::new("note");

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.add("text", [&self.text]);
        index.words("word", &self.text);
        index.words_across_clients("word", &self.text);
        // One index may have both sorts of entry.
        index.add("word", [format!("id{}", self.id)]);
    }
}

fn note(id: &str, text: &str) -> Note {
    Note { id: id.into(), text: text.into() }
}

fn open() -> (Storage, TempDir) {
    let vault = Vault::new(&Vault::generate_key().unwrap()).unwrap();
    let folder = TempDir::new().unwrap();
    (Storage::open(folder.path(), vault, &SledOptions::default()).unwrap(), folder)
}

/// A new bus has no index in memory yet.
fn notes(storage: &Storage) -> Context {
    storage.attach(Bus::builder()).build().unwrap().context_of("notes")
}

async fn put(cx: &Context, id: &str, text: &str) {
    cx.transact(async |tx| tx.put(&note(id, text)).await).await.unwrap();
}

/// The ids, read in pages of two.
async fn ids(query: impl Fn() -> Query<Note>) -> String {
    let (mut ids, mut paging) = (String::new(), Paging::default());
    paging.limit = Some(2);
    loop {
        let page = query().page(&paging).await.unwrap();
        ids.extend(page.items.into_iter().map(|note| note.id));
        paging.cursor = page.next_cursor;
        if paging.cursor.is_none() {
            return ids;
        }
    }
}

async fn search(cx: &Context, text: &str) -> String {
    ids(|| cx.records().by("word").search(text)).await
}

#[tokio::test]
async fn terms_are_found_as_other_entries_are_and_follow_every_write() {
    let (storage, _folder) = open();
    let cx = notes(&storage);
    let acme = cx.in_client(Client::new("acme", "acme"));
    let everywhere = async |text| ids(|| cx.records().across_clients("word").search(text)).await;
    assert_eq!(search(&cx, "red").await + &everywhere("red").await, "");
    for (id, text) in [("a", "Red fox"), ("b", "red hen"), ("c", "blue hen"), ("d", "red")] {
        put(&cx, id, text).await;
    }
    assert_eq!(everywhere("hen").await, "bc");
    put(&acme, "e", "red hen").await;

    for cx in [cx.clone(), notes(&storage)] {
        let word = || cx.records().by("word");
        assert_eq!(search(&cx, "re").await, "abd");
        assert_eq!(search(&cx, "hen idb").await, "b");
        assert_eq!(ids(|| word().is("red").reversed()).await, "dba");
        assert_eq!(ids(|| word().within("fox".."idb")).await, "abca");
        let tallies: Vec<_> = word().tallies(Some("idc")).try_collect().await.unwrap();
        assert_eq!(tallies, [("idd".into(), 1), ("red".into(), 3)]);
    }
    assert_eq!([search(&acme, "hen").await, everywhere("hen").await], ["e", "bce"]);

    put(&cx, "b", "green hen").await;
    cx.records::<Note>().delete("c").await.unwrap();
    assert_eq!(ids(|| cx.records().by("word").is("red")).await, "ad");
    assert_eq!([search(&cx, "green").await, everywhere("hen").await], ["b", "be"]);
}

#[tokio::test]
async fn terms_that_are_held_back_are_seen_only_by_their_writer() {
    let (storage, _folder) = open();
    let cx = notes(&storage);
    put(&cx, "a", "red").await;
    put(&cx, "b", "red").await;
    let (deferred, held) = Deferred::begin(&cx).unwrap();
    put(&held, "a", "blue").await;
    let seen = held.transact(async |tx| {
        tx.put(&note("c", "red")).await?;
        Ok(ids(|| tx.records().by("word").is("red")).await)
    });
    assert_eq!(seen.await.unwrap().value, "bc");
    assert_eq!([search(&held, "blue").await, search(&cx, "blue").await], ["a", ""]);
    deferred.commit().await.unwrap().unwrap();
    assert_eq!(search(&cx, "red").await, "bc");
}

#[tokio::test]
async fn a_cache_that_searched_learns_of_a_new_match() {
    let (storage, _folder) = open();
    let (cx, cache) = (notes(&storage), Cache::new(1 << 20));
    let red = async |cx: Context| Ok(search(&cx, "red").await);
    for (id, expected) in [("a", ""), ("b", "a"), ("c", "ab")] {
        assert_eq!(*cache.get((), &cx, red).await.unwrap(), expected);
        put(&cx, id, "red").await;
    }
}

#[tokio::test]
async fn a_query_takes_a_range_of_an_index_or_of_the_ids() {
    use std::ops::Bound::{Excluded, Unbounded};

    let (storage, _folder) = open();
    let cx = notes(&storage);
    for (id, text) in [("a", "4"), ("b", "3"), ("c", "2\0"), ("d", "2"), ("e", "2"), ("f", "")] {
        put(&cx, id, text).await;
    }
    let text = || cx.records().by("text");
    assert_eq!(ids(|| text().within("2".."4")).await, "decb");
    assert_eq!(ids(|| text().within("2"..="4").reversed()).await, "abced");
    assert_eq!(ids(|| text().within(..="2")).await, "fde");
    assert_eq!(ids(|| text().within(""..="")).await, "f");
    assert_eq!(ids(|| text().within::<&str>((Excluded("2"), Unbounded))).await, "cba");
    assert_eq!(ids(|| text().within("4".."2")).await, "");
    assert_eq!(ids(|| text().within("4".."2").reversed()).await, "");
    assert_eq!(ids(|| text().is("2").within("e"..)).await, "e");
    assert_eq!(ids(|| cx.records().all().within("b".."e")).await, "bcd");
    assert_eq!(ids(|| cx.records().by("word").search("2").within("d"..)).await, "de");
}

#[tokio::test]
async fn an_amended_record_keeps_its_revision_and_logs_nothing() {
    let (storage, _folder) = open();
    let cx = notes(&storage);
    let written = cx.records().create(note("a", "red")).await.unwrap().revision;
    cx.transact(async |tx| tx.amend(&note("a", "blue")).await).await.unwrap();
    assert_eq!(cx.records::<Note>().get("a").await.unwrap().revision, written);
    assert_eq!([search(&cx, "red").await, search(&cx, "blue").await], ["", "a"]);
    assert_eq!((storage.log().last(), storage.check().await.unwrap().faults), (1, vec![]));
}
