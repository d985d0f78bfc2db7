//! Settings that a service declares and obeys.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::pin::Pin;

use ebl_bus::{Client, Context, Error, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{CheckAgainstPolicy, ResolveSetting};
use crate::ask_or_default;

/// A setting that steers a service, for each client and without a restart. Changing one needs
/// `*/*/*`, as it may lead to other people's accounts.
///
/// ```
/// # use ebl_api::config::Policy;
/// const MAX_OPEN: Policy<u32> = Policy::new(
///     "ticket.max_open",
///     "How many tickets a user may have open.",
///     "10",
///     r#"{"type": "integer", "minimum": 1, "maximum": 1000}"#,
/// );
/// // In `declare`:  manifest.annex(MAX_OPEN.declaration());
/// // In a handler:  let max = MAX_OPEN.read(cx).await?;
/// ```
#[derive(Debug)]
pub struct Policy<T> {
    declaration: Declaration,
    value: PhantomData<fn() -> T>,
}

/// A [`Policy`] or a [`TypedSetting`](super::TypedSetting) without its type, as the config service
/// finds it among the bus's annexes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Declaration {
    /// Its key.
    pub key: &'static str,
    /// What it means.
    pub about: &'static str,
    /// Its value, as JSON, where nobody has set one.
    pub default: &'static str,
    /// The JSON Schema of its values, which must all be readable as its type.
    pub schema: &'static str,
    /// Whether its value is itself a JSON Schema.
    pub holds_schema: bool,
    /// What can refuse a change of it.
    pub guard: Option<Guard>,
    /// Whether only operators can set it for a client.
    pub for_operators: bool,
    /// Whether its value in `system` holds for all clients, so that no other can have one.
    pub is_server_wide: bool,
    /// Whether changing it needs `*/*/*`.
    pub needs_all_rights: bool,
    /// Whether its values are always secret.
    pub is_secret: bool,
    /// What refuses the values that its schema takes and its service cannot use.
    pub check: Option<Check>,
}

impl Declaration {
    pub(super) const fn new(
        key: &'static str,
        about: &'static str,
        default: &'static str,
        schema: &'static str,
    ) -> Self {
        Self {
            key,
            about,
            default,
            schema,
            holds_schema: false,
            guard: None,
            for_operators: false,
            is_server_wide: false,
            needs_all_rights: true,
            is_secret: false,
            check: None,
        }
    }
}

/// Judges a value that satisfies a setting's schema.
pub type Check = fn(&Value) -> Result<()>;

/// Judges a change of a [`Policy`] before it is committed: see [`Policy::guarded_by`].
pub type Guard = fn(Value, &Context) -> Verdict<'_>;

/// A [`Guard`]'s answer. An error refuses the change.
pub type Verdict<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

impl<T: DeserializeOwned> Policy<T> {
    /// A policy whose `default` and `schema` are given as JSON text.
    pub const fn new(
        key: &'static str,
        about: &'static str,
        default: &'static str,
        schema: &'static str,
    ) -> Self {
        Self { declaration: Declaration::new(key, about, default, schema), value: PhantomData }
    }

    /// Refuses the values that `check` does, in any layer and whoever sets them.
    #[must_use]
    pub const fn checked_by(mut self, check: Check) -> Self {
        self.declaration.check = Some(check);
        self
    }

    /// Keeps people from harming themselves with it. `guard` is called for each change that
    /// reaches its author's own client: in that client, with the value that would hold there.
    #[must_use]
    pub const fn guarded_by(mut self, guard: Guard) -> Self {
        self.declaration.guard = Some(guard);
        self
    }

    /// The same policy, locked for good: only an operator can give a client a value of its own.
    #[must_use]
    pub const fn for_operators(mut self) -> Self {
        self.declaration.for_operators = true;
        self
    }

    /// The same policy for the server as a whole: it is read in `system`, and refused in any other client.
    #[must_use]
    pub const fn server_wide(mut self) -> Self {
        self.declaration.is_server_wide = true;
        self
    }

    /// What a service gives to [`Manifest::annex`](ebl_bus::Manifest::annex).
    pub const fn declaration(&self) -> Declaration {
        self.declaration
    }

    /// Its value for the context's client.
    pub async fn read(&self, cx: &Context) -> Result<T> {
        match value_of(self.declaration.key, &self.where_set(cx)).await? {
            Some(value) => serde_json::from_value(value),
            None => serde_json::from_str(self.declaration.default),
        }
        .map_err(Error::internal)
    }

    fn where_set<'a>(&self, cx: &'a Context) -> Cow<'a, Context> {
        match self.declaration.is_server_wide {
            true => Cow::Owned(cx.in_client(Client::system())),
            false => Cow::Borrowed(cx),
        }
    }
}

impl Policy<Value> {
    /// A policy whose value is a JSON Schema, by default one that allows anything.
    pub(crate) const fn holding_schema(key: &'static str, about: &'static str) -> Self {
        let mut policy = Self::new(key, about, "true", r#"{"type": ["object", "boolean"]}"#);
        policy.declaration.holds_schema = true;
        policy
    }

    /// Fails, naming `field`, unless `value` satisfies the schema that this policy holds.
    pub async fn check(&self, field: &str, value: Value, cx: &Context) -> Result<()> {
        let check = CheckAgainstPolicy::new(self.declaration.key, field, value);
        ask_or_default(check, &self.where_set(cx)).await
    }
}

/// What is set for the context's client, if anything.
pub(super) async fn value_of(key: &str, cx: &Context) -> Result<Option<Value>> {
    Ok(ask_or_default(ResolveSetting::new(key), cx).await?.value)
}
