//! All that a user without a grant can make grow.

use ebl::testing::{Pending, json};

use super::{USER_QUOTA, used};
use crate::address::{Book, vcard};
use crate::authn::support::{Acme, set};

const OWN: &str = "/v1/me/usage";

#[tokio::test]
async fn each_kind_of_personal_data_is_counted_and_refused_for_its_user_alone() {
    let Acme { app, admin, ada, .. } = Acme::start().await;
    let bob = app.user("acme", "bob").await;
    admin.put("~/config/theme", json!({"value": "", "open_to_users": true})).await.expect(201);
    let book = Book::create(&ada, "/v1/me/books").await;
    let writes = |round: usize| -> [Pending; 7] {
        let text = "x".repeat(200 * round);
        let large = vcard(&format!("FN:Large {round}\nNOTE:{}", "x".repeat(60_000)));
        [
            ada.post("/v1/me/books", json!({"name": "More"})),
            ada.post(&book.path("/contacts"), json!({"full_name": "Grace"})),
            ada.request("POST", &book.path("/import")).body("text/vcard", large),
            ada.put("/v1/me/card", json!({"full_name": "Ada", "note": text})),
            ada.put("/v1/me/config/theme", json!({"value": text})),
            ada.post("/v1/me/keys", json!({"name": "Phone"})),
            ada.post("~/bus/user/get/profile", json!({})).header("idempotency-key", &text[..round]),
        ]
    };
    let (before, mut own) = (used(&admin, "~/usage").await, used(&ada, OWN).await);
    let at_first = own;
    for write in writes(1) {
        let reply = write.await;
        let now = used(&ada, OWN).await;
        assert!(reply.status() < 300 && now > own, "{reply:?}");
        own = now;
    }
    assert!(own > 60_000);
    assert_eq!(used(&admin, "~/usage").await - before, own - at_first);
    assert_eq!(used(&admin, &format!("~/usage?user={}", ada.id())).await, own);
    ada.get("~/usage").await.expect(403);

    set(&admin, USER_QUOTA, own).await;
    for write in writes(2) {
        let refused = write.await.expect_problem(409, "quota_exceeded");
        assert!(refused.text("detail").contains(USER_QUOTA));
    }
    Book::create(&bob, "/v1/me/books").await;
    ada.delete(&book.path("")).await.expect(204);
    app.settle().await;
    assert!(used(&ada, OWN).await < 10_000);
    Book::create(&ada, "/v1/me/books").await;

    admin.delete(&format!("~/users/{}", ada.id())).await.expect(204);
    app.settle().await;
    admin.get(&format!("~/usage?user={}", ada.id())).await.expect_problem(404, "not_found");
    let acme = ebl::api::client::resolve("acme", &app.bus().context()).await.unwrap();
    let cx = app.bus().context().in_client(acme);
    let left = ebl::store::Storage::usage(Some(ada.id()), &cx).await.unwrap();
    assert!(left.kinds.keys().all(|kind| kind == "gateway/answer"));
}

#[tokio::test]
async fn a_user_cannot_fill_the_log_by_rewriting_or_by_looking_at_a_secret() {
    let Acme { app: _app, admin, ada, .. } = Acme::start().await;
    admin.put("~/config/pin", json!({"value": "", "open_to_users": true})).await.expect(201);
    ada.put("/v1/me/config/pin", json!({"value": "1234", "secret": true})).await.expect(201);
    let rename =
        |n: usize| ada.patch("/v1/me/profile", json!({"display_name": format!("Ada {n:02}")}));
    let reveal = |_| ada.post("/v1/me/config/pin/reveal", json!({}));
    let loops: [(u64, &dyn Fn(usize) -> Pending); 2] = [(5000, &rename), (10_000, &reveal)];
    for (quota, request) in loops {
        set(&admin, "ebl.store.user_monthly_quota_bytes", quota).await;
        request(99).await.expect(200);
        for round in 0..30 {
            request(round).await;
        }
        request(98).await.expect_problem(409, "quota_exceeded");
    }
    admin.patch(&format!("~/users/{}", ada.id()), json!({"display_name": "A"})).await.expect(200);
    ada.delete("/v1/me/config/pin").await.expect(204);
}

#[tokio::test]
async fn what_looks_like_a_large_value_counts_as_its_text_and_index_entries_count_too() {
    let Acme { app: _app, admin, ada, .. } = Acme::start().await;
    let before = used(&admin, "~/usage").await;
    let handle = json!({"id": format!("blob_{}", "0".repeat(32)), "size": 4_000_000_000_u64});
    ada.patch("/v1/me/profile", json!({"preferences": {"x": handle}})).await.expect(200);
    assert!(used(&admin, "~/usage").await < before + 1000);

    let (book, categories) = (Book::create(&ada, "/v1/me/books").await, 0..200);
    let categories = Vec::from_iter(categories.map(|number| number.to_string()));
    let contact = json!({"full_name": "Grace", "categories": categories});
    ada.post(&book.path("/contacts"), contact).await.expect(201);
    assert!(used(&ada, OWN).await > 200 * 150);
}

#[tokio::test]
async fn a_deletion_rewrites_a_large_group_only_within_the_monthly_quota() {
    let Acme { app: _app, admin, ada, .. } = Acme::start().await;
    let book = Book::create(&ada, "/v1/me/books").await;
    let members =
        "X-ADDRESSBOOKSERVER-MEMBER:urn:uuid:one\nX-ADDRESSBOOKSERVER-MEMBER:urn:uuid:two";
    let note = "x".repeat(50_000);
    let group = format!("FN:Choir\nX-ADDRESSBOOKSERVER-KIND:group\n{members}\nNOTE:{note}");
    let cards = ["UID:one\nFN:One", "UID:two\nFN:Two", &group].map(vcard).concat();
    book.import("", cards).await.expect(200);
    let monthly = async || ada.get(OWN).await["monthly_bytes"].as_u64().unwrap();

    let before = monthly().await;
    ada.delete(&book.first().await).await.expect(204);
    let after = monthly().await;
    assert!(after > before + 50_000);
    set(&admin, "ebl.store.user_monthly_quota_bytes", after).await;
    ada.delete(&book.first().await).await.expect(204);
    assert_eq!((monthly().await, book.contacts("?groups=true").await.len()), (after, 1));
    ada.get(&book.path("/export")).await.expect(200);
}
