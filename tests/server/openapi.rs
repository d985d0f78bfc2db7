//! The OpenAPI document, and the examples in it.

use std::collections::{HashMap, HashSet};

use ebl::App;
use ebl::testing::{PASSWORD, TestApp, Value, json};

use crate::support::create;

/// Each operation with its path and method.
fn operations(document: &Value) -> impl Iterator<Item = (&String, String, &Value)> {
    document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods
            .as_object()
            .unwrap()
            .iter()
            .map(move |(method, operation)| (path, method.to_uppercase(), operation))
    })
}

#[tokio::test]
async fn the_committed_document_is_the_one_that_is_served() {
    let app = TestApp::start(App::new()).await;
    let committed: Value =
        serde_json::from_str(include_str!("../../openapi/openapi.json")).unwrap();
    let is_current = *app.anonymous().get("/openapi.json").await.json() == committed;
    assert!(is_current, "run `cargo run -- openapi > openapi/openapi.json`");
}

#[tokio::test]
async fn every_operation_is_documented_and_every_reference_leads_somewhere() {
    let app = TestApp::start(App::new()).await;
    let document = app.anonymous().get("/openapi.json").await.json().clone();
    assert_eq!(operations(&document).count(), app.bus().catalogue().exposed().count());
    for (path, _, operation) in operations(&document) {
        assert!(operation["summary"].as_str().unwrap().len() > 5, "{path}");
        assert!(operation["description"].as_str().unwrap().contains("**Permission:**"), "{path}");
    }
    assert!(document["tags"].as_array().unwrap().iter().all(|tag| tag["description"] != ""));
    for reference in document.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

/// An example may name a thing that is not there, and its password is a placeholder. It must
/// not be refused for its form.
#[tokio::test]
async fn every_example_is_accepted_as_it_stands() {
    let app = TestApp::start(App::new()).await;
    let document = app.anonymous().get("/openapi.json").await.json().clone();
    let mut refused = Vec::new();
    for (number, (path, method, operation)) in operations(&document).enumerate() {
        let example = &operation["requestBody"]["content"]["application/json"]["example"];
        if example.is_null() {
            continue;
        }
        let client = format!("c{number}");
        let here = app.client(&client).await;
        let admin = app.user_with(&client, "admin", &["*/*/*"]).await;
        let ids = HashMap::from([
            ("clients", client.clone()),
            (
                "users",
                create(&here, "~/users", json!({"username": "someone", "password": PASSWORD}))
                    .await,
            ),
            ("apps", create(&here, "~/apps", json!({"name": "Other"})).await),
            ("groups", create(&here, "~/groups", json!({"name": "Other"})).await),
            ("books", create(&here, "~/books", json!({"name": "Other"})).await),
        ]);
        let mut segments: Vec<String> = path.split('/').map(Into::into).collect();
        for place in 1..segments.len() {
            let parameters = operation["parameters"].as_array().unwrap();
            if let Some(parameter) = parameters
                .iter()
                .find(|p| segments[place] == format!("{{{}}}", p["name"].as_str().unwrap()))
            {
                let id = ids.get(&*segments[place - 1]).map(String::as_str);
                segments[place] = id.or(parameter["example"].as_str()).unwrap_or("1").into();
            }
        }
        let body =
            example.to_string().replace("usr_…", &ids["users"]).replace("bok_…", &ids["books"]);
        let caller = if path.starts_with("/v1/me") { admin } else { here };
        let reply =
            caller.request(&method, &segments.join("/")).body("application/json", body).await;
        let is_placeholder = reply.status() == 422
            && (reply["code"] == "invalid_link" || reply["code"] == "password_too_short");
        if !is_placeholder && !matches!(reply.status(), 200..300 | 401 | 403 | 404 | 409) {
            refused.push(format!("{}: {}", operation["operationId"], reply["detail"]));
        }
    }
    assert!(refused.is_empty(), "{refused:#?}");
}

#[tokio::test]
async fn no_example_names_a_client_to_work_in_or_has_a_usable_password() {
    let app = TestApp::start(App::new()).await;
    let document = app.anonymous().get("/openapi.json").await.json().clone();
    let parameters = operations(&document).flat_map(|it| it.2["parameters"].as_array().unwrap());
    let clients = Vec::from_iter(parameters.filter(|it| it["name"] == "client"));
    assert!(clients.len() > 100 && clients.iter().all(|it| it["example"].is_null()));

    let text = document.to_string();
    let passwords = text.split(r#"password":""#).skip(1).map(|it| it.split('"').next().unwrap());
    assert_eq!(HashSet::<_>::from_iter(passwords), ["…"].into());
}
