//! Jobs, queued records, records that expire and counters, as a service uses them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::time::Duration;

use ebl_bus::{Bus, Client, Context, Error, Manifest, Result, Service, Workers};
use ebl_store::{
    Index, Job, Kind, ManifestExt, Queued, Record, SledOptions, Storage, Stored, Tx, Vault,
};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot};

const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// A run that has begun, and ends as the test says. Dropping it is a panic.
struct Begun {
    /// `client name`
    label: String,
    end: oneshot::Sender<Result<()>>,
}

impl Begun {
    fn succeed(self) {
        self.end.send(Ok(())).unwrap();
    }

    fn fail(self) {
        self.end.send(Err(Error::unavailable("not now"))).unwrap();
    }
}

async fn begin(name: &str, cx: &Context) -> Result<()> {
    let (label, (end, ended)) = (format!("{} {name}", cx.client().id()), oneshot::channel());
    cx.bus().shared::<mpsc::UnboundedSender<Begun>>()?.send(Begun { label, end }).unwrap();
    ended.await.unwrap()
}

/// It counts its runs in its transaction, and is given up at the third failure.
#[derive(Serialize, Deserialize)]
struct Chore(String);

impl Job for Chore {
    const NAME: &str = "chore";

    async fn run(&self, tx: &Tx) -> Result<()> {
        tx.next_number("runs").await?;
        begin(&self.0, tx.context()).await
    }

    fn retry_after(failures: u32) -> Option<Duration> {
        (failures < 3).then_some(Duration::from_millis(10))
    }
}

/// It writes nothing, so its runs never conflict.
#[derive(Serialize, Deserialize)]
struct Ping(String);

impl Job for Ping {
    const NAME: &str = "ping";

    fn person(&self) -> Option<String> {
        Some(self.0.clone())
    }

    async fn run(&self, tx: &Tx) -> Result<()> {
        begin(&self.0, tx.context()).await
    }
}

/// Its run leaves it as it is, unless that fails.
#[derive(Serialize, Deserialize)]
struct Stubborn;

impl Record for Stubborn {
    const KIND: Kind = Kind::new("stubborn").server_wide();

    fn id(&self) -> String {
        "one".into()
    }

    fn due_at(&self) -> Option<Timestamp> {
        Some(Timestamp::MIN)
    }
}

impl Queued for Stubborn {
    async fn run(self, cx: &Context) -> Result<()> {
        begin("stubborn", cx).await
    }
}

#[derive(Serialize, Deserialize)]
struct Coupon {
    code: String,
    until: Option<Timestamp>,
}

impl Record for Coupon {
    const KIND: Kind = Kind::new("coupon");

    fn id(&self) -> String {
        self.code.clone()
    }

    fn index(&self, index: &mut Index) {
        index.unique("code", [&self.code]);
    }

    fn expires_at(&self) -> Option<Timestamp> {
        self.until
    }
}

struct Shop;

impl Service for Shop {
    const CONTEXT: &str = "shop";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.job::<Chore>().job::<Ping>().queue::<Stubborn>().expire::<Coupon>();
    }
}

struct Fixture {
    storage: Storage,
    bus: Bus,
    begun: mpsc::UnboundedReceiver<Begun>,
    _folder: TempDir,
}

impl Fixture {
    /// Nothing runs until the bus is started.
    fn new() -> Self {
        let (folder, vault) =
            (TempDir::new().unwrap(), Vault::new(&Vault::generate_key().unwrap()).unwrap());
        Self::over(Storage::open(folder.path(), vault, &SledOptions::default()).unwrap(), folder)
    }

    fn over(storage: Storage, folder: TempDir) -> Self {
        let (sender, begun) = mpsc::unbounded_channel::<Begun>();
        let bus = storage.attach(Bus::builder()).share(sender).service(Workers::single(|| Shop));
        Self { storage, bus: bus.build().unwrap(), begun, _folder: folder }
    }

    fn started() -> Self {
        let fixture = Self::new();
        fixture.bus.start();
        fixture
    }

    fn client(&self, id: &str) -> Context {
        self.bus.context_of("shop").in_client(Client::new(id, id))
    }

    /// It waits less long than a missed wake-up would take to be made up for.
    async fn next(&mut self, label: &str) -> Begun {
        let begun = tokio::time::timeout(Duration::from_secs(25), self.begun.recv());
        let begun = begun.await.unwrap().unwrap();
        assert_eq!(begun.label, label);
        begun
    }
}

async fn schedule(key: &str, time: Timestamp, job: impl Job, cx: &Context) -> Result<()> {
    cx.transact(async |tx| tx.schedule(key, time, &job).await).await.map(drop)
}

async fn ping(name: &str, time: Timestamp, cx: &Context) -> Result<()> {
    schedule(name, time, Ping(name.into()), cx).await
}

