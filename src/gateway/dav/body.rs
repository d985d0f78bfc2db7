//! Reads a request's body, within limits on what it costs to hold and to parse.

use axum::body::Body;
use ebl_api::offload;
use ebl_bus::{Error, FairPermit};
use roxmltree::Node;

use super::{Call, Outcome, xml};

pub(super) const MAX_XML: usize = 4 << 20;
/// Thunderbird names every card of a book in one report.
pub(super) const MAX_REPORT: usize = 32 << 20;

pub(super) struct Text {
    pub(super) text: String,
    _permit: Option<FairPermit>,
}

impl Call {
    /// The body as text, refused as soon as it is known to pass `limit` bytes.
    pub(super) async fn text(&self, body: Body, limit: usize) -> Outcome<Text> {
        let (bytes, permit) = crate::gateway::body::with_room(body, limit, &self.cx).await?;
        let text =
            String::from_utf8(bytes).map_err(|_| Error::unreadable("the body must be UTF-8"));
        Ok(Text { text: text?, _permit: permit })
    }

    /// What `read` makes of the body's root element, or of its absence.
    pub(super) async fn xml<T: Send + 'static>(
        &self,
        body: Body,
        limit: usize,
        read: impl FnOnce(Option<Node>) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let Text { text, _permit } = self.text(body, limit).await?;
        let parsed = offload::run(text.len(), &self.cx, move || match text.trim() {
            "" => read(None),
            _ => read(Some(xml::parse(&text)?.root_element())),
        });
        parsed.await?
    }
}
