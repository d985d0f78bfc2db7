//! The OpenAPI 3.1 document, made from the catalogue.
//!
//! utoipa builds the frame. Schemas are spliced in as JSON, because its types would lose keywords.

mod operation;
mod request;
mod responses;

use std::collections::{BTreeMap, BTreeSet};

use ebl_bus::Catalogue;
use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::security::{
    AuthorizationCode, Flow, HttpAuthScheme, HttpBuilder, OAuth2, Scopes, SecurityScheme,
};
use utoipa::openapi::tag::TagBuilder;
use utoipa::openapi::{
    ComponentsBuilder, InfoBuilder, OpenApiBuilder, Paths, Ref, RefOr, Schema, Server,
};

use super::problem::Problem;

const SECURITY: &str = "token";
const SIGN_IN: &str = "sign_in";
const REFERENCE: &str = "#/components/schemas/";

/// The JSON Schemas that the frame has a placeholder for.
#[derive(Default)]
struct Splices(Vec<Value>);

impl Splices {
    const MARK: &str = "splice:";

    fn placeholder(&mut self, schema: Value) -> RefOr<Schema> {
        self.0.push(schema);
        Ref::new(format!("{}{}", Self::MARK, self.0.len() - 1)).into()
    }

    fn fill(&self, frame: &mut Value) {
        let index = frame["$ref"]
            .as_str()
            .and_then(|mark| mark.strip_prefix(Self::MARK)?.parse::<usize>().ok());
        match (index.and_then(|index| self.0.get(index)), frame) {
            (Some(schema), frame) => *frame = schema.clone(),
            (None, Value::Object(members)) => {
                members.values_mut().for_each(|member| self.fill(member))
            }
            (None, Value::Array(items)) => items.iter_mut().for_each(|item| self.fill(item)),
            (None, _) => {}
        }
    }
}

pub(crate) fn document(catalogue: &Catalogue) -> Value {
    let mut splices = Splices::default();
    let mut paths = Paths::new();
    for entry in catalogue.exposed() {
        let (path, method, operation) =
            operation::describe(entry, catalogue.schemas(), &mut splices);
        paths.add_path_operation(path, vec![method], operation);
    }
    let contexts: BTreeSet<_> =
        catalogue.exposed().map(|entry| entry.address().context()).collect();
    let tag = |context| {
        TagBuilder::new().name(context).description(Some(catalogue.about(context))).build()
    };
    let bearer = HttpBuilder::new()
        .scheme(HttpAuthScheme::Bearer)
        .description(Some("A session's token, an API key or an OAuth access token."));
    let info = InfoBuilder::new()
        .title("EBL")
        .version(env!("CARGO_PKG_VERSION"))
        .description(Some(include_str!("start_here.md")));
    let frame = OpenApiBuilder::new()
        .info(info)
        .servers(Some([Server::new(".")]))
        .tags(Some(contexts.into_iter().map(tag)))
        .paths(paths)
        .components(Some(
            ComponentsBuilder::new()
                .security_scheme(SIGN_IN, sign_in())
                .security_scheme(SECURITY, SecurityScheme::Http(bearer.build()))
                .build(),
        ))
        .build();

    let mut document = json!(frame);
    splices.fill(&mut document);
    let mut schemas = used_schemas(&document, catalogue);
    schemas.insert(responses::PROBLEM, json!(Problem::schema()));
    document["components"]["schemas"] = json!(schemas);
    document
}

/// The code flow at the operators' issuer. The page at `/docs` can point it at another.
fn sign_in() -> SecurityScheme {
    let scopes = Scopes::one(ebl_api::oidc::API_SCOPE, "Use this API with your own rights");
    let flow = AuthorizationCode::new("oidc/system/authorize", "oidc/system/token", scopes);
    SecurityScheme::OAuth2(OAuth2::with_description(
        [Flow::AuthorizationCode(flow)],
        "Press **Authorize** to sign in; `client_id` is filled in and no secret is needed. For \
         another client than `system`, open this page as `/docs?client=ID`.",
    ))
}

/// Those that the document refers to at any remove, which leaves out the internal operations' types.
fn used_schemas<'a>(document: &Value, catalogue: &'a Catalogue) -> BTreeMap<&'a str, Value> {
    let mut unused: BTreeMap<_, _> = catalogue.schemas().iter().collect();
    let mut used = BTreeMap::new();
    let mut open = vec![document];
    while let Some(value) = open.pop() {
        let name = value["$ref"].as_str().and_then(|path| path.strip_prefix(REFERENCE));
        if let Some((name, schema)) = name.and_then(|name| unused.remove_entry(name)) {
            used.insert(name, schema.clone());
            open.push(schema);
        }
        open.extend(value.as_array().into_iter().flatten());
        open.extend(value.as_object().into_iter().flat_map(|members| members.values()));
    }
    used
}
