//! Password hashes as they are stored: EBL's own argon2id, and those that other systems write.
//! None that parses costs more than about a second to check.

use std::num::NonZeroU32;

use argon2::password_hash::phc::{Output, ParamsString, PasswordHash, Salt};
use argon2::{Algorithm, Argon2, Block, Params, Version};
use aws_lc_rs::pbkdf2;
use data_encoding::{BASE64_NOPAD, HEXLOWER_PERMISSIVE};
use ebl_bus::{Error, Result};

const MAX_ARGON2_KIB: u32 = 256 * 1024;
const MAX_ARGON2_PASSES: u32 = 10;
const MAX_BCRYPT_COST: u32 = 14;
const MAX_PBKDF2_ITERATIONS: u32 = 2_000_000;
const MAX_TEXT_BYTES: usize = 512;

pub(super) enum Hash {
    Argon2(Box<Argon2Hash>),
    Bcrypt(String),
    Pbkdf2 { algorithm: pbkdf2::Algorithm, iterations: NonZeroU32, salt: Vec<u8>, key: Vec<u8> },
}

/// How long a hash takes to check, as far as its text tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Cost {
    /// One of [`Cost::FAMILIES`].
    pub(super) family: &'static str,
    /// Grows with the time, within a family.
    pub(super) work: u64,
}

impl Cost {
    pub(super) const FAMILIES: [&str; 5] =
        ["argon2", "bcrypt", "pbkdf2-sha1", "pbkdf2-sha256", "pbkdf2-sha512"];

    pub(super) fn of_argon2(params: &Params) -> Self {
        Self { family: "argon2", work: u64::from(params.m_cost()) * u64::from(params.t_cost()) }
    }
}

pub(super) struct Argon2Hash {
    algorithm: Algorithm,
    version: Version,
    params: Params,
    salt: Salt,
    key: Output,
}

impl Hash {
    /// Hashes `password` with argon2id and a new salt, in the PHC string format.
    pub(super) fn make(password: &str, cost: &Params, memory: &mut Vec<Block>) -> Result<String> {
        let (algorithm, version, salt) = (Algorithm::Argon2id, Version::V0x13, Salt::generate());
        let argon2 = Argon2::new(algorithm, version, cost.clone());
        let key = derive(&argon2, password, &salt, memory).map_err(unexpected)?;
        let hash = PasswordHash {
            algorithm: algorithm.ident(),
            version: Some(version.into()),
            params: ParamsString::try_from(cost).map_err(unexpected)?,
            salt: Some(salt),
            hash: Some(Output::new(&key).map_err(unexpected)?),
        };
        Ok(hash.to_string())
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let hash = match text {
            _ if text.len() > MAX_TEXT_BYTES => None,
            _ if text.starts_with("$argon2") => parse_argon2(text),
            _ if text.starts_with("$2") => {
                bcrypt_cost(text).filter(|cost| *cost >= 4).map(|_| Self::Bcrypt(text.into()))
            }
            _ => parse_pbkdf2(text),
        };
        let hash = hash.ok_or_else(|| {
            Error::invalid(
                "`password_hash` must be a whole argon2 ($argon2id$…), bcrypt ($2b$…) or PBKDF2 \
                 hash ($pbkdf2-sha256$…, pbkdf2_sha256$… or pbkdf2:sha256:…)",
            )
        })?;
        if hash.is_affordable() {
            return Ok(hash);
        }
        Err(Error::invalid(format!(
            "`password_hash` costs too much to check; the limits are {MAX_ARGON2_KIB} KiB and \
             {MAX_ARGON2_PASSES} passes for argon2, cost {MAX_BCRYPT_COST} for bcrypt, and \
             {MAX_PBKDF2_ITERATIONS} iterations for PBKDF2"
        )))
    }

    fn is_affordable(&self) -> bool {
        match self {
            Self::Argon2(hash) => {
                hash.params.m_cost() <= MAX_ARGON2_KIB && hash.params.t_cost() <= MAX_ARGON2_PASSES
            }
            Self::Bcrypt(text) => bcrypt_cost(text).is_some_and(|cost| cost <= MAX_BCRYPT_COST),
            Self::Pbkdf2 { iterations, .. } => iterations.get() <= MAX_PBKDF2_ITERATIONS,
        }
    }

    pub(super) fn cost(&self) -> Cost {
        match self {
            Self::Argon2(hash) => Cost::of_argon2(&hash.params),
            Self::Bcrypt(text) => {
                Cost { family: "bcrypt", work: bcrypt_cost(text).unwrap_or_default().into() }
            }
            Self::Pbkdf2 { algorithm, iterations, key, .. } => {
                let (family, block_bytes) = if *algorithm == pbkdf2::PBKDF2_HMAC_SHA1 {
                    ("pbkdf2-sha1", 20)
                } else if *algorithm == pbkdf2::PBKDF2_HMAC_SHA256 {
                    ("pbkdf2-sha256", 32)
                } else {
                    ("pbkdf2-sha512", 64)
                };
                let blocks = key.len().div_ceil(block_bytes) as u64;
                Cost { family, work: u64::from(iterations.get()) * blocks }
            }
        }
    }

