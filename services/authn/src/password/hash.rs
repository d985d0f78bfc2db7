//! Password hashes as they are stored: EBL's own argon2id, and those that other systems write.
//! None that parses costs more than about a second to check.

use std::num::NonZeroU32;

use argon2::password_hash::phc::{Output, ParamsString, PasswordHash, Salt};
use argon2::{Algorithm, Argon2, Block, Params, Version};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::{digest, hmac, pbkdf2};
use data_encoding::{BASE64, HEXLOWER};
use ebl_bus::{Error, Result};
use phpass::PhPass;
use sha_crypt::{PasswordVerifier, ShaCrypt};

use super::formats;

const MAX_ARGON2_KIB: u32 = 256 * 1024;
const MAX_ARGON2_PASSES: u32 = 10;
const MAX_BCRYPT_COST: u32 = 14;
const MAX_PBKDF2_ITERATIONS: u32 = 2_000_000;
/// The product of N, r and p. That is 256 MiB at most.
const MAX_SCRYPT_WORK: u64 = 1 << 21;
const MAX_SHA_CRYPT_ROUNDS: u32 = 700_000;
const MAX_PHPASS_COST: u32 = 19;
/// SHA-crypt and phpass read the password in each round, so their time grows with its length.
pub(super) const MAX_REREAD_BYTES: usize = 128;

pub(super) enum Hash {
    Argon2(Box<Argon2Hash>),
    Bcrypt {
        text: String,
        cost: u32,
        input: BcryptInput,
    },
    Pbkdf2 {
        algorithm: pbkdf2::Algorithm,
        iterations: NonZeroU32,
        salt: Vec<u8>,
        key: Vec<u8>,
    },
    Scrypt {
        params: scrypt::Params,
        salt: Vec<u8>,
        key: Vec<u8>,
    },
    ShaCrypt {
        text: String,
        rounds: u32,
    },
    Phpass {
        text: String,
        cost: u32,
    },
    /// LDAP's: one digest of the password and then the salt.
    Salted {
        algorithm: &'static digest::Algorithm,
        salt: Vec<u8>,
        key: Vec<u8>,
    },
}

/// What bcrypt is given. Some systems digest the password first, so that all of it counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BcryptInput {
    Password,
    Django,
    WordPress,
}

impl BcryptInput {
    fn of(self, password: &str) -> String {
        match self {
            Self::Password => password.into(),
            Self::Django => {
                HEXLOWER.encode(digest::digest(&digest::SHA256, password.as_bytes()).as_ref())
            }
            Self::WordPress => {
                let key = hmac::Key::new(hmac::HMAC_SHA384, b"wp-sha384");
                BASE64.encode(hmac::sign(&key, password.as_bytes()).as_ref())
            }
        }
    }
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
    pub(super) const FAMILIES: [&str; 10] = [
        "argon2",
        "bcrypt",
        "pbkdf2-sha1",
        "pbkdf2-sha256",
        "pbkdf2-sha512",
        "scrypt",
        "sha256-crypt",
        "sha512-crypt",
        "phpass",
        "salted",
    ];

    pub(super) fn of_argon2(params: &Params) -> Self {
        Self { family: "argon2", work: u64::from(params.m_cost()) * u64::from(params.t_cost()) }
    }
}

