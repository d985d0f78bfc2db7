//! Which passwords may be chosen, after NIST SP 800-63B-4: a least length, no rules of
//! composition, and nothing that would be among an attacker's first guesses.

use ebl_bus::{Error, Result};
use ebl_store::caseless;
use passwords::analyzer::is_common_password;
use unicode_normalization::UnicodeNormalization;

pub(super) const MAX_LENGTH: usize = 1024;

/// Rows that people run along, in either direction.
const RUNS: [&str; 4] = [
    "0123456789",
    "abcdefghijklmnopqrstuvwxyz",
    "qwertyuiopasdfghjklzxcvbnm",
    "qwertzuiopasdfghjklyxcvbnm",
];

pub(super) fn check(password: &str, min_length: usize, names: &[&str]) -> Result<()> {
    let length = password.nfc().take(MAX_LENGTH + 1).count();
    let refuse = |code: &'static str, reason: &str| {
        Err(Error::invalid(format!("`password` {reason}")).with_code(code))
    };
    if length < min_length {
        let reason = format!("is too short; use at least {min_length} characters");
        return refuse("password_too_short", &reason);
    }
    if length > MAX_LENGTH {
        let reason = format!("is too long; use at most {MAX_LENGTH} characters");
        return refuse("password_too_long", &reason);
    }
    let folded = caseless(password);
    if names.iter().any(|name| is_made_of(&folded, name)) {
        let reason = "is little more than the username or e-mail address; add unrelated words";
        return refuse("password_like_username", reason);
    }
    if is_common(&folded) || (folded != password && is_common_password(password)) {
        let reason = "is too common, so it is easy to guess; try a few unrelated words";
        return refuse("password_common", reason);
    }
    Ok(())
}

/// Whether it is on the list or is a run, or only repeats such a thing or a few characters.
fn is_common(password: &str) -> bool {
    let unit = repeated_unit(password);
    let is_run = |text: &str| RUNS.iter().any(|run| run.repeat(2).contains(text));
    unit.chars().count() <= 4
        || is_common_password(password)
        || (unit != password && is_common_password(unit))
        || is_run(unit)
        || is_run(&reversed(unit))
}

/// The shortest text of which `text` is two or more copies, the last perhaps cut short; or itself.
fn repeated_unit(text: &str) -> &str {
    let mut ends = text.char_indices().skip(1).map(|(at, _)| at).filter(|at| at * 2 <= text.len());
    ends.find(|&at| text.starts_with(&text[at..])).map_or(text, |at| &text[..at])
}

/// Whether hardly a letter is left when the name, or an address's local part, is taken out.
fn is_made_of(password: &str, name: &str) -> bool {
    let plain = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    let (password, name) = (plain(password), caseless(name));
    let local_part = name.split('@').next().unwrap_or_default();
    [plain(&name), plain(local_part)].iter().filter(|name| name.chars().count() >= 3).any(|name| {
        let rest = password.replace(name, "").replace(&reversed(name), "");
        rest.len() < password.len() && rest.chars().filter(|c| c.is_alphabetic()).count() < 3
    })
}

fn reversed(text: &str) -> String {
    text.chars().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(password: &str, name: &str) -> Option<String> {
        check(password, 12, &[name]).err().map(|error| error.code().into())
    }

    #[test]
    fn phrases_are_accepted_even_with_the_username_in_them() {
        for password in [
            "alice-likes-long-walks",
            "plum orchard at dusk",
            "correct horse battery staple",
            "840173926504817",
            "梅の果樹園に夕暮れが来た日",
        ] {
            assert_eq!(refusal(password, "alice"), None, "{password}");
        }
        assert_eq!(refusal("admin-password-for-the-tests", "admin"), None);
    }

    #[test]
    fn the_username_in_disguise_is_refused() {
        for (password, name) in [
            ("alicealicealice", "alice"),
            ("Alice-2026-12-25!", "alice"),
            ("ecila1234567890", "alice"),
            ("AdaLovelace1815", "ada.lovelace@example.com"),
            ("ada.lovelace@example.com", "Ada.Lovelace@example.com"),
        ] {
            assert_eq!(refusal(password, name).unwrap(), "password_like_username", "{password}");
        }
    }

    #[test]
    fn early_guesses_are_refused() {
        for password in [
            "Password1234",
            "sunshinesunshinesunshine",
            "aaaaaaaaaaaaaaaaaaaaaaa",
            "x7!x7!x7!x7!x",
            "zyxwvutsrqponm",
            "3456789012345678",
            "            ",
        ] {
            assert_eq!(refusal(password, "alice").unwrap(), "password_common", "{password}");
        }
    }

    #[test]
    fn length_is_counted_in_composed_characters() {
        assert_eq!(
            refusal("cre\u{300}me bru\u{302}le\u{301}", "al").unwrap(),
            "password_too_short"
        );
        let long: String = (0..400).map(|n| n.to_string()).collect();
        assert_eq!(refusal(&long[..MAX_LENGTH], "al"), None);
        assert_eq!(refusal(&long[..=MAX_LENGTH], "al").unwrap(), "password_too_long");
    }
}