async fn until_no_job_is_stored(cx: &Context) -> Result<()> {
    for _ in 0..2500 {
        if Storage::usage(None, cx).await?.kinds.get("shop/_job").is_none_or(|bytes| *bytes == 0) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("a job is left");
}

async fn draw(name: &str, cx: &Context) -> Result<u64> {
    Ok(cx.transact(async |tx| tx.next_number(name).await).await?.value)
}

#[tokio::test]
async fn only_a_committed_job_runs_and_not_before_its_time() -> Result<()> {
    let mut fixture = Fixture::started();
    let (cx, now) = (&fixture.client("acme"), Timestamp::now());
    let undone = cx.transact(async |tx| {
        tx.schedule("undone", now, &Ping("undone".into())).await?;
        Err::<(), _>(Error::conflict("no"))
    });
    assert!(undone.await.is_err());
    ping("later", now + HOUR, cx).await?;
    let soon = Timestamp::now() + SignedDuration::from_millis(300);
    ping("soon", soon, cx).await?;
    fixture.next("acme soon").await.succeed();
    assert!(Timestamp::now() >= soon);

    schedule("later", now, Ping("brought forward".into()), cx).await?;
    fixture.next("acme brought forward").await.succeed();
    until_no_job_is_stored(cx).await
}

#[tokio::test]
async fn what_a_job_writes_is_committed_once_however_often_it_is_tried() -> Result<()> {
    let mut fixture = Fixture::started();
    let cx = &fixture.client("acme");
    schedule("a", Timestamp::now(), Chore("a".into()), cx).await?;
    fixture.next("acme a").await.fail();
    drop(fixture.next("acme a").await);
    fixture.next("acme a").await.succeed();
    until_no_job_is_stored(cx).await?;
    assert_eq!(draw("runs", cx).await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_job_that_keeps_failing_is_given_up_with_an_event() -> Result<()> {
    let mut fixture = Fixture::started();
    let cx = &fixture.client("acme");
    schedule("a", Timestamp::now(), Chore("a".into()), cx).await?;
    for _ in 0..3 {
        fixture.next("acme a").await.fail();
    }
    until_no_job_is_stored(cx).await?;
    let mut events = cx.storage()?.log().after(Some("acme"), 0, 100).await?;
    events.retain(|entry| !entry.is_internal());
    let [abandoned] = &events[..] else { panic!("{events:?}") };
    assert_eq!(abandoned.event.address.as_str(), "shop/abandoned/job");
    assert_eq!(abandoned.event.record_id.as_deref(), Some("chore/a"));
    Ok(())
}

#[tokio::test]
async fn a_job_that_is_cancelled_while_it_runs_commits_nothing() -> Result<()> {
    let mut fixture = Fixture::started();
    let cx = &fixture.client("acme");
    schedule("a", Timestamp::now(), Chore("first".into()), cx).await?;
    let first = fixture.next("acme first").await;
    cx.transact(async |tx| tx.cancel::<Chore>("a").await).await?;
    until_no_job_is_stored(cx).await?;
    // It has the same key, and so waits for the first.
    schedule("a", Timestamp::now(), Chore("second".into()), cx).await?;
    first.succeed();
    fixture.next("acme second").await.succeed();
    until_no_job_is_stored(cx).await?;
    assert_eq!(draw("runs", cx).await?, 2);
    Ok(())
}

#[tokio::test]
async fn jobs_that_hang_delay_no_other_client_and_no_other_type() -> Result<()> {
    let mut fixture = Fixture::new();
    let (acme, now) = (&fixture.client("acme"), Timestamp::now());
    // Stored latest first, and before the start.
    for number in 0..20 {
        ping(&format!("{:02}", 19 - number), now - HOUR * number, acme).await?;
    }
    fixture.bus.start();
    let mut hanging = Vec::new();
    for _ in 0..4 {
        hanging.push(fixture.begun.recv().await.unwrap());
    }
    hanging.sort_by_key(|begun| begun.label.clone());
    assert!(hanging.iter().map(|it| &it.label).eq(["acme 00", "acme 01", "acme 02", "acme 03"]));

    ping("a", now, &fixture.client("other")).await?;
    fixture.next("other a").await.succeed();
    schedule("b", now, Chore("b".into()), acme).await?;
    fixture.next("acme b").await.succeed();
    hanging.remove(2).succeed();
    fixture.next("acme 04").await;
    Ok(())
}

#[tokio::test]
async fn a_job_that_a_stop_has_cut_off_runs_again_unless_its_client_is_gone() -> Result<()> {
    let mut fixture = Fixture::started();
    let (acme, gone) = (fixture.client("acme"), fixture.client("gone"));
    ping("a", Timestamp::now(), &acme).await?;
    let _cut_off = fixture.next("acme a").await;
    fixture.bus.stop().await;
    let mut fixture = Fixture::over(fixture.storage, fixture._folder);
    ping("b", Timestamp::now() - HOUR, &gone).await?;
    gone.transact(async |tx| tx.retire(gone.client().clone())).await?;
    fixture.bus.start();
    fixture.next("acme a").await.succeed();
    until_no_job_is_stored(&acme).await?;
    fixture.bus.shared::<Storage>()?.log().settled(&fixture.bus).await;
    assert!(fixture.begun.is_empty());
    assert_eq!(fixture.storage.check().await?.faults, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn forgetting_a_person_cancels_their_jobs_and_no_others() -> Result<()> {
    let fixture = Fixture::started();
    let (acme, other) = (&fixture.client("acme"), &fixture.client("other"));
    for (person, cx) in [("ada", acme), ("bob", acme), ("ada", other)] {
        ping(person, Timestamp::now() + HOUR, cx).await?;
    }
    let users = fixture.bus.context_of("user").in_client(acme.client().clone());
    users.transact(async |tx| tx.forget("ada")).await?;
    acme.storage()?.log().settled(&fixture.bus).await;

    let keys = fixture.storage.cells().await?.into_iter().map(|(key, _)| key.replace('\0', " "));
    let jobs = Vec::from_iter(keys.filter(|key| key.contains("_job r")));
    assert_eq!(jobs, ["c acme shop _job r ping/bob ", "c other shop _job r ping/ada "]);
    Ok(())
}

#[tokio::test]
async fn a_record_that_stays_due_is_run_again_only_after_a_pause() -> Result<()> {
    let mut fixture = Fixture::started();
    fixture.client("acme").records().create(Stubborn).await?;
    let first = fixture.next("system stubborn").await;
    let since = Timestamp::now();
    first.succeed();
    drop(fixture.next("system stubborn").await);
    let _third = fixture.next("system stubborn").await;
    assert!(Timestamp::now().duration_since(since) >= SignedDuration::from_millis(300));
    Ok(())
}

#[tokio::test]
async fn what_is_not_declared_is_refused_with_the_line_that_is_missing() {
    let fixture = Fixture::new();
    let cx = &fixture.bus.context_of("other");
    let coupon = Coupon { code: "a".into(), until: Some(Timestamp::now()) };
    for (outcome, line) in [
        (ping("a", Timestamp::now(), cx).await, "manifest.job::<jobs::Ping>()"),
        (cx.records().create(Stubborn).await.map(drop), "manifest.queue::<jobs::Stubborn>()"),
        (cx.records().create(coupon).await.map(drop), "manifest.expire::<jobs::Coupon>()"),
    ] {
        assert!(format!("{:#}", outcome.unwrap_err()).contains(line), "{line}");
    }
}

#[tokio::test]
async fn records_that_have_expired_go_in_every_client_with_an_event_and_free_their_room()
-> Result<()> {
    let fixture = Fixture::new();
    let (acme, other, now) = (&fixture.client("acme"), &fixture.client("other"), Timestamp::now());
    let coupon = |code: &str, until| Coupon { code: code.into(), until };
    let many = other.transact(async |tx| {
        for number in 0..300 {
            tx.put(&coupon(&number.to_string(), Some(now))).await?;
        }
        Ok(())
    });
    many.await?;
    for (code, until) in [("over", Some(now)), ("extended", Some(now)), ("lasting", None)] {
        acme.records().create(coupon(code, until)).await?;
    }
    acme.transact(async |tx| tx.put(&coupon("extended", Some(now + HOUR))).await).await?;
    let left_at = async |time| -> Result<Vec<String>> {
        Storage::remove_expired(time, &fixture.bus.context_of("shop")).await?;
        acme.records::<Coupon>().all().stream().map(|it| Ok(it?.id())).try_collect().await
    };

    assert_eq!(left_at(now - HOUR).await?, ["extended", "lasting", "over"]);
    assert_eq!(left_at(now).await?, ["extended", "lasting"]);
    assert_eq!(Storage::usage(None, other).await?.bytes, 0);
    let last = acme.storage()?.log().before(Some("acme"), u64::MAX, 1).await?.remove(0).event;
    assert_eq!((last.address.as_str(), &*last.client), ("shop/deleted/coupon", "acme"));
    assert_eq!(left_at(Timestamp::MAX).await?, ["lasting"]);
    assert_eq!(fixture.storage.check().await?.faults, [""; 0]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_store_removes_what_has_expired_by_itself() -> Result<()> {
    let fixture = Fixture::started();
    let cx = &fixture.client("acme");
    cx.records().create(Coupon { code: "a".into(), until: Some(Timestamp::now()) }).await?;
    let deadline = Timestamp::now() + SignedDuration::from_secs(25);
    while cx.records::<Coupon>().find("a").await?.is_some() {
        assert!(Timestamp::now() < deadline);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

#[tokio::test]
async fn a_counter_skips_no_number_and_gives_none_twice() -> Result<()> {
    let fixture = Fixture::new();
    let acme = &fixture.client("acme");
    let undone = acme.transact(async |tx| {
        tx.next_number("orders").await?;
        Err::<(), _>(Error::conflict("no"))
    });
    assert!(undone.await.is_err());
    let mut numbers = try_join_all((0..20).map(|_| draw("orders", acme))).await?;
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(1..=20));
    assert_eq!(draw("invoices", acme).await?, 1);
    assert_eq!(draw("orders", &fixture.client("other")).await?, 1);
    Ok(())
}
