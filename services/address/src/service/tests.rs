//! Syncs across the forgetting of deleted contacts' names, which takes a clock that tests can set.

use ebl_bus::{Bus, Client, Handle, Workers};
use ebl_store::{Kind, Record, SledOptions, Storage, Stored, Vault};
use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use super::*;
use crate::stored::BookRecord;

const OPAQUE: &str = "0F8FAD5B-D9CB-469F-A165-70867728950E.vcf";

struct Synced {
    cx: Context,
    book: String,
    _folder: TempDir,
}

impl Synced {
    async fn with(names: &[&str]) -> Self {
        let (folder, key) = (TempDir::new().unwrap(), Vault::generate_key().unwrap());
        let storage =
            Storage::open(folder.path(), Vault::new(&key).unwrap(), &SledOptions::default());
        let bus = storage.unwrap().attach(Bus::builder()).service(Workers::single(|| Addresses));
        let bus = bus.build().unwrap();
        let cx = bus.context_of("address").in_client(Client::new("acme", "acme"));
        let fields = serde_json::from_str(r#"{"name": "Customers"}"#).unwrap();
        let book = cx.records().create(BookRecord::new(fields, None, None)).await.unwrap();
        let synced = Self { cx, book: book.value.id, _folder: folder };
        for name in names {
            synced.create(name).await;
        }
        synced
    }

    async fn create(&self, name: &str) {
        let card = "BEGIN:VCARD\r\nVERSION:3.0\r\nFN:Someone\r\nEND:VCARD\r\n";
        Addresses.handle(CreateFile::new(&self.book, name, card), &self.cx).await.unwrap();
    }

    async fn delete(&self, name: &str) {
        Addresses.handle(DeleteFile::new(&self.book, name), &self.cx).await.unwrap();
    }

    async fn list(&self, since: Option<&str>, limit: Option<u32>) -> Result<FileChanges> {
        let mut list = ListFiles::new(&self.book, since.map(Into::into));
        list.limit = limit;
        Bulk.handle(list, &self.cx).await
    }

    async fn token(&self) -> String {
        self.list(None, None).await.unwrap().token
    }

    /// The names that have changed, or the code of the refusal.
    async fn since(&self, token: &str) -> Vec<String> {
        match self.list(Some(token), None).await {
            Ok(changes) => changes.files.into_iter().map(|file| file.name).collect(),
            Err(error) => vec![error.code().into()],
        }
    }

    async fn after_minutes(&self, minutes: i64) {
        let then = Timestamp::now() + SignedDuration::from_mins(minutes);
        Storage::remove_expired(then, &self.cx).await.unwrap();
    }

    async fn is_stored(&self, text: &str) -> bool {
        let cells = self.cx.storage().unwrap().cells().await.unwrap();
        cells
            .iter()
            .any(|(key, it)| key.contains(text) || String::from_utf8_lossy(it).contains(text))
    }
}

#[tokio::test]
async fn a_telling_name_is_soon_forgotten_and_only_tokens_from_before_are_refused() {
    let book = Synced::with(&["lovelace.vcf", "again.vcf", OPAQUE]).await;
    let first = book.token().await;
    book.delete("lovelace.vcf").await;
    let second = book.token().await;
    book.delete(OPAQUE).await;
    book.delete("again.vcf").await;
    book.create("again.vcf").await;

    book.after_minutes(20).await;
    assert_eq!(book.since(&first).await, ["lovelace.vcf", OPAQUE, "again.vcf"]);
    book.after_minutes(31).await;
    assert!(!book.is_stored("lovelace").await && book.is_stored(OPAQUE).await);
    assert_eq!(book.since(&first).await, ["invalid_token"]);
    book.after_minutes(364 * 24 * 60).await;
    assert_eq!(book.since(&second).await, [OPAQUE, "again.vcf"]);

    let third = book.token().await;
    book.after_minutes(366 * 24 * 60).await;
    assert!(!book.is_stored(OPAQUE).await);
    assert_eq!(book.since(&second).await, ["invalid_token"]);
    assert_eq!(book.since(&third).await, [""; 0]);
}

#[tokio::test]
async fn a_first_listing_in_pages_minds_only_the_deletions_since_it_began() {
    let book = Synced::with(&["a", "b", "c", "d"]).await;
    book.delete("d").await;
    book.after_minutes(31).await;
    let first = book.list(None, Some(1)).await.unwrap();
    let second = book.list(Some(&first.token), Some(1)).await.unwrap();
    assert_eq!(book.since(&second.token).await, ["c"]);

    book.delete("a").await;
    assert_eq!(book.since(&second.token).await, ["c", "a"]);
    book.after_minutes(31).await;
    assert_eq!(book.since(&second.token).await, ["invalid_token"]);
}

#[tokio::test]
async fn a_tombstone_of_release_0_1_0_serves_its_tokens_after_the_upgrade_and_then_goes() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Old(serde_json::Value);

    impl Record for Old {
        const KIND: Kind = FileRecord::KIND;

        fn id(&self) -> String {
            FileRecord::key(self.0["book"].as_str().unwrap(), "lovelace.vcf")
        }
    }

    let book = Synced::with(&["lovelace.vcf"]).await;
    let token = book.token().await;
    book.delete("lovelace.vcf").await;
    let old = Old(serde_json::json!({
        "book": book.book, "name": "lovelace.vcf", "changed_at": "2020-01-01T00:00:00Z",
    }));
    book.cx.transact(async |tx| tx.amend(&old).await).await.unwrap();

    ebl_migrations::migrate(book.cx.bus()).await.unwrap();
    book.after_minutes(20).await;
    assert_eq!(book.since(&token).await, ["lovelace.vcf"]);
    book.after_minutes(31).await;
    assert!(!book.is_stored("lovelace").await);
}
