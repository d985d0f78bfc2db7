//! Where mail leaves the server.

use std::fmt;
use std::path::PathBuf;

use ebl_bus::{Context, Error, Result};
use lettre::Message;
use lettre::message::Mailbox;

use crate::compose::with_ascii_domain;
use crate::folder::{Folder, Label};
use crate::smtp::Relay;

/// An SMTP server's answer can be much longer, and is stored with the mail.
const MAX_REASON_CHARS: usize = 500;

/// Where mail goes, and whom it is from.
pub struct MailTransport {
    pub(crate) from: Mailbox,
    /// With a relay too, as it may hold files from before there was one.
    pub(crate) folder: Folder,
    relay: Option<Relay>,
}

/// Why a mail did not leave.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) reason: String,
    pub(crate) is_final: bool,
}

impl Failure {
    pub(crate) fn new(reason: impl ToString, is_final: bool) -> Self {
        Self { reason: reason.to_string().chars().take(MAX_REASON_CHARS).collect(), is_final }
    }

    pub(crate) fn passing(reason: impl ToString) -> Self {
        Self::new(reason, false)
    }
}

impl MailTransport {
    /// Sends through the server at `smtp_url`: `smtps://user:password@host` for TLS,
    /// `smtp://user:password@host?tls=required` for STARTTLS, or `smtp://host` for neither.
    /// Without one, it writes each mail into `folder` as an `.eml` file that only its owner can read.
    pub fn new(from: &str, smtp_url: Option<&str>, folder: PathBuf) -> Result<Self> {
        let mut from: Mailbox = from.parse().map_err(|_| {
            Error::invalid(
                "the sender of mail is an address, as in `Portal <no-reply@example.com>`",
            )
        })?;
        from.email = with_ascii_domain(from.email);
        let relay = smtp_url.map(|url| Relay::new(url, from.email.domain())).transpose()?;
        Ok(Self { from, folder: Folder::new(folder), relay })
    }

    pub(crate) fn of(cx: &Context) -> Result<&Self> {
        cx.bus().shared()
    }

    pub(crate) async fn send(&self, id: &str, label: Label, mail: Message) -> Result<(), Failure> {
        match &self.relay {
            Some(relay) => relay.send(&mail).await,
            None => self
                .folder
                .write(id, label, mail.formatted())
                .await
                .map_err(|error| Failure::passing(format!("{error:#}"))),
        }
    }
}

/// Says where mail goes, for the message at the start.
impl fmt::Display for MailTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.relay {
            Some(relay) => write!(f, "Mail is sent through {}", relay.host()),
            None => write!(
                f,
                "No SMTP server is set (--smtp-url), so mail is written as .eml files to {}",
                self.folder.path().display()
            ),
        }
    }
}
