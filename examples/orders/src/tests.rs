use aws_lc_rs::hmac;
use data_encoding::BASE64;
use ebl::prelude::Timestamp;
use ebl::testing::{Events, PASSWORD, Pending, Reply, Session, TestApp, Value, json};

use super::app;

/// The client `acme`, with the buyers Ada and Bob, and Joan, who approves and buys too.
struct Shop {
    app: TestApp,
    admin: Session,
    ada: Session,
    bob: Session,
    joan: Session,
    address_id: Value,
}

impl Shop {
    async fn open() -> Self {
        let app = TestApp::start(app()).await;
        let admin = app.client("acme").await;
        let card = json!({"addresses": [{"street": "1 Mill Lane", "locality": "Leeds"}]});
        let address_id = admin.put("~/card", card).await["addresses"][0]["id"].clone();
        let verbs = ["create", "get", "list", "export", "update", "delete"];
        let mut permissions = Vec::from_iter(verbs.map(|verb| format!("order/{verb}/order")));
        permissions.push("event/list/event".into());
        admin.put("~/roles/buyer", json!({"permissions": permissions})).await.expect(201);
        let (ada, bob) = (app.user("acme", "ada").await, app.user("acme", "bob").await);
        for buyer in [&ada, &bob] {
            let grant = json!({"subject": buyer.id(), "role": "buyer", "own_only": true});
            admin.post("~/grants", grant).await.expect(201);
        }
        let joan = app.user_with("acme", "joan", &["order/*/order"]).await;
        Self { app, admin, ada, bob, joan, address_id }
    }

    /// Returns its path.
    async fn order(&self, buyer: &Session, title: &str, total_cents: u64) -> String {
        let order =
            json!({"address_id": self.address_id, "title": title, "total_cents": total_cents});
        format!("~/orders/{}", buyer.post("~/orders", order).await.expect(201).text("id"))
    }

    async fn set(&self, key: &str, value: impl Into<Value>) {
        let value = json!({"value": value.into()});
        self.admin.put(&format!("~/config/{key}"), value).await.expect(201);
    }

    async fn next_mail(&self, sent: &mut Events) -> String {
        let id = sent.next().await.unwrap()["record_id"].as_str().unwrap().to_owned();
        std::fs::read_to_string(self.app.data_dir().join(format!("mail/{id}.eml"))).unwrap()
    }
}

async fn numbers(reader: &Session, query: &str) -> Vec<u64> {
    let orders = reader.list(&format!("~/orders?{query}")).await;
    orders.iter().map(|order| order["number"].as_u64().unwrap()).collect()
}

fn text(reply: &Reply) -> &str {
    str::from_utf8(reply.bytes()).unwrap()
}

#[tokio::test]
async fn a_buyer_sees_and_changes_only_their_own_orders() {
    let shop = Shop::open().await;
    let desk = shop.order(&shop.ada, "Oak desk", 90_000).await;
    shop.order(&shop.bob, "Oak shelf", 90_000).await;
    assert_eq!(shop.ada.get(&desk).await.expect(200)["deliver_to"]["locality"], "Leeds");
    shop.bob.get(&desk).await.expect(404);
    shop.bob.patch(&desk, json!({"title": "Mine"})).await.expect(404);
    shop.bob.delete(&desk).await.expect(404);
    for query in ["", "q=oak", "status=pending"] {
        assert_eq!(numbers(&shop.bob, query).await, [2]);
        assert_eq!(numbers(&shop.joan, query).await, [2, 1]);
    }
    assert!(!text(&shop.bob.get("~/orders/export").await.expect(200)).contains("desk"));
    assert_eq!(shop.bob.list("~/events").await.len(), 1);

    shop.ada.patch(&desk, json!({"status": "approved"})).await.expect(422);
    assert_eq!(shop.ada.patch(&desk, json!({"note": "Oiled"})).await.expect(200)["note"], "Oiled");
    shop.ada.delete(&desk).await.expect(204);
    let astray = json!({"address_id": "none", "title": "Pens", "total_cents": 1});
    shop.ada.post("~/orders", astray).await.expect(422);
}

