//! Imports a file as it arrives.
//!
//! The file is read on a thread of its own and stored in small commits, so other requests are
//! answered meanwhile. Memory grows only by a few ids for each card. What was stored before an
//! interruption stays, and counts as unchanged when the import is repeated.

use std::cell::Cell;
use std::sync::Arc;

use ebl_api::Limits;
use ebl_api::address::{ContactImport, ContactProblem, ImportContacts, PreviewedContact};
use ebl_api::columns::PREVIEW_ROWS;
use ebl_api::import_memory::ImportMemory;
use ebl_api::offload::{self, Permit};
use ebl_bus::{Context, Error, Handle, Result};
use ebl_sheet::Charset;
use ebl_store::{QUOTA_EXCEEDED, Stored, Tx};
use futures_util::{StreamExt, stream};
use tokio::runtime;
use tokio::sync::{Mutex, mpsc, oneshot, watch};

use super::Imports;
use super::recognition::{Recognition, recognize};
use super::reimport::Change;
use crate::file::{self, Options};
use crate::identity::{Found, Identity};
use crate::stored::{BookRecord, ContactRecord, Content};
use crate::vcard::{Card, ORIGINAL_UID, Property};
use crate::{columns, form};

/// Contacts in one commit. With their entries and events that is about a thousand keys, in a few
/// dozen packs.
const BATCH: usize = 128;
/// After this many bytes of cards, the file is not read on until they are stored.
const MAX_READ_AHEAD: usize = 512 << 10;
/// The reader prepares a card of up to this size for storing, while those before it are stored.
const MAX_PREPARED_BYTES: usize = 4 << 10;
/// The bytes by which a card is known again until the file ends.
const KEPT_PER_CARD: usize = 116;
const MAX_PROBLEMS: usize = 100_000;
const MAX_WARNINGS: usize = 1000;
/// A card with more text, photos aside, is passed over in a preview.
const MAX_PREVIEW_BYTES: usize = 16 << 10;

enum Outcome {
    Created,
    Updated,
    /// Updated by a card that could also be a namesake's.
    Settled,
    Unchanged,
    Skipped,
    /// It is not fit to change the stored contact.
    Refused(Error),
}

impl Handle<ImportContacts> for Imports {
    async fn handle(&mut self, import: ImportContacts, cx: &Context) -> Result<ContactImport> {
        let ImportContacts { book, charset, date_order, columns, dry_run, file, .. } = import;
        BookRecord::open(cx, &book, None).await?;
        let charset = declared_charset(charset.as_deref(), file.media_type())?;
        let Limits { import_bytes, card_bytes, .. } = Limits::of(cx);
        let mapping = columns.mapping(columns::is_known)?;
        let options = Options { charset, dates: date_order, mapping, max_card: card_bytes };
        let (memory, upload) = (ImportMemory::default(), file.into_blocking_reader(import_bytes));
        let upload = memory.meter(upload, card_bytes.max(ebl_sheet::MAX_ROW), cx);
        let (sender, cards) = mpsc::channel(BATCH);
        let (runtime, reader_cx) = (runtime::Handle::current(), cx.detached());
        let reader = tokio::task::spawn_blocking(move || {
            let (permit, mut ahead) = (Cell::new(None), 0);
            let wait = |size| permit.set(runtime.block_on(Permit::acquire(size, &reader_cx)).ok());
            let hold = |bytes| memory.end_item(bytes);
            file::read(upload, &options, hold, wait, |found| {
                permit.set(None);
                ahead += size(&found);
                let problems =
                    found.reading.problems.iter().map(|it| size_of_val(it) + it.message.len());
                memory.end_item(KEPT_PER_CARD + problems.sum::<usize>());
                let (done, stored) = oneshot::channel::<()>();
                let as_new = (size(&found) <= MAX_PREPARED_BYTES)
                    .then(|| new_content(&found, None, card_bytes).ok())
                    .flatten();
                let card = Queued { found: Arc::new(found), as_new, _done: done };
                let is_wanted = sender.blocking_send(card).is_ok();
                if ahead > MAX_READ_AHEAD {
                    ahead = 0;
                    // It ends when `done` is dropped.
                    let _ = stored.blocking_recv();
                }
                is_wanted
            })
        });

        let (building, committed) = Default::default();
        let pipeline = Pipeline { book, dry_run, building, committed };
        let batches = stream::unfold(cards, next_batch).enumerate();
        let mut batches =
            batches.map(|(number, batch)| pipeline.store(number, batch, cx)).buffered(2).boxed();
        let mut report = ContactImport::default();
        while let Some((batch, outcomes)) = batches.next().await {
            let line = batch[0].found.reading.line;
            let outcomes = outcomes.map_err(|error| stopped(line, &report, error))?;
            for (Queued { found, .. }, outcome) in batch.iter().zip(outcomes) {
                count(&mut report, found, outcome);
                if dry_run && report.preview.len() < PREVIEW_ROWS {
                    report.preview.extend(preview(found));
                }
            }
            if let Some(ContactProblem { line, .. }) = report.problems.get(MAX_PROBLEMS) {
                return Err(Error::invalid(format!(
                    "the import stopped after {MAX_PROBLEMS} problems, near line {line}; the first was on line {}: {}",
                    report.problems[0].line, report.problems[0].message
                )));
            }
            pipeline.committed.send_modify(|count| *count += 1);
        }
        report.columns = reader.await.map_err(Error::internal)??;
        report.problems.sort_by_key(|problem| problem.line);
        Ok(report)
    }
}

