//! How other systems spell their password hashes.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use argon2::password_hash::phc::PasswordHash;
use argon2::{Algorithm, Params, Version};
use aws_lc_rs::{digest, pbkdf2};
use data_encoding::{BASE64_NOPAD, HEXLOWER_PERMISSIVE};

use super::hash::{Argon2Hash, BcryptInput, Hash};

const MAX_TEXT_BYTES: usize = 512;
const KEY_BYTES: RangeInclusive<usize> = 16..=64;
/// What Spring, LDAP and Django put before a hash that names its algorithm itself.
const WRAPPERS: [&str; 5] = ["{bcrypt}", "{argon2}", "{crypt}", "bcrypt$", "argon2"];
/// The digits of `crypt(3)`.
const CRYPT_DIGITS: &str = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub(super) fn parse(text: &str) -> Option<Hash> {
    if text.len() > MAX_TEXT_BYTES {
        return None;
    }
    let text = WRAPPERS.iter().find_map(|wrapper| after(wrapper, text)).unwrap_or(text);
    let readers = [argon2, bcrypt, pbkdf2, scrypt, sha_crypt, phpass, ldap, asp_net];
    readers.iter().find_map(|read| read(text))
}

/// What follows `prefix`, in any letter case.
fn after<'a>(prefix: &str, text: &'a str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// passlib writes `.` for `+`.
fn base64(text: &str) -> Option<Vec<u8>> {
    BASE64_NOPAD.decode(text.trim_end_matches('=').replace('.', "+").as_bytes()).ok()
}

fn hex(text: &str) -> Option<Vec<u8>> {
    HEXLOWER_PERMISSIVE.decode(text.as_bytes()).ok()
}

fn is_crypt_text(text: &str) -> bool {
    text.chars().all(|c| CRYPT_DIGITS.contains(c))
}

fn argon2(text: &str) -> Option<Hash> {
    let hash = PasswordHash::new(text).ok()?;
    Some(Hash::Argon2(Box::new(Argon2Hash {
        algorithm: Algorithm::try_from(hash.algorithm.as_str()).ok()?,
        // Hashes were written without a version until there was a second one.
        version: hash.version.map_or(Ok(Version::V0x10), Version::try_from).ok()?,
        params: Params::try_from(&hash).ok()?,
        salt: hash.salt?,
        key: hash.hash?,
    })))
}

fn bcrypt(text: &str) -> Option<Hash> {
    let spellings = [
        ("bcrypt_sha256$", BcryptInput::Django),
        ("$wp", BcryptInput::WordPress),
        ("", BcryptInput::Password),
    ];
    let (text, input) = spellings
        .into_iter()
        .find_map(|(prefix, input)| Some((text.strip_prefix(prefix)?, input)))?;
    let cost = text.parse::<bcrypt::HashParts>().ok()?.get_cost();
    (cost >= 4).then(|| Hash::Bcrypt { text: text.into(), cost, input })
}

fn pbkdf2(text: &str) -> Option<Hash> {
    let (digest, iterations, salt, key) = match Vec::from_iter(text.split('$'))[..] {
        // PHC (`i=1000,l=32`) and passlib (`1000`).
        ["", name, cost, salt, key] => {
            let digest = if name == "pbkdf2" { "sha1" } else { name.strip_prefix("pbkdf2-")? };
            let iterations = cost.split(',').find_map(|it| it.strip_prefix("i=")).unwrap_or(cost);
            (digest, iterations, base64(salt)?, base64(key)?)
        }
        // Django.
        [name, iterations, salt, key] => {
            (name.strip_prefix("pbkdf2_")?, iterations, salt.into(), base64(key)?)
        }
        // Werkzeug.
        [method, salt, key] => {
            let (digest, iterations) = method.strip_prefix("pbkdf2:")?.split_once(':')?;
            (digest, iterations, salt.into(), hex(key)?)
        }
        _ => return None,
    };
    let algorithm = match digest {
        "sha1" => pbkdf2::PBKDF2_HMAC_SHA1,
        "sha256" => pbkdf2::PBKDF2_HMAC_SHA256,
        "sha512" => pbkdf2::PBKDF2_HMAC_SHA512,
        _ => return None,
    };
    let iterations = iterations.parse().ok()?;
    KEY_BYTES.contains(&key.len()).then_some(Hash::Pbkdf2 { algorithm, iterations, salt, key })
}

