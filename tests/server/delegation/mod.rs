//! Handing out rights that one does not hold, and managing the members of one group.

mod assigns;
mod imports;
mod managers;
mod model;

use ebl::App;
use ebl::testing::{Pending, Session, TestApp, Value, json};

use crate::support::create;

/// A client with the role `approver`, and the group `Buyers`, whose members may order.
struct Company {
    app: TestApp,
    /// The operator.
    admin: Session,
    buyers: String,
}

impl Company {
    async fn start() -> Self {
        let app = TestApp::start(App::new()).await;
        let admin = app.client("acme").await;
        admin
            .put("~/roles/approver", json!({"permissions": ["order/approve/order"]}))
            .await
            .expect(201);
        let buyers = create(&admin, "~/groups", json!({"name": "Buyers"})).await;
        admin.grant(&buyers, &["order/create/order"], None).await;
        Self { app, admin, buyers }
    }

    /// A user who holds a role of their name.
    async fn holder(&self, name: &str, permissions: &[&str], assigns: Value) -> Session {
        let role = json!({"permissions": permissions, "assigns": assigns});
        self.admin.put(&format!("~/roles/{name}"), role).await.expect(201);
        let user = self.app.user("acme", name).await;
        grant(&self.admin, user.id(), name).await.expect(201);
        user
    }

    async fn user(&self, name: &str, groups: &[&str]) -> String {
        create(&self.admin, "~/users", json!({"username": name, "groups": groups})).await
    }

    async fn may(&self, subject: &str, permission: &str) -> bool {
        let check = json!({"subject": subject, "permission": permission});
        self.admin.post("~/checks", check).await.expect(200)["allowed"] == true
    }
}

fn grant(caller: &Session, subject: &str, role: &str) -> Pending {
    caller.post("~/grants", json!({"subject": subject, "role": role}))
}

fn join(caller: &Session, group: &str, member: &str) -> Pending {
    caller.put(&format!("~/groups/{group}/members/{member}"), json!({}))
}