struct Queued {
    found: Arc<Found>,
    /// What is stored of it if the book does not have it yet, where the reader has worked that out.
    as_new: Option<Content>,
    /// Its end tells the reader that the card is stored.
    _done: oneshot::Sender<()>,
}

async fn next_batch(
    mut cards: mpsc::Receiver<Queued>,
) -> Option<(Vec<Queued>, mpsc::Receiver<Queued>)> {
    let mut batch = Vec::new();
    (cards.recv_many(&mut batch, BATCH).await > 0).then_some((batch, cards))
}

/// Builds one batch's transaction while the store writes that of the batch before it.
struct Pipeline {
    book: String,
    dry_run: bool,
    /// Held while a batch is built, so that contacts get their ids in the order of the file.
    building: Mutex<()>,
    /// How many batches are stored. None commits before those ahead of it have.
    committed: watch::Sender<usize>,
}

impl Pipeline {
    async fn store(
        &self,
        number: usize,
        batch: Vec<Queued>,
        cx: &Context,
    ) -> (Vec<Queued>, Result<Vec<Outcome>>) {
        let stored = cx.transact(async |tx| {
            let outcomes = self.build(&batch, &tx).await?;
            let mut committed = self.committed.subscribe();
            committed.wait_for(|count| *count == number).await.map_err(Error::internal)?;
            Ok(outcomes)
        });
        let outcomes = stored.await.map(|stored| stored.value);
        (batch, outcomes)
    }

    async fn build(&self, batch: &[Queued], tx: &Tx) -> Result<Vec<Outcome>> {
        let _turn = self.building.lock().await;
        let book = BookRecord::open_in(tx, &self.book, None).await?;
        let mut outcomes = Vec::new();
        for card in batch {
            outcomes.push(store(card, &book, self.dry_run, tx).await?);
            if outcomes.len() % 8 == 0 {
                tokio::task::yield_now().await;
            }
        }
        Ok(outcomes)
    }
}

/// Says how far the import had come, if it has met a quota.
fn stopped(
    line: u64,
    ContactImport { created, updated, .. }: &ContactImport,
    error: Error,
) -> Error {
    if error.code() != QUOTA_EXCEEDED {
        return error;
    }
    Error::conflict(format!(
        "the import stopped at line {line}, with {created} contacts created and {updated} \
         updated, and goes on from there when it is repeated: {error}"
    ))
    .with_code(QUOTA_EXCEEDED)
}

fn declared_charset(parameter: Option<&str>, media_type: &str) -> Result<Charset> {
    let of_type = media_type.split(';').filter_map(|parameter| parameter.split_once('=')).find_map(
        |(name, value)| {
            name.trim().eq_ignore_ascii_case("charset").then(|| value.trim().trim_matches('"'))
        },
    );
    let charset = parameter.or(of_type).map(str::parse).transpose();
    Ok(charset
        .map_err(|error: ebl_sheet::Error| Error::invalid(error.to_string()))?
        .unwrap_or_default())
}

fn size(found: &Found) -> usize {
    found.reading.card.as_ref().map_or(0, Card::size)
}

fn preview(Found { reading, .. }: &Found) -> Option<PreviewedContact> {
    let is_small = |card: &&Card| {
        card.properties.iter().filter(|it| !it.is("PHOTO")).map(|it| it.size()).sum::<usize>()
            <= MAX_PREVIEW_BYTES
    };
    Some(PreviewedContact::new(reading.line, form::read(reading.card.as_ref().filter(is_small)?)))
}

