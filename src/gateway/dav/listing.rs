//! Describes the files of one book. Each is read only if its text is wanted, and only when its turn comes.

use std::sync::Arc;

use axum::http::StatusCode;
use ebl_api::address::{Collection, ContactFile, GetFile};
use ebl_api::offload;
use ebl_bus::{Context, ErrorKind, Result, Versioned};

use super::filter::Filter;
use super::multistatus::{self, Entry};
use super::path::Hrefs;
use super::properties::{Resource, Wanted};
use super::{Call, lines};
use crate::gateway::admission::room_for_reply;

#[derive(Clone)]
pub(super) struct Files(Arc<Parts>);

struct Parts {
    cx: Context,
    book: Collection,
    wanted: Wanted,
    href: String,
    principal: String,
}

impl Files {
    pub(super) fn new(call: &Call, book: Collection, wanted: Wanted) -> Self {
        let segments = Vec::from_iter(call.target.client().into_iter().chain(call.target.book()));
        let (href, principal) = (call.hrefs.collection(&segments), call.principal());
        Self(Arc::new(Parts { cx: call.cx.clone(), book, wanted, href, principal }))
    }

    pub(super) fn href(&self, name: &str) -> String {
        Hrefs::file(&self.0.href, name)
    }

    /// `None` if it has gone, or does not pass `filter`.
    pub(super) async fn read(
        &self,
        href: &str,
        name: &str,
        filter: Option<Arc<Filter>>,
    ) -> Result<Option<Entry>> {
        // The calls may all be answered at once, and a book can be long.
        tokio::task::coop::consume_budget().await;
        let Parts { cx, book, wanted, .. } = &*self.0;
        let file = match cx.call(GetFile::new(&book.book.id, name, wanted.version)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let Versioned { revision, value: ContactFile { vcard, .. }, .. } = file;
        let xml = self.describe(href, revision.0, Some(vcard.len()));
        let room = room_for_reply(vcard.len(), cx)?;
        if filter.is_none() && wanted.only.is_empty() {
            return Ok(Some(Entry { xml, card: vcard, room }));
        }
        let files = self.clone();
        offload::run(vcard.len(), cx, move || {
            let only = &files.0.wanted.only;
            filter.is_none_or(|filter| filter.matches(&vcard)).then(|| Entry {
                xml,
                card: if only.is_empty() { vcard } else { excerpt(&vcard, only) },
                room,
            })
        })
        .await
    }

    fn describe(&self, href: &str, revision: u64, length: Option<usize>) -> String {
        let Parts { book, wanted, principal, .. } = &*self.0;
        wanted.describe(href, &Resource::File { book, revision, length }, principal)
    }

    /// The `response` of a file that is known to be at `revision`, or else is looked for.
    pub(super) async fn response(
        self,
        href: String,
        name: String,
        revision: Option<u64>,
    ) -> Result<Entry> {
        if let Some(revision) = revision.filter(|_| !self.0.wanted.needs_text()) {
            tokio::task::coop::consume_budget().await;
            return Ok(self.describe(&href, revision, None).into());
        }
        let status = match self.read(&href, &name, None).await {
            Ok(Some(entry)) => return Ok(entry),
            Ok(None) => StatusCode::NOT_FOUND,
            Err(error) if error.kind() == ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            Err(error) => return Err(error),
        };
        Ok(multistatus::failure(&href, status).into())
    }
}

/// The card with only the properties that are named, each with whether its value is wanted too.
fn excerpt(card: &str, only: &[(String, bool)]) -> String {
    let unfolded = lines::unfold(card);
    let kept =
        lines::of(&unfolded).filter_map(|line| match only.iter().find(|(name, _)| line.is(name)) {
            _ if ["BEGIN", "VERSION", "END"].iter().any(|name| line.is(name)) => {
                Some([line.text, "\r\n"])
            }
            Some((_, true)) => Some([line.text, "\r\n"]),
            Some((_, false)) => Some([line.path, ":\r\n"]),
            None => None,
        });
    kept.flatten().collect()
}
