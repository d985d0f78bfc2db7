use ebl_bus::{Bus, Caller, CallerKind, Client};
use futures_util::future::join_all;
use tempfile::TempDir;

use super::*;
use crate::kv::tests::open_storage;
use crate::kv::{Commit, Range};
use crate::{Blob, Deferred, HeldBack, Kind, Record, Stored, Vault};

#[derive(Serialize, Deserialize)]
struct Note {
    id: String,
    owner: Option<String>,
    text: String,
    attachment: Option<Blob>,
}

impl Record for Note {
    const KIND: Kind = Kind::new("note");

    fn id(&self) -> String {
        self.id.clone()
    }

    fn person(&self) -> Option<String> {
        self.owner.clone()
    }
}

fn note(id: impl ToString, owner: Option<&str>, bytes: usize) -> Note {
    let owner = owner.map(Into::into);
    Note { id: id.to_string(), owner, text: "x".repeat(bytes), attachment: None }
}

/// Ada in Acme, on two nodes.
async fn start() -> ([Context; 2], TempDir) {
    let (nodes, folder) = open_storage(&Vault::new(&Vault::generate_key().unwrap()).unwrap()).await;
    let ada = |storage: Storage| {
        let (bus, acme) =
            (storage.attach(Bus::builder()).build().unwrap(), Client::new("acme", "acme"));
        let ada = Caller::new(CallerKind::User, "ada", acme.clone());
        bus.context_of("notes").in_client(acme).as_caller(ada)
    };
    (nodes.map(ada), folder)
}

async fn set(quota: Quota, bytes: u64, cx: &Context) {
    cx.transact(async |tx| tx.set_quota(Some("acme"), quota, Some(bytes)).await).await.unwrap();
}

async fn put(note: Note, cx: &Context) -> Result<()> {
    cx.transact(async |tx| tx.put(&note).await).await.map(drop)
}

async fn bytes(cx: &Context) -> [u64; 3] {
    let of = async |user| Storage::usage(user, cx).await.unwrap().bytes;
    [of(None).await, of(Some("ada")).await, of(Some("bob")).await]
}

async fn edit_meter_of_ada(edit: impl FnOnce(&mut Meter), cx: &Context) {
    let (store, key) = (Storage::store_for(cx).unwrap(), keys::meter("acme").part("ada"));
    let mut meter = Meter::read(store.get(&key).await.unwrap()).unwrap();
    edit(&mut meter);
    let writes = [(key, meter.encode().unwrap())].into();
    store.commit(Commit { writes, ..Commit::default() }).await.unwrap();
}

fn code<T>(outcome: Result<T>) -> String {
    outcome.err().map(|error| error.code().to_owned()).unwrap_or_default()
}

#[tokio::test]
async fn writers_on_two_nodes_fill_a_quota_to_the_byte_without_a_conflict() {
    let (nodes, _folder) = start().await;
    put(note(999, None, 100), &nodes[0]).await.unwrap();
    let [each, ..] = bytes(&nodes[0]).await;
    set(Quota::Stored, 41 * each, &nodes[0]).await;
    let attempts = std::sync::atomic::AtomicUsize::new(0);
    let write = async |number: usize| {
        let work = async |tx: Tx| {
            attempts.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            tx.put(&note(number, None, 100)).await
        };
        code(nodes[number % 2].transact(work).await)
    };
    let codes = join_all((100..200).map(write)).await;
    assert_eq!(codes.iter().filter(|code| code.is_empty()).count(), 40);
    assert_eq!(codes.iter().filter(|code| *code == QUOTA_EXCEEDED).count(), 60);
    assert_eq!((bytes(&nodes[1]).await[0], attempts.into_inner()), (41 * each, 100));
}

#[tokio::test]
async fn the_meters_equal_a_new_count_after_races_failures_and_held_back_commits() {
    let (nodes, _folder) = start().await;
    let change = async |step: usize| {
        let (id, owner) = (step % 7, [None, Some("ada"), Some("bob")][step % 3]);
        let (deferred, held) = Deferred::begin(&nodes[step % 2]).unwrap();
        let (inner, cx) = HeldBack::writes_of(&held).unwrap().resume(&nodes[step % 2]).unwrap();
        let cx = if step.is_multiple_of(4) { &cx } else { &nodes[step % 2] };
        let changed = cx.transact(async |tx| {
            let old = tx.remove::<Note>(&id.to_string()).await?;
            old.and_then(|old| old.attachment).inspect(|blob| blob.release(&tx));
            if !step.is_multiple_of(5) {
                let attachment = Some(Blob::write(&tx, &vec![1; 50 * step]).await?);
                tx.put(&Note { attachment, ..note(id, owner, step) }).await?;
            }
            if step.is_multiple_of(11) { Err(Error::invalid("given up")) } else { Ok(()) }
        });
        let _ = changed.await;
        let sent = serde_json::to_vec(&HeldBack::from(inner)).unwrap();
        serde_json::from_slice::<HeldBack>(&sent).unwrap().add_to(&held).unwrap();
        deferred.commit().await.unwrap();
    };
    join_all((0..60).map(change)).await;
    for step in [64, 68, 72] {
        change(step).await;
    }
    let (cx, storage) = (&nodes[0], nodes[0].storage().unwrap());
    let kept = bytes(cx).await;
    assert!(kept[0] > kept[1] + kept[2] && kept[1] > 3200 && kept[2] > 3400, "{kept:?}");
    assert_eq!(storage.check().await.unwrap().faults, [""; 0]);

    let mut commit = Commit::default();
    let meters = storage.store().range(&Range::of(keys::meter("acme"))).await.unwrap();
    meters.into_iter().for_each(|(key, _)| commit.delete(key));
    storage.store().commit(commit).await.unwrap();
    Storage::count_clients(cx).await.unwrap();
    assert_eq!(bytes(cx).await, [kept[0], 0, 0]);
    for _ in 0..2 {
        Storage::count_kind::<Note>(cx).await.unwrap();
        assert_eq!(bytes(cx).await, kept);
    }
}