async fn store(card: &Queued, book: &BookRecord, dry_run: bool, tx: &Tx) -> Result<Outcome> {
    let found = &card.found;
    if found.reading.card.is_none() {
        return Ok(Outcome::Skipped);
    }
    if found.identity == Identity::Repeated {
        return Ok(Outcome::Unchanged);
    }
    match recognize(found, book, tx).await? {
        Recognition::New(uid) => create(card, uid, book, dry_run, tx).await,
        Recognition::Known(contact, change) => update(*contact, change, found, dry_run, tx).await,
        Recognition::Unclear(reason) => Ok(Outcome::Refused(reason)),
    }
}

async fn create(
    Queued { found, as_new, .. }: &Queued,
    other_uid: Option<String>,
    book: &BookRecord,
    dry_run: bool,
    tx: &Tx,
) -> Result<Outcome> {
    let made;
    let content = match as_new.as_ref().filter(|_| other_uid.is_none()) {
        Some(content) => content,
        None => {
            let (cx, size, found) = (tx.context(), size(found), found.clone());
            let max_bytes = Limits::of(cx).card_bytes;
            let prepare = move || new_content(&found, other_uid, max_bytes);
            match offload::run(size, cx, prepare).await? {
                Ok(content) => made = content,
                Err(refusal) => return Ok(Outcome::Refused(refusal)),
            }
            &made
        }
    };
    if !dry_run {
        let mut contact = ContactRecord::blank(book);
        contact.imported = found.imported(content.uid.as_deref().unwrap_or_default());
        contact.save(tx, content).await?;
    }
    Ok(Outcome::Created)
}

/// What is stored for a card that the book does not have yet.
fn new_content(found: &Found, other_uid: Option<String>, max_bytes: usize) -> Result<Content> {
    let mut card = found.reading.card.clone().ok_or_else(|| Error::internal("there is no card"))?;
    if let Some(other_uid) = other_uid {
        let own = card.uid().filter(|_| found.identity == Identity::Own);
        card.properties.extend(own.map(|uid| Property::new(ORIGINAL_UID, uid.to_owned())));
        card.set("UID", other_uid);
    }
    Content::of(card, None, max_bytes)
}

async fn update(
    contact: ContactRecord,
    change: Change,
    found: &Arc<Found>,
    dry_run: bool,
    tx: &Tx,
) -> Result<Outcome> {
    let (cx, size, found) = (tx.context(), size(found), found.clone());
    let (max_bytes, mut updated) = (Limits::of(cx).card_bytes, contact.clone());
    let prepare = move |old: Card| {
        let mut card = old.clone();
        change.apply(&mut updated, &mut card, &found);
        let text = |of: &Card| of.in_version(card.version).to_string();
        if text(&old) == text(&card) {
            Ok(None)
        } else if found.reading.is_damaged {
            Err(Error::invalid("it is damaged, and would replace a stored one"))
        } else {
            Content::of(card, None, max_bytes).map(|content| Some((updated, content)))
        }
    };
    let (updated, content) = match contact.with_card_and(size, cx, prepare).await? {
        Err(refusal) => return Ok(Outcome::Refused(refusal)),
        Ok(None) => return Ok(Outcome::Unchanged),
        Ok(Some(changed)) => changed,
    };
    if !dry_run {
        updated.save(tx, &content).await?;
    }
    Ok(if change == Change::SettleDates { Outcome::Settled } else { Outcome::Updated })
}

fn count(report: &mut ContactImport, Found { reading, .. }: &Found, outcome: Outcome) {
    let settled = matches!(outcome, Outcome::Settled).then(|| {
        let warning = "a contact that differed only in a date that was kept as text has got this \
                       date; if the two are not one person, import the earlier file again \
                       with its date_order";
        ContactProblem::new(reading.line, warning)
    });
    *match outcome {
        Outcome::Created => &mut report.created,
        Outcome::Updated | Outcome::Settled => &mut report.updated,
        Outcome::Unchanged => &mut report.unchanged,
        Outcome::Skipped => &mut report.skipped,
        Outcome::Refused(error) => {
            report
                .problems
                .push(ContactProblem::new(reading.line, format!("the card was left out: {error}")));
            &mut report.skipped
        }
    } += 1;
    report.problems.extend_from_slice(&reading.problems);
    let room = MAX_WARNINGS - report.warnings.len();
    report.warnings.extend(reading.warnings.iter().cloned().chain(settled).take(room));
}
