//! The words of each mail, as settings that a client can override.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ebl_api::Email;
use ebl_api::config::{Declaration, Policy};
use ebl_api::language::{Languages, Messages};
use ebl_api::mail::{MailTemplate, SendMail};
use ebl_api::user::Account;
use ebl_bus::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use crate::subject;

/// A template, and the same in other languages by their tags.
#[derive(Deserialize)]
struct Translated {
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

/// A mail. Unless its setting says otherwise, its words are those of the reader's language.
#[derive(Clone, Copy)]
pub(crate) struct Mail(&'static Policy<Option<Translated>>);

macro_rules! mails {
    ($($name:ident = ($key:literal, $schema:ident, $about:literal);)*) => {
        $(pub(crate) const $name: Mail = Mail(&Policy::new(concat!("ebl.mail.template.", $key), $about, "null", $schema));)*

        const ALL: &[Mail] = &[$($name),*];
    };
}

mails! {
    RESET = ("reset", WITH_LINK, "The mail with a link that resets a password.");
    INVITATION = ("invitation", WITH_LINK, "The mail that invites a user.");
    VERIFICATION = ("verification", WITH_LINK, "The mail with a link that verifies an e-mail address.");
    REGISTRATION = ("registration", WITH_LINK, "The mail with a link that creates an account.");
    ALREADY_REGISTERED = ("already_registered", WITH_LINK, "The mail, with a reset link, to someone who registers an address that has an account.");
    EMAIL_CHANGE = ("email_change", WITH_NEW_EMAIL, "The notice to the old address when a user asks to change it.");
    PASSWORD_CHANGED = ("password_changed", PLAIN, "The notice that a password was changed or reset.");
    SECOND_FACTOR_CHANGED = ("second_factor_changed", PLAIN, "The notice that a second factor was set up or removed, or its recovery codes renewed.");
    RECOVERY_CODE_USED = ("recovery_code_used", PLAIN, "The notice that somebody signed in with a recovery code.");
    PASSKEYS_CHANGED = ("passkeys_changed", PLAIN, "The notice that a passkey was added or removed.");
}

/// Each setting has the English words as its default.
pub(crate) fn declarations() -> impl Iterator<Item = Declaration> {
    static DEFAULTS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let english = Messages::english();
        let words = ALL.iter().map(|mail| mail.words(&english));
        words
            .map(|words| json!({"subject": words.subject, "text": words.text}).to_string())
            .collect()
    });
    ALL.iter().zip(&*DEFAULTS).map(|(mail, default)| {
        let mut declaration = mail.0.declaration();
        declaration.default = default;
        declaration
    })
}

impl Mail {
    fn words(self, messages: &Messages) -> MailTemplate {
        let name = self.0.declaration().key.rsplit('.').next().unwrap_or_default();
        let [subject, text] = ["subject", "text"]
            .map(|part| messages.get(&format!("mail.{name}.{part}")).unwrap_or_default());
        MailTemplate::new(subject, text)
    }

    async fn template(self, locale: Option<&str>, cx: &Context) -> Result<MailTemplate> {
        let is_own = |set: &Translated| {
            !set.translations.is_empty()
                || json!(set.template) != json!(self.words(&Messages::english()))
        };
        Ok(match self.0.read(cx).await?.filter(is_own) {
            Some(own) => own.for_locale(locale.unwrap_or_default()),
            None => self.words(&Languages::read(cx).await?.choose(locale)),
        })
    }
}

/// Tells a user what has happened to their account. That stands, whether or not they can be told.
pub(crate) async fn notify(template: Mail, user_id: &str, cx: &Context) {
    let posted = async {
        let account = subject::user(user_id, cx).await?;
        let Some(to) = &account.user.fields.email else { return Ok(()) };
        Letter::to_user(template, to, &account).post([], cx).await
    };
    if let Err(error) = posted.await {
        tracing::warn!(request_id = cx.request_id(), "a notice was not sent: {error:#}");
    }
}

/// A mail that is about to be written.
pub(super) struct Letter<'a> {
    pub(super) template: Mail,
    pub(super) to: &'a Email,
    pub(super) account: Option<&'a Account>,
    /// That of the page where it was asked for. The user's own comes first.
    pub(super) locale: Option<&'a str>,
}

impl<'a> Letter<'a> {
    pub(super) fn to_user(template: Mail, to: &'a Email, account: &'a Account) -> Self {
        Self { template, to, account: Some(account), locale: None }
    }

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
        let locale = profile.and_then(|it| it.locale.as_deref()).or(self.locale);
        let mut mail = SendMail::new(self.to.clone(), self.template.template(locale, cx).await?);
        mail.locale = locale.map(Into::into);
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
