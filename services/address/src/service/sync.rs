//! Books as collections of files, for sync programs.
//!
//! A token is the revision of a book's last change. A sync with the present token reads nothing
//! else; with an older one it reads the small record of each file's name.

use ebl_api::address::{
    Collection, Collections, ContactFile, CreateContact, CreateFile, DeleteContact, DeleteFile,
    FileChanges, FileState, GetCollection, GetFile, ListCollections, ListFiles,
    ListPersonalCollections, UpdateContact, UpdateFile,
};
use ebl_bus::{Context, Error, Handle, Operation, Pattern, Result, Revision, Versioned};
use ebl_sheet::Charset;
use ebl_store::{Query, Record, Records, Stored, Tx};
use futures_util::TryStreamExt;

use super::Addresses;
use crate::form;
use crate::stored::{BookRecord, ContactRecord, FileRecord};
use crate::vcard::{self, Card};

const MAX_NAME: usize = 255;

/// A name must be one segment of a URL, and fit into XML.
pub(super) fn check_name(field: &str, name: &str) -> Result<()> {
    let is_odd = |c: char| c == '/' || c.is_control() || !vcard::is_allowed(c);
    if matches!(name, "" | "." | "..") || name.len() > MAX_NAME || name.contains(is_odd) {
        return Err(Error::invalid(format!(
            "`{field}` must have 1 to {MAX_NAME} bytes, with no slash or control character"
        )));
    }
    Ok(())
}

/// What all tokens of a book start with. Writing the book's own record ends the earlier ones, and
/// so does a restore, which takes changes back without a trace.
async fn token_stem(book: &Versioned<BookRecord>, cx: &Context) -> Result<String> {
    let restored_at = cx.storage()?.restored_at().await?.unwrap_or_default();
    Ok(format!("{}-{}-", book.id, book.revision.max(restored_at)))
}

async fn collection(book: Versioned<BookRecord>, cx: &Context) -> Result<Collection> {
    let mut verbs = Vec::new();
    for (verb, spec) in [
        ("create", CreateContact::SPEC),
        ("update", UpdateContact::SPEC),
        ("delete", DeleteContact::SPEC),
    ] {
        let permission = Pattern::from(spec.address());
        let is_allowed = match book.owner {
            Some(_) => cx.caller().limits_allow(&permission),
            None => cx.reach_of(&permission).await?.covers(&book.resource()),
        };
        verbs.extend(is_allowed.then(|| verb.to_owned()));
    }
    let (name, token) = (
        book.alias.clone().unwrap_or_else(|| book.id.clone()),
        format!("{}{}", token_stem(&book, cx).await?, book.last_change(cx).await?),
    );
    Ok(Collection::new(book.value.view(), name, token, verbs))
}

async fn collections(books: Query<BookRecord>, cx: &Context) -> Result<Collections> {
    let items = books.stream().and_then(|book| collection(book, cx)).try_collect().await?;
    Ok(Collections::new(items))
}

impl Handle<ListCollections> for Addresses {
    async fn handle(&mut self, _: ListCollections, cx: &Context) -> Result<Collections> {
        let reach = cx.reach().clone();
        let shared = cx.records::<BookRecord>().by("owner").is(BookRecord::SHARED);
        collections(shared.filter(move |book| reach.covers(&book.resource())), cx).await
    }
}

impl Handle<ListPersonalCollections> for Addresses {
    async fn handle(&mut self, _: ListPersonalCollections, cx: &Context) -> Result<Collections> {
        collections(cx.records().by("owner").is(cx.caller().id()), cx).await
    }
}

impl Handle<GetCollection> for Addresses {
    async fn handle(&mut self, get: GetCollection, cx: &Context) -> Result<Collection> {
        let id = BookRecord::id_behind(get.book, cx).await?;
        collection(BookRecord::open(cx, &id, None).await?, cx).await
    }
}

impl Handle<ListFiles> for Addresses {
    async fn handle(&mut self, list: ListFiles, cx: &Context) -> Result<FileChanges> {
        let book = BookRecord::open(cx, &list.book, None).await?;
        // Read first, so that what changes during the walk is told again next time.
        let now = book.last_change(cx).await?;
        let stem = token_stem(&book, cx).await?;
        let since = list.since.as_deref().map(|since| read_token(since, &stem, now)).transpose()?;

        let mut files = Vec::new();
        if since != Some(now) {
            let mut all = cx
                .records::<FileRecord>()
                .all()
                .starting_with(&FileRecord::key(&book.id, ""))
                .stream();
            while let Some(file) = all.try_next().await? {
                if since.map_or(file.contact.is_some(), |since| file.revision > since) {
                    files.push(file);
                }
                tokio::task::coop::consume_budget().await;
            }
        }
        files.sort_by_key(|file| file.revision);

        // A token cannot point into the middle of a commit, so a reply holds whole ones, and one at least.
        let held_back =
            list.limit.and_then(|limit| files.get(limit as usize)).map(|first| first.revision);
        let last = held_back.map(|held_back| Revision(held_back.0 - 1).max(files[0].revision));
        let count = files.len();
        files.retain(|file| last.is_none_or(|last| file.revision <= last));
        let more = files.len() < count;
        let token = format!("{stem}{}", last.filter(|_| more).map_or(now, |last| last.min(now)));
        let state = |file: Versioned<FileRecord>| {
            let revision = file.contact.is_some().then_some(file.revision.0);
            FileState::new(file.value.name, revision)
        };
        Ok(FileChanges::new(files.into_iter().map(state).collect(), token, more))
    }
}

fn read_token(token: &str, stem: &str, now: Revision) -> Result<Revision> {
    let number = token.strip_prefix(stem).and_then(|number| number.parse().ok());
    number.map(Revision).filter(|since| *since <= now).ok_or_else(|| {
        Error::invalid("`since` is no token of this book; list its files without one")
            .with_code("invalid_token")
    })
}

