//! The parameters of a query or a form, by the rules of RFC 6749, 3.1: an empty one counts as
//! absent, an unknown one is ignored, and none may be given twice.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use ebl_bus::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::gateway::body;
use crate::gateway::request::header;

const MAX_FORM_BYTES: usize = 64 * 1024;
/// RFC 8707 and RFC 8693 let these repeat. Neither is read: the audience of a token is its app.
const REPEATABLE: [&str; 2] = ["resource", "audience"];

#[derive(Clone, Default)]
pub(super) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub(super) fn of_query(parts: &Parts) -> Result<Self> {
        Self::parse(parts.uri.query().unwrap_or_default().as_bytes())
    }

    pub(super) async fn of_form(parts: &Parts, body: Body) -> Result<Self> {
        let reading = body::stream("", body, MAX_FORM_BYTES)?.read_all(MAX_FORM_BYTES);
        // The codes of OAuth are fixed.
        let bytes = reading.await.map_err(|error| match error.kind() {
            ErrorKind::Unreadable => malformed(error.detail()),
            _ => error,
        })?;
        let media_type = header(&parts.headers, CONTENT_TYPE).unwrap_or_default().to_lowercase();
        if !bytes.is_empty() && !media_type.starts_with("application/x-www-form-urlencoded") {
            return Err(malformed("send the parameters as application/x-www-form-urlencoded"));
        }
        Self::parse(&bytes)
    }

    pub(super) fn parse(text: &[u8]) -> Result<Self> {
        let mut all = BTreeMap::new();
        for (name, value) in form_urlencoded::parse(text).filter(|(_, value)| !value.is_empty()) {
            let may_repeat = REPEATABLE.contains(&&*name);
            if all.insert(name.into_owned(), value.into_owned()).is_some() && !may_repeat {
                return Err(malformed("a parameter is given twice"));
            }
        }
        Ok(Self(all))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// One that is absent is empty.
    pub(super) fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// Fails if it is there with another value. An empty `value` is none.
    pub(super) fn add(&mut self, name: &str, value: String) -> Result<()> {
        match self.0.get(name) {
            _ if value.is_empty() => Ok(()),
            Some(other) if *other != value => Err(malformed(&format!("{name} is given twice"))),
            _ => Ok(_ = self.0.insert(name.into(), value)),
        }
    }

    pub(super) fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|name, _| !names.contains(&name.as_str()));
        self
    }

    pub(super) fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_value(json!(self.0)).map_err(|error| malformed(&error.to_string()))
    }

    pub(super) fn to_query(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }
}

pub(super) fn malformed(detail: &str) -> Error {
    Error::invalid(detail).with_code("invalid_request")
}
