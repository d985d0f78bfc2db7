//! No value of a file is taken for something else, or left out without a word.

use ebl::App;
use ebl::testing::{PASSWORD, Reply, TestApp, json};

use super::{counts, import};
use crate::support::{column, create};

/// Of [`PASSWORD`].
const HASH: &str = "$2b$04$Uw3MX28MmQau8ZsgljJaIe3XQQ5AmcCVR7v3JdtjskkgB/b.M6DAS";

/// Checks that the problems are those on these lines, with these words.
#[track_caller]
fn assert_problems(report: &Reply, expected: &[(u64, &str)]) {
    let problems = report["problems"].as_array().unwrap();
    let matches = problems.iter().zip(expected).all(|(problem, (line, words))| {
        problem["line"] == *line && problem["message"].as_str().unwrap().contains(words)
    });
    assert!(matches && problems.len() == expected.len(), "{problems:#?}");
}

#[tokio::test]
async fn an_id_that_a_spreadsheet_rewrote_is_refused() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    // As an earlier import may have left it.
    create(&acme, "~/users", json!({"username": "nora", "external_id": "1.08234E+20"})).await;
    let file = "username,external_id\nomar,1.08234E+20\npia,1001.0\n1.2E+11,7\nquin,12E345\n";
    let report = import(&acme, "", file).await;
    assert_problems(&report, &[(2, "spreadsheet"), (3, "spreadsheet"), (4, "`username`")]);
    assert_eq!(column(&acme, "~/users", "username").await, ["nora", "quin"]);
}

#[tokio::test]
async fn a_hash_or_a_mask_never_becomes_a_password() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let mask = "*".repeat(16);
    let file =
        format!("username,password,password_hash\nnora,{HASH},\nomar,{mask},\npia,,{HASH}\n");
    assert_problems(&import(&acme, "", file).await, &[(2, "`password_hash`")]);
    let line = json!({"username": "nora", "password": HASH}).to_string();
    assert_problems(&import(&acme, "", line).await, &[(1, "`password_hash`")]);
    assert_eq!(column(&acme, "~/users", "username").await, ["omar", "pia"]);
    let as_omar = json!({"username": "omar", "password": mask});
    app.anonymous().within("acme").post("~/sessions", as_omar).await.expect(401);
    app.anonymous().sign_in("acme", "pia", PASSWORD).await;
}

#[tokio::test]
async fn whichever_column_says_that_a_user_is_off_disables_them() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let cases = [
        ("enabled", "true", "false"),
        ("accountEnabled", "True", "False"),
        ("Active", "yes", "no"),
        ("is_active", "1", "0"),
        ("Aktiv", "WAHR", "FALSCH"),
        ("blocked", "false", "true"),
        ("Block sign in (Yes/No) [accountEnabled] Required", "No", "Yes"),
        ("Status [READ ONLY]", "Active", "Suspended"),
        ("userAccountControl", "512", "514"),
        ("status,locked", "active,no", "active,yes"),
    ];
    for (n, (title, on, off)) in cases.iter().enumerate() {
        let file = format!("username,{title}\non{n},{on}\noff{n},{off}\nunclear{n},perhaps\n");
        assert_problems(&import(&acme, "", file).await, &[(4, "must be")]);
    }
    let lines = r#"{"username": "on", "status": "ACTIVE", "display_name": ""}
{"username": "off", "blocked": true}"#;
    assert_problems(&import(&acme, "", lines).await, &[]);
    assert_eq!(
        column(&acme, "~/users", "status").await,
        ["active", "disabled"].repeat(cases.len() + 1)
    );
}

#[tokio::test]
async fn what_is_left_out_is_reported_and_another_clients_row_is_not_taken() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    let uuid = "7c000000-0000-4000-8000-000000000001";
    let file = format!(
        "username,Client,id,password_hash,,created_at\n\
         bob,globex,,,,\n\
         cy,ACME,17,,,\n\
         dee,,{uuid},,,\n\
         ada,,{},{HASH},,\n\
         eve,,,,Sales,2020-01-01T00:00:00Z\n",
        ada.id()
    );
    let report = import(&acme, "", file).await;
    let expected = [
        (2, "`globex`"),
        (3, "`id`"),
        (5, "`password_hash`"),
        (6, "`created_at`"),
        (6, "no title"),
    ];
    assert_problems(&report, &expected);
    assert_eq!(counts(&report), [3, 0, 1]);
    assert_eq!(column(&acme, &format!("~/users?external_id={uuid}"), "username").await, ["dee"]);

    let twice = r#"{"username": "fay", "enabled": true, "username": "gus"}
{"username": "hal", "attributes": {"n": 123456789012345678901}}"#;
    assert_problems(&import(&acme, "", twice).await, &[(1, "the same"), (2, "exactly")]);
}

#[tokio::test]
async fn an_omission_in_many_rows_is_counted() {
    let app = TestApp::start(App::new()).await;
    let rows = String::from_iter((0..130).map(|n| format!("{n},user{n}\n")));
    let report = import(&app.operator(), "?dry_run=true", format!("id,username\n{rows}")).await;
    let last = &report["problems"][100];
    assert_eq!((&report["created"], &last["line"]), (&json!(130), &json!(102)));
    assert!(last["message"].as_str().unwrap().contains("30 more"), "{last}");
}

#[tokio::test]
async fn names_and_verified_addresses_are_imported_and_exported() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let file = "Email,First Name,Last Name,Email verified\nnora@example.com,Nora,Quill,TRUE\n";
    assert_problems(&import(&acme, "", file).await, &[]);
    let renamed = r#"{"email": "nora@example.com", "given_name": "Eleonora"}"#;
    assert_eq!(counts(&import(&acme, "", renamed).await), [0, 1, 0]);
    create(&acme, "~/users", json!({"username": "omar", "given_name": "Omar"})).await;

    let export = acme.get("~/users/export").await;
    let again = import(&acme, "", export.bytes()).await;
    assert_eq!((counts(&again), &again["problems"]), ([0, 0, 2], &json!([])));
    let other = app.client("other").await;
    import(&other, "", export.bytes()).await.expect(200);
    let nora = &other.list("~/users").await[0];
    assert_eq!(
        json!([
            nora["display_name"],
            nora["given_name"],
            nora["family_name"],
            nora["email_verified"]
        ]),
        json!(["Nora Quill", "Eleonora", "Quill", true])
    );
}

#[tokio::test]
async fn the_heading_of_a_second_table_is_no_user() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let file = "username,email\nnora,\n\nGuests\nusername,email\nomar,o@example.com\n\
                Former,\nlogin,name\npia,Pia\n";
    let expected = [(4, "heading"), (7, "heading"), (8, "other columns")];
    assert_problems(&import(&acme, "", file).await, &expected);
    assert_eq!(column(&acme, "~/users", "username").await, ["nora", "omar"]);
}

#[tokio::test]
async fn a_state_is_a_status_or_a_place_by_its_value() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let file = "username,State\nnora,Disabled\nomar,active\npia,ON\nquin,ldap_blocked\nrex,\n";
    let expected = [(4, "`attributes.state`"), (5, "must be active, disabled or invited")];
    assert_problems(&import(&acme, "", file).await, &expected);
    let line = json!({"username": "sam", "state": "banned"}).to_string();
    assert_problems(&import(&acme, "", line).await, &[]);
    let statuses = ["disabled", "active", "active", "active", "disabled"];
    assert_eq!(column(&acme, "~/users", "status").await, statuses);
}
