//! Mail: sent from a durable queue, from templates that a client can override.

use std::collections::BTreeMap;

use derive_new::new;
use ebl_bus::{Operation, Page, Paging, Spec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Email;

/// The words of a mail, with `{{ name }}` where a value goes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct MailTemplate {
    /// Its subject.
    #[new(into)]
    pub subject: String,
    /// Its body as plain text.
    #[new(into)]
    pub text: String,
    /// The same as HTML, in which values are escaped.
    #[new(default)]
    pub html: Option<String>,
}

/// Queue a mail. It is sent at least once, also across restarts, unless it expires first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SendMail {
    /// Where it goes.
    pub to: Email,
    /// Its words.
    pub template: MailTemplate,
    /// What fills them in, besides `client_name`. They are kept encrypted.
    #[serde(default)]
    #[new(default)]
    pub values: BTreeMap<String, String>,
    /// The user whose deletion withdraws it.
    #[new(default)]
    pub user_id: Option<String>,
    /// When sending it has lost its point; by default after three days.
    #[new(default)]
    pub expires_at: Option<Timestamp>,
}

impl Operation for SendMail {
    type Reply = ();
    const SPEC: Spec = Spec::new("mail/send/message").internal();
}

/// List the mail that waits to be sent, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListMail {
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListMail {
    type Reply = Page<QueuedMail>;
    const SPEC: Spec = Spec::new("mail/list/message").get("~/mail");
}

/// A mail that has not been sent yet.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct QueuedMail {
    /// Its id.
    #[new(into)]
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
    #[new(default)]
    pub attempts: u32,
    /// Why the last attempt failed.
    #[new(default)]
    pub last_error: Option<String>,
}
