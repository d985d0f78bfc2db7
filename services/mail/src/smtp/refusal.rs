//! Which refusals are final. Many with a 5xx code are about the sender's account or the server's
//! setup, and pass when a quota renews or an operator acts. In doubt, a mail is kept.

use super::Stage;

// Where the codes do not tell, the text does. A phrase counts at the start of a word.
const PASSING: &[&str] = &[
    "auth",
    "blacklist",
    "blocklist",
    "dkim",
    "dmarc",
    "ehlo",
    "exceeded",
    "full",
    "helo",
    "later",
    "limit",
    "not verified",
    "quota",
    "rate",
    "rcpthosts",
    "relay",
    "sender",
    "sending",
    "spamhaus",
    "spf",
    "temporar",
    "too many",
];
const NO_SUCH_RECIPIENT: &[&str] = &[
    "address rejected",
    "disabled",
    "doesn't exist",
    "invalid",
    "no mailbox",
    "no such",
    "not exist",
    "not found",
    "recipient rejected",
    "unavailable",
    "unknown",
    "unrout",
];
const TOO_LARGE: &[&str] = &["size", "too big", "too large"];
const UNWANTED: &[&str] = &[
    "attachment",
    "content",
    "malware",
    "refused",
    "rejected",
    "spam",
    "transaction failed",
    "virus",
];

/// Whether this recipient or this message is refused for good.
pub(super) fn is_final(stage: Stage, code: u16, text: &str) -> bool {
    if stage == Stage::Session || !(500..600).contains(&code) {
        return false;
    }
    let says = |phrases| has_any(text, phrases);
    match (enhanced_code(text), stage) {
        // No such mailbox or domain, or it is disabled, has moved or takes no mail.
        (Some((1, 1..=4 | 6 | 10) | (2, 1)), _) => true,
        // Too large, or its content cannot be carried.
        (Some((2, 3) | (3, 4) | (6, _)), _) => true,
        // There is no route to it, which is also how Exchange refuses an unknown recipient.
        (Some((4, 1 | 4)), Stage::Recipient) => !says(PASSING),
        (None | Some((0 | 1 | 5, 0)), Stage::Recipient) => {
            let is_about_the_address = matches!(code, 501 | 551 | 553 | 556)
                || (matches!(code, 550 | 554) && says(NO_SUCH_RECIPIENT));
            is_about_the_address && !says(PASSING)
        }
        (None | Some((0 | 5, 0) | (7, 0 | 1 | 7)), Stage::Content) => {
            code >= 550 && (says(TOO_LARGE) || (says(UNWANTED) && !says(PASSING)))
        }
        _ => false,
    }
}

/// The subject and the detail of a code such as `5.1.1` (RFC 3463).
fn enhanced_code(text: &str) -> Option<(u16, u16)> {
    let (subject, detail) = text.split_whitespace().next()?.strip_prefix("5.")?.split_once('.')?;
    subject.parse().ok().zip(detail.parse().ok())
}

/// Addresses in the text do not count.
fn has_any(text: &str, phrases: &[&str]) -> bool {
    let words = text.split_whitespace().filter(|word| !word.contains('@'));
    let text = String::from_iter(words.flat_map(|word| [" ", word])).to_ascii_lowercase();
    phrases.iter().any(|phrase| text.contains(&format!(" {phrase}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_refusal_of_the_recipient_or_the_message_is_final() {
        use Stage::{Content, DataCommand, Recipient, Session};
        for (stage, answer, expected) in [
            (Session, "554 no service here", false),
            (Session, "550 5.1.1 unknown sender", false),
            (Recipient, "550 5.1.1 <ada@example.com>: user unknown in relay recipient table", true),
            (Recipient, "550 no such mailbox: relay@example.com", true),
            (Recipient, "550 5.4.1 Recipient address rejected: Access denied", true),
            (Recipient, "450 4.1.1 not yet verified", false),
            (Recipient, "552 5.2.2 mailbox full", false),
            (Recipient, "552 too many recipients", false),
            (Recipient, "554 5.7.1 Relay access denied", false),
            (Recipient, "550 relay not permitted", false),
            (Recipient, "550 5.1.0 <id@example.com>: Sender address rejected", false),
            (Recipient, "530 5.7.0 Authentication required", false),
            (DataCommand, "550 5.4.5 Daily user sending limit exceeded", false),
            (Recipient, "550 Requested action not taken: mailbox unavailable", true),
            (Recipient, "550 5.4.1 Relay Access Denied", false),
            (Recipient, "550 Mailbox is full", false),
            (Recipient, "553 that domain isn't in my list of allowed rcpthosts (#5.7.1)", false),
            (Recipient, "550 Access denied - Invalid HELO name", false),
            (Recipient, "550 Domain example.com has exceeded the max emails per hour", false),
            (Recipient, "554 Too many messages", false),
            (Recipient, "550 Heute nicht", false),
            (Content, "550 5.7.1 Daily limit reached", false),
            (Content, "552 Mailbox full", false),
            (Content, "554 Message rejected: Email address is not verified", false),
            (Content, "552 Message size exceeds fixed limit", true),
            (DataCommand, "554 no valid recipients", false),
            (Content, "550 5.4.5 Daily user sending limit exceeded", false),
            (Content, "550 Daily quota exceeded", false),
            (Content, "552 5.3.4 message too big", true),
            (Content, "554 5.7.1 refused as spam", true),
            (Content, "554 transaction failed", true),
        ] {
            let (code, text) = answer.split_once(' ').unwrap();
            assert_eq!(is_final(stage, code.parse().unwrap(), text), expected, "{answer}");
        }
    }
}