#[tokio::test]
async fn orders_are_filtered_and_exported() {
    let shop = Shop::open().await;
    shop.order(&shop.ada, "=1+1", 500).await;
    let desk = shop.order(&shop.ada, "Oak desk", 90_000).await;
    let then = shop.ada.get(&desk).await.text("created_at");
    assert_eq!(numbers(&shop.ada, &format!("since={then}")).await, [2]);
    assert_eq!(numbers(&shop.ada, &format!("until={then}")).await, [1]);
    assert_eq!(numbers(&shop.ada, "status=approved").await, [1]);
    assert_eq!(numbers(&shop.ada, "q=2").await, [2]);
    assert!(numbers(&shop.ada, "q=desk&status=approved").await.is_empty());

    let file = shop.ada.get("~/orders/export?status=approved").await.expect(200);
    let rows = Vec::from_iter(text(&file).lines());
    assert_eq!((rows.len(), rows[0]), (2, "\u{feff}number,status,created_at,total_cents,title"));
    assert!(rows[1].starts_with("1,approved,") && rows[1].ends_with(",500,'=1+1"), "{rows:?}");
}

#[tokio::test]
async fn a_large_order_needs_somebody_elses_approval() {
    let shop = Shop::open().await;
    shop.set("order.approval_limit_cents", 100).await;
    let own = shop.order(&shop.joan, "Pens", 101).await;
    shop.joan.post(&format!("{own}/approve"), json!({})).await.expect_problem(403, "own_order");
    let pens = shop.order(&shop.ada, "Pens", 101).await;
    let approve = format!("{pens}/approve");
    shop.ada.post(&approve, json!({})).await.expect_problem(403, "forbidden");
    assert_eq!(
        shop.joan.post(&approve, json!({})).await.expect(200)["approved_by"],
        shop.joan.id()
    );
    shop.joan.post(&approve, json!({})).await.expect(409);
    shop.ada.patch(&pens, json!({"total_cents": 9000})).await.expect(409);
    shop.ada.delete(&pens).await.expect(409);
}

#[tokio::test]
async fn approvers_are_mailed_and_reminded_of_what_still_waits() {
    let shop = Shop::open().await;
    shop.set("order.remind_after_seconds", 3).await;
    // Joan holds the permission twice, and Bob not at all.
    shop.admin.grant(shop.joan.id(), &["order/approve/order"], None).await;
    for (user, email) in [(&shop.joan, "joan@example.com"), (&shop.bob, "bob@example.com")] {
        let path = format!("~/users/{}", user.id());
        shop.admin.patch(&path, json!({"email": email})).await.expect(200);
    }
    let mut sent = shop.admin.get("~/events?pattern=mail/sent/message").events().await;
    shop.order(&shop.joan, "Her own", 90_000).await;
    shop.order(&shop.ada, "Small", 500).await;
    let desk = shop.order(&shop.ada, "{{ desk }}", 90_000).await;
    let mail = shop.next_mail(&mut sent).await;
    for part in ["To: joan@example.com", "Subject: Order 3 waits", "look at {{ desk }}."] {
        assert!(mail.contains(part), "{part} is not in {mail}");
    }
    shop.joan.post(&format!("{desk}/approve"), json!({})).await.expect(200);
    shop.order(&shop.ada, "Shelf", 90_000).await;
    for subject in ["Subject: Order 4 waits", "Subject: Reminder: Order 4 waits"] {
        let mail = shop.next_mail(&mut sent).await;
        assert!(mail.contains(subject), "{subject} is not in {mail}");
    }
}

