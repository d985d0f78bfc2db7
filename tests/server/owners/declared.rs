//! What `#[service]` and `#[record]` must get right without a word from their user.

use ebl::prelude::*;
use ebl::testing::{TestApp, json};

#[record("entry", resource = "entries", owner = author, unique = [from.code, to.code])]
struct Entry {
    id: String,
    author: String,
    from: Place,
    to: Place,
}

#[model]
struct Place {
    code: u8,
}

struct Entries;

#[service("entry", owned_records)]
impl Entries {
    #[operation("entry/create/entry", own, post = "/v1/me/x-entries")]
    async fn create(code: u8, cx: &Context) -> Result<Versioned<Entry>> {
        let (from, to) = (Place { code }, Place { code: code + 1 });
        let author = cx.caller().id().into();
        cx.records().create(Entry { id: code.to_string(), author, from, to }).await
    }

    #[operation("entry/list/entry", own, get = "/v1/me/x-entries")]
    async fn list(paging: Paging, cx: &Context) -> Result<Page<Entry>> {
        cx.records().page(&paging).await
    }

    #[operation("entry/export/entry", get = "~/entries", filtered)]
    async fn export(cx: &Context) -> Result<ByteStream> {
        Ok(ebl::csv("entries.csv", &["id"], cx.records::<Entry>().all()))
    }

    #[operation("entry/count/entry", get = "~/entries/count")]
    async fn count(by: String, value: String, cx: &Context) -> Result<usize> {
        Ok(cx.records::<Entry>().by(&by).equals(&value).collect().await?.len())
    }
}

#[tokio::test]
async fn own_lists_and_exports_keep_to_the_caller_and_an_unknown_index_is_no_empty_one() {
    let app = TestApp::start(App::new().service(Workers::pool(4, || Entries))).await;
    let acme = app.client("acme").await;
    let (ada, bob) = (app.user("acme", "ada").await, app.user("acme", "bob").await);
    for (author, code) in [(&ada, 1), (&ada, 2), (&bob, 3)] {
        author.post("/v1/me/x-entries", json!({"code": code})).await.expect(201);
    }
    bob.post("/v1/me/x-entries", json!({"code": 1})).await.expect(409);
    assert_eq!(ada.list("/v1/me/x-entries").await.len(), 2);
    assert_eq!(bob.list("/v1/me/x-entries").await.len(), 1);

    acme.grant(bob.id(), &["entry/export/entry"], Some("entries/2")).await;
    assert_eq!(bob.get("~/entries").await.expect(200).bytes(), "\u{feff}id\r\n2\r\n".as_bytes());

    let count = |by| acme.get(&format!("~/entries/count?by={by}&value={}", ada.id()));
    assert_eq!(*count("author").await.expect(200).json(), 2);
    count("writer").await.expect(500);
}
