//! SCIM, as directories speak it.

mod entra;
mod okta;
mod protocol;
mod rights;

use ebl::App;
use ebl::testing::{Pending, Reply, Session, TestApp, Value, json};

use crate::oidc::support::encoded;

const ENTERPRISE: &str = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User";

/// A directory that provisions `acme`.
struct Directory {
    session: Session,
    /// An administrator of `acme`, who has made its token.
    admin: Session,
}

impl Directory {
    async fn start() -> (TestApp, Self) {
        let app = TestApp::start(App::new()).await;
        app.client("acme").await;
        let admin = app.user_with("acme", "boss", &["*/*/*"]).await;
        let made = admin.post("~/scim-tokens", json!({})).await.expect(201);
        assert_eq!(made.text("url"), format!("{}/scim/acme/v2", app.url()));
        (app, Self { session: admin.with_token(&made.text("token")), admin })
    }

    fn send(&self, method: &str, path: &str, body: Value) -> Pending {
        let request = self.session.request(method, &format!("/scim/acme/v2{path}"));
        if body.is_null() {
            request
        } else {
            request.body("application/scim+json", body.to_string())
        }
    }

    fn get(&self, path: &str) -> Pending {
        self.send("GET", path, Value::Null)
    }

    /// The new resource's path.
    async fn create(&self, endpoint: &str, resource: Value) -> String {
        format!("{endpoint}/{}", self.send("POST", endpoint, resource).await.expect(201).text("id"))
    }

    fn patch(&self, path: &str, operations: Value) -> Pending {
        let body = json!({"schemas": ["urn:ietf:params:scim:api:messages:2.0:PatchOp"], "Operations": operations});
        self.send("PATCH", path, body)
    }

    /// The paths of those that match.
    async fn find(&self, endpoint: &str, filter: &str) -> Vec<String> {
        let found =
            self.get(&format!("{endpoint}?{}", encoded(&[("filter", filter)]))).await.expect(200);
        let resources = found["Resources"].as_array().unwrap();
        assert_eq!(found["totalResults"], resources.len());
        resources.iter().map(|it| format!("{endpoint}/{}", it["id"].as_str().unwrap())).collect()
    }

    /// Their ids.
    async fn members(&self, group: &str) -> Vec<String> {
        let group = self.get(group).await.expect(200);
        group["members"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| it["value"].as_str().unwrap().into())
            .collect()
    }

    /// The user at this path, as REST shows them.
    async fn user(&self, path: &str) -> Reply {
        self.admin.get(&format!("~/users/{}", id(path))).await.expect(200)
    }
}

fn id(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

#[track_caller]
fn expect_error(reply: Reply, status: u16, scim_type: Option<&str>) {
    let reply = reply.expect(status);
    assert_eq!(
        json!([reply["schemas"], reply["status"], reply["scimType"], reply.header("content-type")]),
        json!([
            ["urn:ietf:params:scim:api:messages:2.0:Error"],
            status.to_string(),
            scim_type,
            "application/scim+json"
        ])
    );
}