    /// The memory that a check takes.
    pub(super) fn kib(&self) -> u32 {
        if let Self::Argon2(hash) = self { hash.params.m_cost() } else { 0 }
    }

    /// Whether it is argon2id at this cost. One that is dearer is replaced as well, as it slows
    /// every refusal in its client.
    pub(super) fn is_current(&self, cost: &Params) -> bool {
        let costs = |params: &Params| (params.m_cost(), params.t_cost(), params.p_cost());
        matches!(self, Self::Argon2(hash) if hash.algorithm == Algorithm::Argon2id
            && hash.version == Version::V0x13
            && costs(&hash.params) == costs(cost))
    }

    /// Whether a match vouches for all of `password`. bcrypt reads 72 bytes and no more.
    pub(super) fn reads_all_of(&self, password: &str) -> bool {
        !matches!(self, Self::Bcrypt(_)) || password.len() < 72
    }

    pub(super) fn matches(&self, password: &str, memory: &mut Vec<Block>) -> bool {
        match self {
            Self::Argon2(hash) => {
                let argon2 = Argon2::new(hash.algorithm, hash.version, hash.params.clone());
                // Outputs are compared in constant time.
                derive(&argon2, password, &hash.salt, memory)
                    .is_ok_and(|key| Output::new(&key).is_ok_and(|key| key == hash.key))
            }
            Self::Bcrypt(text) => bcrypt::verify(password, text).unwrap_or(false),
            Self::Pbkdf2 { algorithm, iterations, salt, key } => {
                pbkdf2::verify(*algorithm, *iterations, salt, password.as_bytes(), key).is_ok()
            }
        }
    }
}

fn derive(
    argon2: &Argon2,
    password: &str,
    salt: &[u8],
    memory: &mut Vec<Block>,
) -> argon2::Result<Vec<u8>> {
    let mut key = vec![0; argon2.params().output_len().unwrap_or(Params::DEFAULT_OUTPUT_LEN)];
    memory.resize(argon2.params().block_count(), Block::new());
    argon2.hash_password_into_with_memory(password.as_bytes(), salt, &mut key, memory)?;
    Ok(key)
}

pub(super) fn unexpected(error: impl ToString) -> Error {
    Error::internal(error.to_string())
}

fn parse_argon2(text: &str) -> Option<Hash> {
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

fn bcrypt_cost(text: &str) -> Option<u32> {
    Some(text.parse::<bcrypt::HashParts>().ok()?.get_cost())
}

fn parse_pbkdf2(text: &str) -> Option<Hash> {
    // passlib writes `.` for `+`.
    let base64 = |text: &str| {
        BASE64_NOPAD.decode(text.trim_end_matches('=').replace('.', "+").as_bytes()).ok()
    };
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
            (digest, iterations, salt.into(), HEXLOWER_PERMISSIVE.decode(key.as_bytes()).ok()?)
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
    (16..=64).contains(&key.len()).then_some(Hash::Pbkdf2 { algorithm, iterations, salt, key })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_hash_is_one_that_the_argon2_crate_itself_accepts() {
        use argon2::PasswordVerifier;

        let (cost, memory) = (Params::default(), &mut Vec::new());
        let text = Hash::make("plum orchard", &cost, memory).unwrap();
        assert!(text.starts_with("$argon2id$v=19$m=19456,t=2,p=1$"));
        Argon2::default().verify_password(b"plum orchard", text.as_str()).unwrap();
        let hash = Hash::parse(&text).unwrap();
        assert!(hash.matches("plum orchard", memory) && !hash.matches("plum orchid", memory));
        assert!(hash.is_current(&cost));
        assert!(!hash.is_current(&Params::new(19456, 3, 1, None).unwrap()));
    }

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

    #[test]
    fn dear_and_broken_hashes_are_refused_with_the_reason() {
        let key = "SwB5AbdlSJq+rUnZJvch0GWkKcE";
        let refusal = |text: &str| Hash::parse(text).err().unwrap().to_string();
        for dear in [
            format!("$argon2id$v=19$m=4194304,t=1,p=1$c2FsdHNhbHQ${key}"),
            format!("$argon2id$v=19$m=1024,t=1000,p=1$c2FsdHNhbHQ${key}"),
            format!("$2b$15${}", ".".repeat(53)),
            format!("pbkdf2_sha256$2000001$salt${key}"),
        ] {
            assert!(refusal(&dear).contains("costs too much"), "{dear}");
        }
        for broken in
            ["", "hunter2", "$2b$10$é", "$argon2id$v=19$m=1024,t=1,p=1", "pbkdf2_sha1$1$s$"]
        {
            assert!(refusal(broken).contains("must be a whole"), "{broken}");
        }
    }
}
