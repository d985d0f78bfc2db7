//! A client's backup from an early release of a user's service, restored into a late one.

use ebl::KeyRotation;
use ebl::bus::Client;
use ebl::prelude::*;
use ebl::store::{Arrival, Transfer};
use ebl::testing::{TestApp, Value, json};
use serde::{Deserialize, Serialize};

use super::{PASSPHRASE, back_up, require_sound, restore};

#[derive(Serialize, Deserialize)]
struct Early {
    title: String,
}

#[derive(Serialize, Deserialize)]
struct Late {
    name: String,
}

trait Release: Serialize + for<'a> Deserialize<'a> + Send + Sync + 'static {
    const IS_LATE: bool;
}

impl Release for Early {
    const IS_LATE: bool = false;
}

impl Release for Late {
    const IS_LATE: bool = true;
}

#[derive(Serialize, Deserialize)]
struct Site<Fields, const IS_SERVER_WIDE: bool> {
    client: Client,
    sealed_key: String,
    fields: Fields,
}

impl<R: Release, const IS_SERVER_WIDE: bool> Record for Site<R, IS_SERVER_WIDE> {
    const KIND: Kind =
        if IS_SERVER_WIDE { Kind::new("host").server_wide() } else { Kind::new("site") };

    fn id(&self) -> String {
        "a".into()
    }

    fn owner(&self) -> Option<String> {
        Some("ada".into())
    }

    fn home(&self) -> Option<Client> {
        Some(self.client.clone())
    }
}

struct Sites<R>(std::marker::PhantomData<R>);

impl<R: Release> Service for Sites<R> {
    const CONTEXT: &str = "site";

    fn declare(manifest: &mut Manifest<Self>) {
        let admit = async |host: Site<R, true>, _: Arrival| Ok(Some(host));
        manifest.annex(Transfer::server_wide(|cx| cx.records().all(), admit));
        manifest.annex(KeyRotation::rewrite::<Site<R, true>>(|host, cx| {
            cx.storage()?.vault().reseal("host", &mut host.sealed_key)
        }));
        if R::IS_LATE {
            manifest
                .annex(Migration::rewrite::<Site<R, false>>(1, "trim sites", trim))
                .annex(Migration::rewrite::<Site<R, true>>(2, "trim hosts", trim))
                .annex(Migration::rewrite::<Site<R, false>>(3, "name sites", rename))
                .annex(Migration::rewrite::<Site<R, true>>(4, "name hosts", rename));
        }
    }
}

fn trim(site: &mut Value) -> Result<()> {
    site["fields"]["title"] = site["fields"]["title"].as_str().unwrap().trim().into();
    Ok(())
}

fn rename(site: &mut Value) -> Result<()> {
    site["fields"] = json!({"name": site["fields"]["title"]});
    Ok(())
}

async fn start<R: Release>() -> TestApp {
    TestApp::start(App::new().service(Workers::single(|| Sites::<R>(Default::default())))).await
}

fn early<const IS_SERVER_WIDE: bool>(cx: &Context) -> Site<Early, IS_SERVER_WIDE> {
    let sealed_key = cx.storage().unwrap().vault().seal("host", b"key").unwrap();
    Site { client: cx.client().clone(), sealed_key, fields: Early { title: "  Shop  ".into() } }
}

#[tokio::test]
async fn all_its_records_go_through_each_step_and_keep_their_secrets_and_their_meters() {
    let old = start::<Early>().await;
    let acme = old.client("acme").await;
    let client = Client::new("acme", acme.get("~").await.text("uid"));
    let cx = old.bus().context_of("site").in_client(client.clone());
    cx.records().create(early::<false>(&cx)).await.unwrap();
    cx.records().create(early::<true>(&cx)).await.unwrap();
    let file = back_up(&acme, Some(PASSPHRASE)).await;

    let new = start::<Late>().await;
    restore(&new.operator(), &file, "", Some(PASSPHRASE)).await.expect(200);
    let cx = new.bus().context_of("site").in_client(client);
    let site = cx.records::<Site<Late, false>>().get("a").await.unwrap();
    let host = cx.records::<Site<Late, true>>().get("a").await.unwrap();
    assert_eq!([&site.fields.name, &host.fields.name], ["Shop"; 2]);
    assert_eq!(cx.storage().unwrap().vault().open("host", &host.sealed_key).unwrap(), b"key");
    require_sound(&new).await;
}

type Host = Site<Early, true>;

/// Its one step reaches for the hosts in the way with this number.
struct Visits<const WAY: u8>;

impl<const WAY: u8> Service for Visits<WAY> {
    const CONTEXT: &str = "site";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.annex(Migration::run(1, "visit hosts", async |cx| match WAY {
            0 => ebl::for_each_record::<Host, _>(&cx, async |_, _| Ok(())).await,
            1 => cx.records::<Host>().all().first().await.map(drop),
            2 => cx.records::<Host>().find("a").await.map(drop),
            _ => cx.transact(async |tx| tx.remove::<Host>("a").await).await.map(drop),
        }));
    }
}

#[tokio::test]
async fn a_step_that_would_miss_a_server_wide_record_fails_the_restore() {
    let old = start::<Early>().await;
    let acme = old.client("acme").await;
    let client = Client::new("acme", acme.get("~").await.text("uid"));
    let cx = old.bus().context_of("site").in_client(client);
    let without_host = back_up(&acme, Some(PASSPHRASE)).await;
    cx.records().create(early::<true>(&cx)).await.unwrap();
    let with_host = back_up(&acme, Some(PASSPHRASE)).await;

    let early = || App::new().service(Workers::single(|| Sites::<Early>(Default::default())));
    for app in [
        early().service(Workers::single(|| Visits::<0>)),
        early().service(Workers::single(|| Visits::<1>)),
        early().service(Workers::single(|| Visits::<2>)),
        early().service(Workers::single(|| Visits::<3>)),
    ] {
        let new = TestApp::start(app).await;
        let refusal = restore(&new.operator(), &with_host, "", Some(PASSPHRASE)).await.expect(422);
        assert!(refusal.text("detail").contains("server-wide `host`"));
        restore(&new.operator(), &without_host, "", Some(PASSPHRASE)).await.expect(200);
    }
}
