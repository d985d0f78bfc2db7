//! Mail: sent from a durable queue, from templates that a client can override.

use std::collections::BTreeMap;

use ebl_bus::{Page, Paging, Pattern, model, operation};
use jiff::Timestamp;

use crate::Email;

/// The words of a mail, with `{{ name }}` where a value goes.
#[model]
#[non_exhaustive]
pub struct MailTemplate {
    /// Its subject.
    pub subject: String,
    /// Its body as plain text.
    pub text: String,
    /// The same as HTML, in which values are escaped.
    pub html: Option<String>,
}

/// Queue a mail. It is sent at least once, also across restarts, unless it expires first.
#[operation("mail/send/message" -> (), internal)]
#[non_exhaustive]
pub struct SendMail {
    /// Where it goes.
    pub to: Email,
    /// Its words.
    pub template: MailTemplate,
    /// What fills them in, besides `client_name`. They are kept encrypted.
    #[serde(default)]
    pub values: BTreeMap<String, String>,
    /// The user whose deletion withdraws it.
    pub user_id: Option<String>,
    /// The reader's language, for the links that the client's brand puts below it.
    pub locale: Option<String>,
    /// When sending it has lost its point; by default after three days.
    pub expires_at: Option<Timestamp>,
}

/// Queue a mail for each active user of this client who holds a permission on everybody's records,
/// and has an e-mail address.
#[operation("mail/broadcast/message" -> (), internal)]
#[non_exhaustive]
pub struct MailHolders {
    /// An address, such as `order/approve/order`.
    pub permission: Pattern,
    /// Its words.
    pub template: MailTemplate,
    /// What fills them in, as for [`SendMail`].
    #[serde(default)]
    pub values: BTreeMap<String, String>,
    /// The id of a user who is to get none.
    pub except: Option<String>,
}

/// List the mail that waits to be sent, oldest first.
#[operation("mail/list/message" -> Page<QueuedMail>, get = "~/mail")]
#[non_exhaustive]
pub struct ListMail {
    /// Which page.
    pub paging: Paging,
}

/// A mail that has not been sent yet.
#[model]
#[non_exhaustive]
pub struct QueuedMail {
    /// Its id.
    pub id: String,
    /// Where it goes.
    pub to: Email,
    /// When it was queued.
    pub created_at: Timestamp,
    /// When it is tried next.
    pub next_attempt_at: Timestamp,
    /// When it is given up.
    pub expires_at: Timestamp,
    /// How often it has been tried.
    #[serde(default)]
    pub attempts: u32,
    /// Why the last attempt failed.
    pub last_error: Option<String>,
}
