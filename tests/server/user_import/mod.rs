//! Users from and to files.

mod misreads;

use std::time::Duration;

use ebl::App;
use ebl::testing::{PASSWORD, Reply, Session, TestApp, Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::support::{column, create};

pub(crate) async fn import(caller: &Session, query: &str, file: impl Into<Vec<u8>>) -> Reply {
    caller.request("POST", &format!("~/users/import{query}")).body("text/csv", file).await
}

pub(crate) fn counts(report: &Reply) -> [u64; 3] {
    ["created", "updated", "unchanged"].map(|count| report[count].as_u64().unwrap())
}

fn problem_lines(report: &Reply) -> Vec<&Value> {
    report["problems"].as_array().unwrap().iter().map(|problem| &problem["line"]).collect()
}

#[tokio::test]
async fn an_import_reports_by_line_and_can_be_tried_dry_and_repeated() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let file = format!(
        "username,email,external_id,password,shoe size\n\
         ada,ada@example.com,1,{PASSWORD},5\n\
         bob,not an address,2,,\n\
         ADA,other@example.com,3,,\n\
         cy,,4,short,\n\
         ,dee@example.com,5,,\n"
    );
    let dry = import(&acme, "?dry_run=true", &*file).await.expect(200);
    assert!(acme.list("~/users").await.is_empty());
    let real = import(&acme, "", &*file).await.expect(200);
    assert_eq!((counts(&dry), &dry["problems"]), (counts(&real), &real["problems"]));
    assert_eq!(
        (counts(&real), problem_lines(&real)),
        ([2, 0, 0], vec![&json!(1), &json!(3), &json!(4), &json!(5)])
    );
    assert_eq!(column(&acme, "~/users", "username").await, ["ada", "dee@example.com"]);
    let ada = app.anonymous().sign_in("acme", "ada", PASSWORD).await;
    assert_eq!(real["rows"][0], json!({"line": 2, "id": ada.id()}));

    let events = acme.list("~/events").await.len();
    let again = import(&acme, "", file).await.expect(200);
    assert_eq!((counts(&again), &again["rows"]), ([0, 0, 2], &real["rows"]));
    assert_eq!(acme.list("~/events").await.len(), events);
    assert!(!app.data_dir().join("mail").read_dir().is_ok_and(|mut mails| mails.next().is_some()));
}

#[tokio::test]
async fn json_lines_update_by_external_id_or_else_by_username() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    create(&acme, "~/users", json!({"username": "ada", "external_id": "1", "display_name": "Ada"}))
        .await;
    create(&acme, "~/users", json!({"username": "bob"})).await;
    create(&acme, "~/users", json!({"username": "cy", "external_id": "3"})).await;
    let file = r#"{"external_id": "1", "username": "lovelace"}

{"username": "BOB", "external_id": "2", "attributes": {"floor": 3}}
{"username": "cy", "external_id": "33"}
{"username": "dee", "colour": "red"}
{"username":
"#;
    let report = import(&acme, "", file).await.expect(200);
    assert_eq!(
        (counts(&report), problem_lines(&report)),
        ([1, 2, 0], vec![&json!(4), &json!(5), &json!(6)])
    );
    let users = acme.list("~/users").await;
    assert_eq!(
        (&users[0]["username"], &users[0]["display_name"]),
        (&json!("lovelace"), &json!("Ada"))
    );
    assert_eq!(
        (&users[1]["external_id"], &users[1]["attributes"]["floor"]),
        (&json!("2"), &json!(3))
    );
}

#[tokio::test]
async fn a_sheet_is_read_as_people_save_it() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let file = b"Staff list\r\n\r\nLOGIN;First name;Last name;E-Mail;Status;attributes.team\r\n\r\n zoe ;Zo\xeb;King;z@example.com;Disabled;Blue\r\n;;;;;\r\n";
    let undeclared = import(&acme, "", file).await.expect(200);
    assert!(undeclared["problems"][0]["message"].as_str().unwrap().contains("charset"));
    let report = import(&acme, "?charset=windows-1252", file).await.expect(200);
    assert_eq!((counts(&report), &report["problems"]), ([1, 0, 0], &json!([])));
    let zoe = &acme.list("~/users").await[0];
    assert_eq!(
        json!([zoe["username"], zoe["display_name"], zoe["status"], zoe["attributes"]]),
        json!(["zoe", "Zoë King", "disabled", {"team": "Blue"}])
    );
    for unreadable in ["", "a,b\n1,2\n", "[{\"username\": ", "email,E-Mail\n"] {
        import(&acme, "", unreadable).await.expect(422);
    }
}

#[tokio::test]
async fn an_export_keeps_formulas_as_text_and_reads_back() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let user = json!({"username": "@ada", "display_name": "=SUM(1,\"2\")", "attributes": {"a": [1]}, "locale": "de"});
    create(&acme, "~/users", user.clone()).await;
    let export = acme.get("~/users/export").await.expect(200);
    let text = String::from_utf8_lossy(export.bytes());
    assert!(text.contains(",'@ada,") && text.contains("\"'=SUM("), "{text}");

    assert_eq!(counts(&import(&acme, "", export.bytes()).await), [0, 0, 1]);
    let other = app.client("other").await;
    assert_eq!(counts(&import(&other, "", export.bytes()).await), [1, 0, 0]);
    let copy = &other.list("~/users").await[0];
    assert!(user.as_object().unwrap().iter().all(|(field, value)| copy[field] == *value), "{copy}");
}

