//! The names that sync programs know contacts by. One outlives its contact as a tombstone, so that
//! a sync learns of the deletion, and is then forgotten.

use ebl_bus::{Result, Revision};
use ebl_store::{Kind, Record, Records, Tx};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A name that may tell who it was must be gone in time for the compaction that follows a deletion
/// after 23 hours. Forgetting early costs a program no more than one comparison of ETags.
const KEEP_TELLING_NAME: SignedDuration = SignedDuration::from_mins(30);
const KEEP_OPAQUE_NAME: SignedDuration = SignedDuration::from_hours(365 * 24);

/// A name in a book. It is written with every change of its contact, and so has the same revision.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileRecord {
    book: String,
    pub(crate) name: String,
    /// The contact's id; `None` once that is deleted.
    pub(crate) contact: Option<String>,
    changed_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
}

impl Record for FileRecord {
    const KIND: Kind = Kind::new("file").silent();

    fn id(&self) -> String {
        Self::key(&self.book, &self.name)
    }

    fn expires_at(&self) -> Option<Timestamp> {
        let kept = || if is_opaque(&self.name) { KEEP_OPAQUE_NAME } else { KEEP_TELLING_NAME };
        self.contact.is_none().then(|| self.changed_at + kept())
    }

    fn owner(&self) -> Option<String> {
        self.owner.clone()
    }
}

impl FileRecord {
    pub(super) fn new(
        book: &str,
        name: &str,
        contact: Option<String>,
        owner: Option<String>,
    ) -> Self {
        Self { book: book.into(), name: name.into(), contact, changed_at: Timestamp::now(), owner }
    }

    /// The id of a book's file. With an empty `name`, the start of them all.
    pub(crate) fn key(book: &str, name: &str) -> String {
        format!("{book}/{name}")
    }

    /// Removes a tombstone, and with it the sync tokens that would need it.
    pub(crate) async fn forget(self, tx: Tx) -> Result<()> {
        let deleted_at = tx.records::<Self>().get(&self.id()).await?.revision;
        tx.delete(&self).await?;
        let revision = deleted_at.max(Horizon::of(&self.book, tx.records()).await?);
        tx.put(&Horizon { book: self.book, revision }).await
    }

    /// A migration: a tombstone's time begins now, so that no token ends with the upgrade.
    pub(crate) async fn start_expiry(tx: Tx, id: String) -> Result<()> {
        match tx.get::<Self>(&id).await? {
            Self { contact: Some(_), .. } => Ok(()),
            tombstone => tx.amend(&Self { changed_at: Timestamp::now(), ..tombstone }).await,
        }
    }
}

/// Whether it is made of a contact's id, or of a UUID, to which Apple's programs add a suffix.
fn is_opaque(name: &str) -> bool {
    let stem = name.trim_end_matches(".vcf").trim_start_matches("con_");
    Uuid::try_parse(stem.trim_end_matches("-ABSPlugin").trim_end_matches(":ABPerson")).is_ok()
}

/// The last deletion that a book has forgotten.
#[derive(Serialize, Deserialize)]
pub(crate) struct Horizon {
    book: String,
    revision: Revision,
}

impl Record for Horizon {
    const KIND: Kind = Kind::new("horizon").silent();

    fn id(&self) -> String {
        self.book.clone()
    }
}

impl Horizon {
    pub(crate) async fn of(book: &str, among: Records<Self>) -> Result<Revision> {
        Ok(among.find(book).await?.map(|horizon| horizon.value.revision).unwrap_or_default())
    }
}
