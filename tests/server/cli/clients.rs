//! Running many clients from the command line.

use ebl::App;
use ebl::testing::{PASSWORD, TestApp, json};

use super::Shell;
use crate::support::{column, create};

#[tokio::test]
async fn a_client_is_made_backed_up_moved_archived_deleted_and_brought_back() {
    let (old, new) = (TestApp::start(App::new()).await, TestApp::start(App::new()).await);
    old.client("model").await.post("~/groups", json!({"name": "Sales"})).await.expect(201);
    let shell = Shell::of(&old.operator()).with("EBL_BACKUP_PASSPHRASE", "süße-quitte-am-morgen");
    let create = r#"call client/create/client id=acme name=Acme template=model admin:={"email":"boss@example.com"}"#;
    let uid = shell.run(create).await.json()["uid"].as_str().unwrap().to_owned();
    old.user("acme", "ada").await;
    shell.run("backup acme.backup --client acme").await.ok();
    assert!(shell.run("check acme.backup").await.ok().contains("is whole"));
    shell.run("call store/archive/client --client acme -o acme.zip").await.ok();
    assert!(std::fs::read(shell.path("acme.zip")).unwrap().starts_with(b"PK"));

    let shell = shell.with("EBL_URL", new.url()).with("EBL_TOKEN", new.operator().token());
    let said = shell.run("restore acme.backup --client moved").await.ok();
    assert!(
        said.contains("as moved.") && said.contains("Not carried, 1 of authn/session: "),
        "{said}"
    );
    new.anonymous().sign_in("moved", "ada", PASSWORD).await;
    shell.run("restore acme.backup --client again").await.fails("still has the client as `moved`");

    shell.run("call client/update/client --client moved status=suspended").await.ok();
    shell.run("call client/delete/client --client moved").await.ok();
    assert_eq!(shell.run("call client/list/deleted-client --all").await.json()["id"], "moved");
    shell.run(&format!("call client/restore/deleted-client uid={uid} id=back")).await.ok();
    shell.run("call client/delete/client --client back purge=true").await.ok();
    shell
        .run("call store/restore/client --file acme.backup passphrase=süße-quitte-am-morgen")
        .await
        .ok();
    assert_eq!(column(&new.operator().within("acme"), "~/groups", "name").await, ["Sales"]);
    let shell = shell.with("EBL_BACKUP_PASSPHRASE", "");
    shell.run("restore acme.backup --client other").await.fails("EBL_BACKUP_PASSPHRASE");
}

#[tokio::test]
async fn delegation_support_and_the_trail_work_by_call() {
    let app = TestApp::start(App::new()).await;
    let (acme, shell) =
        (app.client("acme").await, Shell::of(&app.operator()).with("EBL_CLIENT", "acme"));
    let group = create(&acme, "~/groups", json!({"name": "Sales"})).await;
    let role = r#"call authz/set/role name=lead permissions=authz/create/grant assigns:={"roles":["viewer"]}"#;
    assert_eq!(shell.run(role).await.json()["assigns"]["roles"], json!(["viewer"]));
    shell
        .run("call authn/create/invitation email=left@example.com groups=Sales roles=lead")
        .await
        .ok();
    shell.write("users.csv", "username,groups\nada,Sales\n");
    let report = shell
        .run("call user/import/user --file users.csv disable_missing=true max_disabled=1")
        .await
        .json();
    assert_eq!(report["disabled"][0]["username"], "left@example.com");
    let ada =
        shell.run(&format!("call user/list/user --all group={group} status=active")).await.json();

    let acting = shell
        .run(&format!(
            "call authn/impersonate/user id={} reason=Ticket",
            ada["id"].as_str().unwrap()
        ))
        .await
        .json();
    assert!(
        shell
            .run("call event/export/event")
            .await
            .ok()
            .contains("authn/created/impersonation,admin,admin")
    );
    let me = shell
        .with("EBL_TOKEN", acting["token"].as_str().unwrap())
        .run("call authn/get/identity")
        .await
        .json();
    assert_eq!(json!([me["username"], me["acted_by"]["username"]]), json!(["ada", "admin"]));
}

#[tokio::test]
async fn apply_can_leave_the_members_and_the_assigns_that_others_have_added() {
    let app = TestApp::start(App::new()).await;
    let (acme, shell) = (app.client("acme").await, Shell::of(&app.operator()));
    let group = create(&acme, "~/groups", json!({"name": "Sales"})).await;
    create(&acme, "~/users", json!({"username": "added", "groups": ["Sales"]})).await;
    create(&acme, "~/users", json!({"username": "ada"})).await;
    acme.put("~/roles/lead", json!({"permissions": [], "assigns": {"roles": ["viewer"]}}))
        .await
        .expect(201);
    for (option, members) in [(", keep_others = true", &["added", "ada"][..]), ("", &["ada"])] {
        let file = format!(
            "[clients.acme]\nroles.lead = ['user/list/user']\ngroups.Sales.members = {{ users = ['ada']{option} }}"
        );
        shell.write("portal.toml", file);
        shell.run("apply portal.toml").await.ok();
        assert_eq!(column(&acme, &format!("~/groups/{group}/members"), "username").await, members);
        assert_eq!(shell.run("apply portal.toml").await.ok(), "Nothing to change.\n");
    }
    assert_eq!(acme.get("~/roles/lead").await["assigns"]["roles"], json!(["viewer"]));
}
