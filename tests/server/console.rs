//! What the console and the account page need of the server. `tests/interop/` uses them in a browser.

use ebl::App;
use ebl::testing::{Session, TestApp};
use serde_json::{Value, json};

async fn allowed(caller: &Session, client: &str) -> Value {
    caller.get(&format!("/v1/me/operations?within={client}")).await.expect(200).json().clone()
}

fn operation<'a>(allowed: &'a Value, address: &str) -> Option<&'a Value> {
    allowed["items"].as_array().unwrap().iter().find(|it| it["address"] == address)
}

#[tokio::test]
async fn the_pages_run_only_their_own_script() {
    let app = TestApp::start(App::new()).await;
    for path in ["/console", "/account"] {
        let page = app.anonymous().get(path).await.expect(200);
        let policy = page.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none'; script-src 'self';"), "{policy}");
        assert!(!policy.contains("unsafe"), "{policy}");
    }
    let script = app.anonymous().get("/console/main.js").await.expect(200);
    assert!(script.bytes().len() > 10_000);
    let root = app.anonymous().get("/?client=acme").await;
    assert_eq!(root.header("location"), Some("console?client=acme"));
}

#[tokio::test]
async fn a_caller_is_told_what_they_may_do_and_nothing_of_other_clients() {
    let app = TestApp::start(App::new()).await;
    let (acme, _) = (app.client("acme").await, app.client("other").await);
    let ada = app.user_with("acme", "ada", &["user/list/user"]).await;
    let book = acme.post("~/books", json!({"name": "Suppliers"})).await.expect(201).text("id");
    let resource = format!("books/{book}");
    acme.put("~/roles/reader", json!({"permissions": ["address/get/*"]})).await.expect(201);
    let grant = json!({"subject": ada.id(), "role": "reader", "resource": resource});
    acme.post("~/grants", grant).await.expect(201);

    let own = allowed(&ada, "acme").await;
    assert_eq!(operation(&own, "user/list/user").unwrap()["is_narrowed"], false);
    assert_eq!(operation(&own, "address/get/book").unwrap()["resources"], json!([resource]));
    assert!(operation(&own, "user/get/profile").is_some());
    assert!(operation(&own, "user/delete/user").is_none());
    assert_eq!(own["is_administrator"], false);
    assert_eq!(allowed(&ada, "other").await, allowed(&ada, "missing").await);

    let operator = allowed(&app.operator(), "other").await;
    assert!(operator["is_operator"] == true && operator["client_name"].is_string());
    assert!(operation(&operator, "user/delete/user").is_some());

    let grants = acme.list(&format!("~/grants?resource={resource}")).await;
    assert_eq!((grants.len(), &grants[0]["subject_name"]), (1, &json!("ada")));
}

#[tokio::test]
async fn lists_of_named_things_are_searched_in_any_case() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    for name in ["buyers", "sellers"] {
        for list in ["~/groups", "~/apps", "~/books"] {
            acme.post(list, json!({ "name": name })).await.expect(201);
        }
        acme.put(&format!("~/roles/{name}"), json!({"permissions": []})).await.expect(201);
    }
    for list in ["groups", "apps", "books", "roles"] {
        let found = acme.list(&format!("~/{list}?q=SELL")).await;
        assert_eq!((found.len(), &found[0]["name"]), (1, &json!("sellers")), "{list}");
    }
}

#[tokio::test]
async fn a_user_gets_their_own_data_and_their_clients_look() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let (ada, bob) = (app.user("acme", "ada").await, app.user("acme", "bob").await);
    ada.post("/v1/me/books", json!({"name": "Choir"})).await.expect(201);
    let export = async |user: &Session| {
        String::from_utf8(user.get("/v1/me/export").await.expect(200).bytes().to_vec()).unwrap()
    };
    assert!(export(&ada).await.contains("Choir"));
    let other = export(&bob).await;
    assert!(other.contains(bob.id()) && !other.contains("Choir") && !other.contains(ada.id()));

    acme.put("~/config/ebl.brand.color", json!({"value": "#004400"})).await;
    let look = ada.get("/v1/me/appearance?languages=de-AT%20en").await.expect(200);
    assert_eq!(look.json()["palette"]["--accent"], "#004400");
    assert_eq!(look.json()["messages"]["ui.your_account"], "Ihr Konto");

    let italian = json!({"value": {"it": {"sign_in": "Accedi"}}});
    app.operator().put("/v1/config/ebl.language.added", italian).await.expect(201);
    let look = ada.get("/v1/me/appearance").await.expect(200);
    assert_eq!(look["languages"], json!(["de", "en", "es", "fr", "it"]));
}

#[tokio::test]
async fn the_bus_tells_who_has_called_each_service() {
    let app = TestApp::start(App::new()).await;
    let calls = async || {
        let bus = app.operator().get("/v1/bus").await.expect(200);
        let mut traffic = bus.json()["traffic"].as_array().unwrap().iter();
        let address = traffic.find(|it| it["context"] == "address").unwrap();
        address["senders"]["gateway"].as_u64().unwrap_or(0)
    };
    let before = calls().await;
    app.operator().get("~/books").await.expect(200);
    assert_eq!(calls().await, before + 1);
}

#[tokio::test]
async fn a_setting_shows_the_schema_that_binds_it_and_who_changed_it() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await;
    let ada = app.user_with("acme", "ada", &["config/*/*"]).await;
    let schema = json!({"type": "integer"});
    let default = json!({"value": 3, "schema": schema});
    app.operator().put("/v1/config/shop.days", default).await.expect(201);
    ada.put("~/config/shop.days", json!({"value": 5})).await.expect(201);
    let setting = ada.get("~/config/shop.days").await.expect(200);
    assert_eq!((&setting["schema"], &setting["inherited_schema"]), (&Value::Null, &schema));
    assert_eq!(ada.list("~/config/shop.days/history").await[0]["actor"]["name"], "ada");
}