#[tokio::test]
async fn an_import_is_no_way_around_the_rules() {
    let app = TestApp::start(App::new()).await;
    let clerk = app.user_with("system", "clerk", &["user/*/user"]).await;
    let boss = json!({"username": "boss", "email": "boss@example.com"});
    let boss = create(&clerk, "~/users", boss).await;
    app.operator().grant(&boss, &["*/*/*"], None).await;
    for file in [
        "username,email\nadmin,mine@example.com\n",
        "username,status\nadmin,disabled\n",
        "username,enabled\nboss,false\n",
        "username,email_verified\nboss,true\n",
    ] {
        let report = import(&clerk, "", file).await.expect(200);
        assert_eq!((counts(&report), problem_lines(&report).len()), ([0, 0, 0], 1));
    }
    let importer = app.user_with("system", "importer", &["user/import/user"]).await;
    import(&importer, "", "username\nada\n").await.expect(403);
}

#[tokio::test]
async fn a_row_finds_its_user_once_and_a_footer_makes_none() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = create(&acme, "~/users", json!({ "username": "ada", "external_id": "1" })).await;
    let file = format!(
        "id,username,external_id,First name,Name\n{ada},king,,Ada,King\n,,1,Other,\nTotal: 2 users"
    );
    let report = import(&acme, "", file).await;
    assert_eq!((counts(&report), problem_lines(&report)), ([0, 1, 0], vec![&json!(3), &json!(4)]));
    assert_eq!(column(&acme, "~/users", "display_name").await, ["Ada King"]);
}

#[tokio::test]
async fn nothing_else_waits_behind_a_clients_imports() {
    let app = TestApp::start(App::new()).await;
    let (acme, other) = (app.client("acme").await, app.client("other").await);
    let head = format!(
        "POST /v1/clients/acme/users/import HTTP/1.1\r\nHost: ebl\r\nAuthorization: Bearer {}\r\n\
         Content-Length: 99\r\nExpect: 100-continue\r\n\r\n",
        acme.token()
    );
    let mut unfinished = Vec::new();
    for _ in 0..4 {
        let mut upload = TcpStream::connect(app.url().trim_start_matches("http://")).await.unwrap();
        upload.write_all(head.as_bytes()).await.unwrap();
        // The server asks for the body once a worker reads it.
        upload.read_u8().await.unwrap();
        unfinished.push(upload);
    }
    let others = async {
        acme.get("~/users/export").await.expect(200);
        assert_eq!(counts(&import(&other, "", "username\nada\n").await), [1, 0, 0]);
    };
    timeout(Duration::from_secs(20), others).await.unwrap();
}

#[tokio::test]
async fn a_dry_run_knows_the_names_that_earlier_rows_give_up() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let import = async |query: &str, rows: &str| {
        let file = format!("external_id,username,email\n{rows}");
        let request = acme.request("POST", &format!("~/users/import{query}"));
        let report = request.body("text/csv", file).await.expect(200);
        ["created", "updated", "problems"].map(|field| report[field].clone())
    };
    import("", "1,ada,ada@example.com\n2,bob,bob@example.com\n3,eve,eve@example.com").await;
    let between = String::from_iter((10..50).map(|number| format!("{number},user{number},\n")));
    let rows = format!(
        "1,lovelace,lovelace@example.com\n{between}2,Ada,\n4,bob,ADA@example.com\n5,mallory,eve@example.com"
    );
    let foreseen = import("?dry_run=true", &rows).await;
    assert_eq!((&foreseen[0], &foreseen[1]), (&json!(41), &json!(2)));
    assert_eq!(foreseen[2].as_array().unwrap().len(), 1);
    assert_eq!(import("", &rows).await, foreseen);
}

#[tokio::test]
async fn a_damaged_workbook_is_refused_as_one() {
    let app = TestApp::start(App::new()).await;
    let upload = app.client("acme").await.request("POST", "~/users/import");
    let refused = upload.body("text/csv", *b"PK\x03\x04\x14\x00\xff\nusername\n").await.expect(422);
    assert!(refused.text("detail").contains("damaged workbook"));
}

#[tokio::test]
async fn a_row_with_a_doubtful_id_or_half_a_name_spoils_no_user() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let import = async |file: &str| {
        acme.request("POST", "~/users/import").body("text/csv", file).await.expect(200)
    };
    let titles = "external_id,username,First name,Last name";
    assert_eq!(import(&format!("{titles}\n123456789012345000,ann,Ann,Li")).await["created"], 1);
    let other = import(&format!("{titles}\n123456789012345000,ben,Ben,Ox")).await;
    assert!(other["updated"] == 0 && other["problems"].to_string().contains("rounded"));
    assert_eq!(import("Tenant,username\nother,eve").await["created"], 0);

    let halves = import("external_id,username,Last name\n123456789012345000,ann,Wu\n7,bo,Ng").await;
    assert_eq!((&halves["updated"], &halves["created"]), (&json!(1), &json!(1)));
    let users = acme.list("~/users").await;
    assert!(users[0]["display_name"] == "Ann Li" && users[0]["family_name"] == "Wu");
    assert_eq!(users[1]["display_name"], "Ng");

    import(
        "username,Name,First name,deleted_at\njo,Johanson,Johan,2020-01-01\nkay,Kay Lu,Kay,NULL",
    )
    .await;
    let users = acme.list("~/users").await;
    assert!(users[2]["display_name"] == "Johan Johanson" && users[2]["status"] == "disabled");
    assert!(users[3]["display_name"] == "Kay Lu" && users[3]["status"] == "active");

    import("username,Name,First name\nal,Dr. A. Smith,Alice\npiet,van der Berg,Piet").await;
    let users = acme.list("~/users").await;
    assert!(users[4]["display_name"] == "Dr. A. Smith" && users[4]["family_name"].is_null());
    assert_eq!(users[5]["display_name"], "Piet van der Berg");
}
