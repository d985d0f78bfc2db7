//! What the text of a cell says, and when it is not what its column promises.

use data_encoding::BASE64;
use ebl_api::user::UserStatus;
use ebl_sheet::column_key;

/// Yes or no, as exports and spreadsheets write it.
pub(super) fn flag(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "true" | "t" | "yes" | "y" | "on" | "1" | "wahr" | "ja" | "vrai" | "oui" | "verdadero"
        | "sí" | "si" | "vero" | "sì" | "waar" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" | "falsch" | "nein" | "faux" | "non" | "falso"
        | "onwaar" | "nee" => Some(false),
        _ => None,
    }
}

pub(super) fn status(text: &str) -> Option<UserStatus> {
    match &*column_key(text) {
        // Okta's users with a password to renew still have their accounts.
        "active" | "enabled" | "aktiv" | "actif" | "activo" | "attivo" | "actief" | "accepted"
        | "recovery" | "passwordreset" | "passwordexpired" => Some(UserStatus::Active),
        "invited" | "staged" | "provisioned" | "pendinguseraction" | "pendingactivation"
        | "pendingacceptance" => Some(UserStatus::Invited),
        "disabled" | "inactive" | "deactivated" | "suspended" | "blocked" | "locked"
        | "lockedout" | "archived" | "banned" | "deleted" | "deprovisioned" | "terminated"
        | "inaktiv" | "inactif" | "desactive" | "inactivo" | "bloqueado" | "inattivo"
        | "bloccato" | "inactief" | "geblokkeerd" | "gesperrt" | "deaktiviert" => {
            Some(UserStatus::Disabled)
        }
        _ => None,
    }
}