#[tokio::test]
async fn no_chunk_is_written_of_a_large_value_that_its_owner_has_no_room_for() {
    let ([cx, _], _folder) = start().await;
    set(Quota::StoredByUser, 30_000, &cx).await;
    let attach = async |id: &str, size: usize| {
        let attached = cx.transact(async |tx| {
            let old = tx.find::<Note>(id).await?;
            old.and_then(|old| old.attachment).inspect(|blob| blob.release(&tx));
            let attachment = Some(Blob::write_for(Some("ada"), &tx, &vec![1; size]).await?);
            tx.put(&Note { attachment, ..note(id, Some("ada"), 0) }).await
        });
        code(attached.await)
    };
    let chunks = Range::of(keys::space(Some("acme")).parts(["", "blob"]));
    assert_eq!(attach("a", 40_000).await, QUOTA_EXCEEDED);
    assert_eq!(Storage::store_for(&cx).unwrap().range(&chunks).await.unwrap(), []);
    assert_eq!(attach("a", 20_000).await, "");
    assert_eq!(attach("a", 25_000).await, "", "it takes the old one's place");
    assert_eq!(attach("b", 20_000).await, QUOTA_EXCEEDED);
}

#[tokio::test]
async fn rewriting_ends_at_the_monthly_quota_and_goes_on_in_the_next_month() {
    let ([cx, _], _folder) = start().await;
    set(Quota::MonthlyByUser, 20_000, &cx).await;
    let mut rewrites = 0;
    while put(note("a", Some("ada"), 1000 + rewrites % 2), &cx).await.is_ok() {
        rewrites += 1;
        assert!(rewrites < 10);
    }
    assert!(rewrites > 5);
    put(note("b", None, 1000), &cx).await.unwrap();
    cx.records::<Note>().delete("a").await.unwrap();
    assert_eq!(code(put(note("a", Some("ada"), 5000), &cx).await), QUOTA_EXCEEDED);

    edit_meter_of_ada(|meter| meter.month = (2001, 1), &cx).await;
    put(note("a", Some("ada"), 5000), &cx).await.unwrap();
}

#[tokio::test]
async fn signing_in_without_end_stops_that_user_alone_whatever_the_quotas() {
    let ([cx, _], _folder) = start().await;
    set(Quota::MonthlyByUser, 0, &cx).await;
    let sign_in = async |user| {
        let signed_in = cx.transact(async |tx| {
            tx.exempt_from_quota();
            tx.count_as_sign_in(user);
            tx.log(ebl_bus::Event::new("notes/created/session".parse()?, &cx))
        });
        code(signed_in.await)
    };
    assert_eq!(sign_in("ada").await, "");
    let room_for_one =
        |meter: &mut Meter| meter.sign_in_bytes = (256 << 20) - meter.sign_in_bytes * 3 / 2;
    edit_meter_of_ada(room_for_one, &cx).await;
    let codes = [sign_in("ada").await, sign_in("ada").await, sign_in("bob").await];
    assert_eq!(codes, ["", QUOTA_EXCEEDED, ""]);
    set(Quota::MonthlyByUser, 300 << 20, &cx).await;
    assert_eq!(sign_in("ada").await, "");
}

#[tokio::test]
async fn what_no_quota_refuses_a_user_has_the_bound_of_their_sign_ins_unless_it_deletes() {
    let ([cx, _], _folder) = start().await;
    let exempt = async |bytes| {
        let written = cx.transact(async |tx| {
            tx.exempt_from_quota();
            tx.put(&note("a", Some("ada"), bytes)).await
        });
        code(written.await)
    };
    assert_eq!(exempt(1).await, "");
    edit_meter_of_ada(|meter| meter.sign_in_bytes = 256 << 20, &cx).await;
    assert_eq!(exempt(2).await, QUOTA_EXCEEDED);
    cx.records::<Note>().delete("a").await.unwrap();
}

#[tokio::test]
async fn a_count_finds_undeclared_large_values_and_is_not_fooled_by_a_lookalike() {
    let ([cx, _], _folder) = start().await;
    // Written apart from its record, a blob is not declared, as none was by release 0.1.0.
    let real = cx.transact(async |tx| Blob::write(&tx, &[1; 50_000]).await).await.unwrap().value;
    let lookalike = Blob { id: crate::new_id("blob"), size: 900_000 };
    for (id, blob) in [("real", real), ("lookalike", lookalike)] {
        put(Note { attachment: Some(blob), ..note(id, None, 0) }, &cx).await.unwrap();
    }
    let revision = async || cx.records::<Note>().get("real").await.unwrap().revision;
    let before = (bytes(&cx).await[0], revision().await);
    for _ in 0..2 {
        Storage::count_clients(&cx).await.unwrap();
        assert!((50_000..50_500).contains(&(bytes(&cx).await[0] - before.0)));
        assert_eq!(revision().await, before.1);
        assert_eq!(cx.storage().unwrap().check().await.unwrap().faults, [""; 0]);
    }
}

#[test]
fn the_last_of_a_disk_is_kept_from_limited_commits_and_the_very_last_from_all() {
    let admits =
        |free: u64| [true, false].map(|it| Space::of(free << 20, 64 << 20).admit(it).is_ok());
    assert_eq!([64, 63, 16, 15].map(admits), [[true; 2], [false, true], [false, true], [false; 2]]);
}
