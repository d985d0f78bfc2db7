//! Where mail leaves the server.

use std::fmt;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ebl_bus::{Error, Result};
use lettre::message::Mailbox;
use lettre::transport::smtp::extension::ClientId;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use url::Url;

/// How long one delivery may take.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Where mail goes, and whom it is from.
pub struct Outlet {
    pub(crate) from: Mailbox,
    way: Way,
}

enum Way {
    Smtp { transport: Box<AsyncSmtpTransport<Tokio1Executor>>, host: String },
    Folder(PathBuf),
}

/// Why a mail did not leave.
pub(crate) struct Failure {
    pub(crate) reason: String,
    pub(crate) is_final: bool,
}

impl Failure {
    pub(crate) fn passing(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_final: false }
    }
}

impl Outlet {
    /// Sends through the server at `url`: `smtps://user:password@host` for TLS,
    /// `smtp://user:password@host?tls=required` for STARTTLS, or `smtp://host` for neither.
    pub fn smtp(url: &str, from: &str) -> Result<Self> {
        // The URL may hold a password, so it is not repeated.
        let refused = || {
            Error::invalid(
                "an SMTP URL is smtps://user:password@host, smtp://user:password@host?tls=required \
                 or smtp://host:port",
            )
        };
        let (url, from) = (protected(url.parse().map_err(|_| refused())?), sender(from)?);
        let mut builder =
            AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).map_err(|_| refused())?;
        if url.path().len() <= 1 {
            builder = builder.hello_name(ClientId::Domain(from.email.domain().into()));
        }
        let host = url.host_str().unwrap_or_default().into();
        Ok(Self { from, way: Way::Smtp { transport: Box::new(builder.build()), host } })
    }

    /// Writes each mail into `folder` as an `.eml` file that only its owner can read.
    pub fn folder(folder: impl Into<PathBuf>, from: &str) -> Result<Self> {
        Ok(Self { from: sender(from)?, way: Way::Folder(folder.into()) })
    }

    pub(crate) async fn deliver(&self, id: &str, message: Message) -> Result<(), Failure> {
        match &self.way {
            Way::Smtp { transport, .. } => {
                let sent = tokio::time::timeout(PATIENCE, transport.send(message)).await;
                let sent = sent.map_err(|_| Failure::passing("the SMTP server did not answer"))?;
                sent.map(drop).map_err(|error| {
                    // 53x is about signing in to the server, which its operator can put right.
                    let code = error.status().map_or(0, u16::from);
                    Failure { reason: error.to_string(), is_final: code >= 550 }
                })
            }
            Way::Folder(folder) => {
                let (folder, id) = (folder.clone(), id.to_owned());
                let write = move || write_file(&folder, &id, &message.formatted());
                let written = tokio::task::spawn_blocking(write).await;
                written.map_err(Failure::passing)?.map_err(Failure::passing)
            }
        }
    }
}

/// Says where mail goes, for the message at the start.
impl fmt::Display for Outlet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.way {
            Way::Smtp { host, .. } => write!(f, "Mail is sent through {host}"),
            Way::Folder(folder) => write!(
                f,
                "No SMTP server is set (--smtp-url), so mail is written as .eml files to {}",
                folder.display()
            ),
        }
    }
}

/// Requires STARTTLS where a password would otherwise cross a network in clear.
fn protected(mut url: Url) -> Url {
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if url.password().is_some() && !is_local && url.query_pairs().all(|(name, _)| name != "tls") {
        url.query_pairs_mut().append_pair("tls", "required");
    }
    url
}

fn sender(from: &str) -> Result<Mailbox> {
    from.parse().map_err(|_| {
        Error::invalid("the sender of mail is an address, as in `Portal <no-reply@example.com>`")
    })
}

/// A file appears whole or not at all.
fn write_file(folder: &Path, id: &str, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let draft = folder.join(format!(".{id}"));
    let mut file =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, folder.join(format!("{id}.eml")))?;
    fs::File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_for_another_host_brings_tls_with_it() {
        let query = |url: &str| protected(url.parse().unwrap()).query().map(str::to_owned);
        assert_eq!(query("smtp://ebl:secret@mail.example:587").unwrap(), "tls=required");
        assert_eq!(query("smtp://ebl:secret@localhost:1025"), None);
        assert_eq!(query("smtp://mail.example"), None);
    }

    #[test]
    fn a_bad_url_is_refused_without_being_repeated() {
        let refusal = Outlet::smtp("https://ebl:hunter2@mail.example", "id@example.com").err();
        assert!(!format!("{:#}", refusal.unwrap()).contains("hunter2"));
    }
}
