//! A customer who leaves gets all of their data in open formats, and no secret.

use std::collections::BTreeMap;
use std::io::{self, Cursor};

use ebl::prelude::*;
use ebl::testing::{Session, Value, json};

use super::Tenant;

#[record("note")]
struct Note {
    id: String,
}

struct Notes;

#[service("note")]
impl Notes {
    /// List notes.
    #[operation("note/list/note", get = "~/x-notes")]
    async fn list(paging: Paging, cx: &Context) -> Result<Page<Note>> {
        cx.records().page(&paging).await
    }

    /// Write a note.
    #[operation("note/create/note", post = "~/x-notes")]
    async fn create(id: String, cx: &Context) -> Result<Versioned<Note>> {
        cx.records().create(Note { id }).await
    }
}

async fn unpacked(caller: &Session) -> BTreeMap<String, String> {
    let reply = caller.get("~/archive").await.expect(200);
    let mut zip = zip::ZipArchive::new(Cursor::new(reply.bytes())).unwrap();
    BTreeMap::from_iter((0..zip.len()).map(|place| {
        let file = zip.by_index(place).unwrap();
        (file.name().unwrap().to_string(), io::read_to_string(file).unwrap())
    }))
}

fn lines(text: &str) -> Vec<Value> {
    Vec::from_iter(text.lines().map(|line| serde_json::from_str(line).unwrap()))
}

#[tokio::test]
async fn the_archive_has_every_list_and_book_and_no_secret() {
    let tenant = Tenant::start(App::new().service(Workers::pool(1, || Notes))).await;
    let (acme, ada) = (&tenant.acme, &tenant.ada);
    acme.post("~/x-notes", json!({"id": "first"})).await.expect(201);
    ada.put("/v1/me/card", json!({"note": "Ring twice"})).await.expect(200);
    acme.put("~/config/ui.theme", json!({"value": "light", "open_to_users": true}))
        .await
        .expect(201);
    ada.put("/v1/me/config/ui.theme", json!({"value": "dark"})).await.expect(201);
    let boss = tenant.app.user_with("acme", "boss", &["*/*/*"]).await;

    let files = unpacked(&boss).await;
    for list in
        ["users", "groups", "roles", "grants", "apps", "books", "config", "events", "x-notes"]
    {
        assert_eq!(
            lines(&files[&format!("{list}.jsonl")]),
            boss.list(&format!("~/{list}")).await,
            "{list}"
        );
    }
    let personal = format!("books/{}.vcf", tenant.personal_book);
    for (name, text) in [
        ("client.json", "acme"),
        ("groups/members.jsonl", "Ada Lovelace"),
        ("users/cards.jsonl", "Ring twice"),
        ("users/config.jsonl", "dark"),
        ("users/books.jsonl", "Friends"),
        (&format!("books/{}.vcf", tenant.book), "FN:Cy Twombly"),
        (&personal, "FN:Mary Somerville"),
    ] {
        assert!(files[name].contains(text), "{name}");
    }
    for secret in ["t0p-s3cret", "$argon2", "sealed", "digest", &tenant.key, &tenant.shop.1] {
        assert!(!files.values().any(|text| text.contains(secret)), "{secret}");
    }

    // Her books are closed to whoever could not export her data either.
    tenant.app.client("other").await.grant(ada.id(), &["user/list/user"], None).await;
    let files = unpacked(&boss).await;
    assert!(!files.contains_key(&personal) && files["users/books.jsonl"].contains("left_out"));
    tenant
        .app
        .user_with("acme", "clerk", &["store/*/*", "*/list/*"])
        .await
        .get("~/archive")
        .await
        .expect(403);
}