#[tokio::test]
async fn only_a_fresh_call_with_the_clients_signature_ships_an_order() {
    let shop = Shop::open().await;
    let (pens, desk) =
        (shop.order(&shop.ada, "Pens", 1).await, shop.order(&shop.ada, "Desk", 90_000).await);
    let call = |order: &str, key: &[u8], age: i64| {
        let body = json!({"order": order.rsplit('/').next()}).to_string();
        let time = (Timestamp::now().as_second() - age).to_string();
        let key = hmac::Key::new(hmac::HMAC_SHA256, key);
        let signature = hmac::sign(&key, format!("msg_1.{time}.{body}").as_bytes());
        (shop.app.anonymous().request("POST", "/x-erp/acme/shipped"))
            .header("webhook-id", "msg_1")
            .header("webhook-timestamp", &time)
            .header(
                "webhook-signature",
                &format!("v1,old v1,{}", BASE64.encode(signature.as_ref())),
            )
            .body("application/json", body)
    };
    call(&pens, b"", 0).await.expect_problem(401, "invalid_signature");
    shop.set("order.secret", format!("whsec_{}", BASE64.encode(b"the warehouse"))).await;
    for (key, age) in [(&b"a guess"[..], 0), (b"the warehouse", 400), (b"the warehouse", -400)] {
        call(&pens, key, age).await.expect_problem(401, "invalid_signature");
    }
    shop.joan.post("~/bus/order/ship/order", json!({"order": "1"})).await.expect(404);
    assert!(numbers(&shop.ada, "status=shipped").await.is_empty());

    call(&desk, b"the warehouse", 0).await.expect(409);
    for _ in 0..2 {
        call(&pens, b"the warehouse", 0).await.expect(200);
    }
    assert_eq!(numbers(&shop.ada, "status=shipped").await, [1]);
}

#[tokio::test]
async fn an_approver_signs_in_and_approves_on_the_page() {
    let shop = Shop::open().await;
    let desk = shop.order(&shop.ada, "<b>Desk", 90_000).await;
    let (browser, page) = (shop.app.anonymous(), "/oidc/acme/x-orders");
    let cookie =
        |reply: &Reply| reply.header("set-cookie").unwrap().split(';').next().unwrap().to_owned();
    let post = |path, cookies: &str, form: String| -> Pending {
        let request = browser.request("POST", path).header("cookie", cookies);
        request.body("application/x-www-form-urlencoded", form)
    };
    let csrf_in = |reply: &Reply| {
        let rest = text(reply).split_once(r#"name="csrf" value=""#).unwrap().1;
        rest.split('"').next().unwrap().to_owned()
    };
    browser.get(page).await.expect(303);
    let form = browser.get("/oidc/acme/sign-in").await.expect(200);
    let fields = format!("csrf={}&username=joan&password={PASSWORD}", csrf_in(&form));
    let signed_in = post("/oidc/acme/sign-in", &cookie(&form), fields).await.expect(303);
    let cookies = format!("{}; {}", cookie(&form), cookie(&signed_in));

    let list = browser.get(page).header("cookie", &cookies).await.expect(200);
    assert!(text(&list).contains("1. &lt;b&gt;Desk") && text(&list).contains(">Approve<"));
    let id = desk.rsplit('/').next().unwrap();
    post(page, &cookies, format!("id={id}")).await.expect(403);
    let after = post(page, &cookies, format!("csrf={}&id={id}", csrf_in(&list))).await.expect(200);
    assert!(!text(&after).contains(">Approve<"));
    assert_eq!(shop.ada.get(&desk).await["approved_by"], shop.joan.id());
}

#[tokio::test]
async fn a_setting_takes_only_what_its_type_can_hold() {
    let (shop, key) = (Shop::open().await, "order.remind_after_seconds");
    let too_large = json!({"value": u64::from(u32::MAX) + 1});
    let refusal = shop.admin.put(&format!("~/config/{key}"), too_large).await.expect(422);
    assert!(refusal.text("detail").contains(key));
    shop.set(key, u32::MAX).await;
}

#[test]
fn the_manual_shows_this_very_program_in_at_most_200_lines() {
    let (program, page) = (include_str!("main.rs"), include_str!("orders.html"));
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/extending.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let steps = manual.split("```rs\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let code = &program[program.find("use ").unwrap()..program.find("\n#[cfg(test)]").unwrap()];
    assert_eq!(Vec::from_iter(steps).join("\n"), code);
    assert!(manual.contains(page));
    assert!(program.lines().count() + page.lines().count() <= 200);
}
