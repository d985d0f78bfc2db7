use ebl::testing::{TestApp, json};

use super::app;

#[tokio::test]
async fn a_ticket_needs_a_grant_and_stays_in_its_client() {
    let app = TestApp::start(app()).await;
    let (acme, other) = (app.client("acme").await, app.client("other").await);
    let ada = app.user("acme", "ada").await;
    let ticket = json!({"title": "Mend the gate", "assignee": ada.id()});
    ada.post("~/tickets", ticket.clone()).await.expect(403);

    acme.grant(ada.id(), &["ticket/*/*"], None).await;
    ada.post("~/tickets", ticket.clone()).await.expect(201);
    assert_eq!(ada.list("~/tickets").await[0]["title"], "Mend the gate");
    assert_eq!(acme.list("~/events?pattern=ticket/created/ticket").await.len(), 1);
    assert!(other.list("~/tickets").await.is_empty());
    other.post("~/tickets", ticket).await.expect(404);

    let document = app.anonymous().get("/openapi.json").await;
    assert_eq!(
        document["paths"]["/v1/clients/{client}/tickets"]["post"]["summary"],
        "Open a ticket"
    );
}

#[tokio::test]
async fn a_deleted_users_tickets_go_too() {
    let app = TestApp::start(app()).await;
    let acme = app.client("acme").await;
    let (ada, bob) = (app.user("acme", "ada").await, app.user("acme", "bob").await);
    for user in [&ada, &bob] {
        acme.post("~/tickets", json!({"title": "Sweep", "assignee": user.id()})).await.expect(201);
    }
    acme.delete(&format!("~/users/{}", ada.id())).await.expect(204);
    app.settle().await;
    assert_eq!(acme.list("~/tickets").await.len(), 1);
    assert_eq!(acme.list(&format!("~/tickets?assignee={}", bob.id())).await.len(), 1);
}