/// Whether a `State` is that of an account, though perhaps an unclear one such as `ldap_blocked`,
/// and not a place. `ON` and `NO` are places.
pub(super) fn speaks_of_status(text: &str) -> bool {
    const UNCLEAR: [&str; 11] = [
        "true",
        "false",
        "off",
        "pending",
        "expired",
        "closed",
        "frozen",
        "revoked",
        "removed",
        "unconfirmed",
        "unverified",
    ];
    let text = text.to_lowercase();
    let mut words = text.split(|c: char| !c.is_alphanumeric());
    matches!(&*text, "0" | "1") || words.any(|it| status(it).is_some() || UNCLEAR.contains(&it))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether an id is sure to mean the same person in the next file, as those of Entra ID, Auth0, Okta
/// and Google are. Other ids may count rows.
pub(super) fn is_lasting_id(id: &str) -> bool {
    let is_oktas = id.len() == 20 && id.starts_with("00u");
    is_uuid(id) || id.contains('|') || is_oktas || (id.len() == 21 && is_digits(id))
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(is_hex)
}

fn is_zeros(text: &str) -> bool {
    text.bytes().all(|byte| byte == b'0')
}

/// A spreadsheet keeps 15 digits of a number, and writes zeros for the rest.
pub(super) fn may_be_cut_off(id: &str) -> bool {
    id.len() > 15 && is_digits(id) && !id.starts_with('0') && is_zeros(&id[15..])
}

/// Whether an id looks like a number that a spreadsheet has written its own way. It then matches
/// no user, or, having lost digits, somebody else.
pub(super) fn is_rewritten_number(id: &str) -> bool {
    let decimal =
        |text| str::split_once(text, ['.', ',']).filter(|(a, b)| is_digits(a) && is_digits(b));
    // 1.08234E+20, 1E+21 and 1.08234E20, but not the hexadecimal 12E345.
    let is_scientific = id.split_once(['E', 'e']).is_some_and(|(digits, exponent)| match exponent
        .strip_prefix('+')
    {
        Some(exponent) => is_digits(exponent) && (is_digits(digits) || decimal(digits).is_some()),
        None => is_digits(exponent) && decimal(digits).is_some(),
    });
    // 1,001, 1'001 and 1.234.567, also with zeros as decimals. 1.001 may well be an id.
    let whole = id.rsplit_once(['.', ',']).filter(|(_, it)| it.len() < 3 && is_zeros(it));
    let is_grouped = [',', '.', '\'', '’', ' ', '\u{a0}', '\u{202f}'].into_iter().any(|mark| {
        let groups = Vec::from_iter(whole.map_or(id, |(whole, _)| whole).split(mark));
        groups.len() > if mark == '.' && whole.is_none() { 2 } else { 1 }
            && groups.iter().all(|it| is_digits(it))
            && groups[0].len() <= 3
            && groups[1..].iter().all(|it| it.len() == 3)
    });
    // Fewer than four zeros may well be real.
    let is_cut_off = id.len() >= 19 && may_be_cut_off(id);
    is_scientific || is_grouped || is_cut_off || decimal(id).is_some_and(|(_, it)| is_zeros(it))
}

/// Whether a password is really the hash of one, in any scheme, also one that cannot be imported.
pub(super) fn is_hash(password: &str) -> bool {
    const STARTS: [&str; 30] = [
        "$1$",
        "$2$",
        "$2a$",
        "$2b$",
        "$2x$",
        "$2y$",
        "$5$",
        "$6$",
        "$7$",
        "$y$",
        "$P$",
        "$H$",
        "$S$",
        "$wp$",
        "$apr1$",
        "$argon2",
        "$bcrypt",
        "$pbkdf2",
        "$scrypt",
        "argon2$",
        "bcrypt$",
        "bcrypt_sha256$",
        "md5$",
        "sha1$",
        "sha256$",
        "sha384$",
        "sha512$",
        "pbkdf2",
        "scrypt",
        "AQAAAA",
    ];
    // `/etc/shadow` marks a locked one with `!`, and SQL Server a binary one with `0x`.
    let password = password.trim().trim_start_matches('!').trim_start_matches("0x");
    // LDAP's and Spring's `{SSHA}…` and `{bcrypt}…`.
    let has_scheme = password.strip_prefix('{').and_then(|rest| rest.split_once('}')).is_some_and(
        |(scheme, _)| {
            let scheme = scheme.to_ascii_lowercase();
            ["sha", "md5", "crypt", "argon2", "pbkdf2"].iter().any(|name| scheme.contains(name))
        },
    );
    // MD5, SHA-1 and SHA-2. MySQL puts a star before its own, and Joomla a salt after it.
    let digest = password.trim_start_matches('*').split(':').next().unwrap_or_default();
    let is_base64 = |text: &str| BASE64.decode(text.as_bytes()).is_ok() && text.ends_with('=');
    let is_digest = (matches!(digest.len(), 32 | 40 | 64 | 96 | 128) && is_hex(digest))
        || (matches!(digest.len(), 24 | 28 | 44 | 88) && is_base64(digest));
    password.len() >= 24
        && !password.contains(' ')
        && (is_digest || has_scheme || STARTS.iter().any(|start| password.starts_with(start)))
}

/// What an export shows in place of a password.
pub(super) fn is_placeholder(password: &str) -> bool {
    const WORDS: [&str; 9] =
        ["redacted", "hidden", "masked", "notset", "unchanged", "none", "null", "na", "x"];
    // Django's, for a user who has none.
    let is_unusable = password.len() == 41
        && password
            .strip_prefix('!')
            .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    password.chars().all(|c| matches!(c, '*' | '•' | '!' | '-'))
        || (password.len() <= 12 && WORDS.contains(&&*column_key(password)))
        || is_unusable
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_a_spreadsheet_rewrote_are_told_from_ids() {
        for rewritten in [
            "1.08234E+20",
            "1,08234E+20",
            "1.08234e+20",
            "1.08234E20",
            "1E+21",
            "1001.0",
            "1001,00",
            "1,001",
            "12,345,678",
            "1.234.567",
            "1 001",
            "1'001",
            "1,001.00",
            "1.001,00",
            "108234567890123000000",
        ] {
            assert!(is_rewritten_number(rewritten), "{rewritten}");
        }
        for id in [
            "1001",
            "007",
            "12E345",
            "4.2",
            "10.0.0.1",
            "e+1",
            "a.0",
            "1234567890123450",
            "108234567890123456789",
            "auth0|6500",
            "Eve",
        ] {
            assert!(!is_rewritten_number(id), "{id}");
        }
    }

    #[test]
    fn hashes_are_told_from_passwords() {
        for hash in [
            "$2y$04$Uw3MX28MmQau8ZsgljJaIe3XQQ5AmcCVR7v3JdtjskkgB/b.M6DAS",
            "$P$6u7/GKK4wxLX9UnpibQD4Ad.zhTyEl/",
            "pbkdf2_sha256$20000$Gq8s5CG0gzdI$mAo7uhAgrflv",
            "scrypt:32768:8:1$vehU4oe7VbkHL7c6$6a552add",
            "{SSHA}QkObEvKmZsRsVFzUkhoA/FHQYetASEnp",
            "5f4dcc3b5aa765d61d8327deb882cf99",
            "5f4dcc3b5aa765d61d8327deb882cf99:pepper",
            "0x5f4dcc3b5aa765d61d8327deb882cf99",
            " !$6$salt$5f4dcc3b5aa765d61d8327deb882cf99",
            "sha256$salt$5f4dcc3b5aa765d61d8327deb882cf99",
            "XohImNooBHFR0OVvjcYpJ3NgPQ1qq73WKhHvch0VQtg=",
        ] {
            assert!(is_hash(hash), "{hash}");
        }
        for password in [
            "plum orchard at dusk",
            "$2b$ecret",
            "{curly}-braces-and-a-long-tail",
            "scrypt is not my password at all",
        ] {
            assert!(!is_hash(password), "{password}");
        }
    }
}
