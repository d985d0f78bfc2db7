//! What an outside service says that it offers, checked as a program's own operations are at its start.

use std::time::Duration;

use ebl_bus::remote::GuestOperation;
use ebl_bus::{Access, Address, Bus, Error, Method, Result};
use serde::Deserialize;
use serde_json::Value;

use super::forward::Line;
use super::{approval, forward, read, schema};

const MAX_OPERATIONS: usize = 256;
const MAX_SEGMENTS: usize = 12;
const MAX_TIMEOUT_MS: u64 = 600_000;

/// Unknown fields are refused: a misspelt `access` or `resource` must not pass for the default.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Announcement {
    #[serde(default)]
    about: String,
    operations: Vec<Announced>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Announced {
    address: Address,
    summary: String,
    #[serde(default)]
    description: String,
    access: Option<Access>,
    route: Option<String>,
    resource: Option<String>,
    timeout_ms: Option<u64>,
    input: Value,
    reply: Option<Value>,
}

/// Puts the operations that `json` announces on the bus, in place of the context's earlier ones.
pub(super) fn install(context: &str, json: &[u8], line: &Line, bus: &Bus) -> Result<()> {
    approval::require_free(context, bus)?;
    let Announcement { about, operations } = read(json)?;
    if operations.len() > MAX_OPERATIONS {
        return Err(Error::too_large(format!("a service has {MAX_OPERATIONS} operations at most")));
    }
    let mut budget = schema::Budget::new();
    let operations = operations.into_iter().map(|announced| {
        let address = announced.address.clone();
        let checked = announced.check(context, line, &mut budget);
        checked.map_err(|fault| Error::invalid(format!("{address}: {fault}")))
    });
    bus.set_guest(context, &about, operations.collect::<Result<_>>()?)
}

impl Announced {
    fn check(
        self,
        context: &str,
        line: &Line,
        budget: &mut schema::Budget,
    ) -> Result<GuestOperation> {
        let Self { address, summary, description, resource, .. } = self;
        if address.context() != context {
            return Err(Error::invalid(format!("the address must start with `{context}/`")));
        }
        let access = self.access.unwrap_or(Access::Granted);
        if !matches!(access, Access::Granted | Access::Own | Access::Operator) {
            return Err(Error::invalid("`access` must be granted, own or operator"));
        }
        let timeout @ 1..=MAX_TIMEOUT_MS = self.timeout_ms.unwrap_or(30_000) else {
            return Err(Error::invalid(format!("`timeout_ms` must be from 1 to {MAX_TIMEOUT_MS}")));
        };
        let (mut input, validator) = schema::compile(&self.input, budget)?;
        if input["type"] != "object" {
            return Err(Error::invalid("`input` must be a schema of the type `object`"));
        }
        input["description"] = format!("{summary}\n\n{description}").into();
        let reply = self.reply.map(|reply| schema::compile(&reply, budget)).transpose()?;
        Ok(GuestOperation {
            forwarder: forward::to(address.clone(), validator, reply.is_some(), line.clone()),
            route: self.route.map(|text| route(&text, context)).transpose()?,
            timeout: Duration::from_millis(timeout),
            reply: reply.map(|(schema, _)| schema),
            address,
            access,
            resource,
            input,
        })
    }
}

/// Each context has a root of its own, so that no service can get in the way of another's routes.
fn route(text: &str, context: &str) -> Result<(Method, String)> {
    let (name, path) = text.split_once(' ').unwrap_or_default();
    let methods = [Method::Get, Method::Post, Method::Put, Method::Patch, Method::Delete];
    let method = methods.into_iter().find(|method| method.as_str() == name);
    let is_plain = |segment: &&str| {
        let word = segment.strip_prefix('{').and_then(|s| s.strip_suffix('}')).unwrap_or(segment);
        let is_word =
            word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        is_word && !word.is_empty() && *segment != "{client}"
    };
    let is_own = matches!(&Vec::from_iter(path.split('/'))[..], ["~", root, rest @ ..]
        if *root == context && rest.len() <= MAX_SEGMENTS && rest.iter().all(is_plain));
    method.filter(|_| is_own).map(|method| (method, path.into())).ok_or_else(|| {
        Error::invalid(format!(
            "`route` must be a method and a path such as `GET ~/{context}/things/{{id}}`, with up \
             to {MAX_SEGMENTS} more parts of letters, digits, - and _, and no field `client`"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_lies_under_its_own_context_and_is_plain() {
        for good in ["GET ~/shop", "DELETE ~/shop/carts/{cart_id}"] {
            assert!(route(good, "shop").is_ok(), "{good}");
        }
        let long = format!("GET ~/shop{}", "/{id}".repeat(13));
        let paths = [
            "~/users",
            "~/shopping",
            "/v1/shop",
            "~/shop/",
            "~/shop/{*all}",
            "~/shop/:id",
            "~/shop/..",
            "~/shop/a{b}",
            "~/shop/{client}",
        ];
        for bad in
            paths.map(|path| format!("GET {path}")).into_iter().chain([long, "~/shop".into()])
        {
            assert!(route(&bad, "shop").is_err(), "{bad}");
        }
    }
}
