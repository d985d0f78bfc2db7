//! Imports a file as it arrives.
//!
//! The file is read on a thread of its own and stored in small commits, so other requests are
//! answered meanwhile. Memory grows only by a few ids for each card. What was stored before an
//! interruption stays, and counts as unchanged when the import is repeated.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use bytesize::ByteSize;
use ebl_api::Limits;
use ebl_api::address::{ContactImport, ContactProblem, ImportContacts};
use ebl_bus::{ByteStream, Context, Error, Handle, Result};
use ebl_sheet::Charset;
use ebl_store::{Stored, Tx};
use futures_util::TryStreamExt;
use tokio::runtime;
use tokio::sync::mpsc;

use super::Imports;
use crate::date::Date;
use crate::file::{self, Found, Identity};
use crate::form;
use crate::stored::{self, BookRecord, ContactRecord};
use crate::vcard::Card;

/// Contacts in one commit. With their index entries that is a few hundred keys.
pub(super) const BATCH: usize = 8;
const MAX_PROBLEMS: usize = 100_000;
const MAX_WARNINGS: usize = 1000;

enum Outcome {
    Created,
    Updated,
    Unchanged,
    Skipped,
    /// It is not fit to change the stored contact.
    Refused(Error),
}

impl Handle<ImportContacts> for Imports {
    async fn handle(&mut self, import: ImportContacts, cx: &Context) -> Result<ContactImport> {
        let ImportContacts { book, charset, date_order, dry_run, file, .. } = import;
        BookRecord::open(cx, &book, None).await?;
        let charset = declared_charset(charset.as_deref(), file.media_type())?;
        let Limits { import_bytes: max_size, card_bytes, .. } = Limits::of(cx);
        let upload = Upload {
            file,
            chunk: Bytes::new(),
            size: 0,
            max_size,
            runtime: runtime::Handle::current(),
        };
        let (sender, mut cards) = mpsc::channel(BATCH);
        let reader = tokio::task::spawn_blocking(move || {
            file::read(upload, charset, date_order, card_bytes, |found| {
                sender.blocking_send(found).is_ok()
            })
        });

        let (mut report, mut batch) = (ContactImport::default(), Vec::new());
        while cards.recv_many(&mut batch, BATCH).await > 0 {
            let stored = cx.transact(async |tx| {
                let book = BookRecord::open_in(&tx, &book, None).await?;
                let mut outcomes = Vec::new();
                for found in &batch {
                    outcomes.push(store(found, &book, dry_run, &tx).await?);
                }
                Ok(outcomes)
            });
            let outcomes = stored.await?.value;
            batch
                .drain(..)
                .zip(outcomes)
                .for_each(|(found, outcome)| count(&mut report, found, outcome));
            if let Some(ContactProblem { line, .. }) = report.problems.get(MAX_PROBLEMS) {
                return Err(Error::invalid(format!(
                    "the import stopped after {MAX_PROBLEMS} problems, near line {line}; the first was on line {}: {}",
                    report.problems[0].line, report.problems[0].message
                )));
            }
        }
        reader.await.map_err(Error::internal)??;
        report.problems.sort_by_key(|problem| problem.line);
        Ok(report)
    }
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

async fn store(found: &Found, book: &BookRecord, dry_run: bool, tx: &Tx) -> Result<Outcome> {
    let Some(new) = &found.reading.card else { return Ok(Outcome::Skipped) };
    if found.identity == Identity::Repeated {
        return Ok(Outcome::Unchanged);
    }
    let known = tx
        .records::<ContactRecord>()
        .find_by("uid", [&book.id, new.uid().unwrap_or_default()])
        .await?;
    let (contact, card, outcome) = match known {
        None => (ContactRecord::blank(book), new.clone(), Outcome::Created),
        Some(contact) => match updated(&contact.card(tx.context()).await?, new, found) {
            Some(_) if found.reading.is_damaged => {
                return Ok(Outcome::Refused(Error::invalid(
                    "it is damaged, and would replace a stored one",
                )));
            }
            Some(card) => (contact.value, card, Outcome::Updated),
            None => return Ok(Outcome::Unchanged),
        },
    };
    if let Err(error) = stored::check_limits(&card, Limits::of(tx.context()).card_bytes) {
        return Ok(Outcome::Refused(error));
    }
    if !dry_run {
        contact.save(tx, card, None).await?;
    }
    Ok(outcome)
}

/// What the stored card `old` becomes, unless it stays as it is.
fn updated(old: &Card, new: &Card, found: &Found) -> Option<Card> {
    let mut card = old.clone();
    match (found.identity, &found.reading.covers) {
        // Whatever differs was edited since this very card was imported, and stays. But its dates
        // may be readable now that `date_order` is given.
        (Identity::Derived, _) => {
            for name in ["BDAY", "ANNIVERSARY"] {
                if let Some(unread) = card.first_mut(name).filter(|date| Date::of(date).is_none())
                    && let Some(read) = new.first(name).filter(|date| Date::of(date).is_some())
                {
                    unread.clone_from(read);
                }
            }
        }
        (_, Some(covers)) => covers.update(&mut card, new),
        (_, None) => {
            card.clone_from(new);
            form::inherit_address_ids(&mut card, old);
        }
    }
    let text = |of: &Card| of.in_version(card.version).to_string();
    (text(old) != text(&card)).then_some(card)
}

fn count(report: &mut ContactImport, Found { reading, .. }: Found, outcome: Outcome) {
    *match outcome {
        Outcome::Created => &mut report.created,
        Outcome::Updated => &mut report.updated,
        Outcome::Unchanged => &mut report.unchanged,
        Outcome::Skipped => &mut report.skipped,
        Outcome::Refused(error) => {
            report
                .problems
                .push(ContactProblem::new(reading.line, format!("the card was left out: {error}")));
            &mut report.skipped
        }
    } += 1;
    report.problems.extend(reading.problems);
    report.warnings.extend(reading.warnings.into_iter().take(MAX_WARNINGS - report.warnings.len()));
}

/// The upload, for a thread that may block.
struct Upload {
    file: ByteStream,
    chunk: Bytes,
    size: usize,
    max_size: usize,
    runtime: runtime::Handle,
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) =
                self.runtime.block_on(self.file.try_next()).map_err(io::Error::other)?
            else {
                self.file = ByteStream::default();
                return Ok(0);
            };
            self.size += chunk.len();
            if self.size > self.max_size {
                let detail =
                    format!("a file may have {} at most; split it", ByteSize(self.max_size as u64));
                return Err(io::Error::other(Error::too_large(detail)));
            }
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
