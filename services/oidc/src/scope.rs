//! Scopes: OpenID Connect's, and those that give power over EBL's API, which are `ebl` for all that
//! the app is allowed and any pattern such as `address/*/*` for a part of it.

use std::collections::BTreeSet;

use ebl_api::oidc::API_SCOPE;
use ebl_bus::{Pattern, Result};
use serde::{Deserialize, Serialize};

use crate::refusal;

pub(crate) const NAMED: [&str; 7] =
    ["openid", "profile", "email", "groups", "roles", "offline_access", API_SCOPE];

const MAX_BYTES: usize = 2000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Scope(String);

impl Scope {
    /// What is granted of `asked`. Words that mean nothing here are left out, as the standard says.
    pub(crate) fn granted(asked: Option<&str>, allowed: &[Pattern]) -> Result<Self> {
        let asked = asked.unwrap_or_default();
        if asked.len() > MAX_BYTES {
            return Err(refusal("invalid_scope", format!("scope has over {MAX_BYTES} bytes")));
        }
        let (mut seen, mut granted) = (BTreeSet::new(), Vec::new());
        for word in asked.split(' ').filter(|word| seen.insert(*word)) {
            let is_allowed = match word.parse::<Pattern>() {
                Ok(pattern) => allowed.iter().any(|it| it.covers(&pattern)),
                Err(_) if NAMED.contains(&word) => word != API_SCOPE || !allowed.is_empty(),
                Err(_) => continue,
            };
            if !is_allowed {
                let detail = format!("the app's permissions do not allow the scope {word}");
                return Err(refusal("invalid_scope", detail));
            }
            granted.push(word);
        }
        Ok(Self(granted.join(" ")))
    }

    /// With those of `more` that it lacks.
    pub(crate) fn and(self, more: &[String]) -> Self {
        let more = more.iter().map(String::as_str).filter(|word| !self.has(word));
        Self(Vec::from_iter(self.words().chain(more)).join(" "))
    }

    /// The part of it that a refresh asks for.
    pub(crate) fn narrowed_to(&self, asked: Option<&str>) -> Result<Self> {
        let Some(asked) = asked else { return Ok(self.clone()) };
        let asked = Self::granted(Some(asked), &[Pattern::ALL])?;
        if asked.words().all(|word| self.has(word)) {
            return Ok(asked);
        }
        Err(refusal("invalid_scope", "a refresh cannot widen the scope"))
    }

    /// What an app gets in its own name: the rights of its grants, which any scope only narrows.
    /// So a mistyped word is refused, as leaving it out could leave the token all of them.
    pub(crate) fn for_an_app(asked: Option<&str>) -> Result<Self> {
        let known = Self::granted(asked, &[Pattern::ALL])?;
        if !asked.unwrap_or_default().split_whitespace().all(|word| known.has(word)) {
            let detail = "scope has an unknown word; a permission is written like address/*/*";
            return Err(refusal("invalid_scope", detail));
        }
        let of_users = ["openid", "profile", "email", "offline_access"];
        Ok(Self(Vec::from_iter(known.words().filter(|word| !of_users.contains(word))).join(" ")))
    }

    pub(crate) fn has(&self, word: &str) -> bool {
        self.words().any(|it| it == word)
    }

    /// What it asks of EBL's API.
    pub(crate) fn permissions(&self) -> Vec<Pattern> {
        if self.has(API_SCOPE) {
            return vec![Pattern::ALL];
        }
        self.words().filter_map(|word| word.parse().ok()).collect()
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split_whitespace()
    }
}
