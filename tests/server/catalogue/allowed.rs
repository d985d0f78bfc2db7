//! Walks every operation, to prove that it works for the least caller that may call it.
//!
//! That is a stranger for a public operation, and a user without a grant for an own one. For any
//! other it is a user with one grant: of that permission alone, narrowed to the input's resource.
//! What is in a book must also work for the owner of a personal one.
//!
//! `cases.json` has an input for each operation. A text such as `$user` stands for
//! [something made for that case](super::world), and these keys are no part of the input:
//!
//! | Key | Meaning |
//! |---|---|
//! | `@also` | Further permissions that the docs ask for |
//! | `@resource` | What to narrow the grant to, where the input names no resource |
//! | `@client` | The client to call in, if not `acme` |
//! | `@file` | The upload |
//! | `@backup` | The client that is purged once its backup has been taken for the upload |
//! | `@given` | Something that must exist first |

use std::collections::{BTreeMap, BTreeSet};

use ebl::App;
use ebl::bus::{Access, Entry};
use ebl::testing::{Pending, Session, TestApp, Value};
use serde_json::Map;

use super::world::{Scene, World};
use crate::tenants::{back_up, delete, restore};

type Input = Map<String, Value>;

fn cases() -> BTreeMap<String, Input> {
    serde_json::from_str(include_str!("cases.json")).unwrap()
}

/// `template` with the input's value for each `{field}`.
fn fill(template: &str, input: &Input) -> String {
    input.iter().fold(template.to_owned(), |text, (field, value)| {
        text.replace(&format!("{{{field}}}"), value.as_str().unwrap_or_default())
    })
}

/// The operation by its own route, or else by the generic one.
fn request(entry: &Entry, caller: &Session, mut input: Input) -> Pending {
    let file = input.remove("@file");
    input.retain(|field, _| !field.starts_with('@'));
    let Some(route) = entry.route() else {
        return caller.post(&format!("~/bus/{}", entry.address()), input.into());
    };
    let (method, path) = (route.method.as_str(), fill(route.path, &input));
    input.retain(|field, _| route.fields().all(|in_path| in_path != field));
    match file {
        Some(file) => caller.request(method, &path).body("text/csv", file.as_str().unwrap()),
        None if matches!(method, "GET" | "DELETE") => {
            let mut query =
                form_urlencoded::Serializer::for_suffix(format!("{path}?"), path.len() + 1);
            query.extend_pairs(input.iter().map(|(field, value)| (field, value.as_str().unwrap())));
            caller.request(method, &query.finish())
        }
        None => caller.request(method, &path).json(&input.into()),
    }
}

/// Says what went wrong, if anything did.
async fn attempt(entry: &Entry, case: &Input, mut scene: Scene<'_>) -> Option<String> {
    let input = scene.resolve(case).await;
    let text = |key| input.get(key).and_then(Value::as_str);
    let client = text("@client").unwrap_or("acme");
    let caller = match entry.access() {
        Access::Public => scene.world.app.anonymous(),
        _ => scene.caller().await,
    };
    if matches!(entry.access(), Access::Granted | Access::Operator) && !scene.is_owner {
        let also = input.get("@also").and_then(Value::as_array).into_iter().flatten();
        let mut permissions = Vec::from_iter(also.filter_map(Value::as_str));
        permissions.push(entry.permission().as_str());
        let resource = entry.resource().or(text("@resource")).map(|path| fill(path, &input));
        let place = if entry.access() == Access::Operator { "system" } else { client };
        let admin = scene.world.app.operator().within(place);
        admin.grant(caller.id(), &permissions, resource.as_deref()).await;
    }

    let mut request = request(entry, &caller.within(client), input.clone());
    if let Some(client) = text("@backup").map(|id| scene.world.app.operator().within(id)) {
        request = restore(&caller, &back_up(&client, None).await, "", None);
        delete(&client, "?purge=true").await;
    }
    if entry.reply().item.is_some() && entry.reply().json.is_none() {
        request.events().await;
        return None;
    }
    let reply = request.await;
    let has_problems = reply["problems"].as_array().is_some_and(|problems| !problems.is_empty());
    let who = if scene.is_owner { "the owner" } else { "the least caller" };
    (reply.status() >= 300 || has_problems)
        .then(|| format!("{} gave {who} {} {}", entry.address(), reply.status(), reply.json()))
}

#[tokio::test]
async fn every_operation_has_a_case() {
    let app = TestApp::start(App::new()).await;
    let exposed = app.bus().catalogue().exposed().map(|entry| entry.address().to_string());
    let (exposed, cases) = (BTreeSet::from_iter(exposed), BTreeSet::from_iter(cases().into_keys()));
    let odd = Vec::from_iter(exposed.symmetric_difference(&cases));
    assert!(odd.is_empty(), "add these to cases.json, or take them out: {odd:?}");
}

#[tokio::test]
async fn every_operation_works_for_the_least_caller() {
    let (world, cases, mut failures) = (World::start().await, cases(), Vec::new());
    for entry in world.app.bus().catalogue().exposed() {
        let case = &cases[entry.address().as_str()];
        let home = if entry.access() == Access::Operator { "system" } else { "acme" };
        failures.extend(attempt(entry, case, world.scene(home, false)).await);
        if entry.resource().is_some_and(|resource| resource.starts_with("books/")) {
            failures.extend(attempt(entry, case, world.scene(home, true)).await);
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
