//! From a template to a message. A value stays text: it cannot add a header, a tag or a placeholder.
//!
//! Templates come from clients, so they only name values. They cannot loop or compute.

use std::collections::BTreeMap;

use ebl_api::mail::MailTemplate;
use ebl_bus::{Error, Result};
use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType};
use lettre::message::{Body, Mailbox, MultiPart, SinglePart};
use serde::{Deserialize, Serialize};
use url::Host;

/// The longest line that SMTP carries (RFC 5322, 2.1.1).
const MAX_LINE: usize = 998;
/// A short template can name a long value many times. Sealed, this much still fits into a record.
const MAX_WORDS_BYTES: usize = 180 << 10;

/// A mail with its values filled in.
#[derive(Serialize, Deserialize)]
pub(crate) struct Words {
    pub(crate) sender_name: String,
    subject: String,
    pub(crate) text: String,
    pub(crate) html: Option<String>,
}

impl Words {
    pub(crate) fn new(
        template: &MailTemplate,
        mut values: BTreeMap<String, String>,
        client_name: String,
    ) -> Result<Self> {
        values.insert("client_name".into(), client_name.clone());
        let mut room = MAX_WORDS_BYTES;
        let mut fill = |template, escape| fill(template, &values, escape, &mut room);
        Ok(Self {
            sender_name: client_name,
            subject: fill(&template.subject, str::to_owned)?.replace(char::is_control, " "),
            text: fill(&template.text, str::to_owned)?,
            html: template.html.as_ref().map(|html| fill(html, escape_html)).transpose()?,
        })
    }

    /// The message keeps its `id` from one attempt to the next, so a second copy can be told.
    pub(crate) fn into_message(self, id: &str, from: &Mailbox, to: &str) -> Result<Message> {
        let name = from.name.clone().unwrap_or(self.sender_name);
        let builder = Message::builder()
            .from(Mailbox::new(Some(name), from.email.clone()))
            .to(Mailbox::new(None, recipient(to)?))
            .message_id(Some(format!("<{id}@{}>", from.email.domain())))
            .subject(self.subject);
        let text = part(ContentType::TEXT_PLAIN, self.text);
        match self.html {
            Some(html) => builder.multipart(
                MultiPart::alternative()
                    .singlepart(text)
                    .singlepart(part(ContentType::TEXT_HTML, html)),
            ),
            None => builder.singlepart(text),
        }
        .map_err(|error| Error::invalid(format!("mail cannot be sent to this address: {error}")))
    }
}

pub(crate) fn recipient(address: &str) -> Result<lettre::Address> {
    address.parse().map(with_ascii_domain).map_err(|error| {
        Error::invalid(format!("mail cannot be sent to this e-mail address: {error}"))
    })
}

/// In Punycode, a domain needs SMTPUTF8 of no server on the way.
pub(crate) fn with_ascii_domain(address: lettre::Address) -> lettre::Address {
    match Host::parse(address.domain()) {
        Ok(Host::Domain(ascii)) if !address.domain().is_ascii() => {
            lettre::Address::new(address.user(), ascii).unwrap_or(address)
        }
        _ => address,
    }
}

/// Plain ASCII is left as it is, so that a link in an `.eml` file can be copied.
fn part(content_type: ContentType, text: String) -> SinglePart {
    let is_plain =
        |line: &str| line.len() <= MAX_LINE && line.bytes().all(|b| matches!(b, 32..127));
    let body = if text.lines().all(is_plain) {
        let lines = Vec::from_iter(text.lines()).join("\r\n");
        Body::dangerous_pre_encoded(lines.into(), ContentTransferEncoding::SevenBit)
    } else {
        Body::new(text)
    };
    SinglePart::builder().header(content_type).body(body)
}

/// What is not the name of a value stays as it was written. The bytes are taken from `room`.
fn fill(
    template: &str,
    values: &BTreeMap<String, String>,
    escape: fn(&str) -> String,
    room: &mut usize,
) -> Result<String> {
    let mut filled = String::new();
    let mut append = |text: &str| -> Result<()> {
        *room = room.checked_sub(text.len()).ok_or_else(|| {
            Error::too_large(format!(
                "a mail may have {MAX_WORDS_BYTES} bytes with its values filled in"
            ))
        })?;
        filled.push_str(text);
        Ok(())
    };
    let mut pieces = template.split("{{");
    append(pieces.next().unwrap_or_default())?;
    for piece in pieces {
        let named = piece.split_once("}}");
        match named.and_then(|(name, rest)| Some((values.get(name.trim())?, rest))) {
            Some((value, rest)) => append(&escape(value)).and_then(|()| append(rest))?,
            None => append("{{").and_then(|()| append(piece))?,
        }
    }
    Ok(filled)
}

pub(crate) fn escape_html(text: &str) -> String {
    let special = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")];
    special.iter().fold(text.into(), |text, (from, to)| text.replace(from, to))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(name: &str) -> Words {
        let mut template =
            MailTemplate::new("For {{name}}", "{{ name }}, {{ link }} {{ other }} {{");
        template.html = Some("<p title='{{name}}'>".into());
        let values = [("name".into(), name.into()), ("link".into(), "x".repeat(200))];
        Words::new(&template, values.into(), "Acme, \"Ltd\" <a@evil.example>".into()).unwrap()
    }

    fn formatted(words: Words) -> String {
        let from = "no-reply@example.com".parse().unwrap();
        let message = words.into_message("msg_1", &from, "ada@example.com").unwrap();
        assert_eq!(message.envelope().from(), Some(&from.email));
        String::from_utf8(message.formatted()).unwrap()
    }

    #[test]
    fn a_value_is_neither_markup_nor_a_placeholder() {
        let words = words("'><b>{{link}}");
        assert_eq!(
            words.text,
            format!("'><b>{{{{link}}}}, {} {{{{ other }}}} {{{{", "x".repeat(200))
        );
        assert_eq!(words.html.unwrap(), "<p title='&#39;&gt;&lt;b&gt;{{link}}'>");
    }

    #[test]
    fn a_value_cannot_add_a_header() {
        let mail = formatted(words("Ada\r\nBcc: eve@example.com"));
        let (headers, _) = mail.split_once("\r\n\r\n").unwrap();
        assert!(!headers.contains("\nBcc"), "{headers}");
    }

    #[test]
    fn a_long_link_stays_on_one_line() {
        assert!(formatted(words("Ada")).contains(&"x".repeat(200)));
    }
}
