//! One entry of the catalogue as an OpenAPI operation.

use ebl_bus::{Access, Entry, Method, Schemas};
use utoipa::openapi::HttpMethod;
use utoipa::openapi::path::{Operation, OperationBuilder};
use utoipa::openapi::security::SecurityRequirement;

use super::request::RequestForm;
use super::responses::responses;
use super::{SECURITY, SIGN_IN, Splices};
use crate::gateway::routes::{CLIENT_ROOT, full_path};

/// An operation without a route of its own is shown at the generic one.
pub(super) fn describe(
    entry: &Entry,
    schemas: &Schemas,
    splices: &mut Splices,
) -> (String, HttpMethod, Operation) {
    let address = entry.address();
    let (path, method) = match entry.route() {
        Some(route) => (full_path(route), route.method),
        None => (format!("{CLIENT_ROOT}/bus/{address}"), Method::Post),
    };
    let form = RequestForm { entry, schemas, path: &path, method };
    let security = match entry.access() {
        Access::Public => vec![],
        _ => vec![
            SecurityRequirement::new(SECURITY, [""; 0]),
            SecurityRequirement::new(SIGN_IN, [ebl_api::oidc::API_SCOPE]),
        ],
    };
    let operation = OperationBuilder::new()
        .operation_id(Some(address.as_str().replace(['/', '-'], "_")))
        .tag(address.context())
        .summary(Some(entry.summary()))
        .description(Some(format!("{}\n\n{}", entry.description(), permission(entry)).trim_start()))
        .parameters(Some(form.parameters(splices)))
        .request_body(form.body(splices))
        .responses(responses(entry, &path, method, splices))
        .securities(Some(security))
        .build();
    let method = match method {
        Method::Get => HttpMethod::Get,
        Method::Put => HttpMethod::Put,
        Method::Patch => HttpMethod::Patch,
        Method::Delete => HttpMethod::Delete,
        _ => HttpMethod::Post,
    };
    (path, method, operation)
}

fn permission(entry: &Entry) -> String {
    let (address, permission) = (entry.address(), entry.permission());
    let narrowed = entry.resource().map(|path| format!(", which may be narrowed to `{path}`"));
    let who = match entry.access() {
        Access::Public => "none; anyone may call it".into(),
        Access::Own => "none; anyone who is signed in may call it, for themselves".into(),
        Access::Operator => format!("a grant of `{permission}` in `system`"),
        _ => format!("a grant of `{permission}`{}", narrowed.unwrap_or_default()),
    };
    let own = if entry.has_owned_records() { " An own-only grant counts too." } else { "" };
    format!("**Address:** `{address}`. **Permission:** {who}.{own}")
}
