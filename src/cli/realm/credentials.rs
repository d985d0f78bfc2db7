//! A user's password and authenticator, in the spelling that an import of users takes.

use std::num::NonZeroU32;

use aws_lc_rs::pbkdf2;
use data_encoding::{BASE32_NOPAD, BASE64_NOPAD};
use serde_json::{Map, Value};

use super::export::has_variable;

/// For a password that a file has in clear. It becomes argon2 at the first sign-in.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(210_000).expect("it is not zero");

/// One credential, with the members of its `secretData` and `credentialData` among its own.
pub(super) struct Credential(Value);

impl Credential {
    pub(super) fn new(exported: &Map<String, Value>) -> Self {
        let inner = |name: &str| {
            serde_json::from_str::<Map<String, Value>>(exported.get(name)?.as_str()?).ok()
        };
        let inner = ["secretData", "credentialData"].into_iter().filter_map(inner).flatten();
        Self(exported.clone().into_iter().chain(inner).collect())
    }

    pub(super) fn kind(&self) -> &str {
        self.text("type").unwrap_or_default()
    }

    pub(super) fn is_temporary(&self) -> bool {
        self.0["temporary"] == true
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0[name].as_str()
    }

    /// Old files have another name for it.
    fn value(&self) -> Option<&str> {
        self.text("value")
            .or(self.text("hashedSaltedValue"))
            .filter(|it| !it.is_empty() && !has_variable(it))
    }

    /// A password in clear is hashed with `salt`, so that each run makes the same of it.
    pub(super) fn password_hash(&self, salt: &str) -> Option<String> {
        let value = self.value()?;
        if !["secretData", "hashedSaltedValue"].iter().any(|name| self.text(name).is_some()) {
            let mut key = [0; 64];
            pbkdf2::derive(
                pbkdf2::PBKDF2_HMAC_SHA512,
                ITERATIONS,
                salt.as_bytes(),
                value.as_bytes(),
                &mut key,
            );
            let [salt, key] = [salt.as_bytes(), &key].map(|bytes| BASE64_NOPAD.encode(bytes));
            return Some(format!("$pbkdf2-sha512${ITERATIONS}${salt}${key}"));
        }
        let (key, rounds) = (value.trim_end_matches('='), &self.0["hashIterations"]);
        let salt = self.text("salt").unwrap_or_default().trim_end_matches('=');
        Some(match self.text("algorithm")? {
            "argon2" => {
                let part = |name: &str, default| {
                    self.0["additionalParameters"][name][0].as_str().unwrap_or(default)
                };
                let (kind, memory, lanes) =
                    (part("type", "id"), part("memory", "7168"), part("parallelism", "1"));
                let version = if part("version", "1.3") == "1.0" { 16 } else { 19 };
                format!("$argon2{kind}$v={version}$m={memory},t={rounds},p={lanes}${salt}${key}")
            }
            algorithm if algorithm.starts_with("pbkdf2") => {
                format!("${algorithm}${rounds}${salt}${key}")
            }
            // Plug-ins, such as that for bcrypt, keep a whole hash.
            _ => value.into(),
        })
    }

    /// The key in base32, if its codes are those that this server checks.
    pub(super) fn totp_secret(&self) -> Option<String> {
        let is = |name: &str, usual: Value| self.0[name].is_null() || self.0[name] == usual;
        let is_usual = matches!(self.kind(), "otp" | "totp")
            && is("subType", "totp".into())
            && is("algorithm", "HmacSHA1".into())
            && is("digits", 6.into())
            && is("period", 30.into());
        let key = match self.text("secretEncoding") {
            Some("BASE32") => BASE32_NOPAD
                .decode(self.value()?.replace([' ', '='], "").to_uppercase().as_bytes())
                .ok()?,
            _ => self.value()?.into(),
        };
        (is_usual && (10..=128).contains(&key.len())).then(|| BASE32_NOPAD.encode(&key))
    }
}
