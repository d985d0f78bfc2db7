//! The words of each mail, as settings that a client can override.

use std::collections::BTreeMap;

use ebl_api::Email;
use ebl_api::config::{Declaration, Policy};
use ebl_api::mail::{MailTemplate, SendMail};
use ebl_api::user::Account;
use ebl_bus::{Context, Result};
use serde::Deserialize;

use crate::subject;

/// A template, and the same in other languages by their tags.
#[derive(Deserialize)]
pub(crate) struct Translated {
    #[serde(flatten)]
    template: MailTemplate,
    #[serde(default)]
    translations: BTreeMap<String, MailTemplate>,
}

impl Translated {
    /// The translation for `de-CH`, or else for `de`, or else the template itself.
    fn for_locale(self, locale: &str) -> MailTemplate {
        let language = locale.split('-').next().unwrap_or_default();
        let find = |tag| self.translations.iter().find(|(it, _)| it.eq_ignore_ascii_case(tag));
        find(locale).or_else(|| find(language)).map_or(&self.template, |(_, it)| it).clone()
    }
}

/// The schema of a template in which only these names stand in braces, and whose bodies match
/// `$needs`. A mistyped name is refused when it is set, and not found in somebody's inbox.
macro_rules! schema {
    ($names:literal, $needs:literal) => {
        concat!(
            r##"{"$ref": "#/$defs/mail",
            "propertyNames": {"enum": ["subject", "text", "html", "translations"]},
            "properties": {"translations": {"type": "object", "maxProperties": 100,
                "additionalProperties":
                    {"$ref": "#/$defs/mail", "propertyNames": {"enum": ["subject", "text", "html"]}}}},
            "$defs": {
                "mail": {"type": "object", "required": ["subject", "text"], "properties": {
                    "subject": {"$ref": "#/$defs/words", "maxLength": 200},
                    "text": {"$ref": "#/$defs/body"},
                    "html": {"$ref": "#/$defs/body"}}},
                "body": {"$ref": "#/$defs/words", "maxLength": 30000, "pattern": ""##,
            $needs,
            r#""}, "words": {"type": "string", "pattern":
                "^([^{]|\\{[^{]|\\{\\{ *(name|username|email|client|client_name"#,
            $names,
            r#") *\\}\\})*$"}}}"#
        )
    };
}

const WITH_LINK: &str = schema!("|link|token|expires_at", r"\\{\\{ *(link|token) *\\}\\}");
const WITH_NEW_EMAIL: &str = schema!("|new_email", "");
const PLAIN: &str = schema!("", "");

pub(super) const RESET: Policy<Translated> = Policy::new(
    "ebl.mail.template.reset",
    "The mail with a link that resets a password.",
    r#"{"subject": "Reset your password for {{ client_name }}", "text": "Hello {{ name }},\n\nTo choose a new password for your account {{ username }}, open this link:\n\n{{ link }}\n\nIt works once, until {{ expires_at }}. If you did not ask for it, ignore this mail; your password stays as it is.\n"}"#,
    WITH_LINK,
);

pub(super) const INVITATION: Policy<Translated> = Policy::new(
    "ebl.mail.template.invitation",
    "The mail that invites a user.",
    r#"{"subject": "You are invited to {{ client_name }}", "text": "Hello {{ name }},\n\n{{ client_name }} has made an account for you, with the username {{ username }}. To choose your password, open this link:\n\n{{ link }}\n\nIt works once, until {{ expires_at }}.\n"}"#,
    WITH_LINK,
);

pub(super) const VERIFICATION: Policy<Translated> = Policy::new(
    "ebl.mail.template.verification",
    "The mail with a link that verifies an e-mail address.",
    r#"{"subject": "Confirm your e-mail address for {{ client_name }}", "text": "Hello,\n\nTo confirm that {{ email }} is your address at {{ client_name }}, open this link:\n\n{{ link }}\n\nIt works once, until {{ expires_at }}. If you did not expect it, ignore this mail.\n"}"#,
    WITH_LINK,
);

pub(super) const REGISTRATION: Policy<Translated> = Policy::new(
    "ebl.mail.template.registration",
    "The mail with a link that creates an account.",
    r#"{"subject": "Create your account at {{ client_name }}", "text": "Hello,\n\nTo create your account at {{ client_name }}, open this link:\n\n{{ link }}\n\nIt works once, until {{ expires_at }}. If you did not ask for it, ignore this mail; no account has been made.\n"}"#,
    WITH_LINK,
);

pub(super) const ALREADY_REGISTERED: Policy<Translated> = Policy::new(
    "ebl.mail.template.already_registered",
    "The mail, with a reset link, to someone who registers an address that has an account.",
    r#"{"subject": "You already have an account at {{ client_name }}", "text": "Hello {{ name }},\n\nSomeone asked for an account with this address, which already has one: {{ username }}. If you have forgotten its password, open this link:\n\n{{ link }}\n\nIt works once, until {{ expires_at }}. If that was not you, ignore this mail.\n"}"#,
    WITH_LINK,
);

pub(super) const EMAIL_CHANGE: Policy<Translated> = Policy::new(
    "ebl.mail.template.email_change",
    "The notice to the old address when a user asks to change it.",
    r#"{"subject": "Your e-mail address at {{ client_name }} is being changed", "text": "Hello {{ name }},\n\nSomeone with the password of your account {{ username }} asked to change its address to {{ new_email }}. If that was not you, reset your password now, and tell {{ client_name }}.\n"}"#,
    WITH_NEW_EMAIL,
);

pub(crate) const PASSWORD_CHANGED: Policy<Translated> = Policy::new(
    "ebl.mail.template.password_changed",
    "The notice that a password was changed or reset.",
    r#"{"subject": "Your password at {{ client_name }} was changed", "text": "Hello {{ name }},\n\nThe password of your account {{ username }} was changed. If you did not expect that, tell {{ client_name }} at once.\n"}"#,
    PLAIN,
);

pub(crate) const SECOND_FACTOR_CHANGED: Policy<Translated> = Policy::new(
    "ebl.mail.template.second_factor_changed",
    "The notice that a second factor was set up or removed, or its recovery codes renewed.",
    r#"{"subject": "Your second factor at {{ client_name }} was changed", "text": "Hello {{ name }},\n\nThe second factor of your account {{ username }} was set up or removed, or got new recovery codes. If you did not expect that, tell {{ client_name }} at once.\n"}"#,
    PLAIN,
);

pub(crate) const RECOVERY_CODE_USED: Policy<Translated> = Policy::new(
    "ebl.mail.template.recovery_code_used",
    "The notice that somebody signed in with a recovery code.",
    r#"{"subject": "A recovery code was used at {{ client_name }}", "text": "Hello {{ name }},\n\nSomeone signed in to your account {{ username }} with a recovery code. If you did not expect that, tell {{ client_name }} at once.\n"}"#,
    PLAIN,
);

pub(crate) const ALL: &[Declaration] = &[
    RESET.declaration(),
    INVITATION.declaration(),
    VERIFICATION.declaration(),
    REGISTRATION.declaration(),
    ALREADY_REGISTERED.declaration(),
    EMAIL_CHANGE.declaration(),
    PASSWORD_CHANGED.declaration(),
    SECOND_FACTOR_CHANGED.declaration(),
    RECOVERY_CODE_USED.declaration(),
];

/// Tells a user what has happened to their account. That stands, whether or not they can be told.
pub(crate) async fn notify(template: Policy<Translated>, user_id: &str, cx: &Context) {
    let posted = async {
        let account = subject::user(user_id, cx).await?;
        let Some(to) = &account.user.fields.email else { return Ok(()) };
        Letter { template, to, account: Some(&account) }.post([], cx).await
    };
    if let Err(error) = posted.await {
        tracing::warn!(request_id = cx.request_id(), "a notice was not sent: {error:#}");
    }
}

/// A mail that is about to be written.
pub(super) struct Letter<'a> {
    pub(super) template: Policy<Translated>,
    pub(super) to: &'a Email,
    pub(super) account: Option<&'a Account>,
}

impl Letter<'_> {
    /// Queues it, with `values` besides those that every template can name.
    pub(super) async fn post<const N: usize>(
        self,
        values: [(&str, String); N],
        cx: &Context,
    ) -> Result<()> {
        cx.as_service().call(self.compose(values, cx).await?).await
    }

    pub(super) async fn compose<const N: usize>(
        self,
        values: [(&str, String); N],
        cx: &Context,
    ) -> Result<SendMail> {
        let user = self.account.map(|account| &account.user);
        let profile = user.map(|user| &user.fields.profile);
        let username = user.map_or(&**self.to, |user| &user.fields.username);
        let name = profile.and_then(|it| it.display_name.as_deref()).unwrap_or(username);
        let locale = profile.and_then(|it| it.locale.as_deref()).unwrap_or_default();
        let template = self.template.read(cx).await?.for_locale(locale);
        let mut mail = SendMail::new(self.to.clone(), template);
        let common = [
            ("name", name),
            ("username", username),
            ("email", self.to),
            ("client", cx.client().id()),
        ];
        mail.values.extend(common.map(|(key, value)| (key.into(), value.into())));
        mail.values.extend(values.map(|(key, value)| (key.into(), value)));
        mail.user_id = user.map(|user| user.id.clone());
        Ok(mail)
    }
}
