//! Release 0.1.0 did not note with which key something was made. In its backup here:
//!
//! | User | Did |
//! |---|---|
//! | `ada` | Made a webhook, and then `stolen`, which two days later made `child`, `for-bob` and a webhook, and was revoked. After that `child` made `grandchild`, and a session `outlasting`, which expires later than all |
//! | `cy` | Made `idle`, which was never used, `narrow`, which is limited, and `parent`, which two days later made `kid` and a webhook |
//! | `di` | Made a webhook, `before-reset`, and `made-before-reset` for `bob`, got a password from an operator, and made `after-reset` |
//! | `eve` | Made `before-change`, and changed her password |
//! | `fay` | Made `limited`, which made a webhook and was revoked |
//! | `gus` | Made `by-disabled` for `bob`, and was disabled for a moment |
//! | `hal` | Made `before-link`, and reset his password by a link |
//! | `ivy` | In one session made and used `replaced`, made `replacement` and a webhook, and revoked the first |

use std::collections::BTreeMap;

use ebl::testing::Session;

use super::fixtures::folder;
use super::webhooks::restore;

async fn working(server: &Session, tokens: &BTreeMap<String, String>) -> Vec<String> {
    let mut names = Vec::new();
    for (name, token) in tokens {
        let status = server.with_token(token).get("/v1/me").await.status();
        names.extend((status != 401).then(|| name.clone()));
    }
    names
}

async fn delivering(admin: &Session) -> Vec<String> {
    let webhooks = admin.list("~/webhooks").await;
    assert_eq!(webhooks.len(), 6);
    let active = webhooks.iter().filter(|it| it["status"] == "active");
    active.map(|it| it["url"].as_str().unwrap().rsplit('/').next().unwrap().into()).collect()
}

#[tokio::test]
async fn what_may_have_come_from_a_revoked_key_ends_and_the_rest_works() {
    let (_folder, server) = restore("format-1-origins.backup");
    let tokens = std::fs::read(folder("../upgrades/format-1-origins.json")).unwrap();
    let tokens: BTreeMap<String, String> = serde_json::from_slice(&tokens).unwrap();
    let admin = server.operator().await.within("acme");
    assert_eq!(
        working(&admin, &tokens).await,
        [
            "after-reset",
            "before-change",
            "idle",
            "kid",
            "narrow",
            "outlasting",
            "parent",
            "replacement"
        ]
    );
    assert_eq!(delivering(&admin).await, ["before-any-key", "by-parent", "by-session"]);

    let revoke = async |name: &str| {
        let cy = admin.with_token(&tokens["parent"]);
        let keys = cy.list("/v1/me/keys").await;
        let key = keys.iter().find(|key| key["name"] == name).unwrap();
        cy.delete(&format!("/v1/me/keys/{}", key["id"].as_str().unwrap())).await.expect(204);
    };
    revoke("idle").await;
    revoke("narrow").await;
    let unrelated = ["after-reset", "before-change", "outlasting", "replacement"];
    assert_eq!(working(&admin, &tokens).await.len(), unrelated.len() + 2);
    assert_eq!(delivering(&admin).await, ["before-any-key", "by-parent", "by-session"]);
    revoke("parent").await;
    assert_eq!(working(&admin, &tokens).await, unrelated);
    assert_eq!(delivering(&admin).await, ["before-any-key", "by-session"]);

    // It is tied to that key for good, until it is taken over.
    let tied = async {
        loop {
            let webhook = admin.list("~/webhooks").await.remove(2);
            if webhook["owner"]["key"].is_object() {
                return format!("~/webhooks/{}", webhook["id"].as_str().unwrap());
            }
        }
    };
    let path = tokio::time::timeout(std::time::Duration::from_secs(60), tied).await.unwrap();
    admin.patch(&path, ebl::testing::json!({})).await.expect(200);
    assert_eq!(delivering(&admin).await, ["before-any-key", "by-parent", "by-session"]);
}