/// The id of the contact that has this file name.
async fn locate(files: Records<FileRecord>, book: &str, name: &str) -> Result<Option<String>> {
    let file = files.find(&FileRecord::key(book, name)).await?;
    Ok(file.and_then(|file| file.value.contact))
}

fn no_such_file() -> Error {
    Error::not_found("the book has no file of this name")
}

async fn edit(book: &str, name: &str, tx: &Tx) -> Result<ContactRecord> {
    BookRecord::open_in(tx, book, None).await?;
    let Some(id) = locate(tx.records(), book, name).await? else {
        tx.context().precondition().check(None)?;
        return Err(no_such_file());
    };
    tx.edit(&id).await
}

impl Handle<GetFile> for Addresses {
    async fn handle(&mut self, get: GetFile, cx: &Context) -> Result<Versioned<ContactFile>> {
        BookRecord::open(cx, &get.book, None).await?;
        let id = locate(cx.records(), &get.book, &get.name).await?.ok_or_else(no_such_file)?;
        let contact = cx.records::<ContactRecord>().get(&id).await?;
        let other_version = match get.format {
            Some(format) => Some(contact.card(cx).await?)
                .filter(|card| card.version != format.into())
                .zip(Some(format)),
            None => None,
        };
        let vcard = match other_version {
            Some((card, format)) => card.in_version(format.into()).to_string(),
            None => contact.text(cx).await?,
        };
        Ok(contact.map(|contact| ContactFile::new(contact.id, vcard)))
    }
}

/// A card that a sync program sent.
struct Sent {
    card: Card,
    /// Its text, if that needs no repair and can be served as it is.
    verbatim: Option<String>,
}

impl Sent {
    async fn read(text: String) -> Result<Self> {
        tokio::task::spawn_blocking(|| Self::parse(text)).await.map_err(Error::internal)?
    }

    fn parse(text: String) -> Result<Self> {
        let invalid = |detail: String| {
            Error::invalid(format!("`vcard`: {detail}")).with_code("invalid_vcard")
        };
        let readings =
            vcard::read(text.as_bytes(), Charset::default(), None).map_err(Error::internal)?;
        let mut readings =
            readings.take(2).collect::<Result<Vec<_>, _>>().map_err(Error::internal)?;
        if let Some(refused) = readings
            .iter()
            .filter(|reading| reading.card.is_none())
            .flat_map(|r| &r.problems)
            .next()
        {
            return Err(invalid(format!("line {}: {}", refused.line, refused.message)));
        }
        let only = readings.pop().filter(|_| readings.is_empty()).and_then(|reading| reading.card);
        let card = only.ok_or_else(|| invalid("it must hold exactly one card".to_owned()))?;
        Ok(Self { verbatim: card.is_spelled_by(&text).then_some(text), card })
    }

    /// Stores it as `contact`. A card without a UID keeps the contact's, or gets a new one.
    async fn save(
        &self,
        contact: ContactRecord,
        old: Option<&Card>,
        tx: &Tx,
    ) -> Result<ContactFile> {
        let mut card = self.card.clone();
        let verbatim = self.verbatim.as_deref().filter(|_| card.uid().is_some());
        if card.uid().is_none() {
            card.set(
                "UID",
                old.and_then(Card::uid)
                    .map_or_else(|| uuid::Uuid::now_v7().urn().to_string(), str::to_owned),
            );
        }
        old.into_iter().for_each(|old| form::inherit_address_ids(&mut card, old));

        let uid = [&contact.book, card.uid().unwrap_or_default()];
        let holder = tx.records::<ContactRecord>().find_by("uid", uid).await?;
        if let Some(holder) = holder.filter(|holder| holder.id != contact.id) {
            return Err(Error::conflict(format!("this UID is taken by the file {}", holder.file))
                .with_code("uid_conflict"));
        }
        let vcard = verbatim.map_or_else(|| card.to_string(), str::to_owned);
        Ok(ContactFile::new(contact.save(tx, card, Some(&vcard)).await?.id, vcard))
    }
}

impl Handle<CreateFile> for Addresses {
    async fn handle(&mut self, create: CreateFile, cx: &Context) -> Result<Versioned<ContactFile>> {
        BookRecord::open(cx, &create.book, None).await?;
        check_name("name", &create.name)?;
        let sent = Sent::read(create.vcard).await?;
        let created = cx.transact(async |tx| {
            let mut contact =
                ContactRecord::blank(&BookRecord::open_in(&tx, &create.book, None).await?);
            if locate(tx.records(), &create.book, &create.name).await?.is_some() {
                return Err(
                    Error::conflict("the book has a file of this name").with_code("already_exists")
                );
            }
            contact.file.clone_from(&create.name);
            sent.save(contact, None, &tx).await
        });
        created.await
    }
}

impl Handle<UpdateFile> for Addresses {
    async fn handle(&mut self, update: UpdateFile, cx: &Context) -> Result<Versioned<ContactFile>> {
        BookRecord::open(cx, &update.book, None).await?;
        let sent = Sent::read(update.vcard).await?;
        let updated = cx.transact(async |tx| {
            let contact = edit(&update.book, &update.name, &tx).await?;
            let old = contact.card(cx).await?;
            sent.save(contact, Some(&old), &tx).await
        });
        updated.await
    }
}

impl Handle<DeleteFile> for Addresses {
    async fn handle(&mut self, delete: DeleteFile, cx: &Context) -> Result<()> {
        cx.transact(async |tx| edit(&delete.book, &delete.name, &tx).await?.delete(&tx).await)
            .await
            .map(drop)
    }
}
