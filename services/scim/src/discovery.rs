//! What a directory can learn about this server (RFC 7644, section 4).

use ebl_api::scim::{DescribeScim, ResourceType};
use ebl_bus::{Context, Error, Handle, Result};
use serde_json::{Value, json};

use crate::list::{MAX_COUNT, list_response};
use crate::schema::{ENTERPRISE, Schema};
use crate::{Reads, base_url};

impl Handle<DescribeScim> for Reads {
    async fn handle(&mut self, describe: DescribeScim, cx: &Context) -> Result<Value> {
        let DescribeScim { endpoint, id, .. } = describe;
        let url = format!("{}/{endpoint}", base_url(cx)?);
        let complete = |kind: &str, mut item: Value| {
            let location =
                item["id"].as_str().map_or_else(|| url.clone(), |id| format!("{url}/{id}"));
            item["schemas"] = json!([format!("urn:ietf:params:scim:schemas:core:2.0:{kind}")]);
            item["meta"] = json!({"resourceType": kind, "location": location});
            item
        };
        let items = match &*endpoint {
            "ServiceProviderConfig" if id.is_none() => return Ok(complete(&endpoint, features())),
            "ResourceTypes" => [ResourceType::User, ResourceType::Group]
                .map(|it| complete("ResourceType", resource_type(it)))
                .into(),
            "Schemas" => {
                Vec::from_iter(Schema::published().iter().map(|it| complete("Schema", json!(it))))
            }
            _ => return Err(Error::not_found("there is no such endpoint")),
        };
        match id {
            None => Ok(list_response(items.len(), 1, items)),
            Some(id) => items
                .into_iter()
                .find(|item| item["id"] == id)
                .ok_or_else(|| Error::not_found(format!("{endpoint} has none with this id"))),
        }
    }
}

fn features() -> Value {
    json!({
        "patch": {"supported": true},
        "bulk": {"supported": false, "maxOperations": 0, "maxPayloadSize": 0},
        "filter": {"supported": true, "maxResults": MAX_COUNT},
        "changePassword": {"supported": false},
        "sort": {"supported": false},
        "etag": {"supported": true},
        "authenticationSchemes": [{
            "type": "oauthbearertoken",
            "name": "Bearer token",
            "description": "An API key or an access token.",
            "primary": true,
        }],
    })
}

fn resource_type(of: ResourceType) -> Value {
    let Schema { id, name, description, .. } = Schema::of(of);
    let mut described = json!({"id": name, "name": name, "description": description, "endpoint": format!("/{name}s"), "schema": id});
    if of == ResourceType::User {
        described["schemaExtensions"] = json!([{"schema": ENTERPRISE, "required": false}]);
    }
    described
}
