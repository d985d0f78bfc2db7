//! Answers EBL's permission checks with Cedar. Usage: `cedar PORT ENTITIES.json`
//!
//! The grants are attributes of the users under one policy, which is Cedar's quickest form. With a
//! policy for each grant, it would go through all of them for each check.

use std::sync::Arc;

use anyhow::{Result, bail};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use cedar_policy::{
    Authorizer, Context, Decision, Entities, EntityId, EntityTypeName, EntityUid, PolicySet,
    Request,
};
use serde::Deserialize;
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const POLICY: &str = r#"
    permit(principal, action in [Action::"shop/get/order", Action::"shop/refund/order"], resource)
    when { principal.clerk_of.contains(resource) };
"#;

struct Rules {
    authorizer: Authorizer,
    policies: PolicySet,
    entities: Entities,
    /// Of the principal, the action and the resource.
    types: [EntityTypeName; 3],
}

#[derive(Deserialize)]
struct Check {
    subject: String,
    permission: String,
    resource: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let [_, port, entities] = &Vec::from_iter(std::env::args())[..] else {
        bail!("this is for benches/run to call");
    };
    let rules = Rules {
        authorizer: Authorizer::new(),
        policies: POLICY.parse()?,
        entities: Entities::from_json_str(&std::fs::read_to_string(entities)?, None)?,
        types: ["User".parse()?, "Action".parse()?, "Path".parse()?],
    };
    let router = axum::Router::new().route("/{*path}", axum::routing::post(check));
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port.parse()?)).await?;
    Ok(axum::serve(listener, router.with_state(Arc::new(rules))).await?)
}

async fn check(
    State(rules): State<Arc<Rules>>,
    Json(Check { subject, permission, resource }): Json<Check>,
) -> Result<Json<Value>, StatusCode> {
    let uid = |place: usize, id| {
        EntityUid::from_type_name_and_id(rules.types[place].clone(), EntityId::new(id))
    };
    let request =
        Request::new(uid(0, subject), uid(1, permission), uid(2, resource), Context::empty(), None);
    let request = request.map_err(|_| StatusCode::BAD_REQUEST)?;
    let response = rules.authorizer.is_authorized(&request, &rules.policies, &rules.entities);
    Ok(Json(json!({ "allowed": response.decision() == Decision::Allow })))
}