fn scrypt(text: &str) -> Option<Hash> {
    let log = |n: &str| n.parse::<u32>().ok().filter(|n| n.is_power_of_two()).map(u32::ilog2);
    let (log_n, r, p, salt, key) = match Vec::from_iter(text.split('$'))[..] {
        // PHC and passlib.
        ["", "scrypt", cost, salt, key] => {
            let part = |name| cost.split(',').find_map(|it| it.strip_prefix(name));
            (part("ln=")?.parse().ok()?, part("r=")?, part("p=")?, base64(salt)?, base64(key)?)
        }
        // Django.
        ["scrypt", n, salt, r, p, key] => (log(n)?, r, p, salt.into(), base64(key)?),
        // Werkzeug.
        [method, salt, key] => {
            let ["scrypt", n, r, p] = Vec::from_iter(method.split(':'))[..] else { return None };
            (log(n)?, r, p, salt.into(), hex(key)?)
        }
        _ => return None,
    };
    // None larger is in use, and these keep the product from overflowing.
    let (r, p) = (r.parse::<u8>().ok()?, p.parse::<u8>().ok()?);
    let log_n = u8::try_from(log_n).ok().filter(|log_n| (1..32).contains(log_n))?;
    let params = scrypt::Params::new(log_n, r.into(), p.into()).ok()?;
    KEY_BYTES.contains(&key.len()).then_some(Hash::Scrypt { params, salt, key })
}

/// `/etc/shadow`'s.
fn sha_crypt(text: &str) -> Option<Hash> {
    let (kind, rounds, salt, key) = match Vec::from_iter(text.split('$'))[..] {
        ["", kind, rounds, salt, key] => {
            (kind, rounds.strip_prefix("rounds=")?.parse().ok()?, salt, key)
        }
        ["", kind, salt, key] => (kind, 5000, salt, key),
        _ => return None,
    };
    let is_whole = matches!((kind, key.len()), ("5", 43) | ("6", 86)) && is_crypt_text(key);
    let is_readable =
        sha_crypt::PasswordHashRef::new(text).is_ok() && rounds >= 1000 && salt.len() <= 16;
    (is_whole && is_readable).then(|| Hash::ShaCrypt { text: text.into(), rounds })
}

/// WordPress's, and phpBB's under another letter.
fn phpass(text: &str) -> Option<Hash> {
    let rest = text.strip_prefix("$P$").or(text.strip_prefix("$H$"))?;
    let cost = u32::try_from(CRYPT_DIGITS.find(rest.chars().next()?)?).ok()?;
    (rest.len() == 31 && is_crypt_text(rest))
        .then(|| Hash::Phpass { text: format!("$P${rest}"), cost })
}

fn ldap(text: &str) -> Option<Hash> {
    let (scheme, encoded) = text.strip_prefix('{')?.split_once('}')?;
    let algorithm = match after("SSHA", scheme).or(after("SHA", scheme))? {
        "" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        "256" => &digest::SHA256,
        "384" => &digest::SHA384,
        "512" => &digest::SHA512,
        _ => return None,
    };
    let bytes = base64(encoded)?;
    let (key, salt) = bytes.split_at_checked(algorithm.output_len())?;
    Some(Hash::Salted { algorithm, salt: salt.into(), key: key.into() })
}

