//! Own-only grants.

mod declared;
mod events;
mod orders;
mod records;
mod rights;

use ebl::testing::{Pending, Session, TestApp, json};

use crate::support::{column, create};

/// Ada has the orders `o1` and `o3`, and Bob has `o2`. Both are buyers through a group.
struct Shop {
    app: TestApp,
    acme: Session,
    ada: Session,
    bob: Session,
    buyers: String,
    grant: String,
}

impl Shop {
    async fn open() -> Self {
        let app = TestApp::start(orders::app()).await;
        let acme = app.client("acme").await;
        let (ada, bob) = (app.user("acme", "ada").await, app.user("acme", "bob").await);
        let buyers = create(&acme, "~/groups", json!({"name": "Buyers"})).await;
        let permissions = ["order/*/*", "event/list/event"];
        acme.put("~/roles/buyer", json!({"permissions": permissions})).await.expect(201);
        let grant = create(&acme, "~/grants", own_only(&buyers, "buyer")).await;
        for buyer in [&ada, &bob] {
            let membership = format!("~/groups/{buyers}/members/{}", buyer.id());
            acme.put(&membership, json!({})).await.expect(201);
        }
        order(&ada, "o1", "red apples").await.expect(201);
        order(&bob, "o2", "red beans").await.expect(201);
        order(&ada, "o3", "green apples").await.expect(201);
        Self { app, acme, ada, bob, buyers, grant }
    }
}

fn own_only(subject: &str, role: &str) -> serde_json::Value {
    json!({"subject": subject, "role": role, "own_only": true})
}

fn order(buyer: &Session, id: &str, title: &str) -> Pending {
    buyer.put(&format!("~/orders/{id}"), json!({"buyer": buyer.id(), "title": title}))
}

async fn ids(caller: &Session, path: &str) -> Vec<String> {
    column(caller, path, "id").await
}

async fn with_key(user: &Session, permissions: &[&str]) -> Session {
    let key = json!({"name": "script", "permissions": permissions});
    user.with_token(&user.post("/v1/me/keys", key).await.expect(201).text("token"))
}
