//! Books as collections of files, for sync programs.
//!
//! A token is the revision of a book's last change. A sync with the present token reads nothing
//! else; with an older one it reads the small record of each file's name. A token from
//! before a deletion that has been forgotten is refused.

use std::sync::Arc;

use ebl_api::address::{
    Collection, Collections, ContactFile, CreateContact, CreateFile, DeleteContact, DeleteFile,
    FileChanges, FileState, GetCollection, GetFile, ListCollections, ListFiles,
    ListPersonalCollections, UpdateContact, UpdateFile,
};
use ebl_api::{Limits, offload};
use ebl_bus::{Context, Error, Handle, Operation, Pattern, Result, Revision, Versioned};
use ebl_sheet::Charset;
use ebl_store::{Query, Record, Records, Stored, Tx};
use futures_util::TryStreamExt;

use super::{Addresses, Bulk};
use crate::form;
use crate::parse;
use crate::stored::{BookRecord, ContactRecord, Content, FileRecord, Horizon, check_limits};
use crate::vcard::{self, Card};

const MAX_NAME: usize = 255;

/// A name must make one segment of a URL once it is encoded, and fit into XML.
pub(super) fn check_name(field: &str, name: &str) -> Result<()> {
    let is_odd = |c: char| c.is_control() || !vcard::is_allowed(c);
    if matches!(name, "" | "." | "..") || name.len() > MAX_NAME || name.contains(is_odd) {
        return Err(Error::invalid(format!(
            "`{field}` must have 1 to {MAX_NAME} bytes, with no control character"
        )));
    }
    Ok(())
}

/// What the holder of a token knows.
#[derive(Clone, Copy)]
struct Position {
    /// The last change that they were told of.
    change: Revision,
    /// They have no file that was deleted up to this. It is later than `change` only amid the
    /// pages of a first listing.
    deletions: Revision,
}

/// Writes and reads the tokens of one book: its id, a revision at which the token's history was the
/// store's, and a [`Position`].
struct Tokens<'a> {
    book: &'a Versioned<BookRecord>,
    /// A restore takes changes back without a trace, so it ends all earlier tokens.
    restored_at: Revision,
}

impl<'a> Tokens<'a> {
    async fn of(book: &'a Versioned<BookRecord>, cx: &Context) -> Result<Self> {
        let restored_at = cx.storage()?.client_restored_at(cx.client().uid()).await?;
        Ok(Self { book, restored_at: restored_at.unwrap_or_default() })
    }

    /// An edit of the book changes it, which makes programs that watch the token see the new name.
    fn epoch(&self) -> Revision {
        self.book.revision.max(self.restored_at)
    }

    fn at(&self, change: Revision) -> String {
        format!("{}-{}-{change}", self.book.id, self.epoch())
    }

    fn of_position(&self, Position { change, deletions }: Position) -> String {
        if deletions > change {
            format!("{}-{deletions}", self.at(change))
        } else {
            self.at(change)
        }
    }

    fn read(&self, token: &str, now: Revision) -> Result<Position> {
        let numbers = token.strip_prefix(&self.book.id).and_then(|rest| {
            let numbers =
                rest.strip_prefix('-')?.split('-').map(|it| it.parse().map(Revision).ok());
            numbers.collect::<Option<Vec<_>>>()
        });
        match numbers.as_deref() {
            Some(&[epoch, change @ deletions] | &[epoch, change, deletions])
                if (self.restored_at..=self.epoch()).contains(&epoch)
                    && (change..=now).contains(&deletions) =>
            {
                Ok(Position { change, deletions })
            }
            _ => Err(invalid_token("is no token of this book")),
        }
    }
}

fn invalid_token(why: &str) -> Error {
    Error::invalid(format!("`since` {why}; list its files without one")).with_code("invalid_token")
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
            None => cx.allowed_for(&permission).await?.covers(&book.resource()),
        };
        verbs.extend(is_allowed.then(|| verb.to_owned()));
    }
    let (name, token) = (
        book.alias.clone().unwrap_or_else(|| book.id.clone()),
        Tokens::of(&book, cx).await?.at(book.last_change(cx).await?),
    );
    Ok(Collection::new(book.value.view(), name, token, verbs))
}

async fn collections(books: Query<BookRecord>, cx: &Context) -> Result<Collections> {
    let items = books.stream().and_then(|book| collection(book, cx)).try_collect().await?;
    Ok(Collections::new(items))
}