/// ASP.NET Identity's versions 2 and 3, which are PBKDF2.
fn asp_net(text: &str) -> Option<Hash> {
    let bytes = base64(text)?;
    let number = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    let (digest, iterations, salt_bytes, rest) = match bytes.first()? {
        0 if bytes.len() == 49 => (0, 1000, 16, &bytes[1..]),
        1 => (number(1)?, number(5)?, number(9)?, &bytes[13..]),
        _ => return None,
    };
    let algorithms =
        [pbkdf2::PBKDF2_HMAC_SHA1, pbkdf2::PBKDF2_HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA512];
    let (algorithm, iterations) = (*algorithms.get(digest as usize)?, NonZeroU32::new(iterations)?);
    let (salt, key) = rest.split_at_checked(salt_bytes as usize)?;
    KEY_BYTES.contains(&key.len()).then(|| Hash::Pbkdf2 {
        algorithm,
        iterations,
        salt: salt.into(),
        key: key.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The third test vector of RFC 6070.
    #[test]
    fn pbkdf2_is_read_in_each_spelling() {
        for text in [
            "$pbkdf2$4096$c2FsdA$SwB5AbdlSJq.rUnZJvch0GWkKcE",
            "$pbkdf2-sha1$i=4096,l=20$c2FsdA$SwB5AbdlSJq+rUnZJvch0GWkKcE",
            "pbkdf2_sha1$4096$salt$SwB5AbdlSJq+rUnZJvch0GWkKcE=",
            "pbkdf2:sha1:4096$salt$4b007901b765489abead49d926f721d065a429c1",
        ] {
            let (hash, memory) = (Hash::parse(text).unwrap(), &mut Vec::new());
            assert!(
                hash.matches("password", memory) && !hash.matches("Password", memory),
                "{text}"
            );
        }
    }

    /// Each was made by passlib, by Python's `hashlib` or by its `bcrypt`.
    #[test]
    fn the_relatives_of_each_format_are_read() {
        for text in [
            "$5$rounds=1000$wBZMb0Q3itHD4Sfj$ybqrSDkawbdYSBQfKVIUlkJICwYNVUR.Xw5PBMN1WU/",
            "{CRYPT}$6$rHtGDoo.78HhPrMM$jNbWB0hjTKUKFzJ1fl/rpAvbnpV9uH8fNvE5k4zN0ykVf3lYCpGzWIW7OxfX/akpj.z1oVKKQENh5pq5VgLxv.",
            "$H$5sV9nhZYjRhcHIr0ubTXImM/QhMrHc/",
            "$scrypt$ln=4,r=8,p=1$tPZe691bS4kxprR27p0zRg$1Ckink03MR3CLcm7ruwn6XIXPNcovbEZr70hlX76Otc",
            "scrypt$16$salt$8$5$SwnInpnCVubkBm/zLpUeyGwi/2i/F26bqaXXMqe0pi3X65yjAjRUj1pCglDuWHSaszgxKwhwdsQd7gYOivis9Q==",
            "{SHA}I7dElEdfX4dJgLdnbVEeI9iG2mQ=",
            "{ssha512}8omxKvFVPKeTyDSUSStV9o/xSALfuaNORVirWQF4iyXmwMXrXDk7PFg8gvz8eu0UcJ+kEQA7CsjEIErLRlPRhHNhbHQ=",
            "ADAxMjM0NTY3ODlhYmNkZWZe6T+Yo8FGFsuyiO2wUMzF5Lby8LKprEdMsO4aIWLgEQ==",
            "AQAAAAIAAABkAAAAEDAxMjM0NTY3ODlhYmNkZWb0BI+DNHvmRtsexM49HQKpJUzwMr2mLZ2ic59F6bzN+w==",
            "$wp$2y$04$.9ec3wMDw882b7556eiKjeO4bUqUmtL/OQanstJFxBnz57Hc61mcW",
        ] {
            let (hash, memory) = (Hash::parse(text).unwrap(), &mut Vec::new());
            assert!(
                hash.matches("pässword", memory) && !hash.matches("password", memory),
                "{text}"
            );
            assert!(super::super::hash::Cost::FAMILIES.contains(&hash.cost().family));
        }
    }

    #[test]
    fn dear_and_broken_hashes_are_refused_with_the_reason() {
        let key = "SwB5AbdlSJq+rUnZJvch0GWkKcE";
        let refusal = |text: &str| Hash::parse(text).err().unwrap().to_string();
        for dear in [
            format!("$argon2id$v=19$m=4194304,t=1,p=1$c2FsdHNhbHQ${key}"),
            format!("$argon2id$v=19$m=1024,t=1000,p=1$c2FsdHNhbHQ${key}"),
            format!("$2b$15${}", ".".repeat(53)),
            format!("pbkdf2_sha256$2000001$salt${key}"),
            format!("scrypt$524288$salt$8$1${key}"),
            format!("$scrypt$ln=16,r=8,p=8$c2FsdA${key}"),
            format!("$6$rounds=700001$salt${}", ".".repeat(86)),
            format!("$P$I{}", ".".repeat(30)),
            BASE64_NOPAD
                .encode(&[&[1, 0, 0, 0, 1, 255, 0, 0, 0, 0, 0, 0, 16][..], &[7; 48]].concat()),
        ] {
            assert!(refusal(&dear).contains("costs too much"), "{dear}");
        }
        for broken in [
            "",
            "hunter2",
            "$2b$10$é",
            "$argon2id$v=19$m=1024,t=1,p=1",
            "pbkdf2_sha1$1$s$",
            "$6$salt$short",
            "$P$éééééééééééééééa",
            "{SSHA}c2FsdA==",
            "{MD5}X03MO1qnZdYdgyfeuILPmQ==",
            "scrypt:3:8:1$s$00",
            "AQAAAAEAACcQ/////w==",
        ] {
            assert!(refusal(broken).contains("must be a whole"), "{broken}");
        }
    }
}