pub(super) struct Argon2Hash {
    pub(super) algorithm: Algorithm,
    pub(super) version: Version,
    pub(super) params: Params,
    pub(super) salt: Salt,
    pub(super) key: Output,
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
        let hash = formats::parse(text).ok_or_else(|| {
            Error::invalid(
                "`password_hash` must be a whole argon2, bcrypt, PBKDF2, scrypt, SHA-crypt, phpass, \
                 LDAP SHA or ASP.NET Identity hash",
            )
        })?;
        match hash.exceeded_limit() {
            Some(limit) => Err(Error::invalid(format!(
                "`password_hash` costs too much to check; the limit is {limit}"
            ))),
            None => Ok(hash),
        }
    }

    fn exceeded_limit(&self) -> Option<String> {
        Some(match self {
            Self::Argon2(hash)
                if hash.params.m_cost() > MAX_ARGON2_KIB
                    || hash.params.t_cost() > MAX_ARGON2_PASSES =>
            {
                format!("{MAX_ARGON2_KIB} KiB and {MAX_ARGON2_PASSES} passes for argon2")
            }
            Self::Bcrypt { cost, .. } if *cost > MAX_BCRYPT_COST => {
                format!("cost {MAX_BCRYPT_COST} for bcrypt")
            }
            Self::Pbkdf2 { iterations, .. } if iterations.get() > MAX_PBKDF2_ITERATIONS => {
                format!("{MAX_PBKDF2_ITERATIONS} iterations for PBKDF2")
            }
            Self::Scrypt { .. } if self.cost().work > MAX_SCRYPT_WORK => {
                format!("{MAX_SCRYPT_WORK} for scrypt's N·r·p")
            }
            Self::ShaCrypt { rounds, .. } if *rounds > MAX_SHA_CRYPT_ROUNDS => {
                format!("{MAX_SHA_CRYPT_ROUNDS} rounds for SHA-crypt")
            }
            Self::Phpass { cost, .. } if *cost > MAX_PHPASS_COST => {
                format!("2^{MAX_PHPASS_COST} rounds for phpass")
            }
            _ => return None,
        })
    }

    pub(super) fn cost(&self) -> Cost {
        match self {
            Self::Argon2(hash) => Cost::of_argon2(&hash.params),
            Self::Bcrypt { cost, .. } => Cost { family: "bcrypt", work: (*cost).into() },
            Self::Scrypt { params, .. } => {
                Cost { family: "scrypt", work: params.n() * u64::from(params.r() * params.p()) }
            }
            Self::ShaCrypt { text, rounds } => {
                let family = if text.starts_with("$5") { "sha256-crypt" } else { "sha512-crypt" };
                Cost { family, work: (*rounds).into() }
            }
            Self::Phpass { cost, .. } => Cost { family: "phpass", work: (*cost).into() },
            Self::Salted { .. } => Cost { family: "salted", work: 1 },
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
        match self {
            Self::Argon2(hash) => hash.params.m_cost(),
            Self::Scrypt { params, .. } => {
                u32::try_from(params.n() * u64::from(params.r()) / 8).unwrap_or(u32::MAX)
            }
            _ => 0,
        }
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
        !matches!(self, Self::Bcrypt { input: BcryptInput::Password, .. }) || password.len() < 72
    }

    pub(super) fn matches(&self, password: &str, memory: &mut Vec<Block>) -> bool {
        match self {
            Self::Argon2(hash) => {
                let argon2 = Argon2::new(hash.algorithm, hash.version, hash.params.clone());
                // Outputs are compared in constant time.
                derive(&argon2, password, &hash.salt, memory)
                    .is_ok_and(|key| Output::new(&key).is_ok_and(|key| key == hash.key))
            }
            Self::Bcrypt { text, input, .. } => {
                bcrypt::verify(input.of(password), text).unwrap_or(false)
            }
            Self::Scrypt { params, salt, key } => {
                let mut derived = vec![0; key.len()];
                scrypt::scrypt(password.as_bytes(), salt, params, &mut derived).is_ok()
                    && verify_slices_are_equal(&derived, key).is_ok()
            }
            Self::ShaCrypt { .. } | Self::Phpass { .. } if password.len() > MAX_REREAD_BYTES => {
                false
            }
            Self::ShaCrypt { text, .. } => {
                ShaCrypt::default().verify_password(password.as_bytes(), text.as_str()).is_ok()
            }
            Self::Phpass { text, .. } => {
                PhPass::try_from(text.as_str()).is_ok_and(|hash| hash.verify(password).is_ok())
            }
            Self::Salted { algorithm, salt, key } => {
                let derived = digest::digest(algorithm, &[password.as_bytes(), salt].concat());
                verify_slices_are_equal(derived.as_ref(), key).is_ok()
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_hash_is_one_that_the_argon2_crate_itself_accepts() {
        let (cost, memory) = (Params::default(), &mut Vec::new());
        let text = Hash::make("plum orchard", &cost, memory).unwrap();
        assert!(text.starts_with("$argon2id$v=19$m=19456,t=2,p=1$"));
        Argon2::default().verify_password(b"plum orchard", text.as_str()).unwrap();
        let hash = Hash::parse(&text).unwrap();
        assert!(hash.matches("plum orchard", memory) && !hash.matches("plum orchid", memory));
        assert!(hash.is_current(&cost));
        assert!(!hash.is_current(&Params::new(19456, 3, 1, None).unwrap()));
    }
}