impl Handle<ListCollections> for Addresses {
    async fn handle(&mut self, _: ListCollections, cx: &Context) -> Result<Collections> {
        let allowed = cx.allowed_resources().clone();
        let shared = cx.records::<BookRecord>().by("owner").is(BookRecord::SHARED);
        collections(shared.filter(move |book| allowed.covers(&book.resource())), cx).await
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

impl Handle<ListFiles> for Bulk {
    async fn handle(&mut self, list: ListFiles, cx: &Context) -> Result<FileChanges> {
        let book = BookRecord::open(cx, &list.book, None).await?;
        // Read first, so that what changes during the walk is told again next time.
        let now = book.last_change(cx).await?;
        let tokens = Tokens::of(&book, cx).await?;
        let known = list.since.as_deref().map(|since| tokens.read(since, now)).transpose()?;
        let since = known.map(|known| known.change);

        let mut files = Vec::new();
        if since != Some(now) {
            let mut all = cx
                .records::<FileRecord>()
                .all()
                .starting_with(&FileRecord::key(&book.id, ""))
                .stream();
            while let Some(file) = all.try_next().await? {
                if since.map_or(file.contact.is_some(), |since| file.revision > since) {
                    files.push(file.map(|file| (file.name, file.contact.is_some())));
                }
                tokio::task::coop::consume_budget().await;
            }
            // Read last, as a deletion may be forgotten during the walk.
            let horizon = Horizon::of(&book.id, cx.records()).await?;
            if known.is_some_and(|known| known.deletions < horizon) {
                return Err(invalid_token("is older than the deletions that this book remembers"));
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
        let change = last.filter(|_| more).map_or(now, |last| last.min(now));
        let deletions = known.map_or(now, |known| known.deletions.max(change));
        let token = tokens.of_position(Position { change, deletions });
        let state = |file: Versioned<(String, bool)>| {
            let (name, exists) = file.value;
            FileState::new(name, exists.then_some(file.revision.0))
        };
        Ok(FileChanges::new(files.into_iter().map(state).collect(), token, more))
    }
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
    ContactRecord::edit_in_sync(tx, book, &id).await
}

impl Handle<GetFile> for Addresses {
    async fn handle(&mut self, get: GetFile, cx: &Context) -> Result<Versioned<ContactFile>> {
        BookRecord::open(cx, &get.book, None).await?;
        let id = locate(cx.records(), &get.book, &get.name).await?.ok_or_else(no_such_file)?;
        let contact = cx.records::<ContactRecord>().get(&id).await?;
        let vcard = match get.format {
            Some(format) => contact.text_in(format.into(), cx).await?,
            None => contact.text(cx).await?,
        };
        Ok(contact.map(|contact| ContactFile::new(contact.id, vcard)))
    }
}

impl Handle<CreateFile> for Addresses {
    async fn handle(&mut self, create: CreateFile, cx: &Context) -> Result<Versioned<ContactFile>> {
        BookRecord::open(cx, &create.book, None).await?;
        check_name("name", &create.name)?;
        let (text, max_bytes) = (create.vcard, Limits::of(cx).card_bytes);
        let content =
            offload::run(text.len(), cx, move || read_sent(&text, None, max_bytes)).await??;
        let created = cx.transact(async |tx| {
            let mut contact =
                ContactRecord::blank(&BookRecord::open_in(&tx, &create.book, None).await?);
            if locate(tx.records(), &create.book, &create.name).await?.is_some() {
                return Err(
                    Error::conflict("the book has a file of this name").with_code("already_exists")
                );
            }
            contact.file.clone_from(&create.name);
            save(contact, &content, &tx).await
        });
        Ok(created.await?.map(|id| ContactFile::new(id, content.text)))
    }
}

impl Handle<UpdateFile> for Addresses {
    async fn handle(&mut self, update: UpdateFile, cx: &Context) -> Result<Versioned<ContactFile>> {
        let (text, max_bytes) = (Arc::new(update.vcard), Limits::of(cx).card_bytes);
        let updated = cx.transact(async |tx| {
            let contact = edit(&update.book, &update.name, &tx).await?;
            let (size, text) = (text.len(), text.clone());
            let read = move |old| read_sent(&text, Some(old), max_bytes);
            let content = contact.with_card_and(size, cx, read).await??;
            Ok(ContactFile::new(save(contact, &content, &tx).await?, content.text))
        });
        updated.await
    }
}

/// Reads the card that a sync program sent in place of `old`. Its text is kept as it is, unless it
/// needs repair. A card without a UID keeps the old one, or gets a new one.
fn read_sent(text: &str, old: Option<Card>, max_bytes: usize) -> Result<Content> {
    let invalid =
        |detail: String| Error::invalid(format!("`vcard`: {detail}")).with_code("invalid_vcard");
    let readings = parse::read(text.as_bytes(), Charset::default(), None);
    let mut readings = readings.take(2).collect::<Result<Vec<_>, _>>().map_err(Error::internal)?;
    let mut refused = readings.iter().filter(|it| it.card.is_none()).flat_map(|it| &it.problems);
    if let Some(refused) = refused.next() {
        return Err(invalid(format!("line {}: {}", refused.line, refused.message)));
    }
    let only = readings.pop().filter(|_| readings.is_empty()).and_then(|reading| reading.card);
    let mut card = only.ok_or_else(|| invalid("it must hold exactly one card".to_owned()))?;
    check_limits(&card, max_bytes)?;

    let is_verbatim = card.uid().is_some() && card.is_spelled_by(text);
    if card.uid().is_none() {
        let uid = old.as_ref().and_then(Card::uid).map(str::to_owned);
        card.set("UID", uid.unwrap_or_else(|| uuid::Uuid::now_v7().urn().to_string()));
    }
    if let Some(old) = old {
        form::inherit_address_ids(&mut card, &old);
    }
    Content::of(card, is_verbatim.then(|| text.to_owned()), max_bytes)
}

/// Stores `content` as `contact` and returns its id, unless another has that UID.
async fn save(contact: ContactRecord, content: &Content, tx: &Tx) -> Result<String> {
    let uid = content.uid.as_deref().unwrap_or_default();
    let holder = ContactRecord::with_uid(&contact.book, uid, tx).await?;
    if let Some(mut holder) = holder.filter(|holder| holder.id != contact.id) {
        if holder.uid == uid {
            return Err(Error::conflict(format!("this UID is taken by the file {}", holder.file))
                .with_code("uid_conflict"));
        }
        // A phone may have edited a contact that was merged away meanwhile.
        holder.absorbed.retain(|it| it.uid != uid);
        tx.amend(&holder).await?;
    }
    Ok(contact.save(tx, content).await?.id)
}

impl Handle<DeleteFile> for Addresses {
    async fn handle(&mut self, delete: DeleteFile, cx: &Context) -> Result<()> {
        let deleted = cx.transact(async |tx| {
            ContactRecord::delete(&[edit(&delete.book, &delete.name, &tx).await?], None, &tx).await
        });
        deleted.await.map(drop)
    }
}
