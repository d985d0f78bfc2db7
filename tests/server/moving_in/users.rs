//! Users from directories and identity providers, with their passwords.

use std::sync::atomic::{AtomicU32, Ordering};

use ebl::App;
use ebl::testing::{PASSWORD, Session, TestApp, Value, json};

use super::{expected, file, has, saved_again};
use crate::authn::support::Authenticator;
use crate::support::{column, create};
use crate::user_import::{counts, import};

const HASH: &str = "$2b$04$Uw3MX28MmQau8ZsgljJaIe3XQQ5AmcCVR7v3JdtjskkgB/b.M6DAS";

async fn new_client(app: &TestApp) -> Session {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    app.client(&format!("client{}", COUNT.fetch_add(1, Ordering::Relaxed))).await
}

async fn sign_in(client: &Session, username: &str) -> u16 {
    client.post("~/sessions", json!({"username": username, "password": PASSWORD})).await.status()
}

async fn users(client: &Session) -> Value {
    client.list("~/users").await.into()
}

#[tokio::test]
async fn each_export_gives_its_users_however_it_was_saved() {
    let app = TestApp::start(App::new()).await;
    for name in [
        "auth0-users.jsonl",
        "entra-users.csv",
        "google-users.csv",
        "users-enabled.csv",
        "users-verified.jsonl",
    ] {
        for (how, _, bytes) in saved_again(name) {
            let client = new_client(&app).await;
            let dry = import(&client, "?dry_run=true", &*bytes).await.expect(200);
            let real = import(&client, "", &*bytes).await.expect(200);
            assert_eq!(
                (counts(&dry), &dry["problems"]),
                (counts(&real), &real["problems"]),
                "{name} {how}"
            );
            for found in [&users(&client).await, &dry["preview"]] {
                assert!(
                    has(found, &expected(name)["users"]),
                    "{name} {how}: {found} {}",
                    real.json()
                );
            }
            assert_eq!(
                counts(&import(&client, "", bytes).await),
                [0, 0, counts(&real)[0]],
                "{name} {how}"
            );
        }
    }
}

#[tokio::test]
async fn files_that_would_be_misread_are_refused_however_they_were_saved() {
    let app = TestApp::start(App::new()).await;
    let client = new_client(&app).await;
    for (name, cause) in [
        ("rounded-id-1.csv", "spreadsheet"),
        ("rounded-id-2.csv", "spreadsheet"),
        ("users-id-point.csv", "spreadsheet"),
        ("users-hash-in-password.csv", "password_hash"),
    ] {
        for (how, _, bytes) in saved_again(name) {
            let report = import(&client, "", bytes).await.expect(200);
            assert!(
                counts(&report) == [0; 3]
                    && report["problems"][0]["message"].as_str().unwrap().contains(cause),
                "{name} {how}"
            );
        }
    }
    let loose = import(&client, "", file("users-loose.jsonl")).await;
    assert!(has(loose.json(), &expected("users-loose.jsonl")));
    let other = new_client(&app).await;
    import(&other, "", file("users.xlsx")).await.expect(200);
    assert!(has(
        &users(&other).await,
        &json!([{"username": "nora@quill.example", "display_name": "Nora Quill"}])
    ));
}

#[tokio::test]
async fn the_other_exports_of_these_products_are_read() {
    let app = TestApp::start(App::new()).await;
    let (uuid, okta, google) =
        ("7c000000-0000-4000-8000-000000000001", "00u1a2b3c4d5e6f7g8h9", "108234567890123456789");
    for (text, id, status) in [
        (format!("userPrincipalName,displayName,objectId,userType,accountEnabled,state\nn@q.example,Nora Quill,{uuid},Member,False,"), json!(uuid), "disabled"),
        (format!("Block credential,Display name,Object Id,User principal name,Soft deletion time stamp\nFalse,Nora Quill,{uuid},n@q.example,"), json!(uuid), "active"),
        ("version:v1.0\nName [displayName] Required,User name [userPrincipalName] Required,Block sign in (Yes/No) [accountEnabled] Required\nNora Quill,n@q.example,Yes".into(), json!(null), "disabled"),
        (format!(r#"{{"@odata.context": "x", "value": [{{"id": "{uuid}", "userPrincipalName": "n@q.example", "displayName": "Nora Quill", "mail": null, "accountEnabled": null}}]}}"#), json!(uuid), "active"),
        ("User,Login,Status,Activation Date\nNora Quill,n@q.example,PASSWORD_EXPIRED,".into(), json!(null), "active"),
        (format!("User Id,Username,First name,Last name,Status\n{okta},n@q.example,Nora,Quill,Pending user action"), json!(okta), "invited"),
        ("login,firstName,lastName,email,displayName,state,preferredLanguage,locale\nn@q.example,Nora,Quill,n@q.example,Nora Quill,,,en_US".into(), json!(null), "active"),
        (format!("[\n {{\n  \"id\": \"{okta}\", \"status\": \"LOCKED_OUT\", \"activated\": \"2024-01-01T00:00:00Z\",\n  \"profile\": {{\"login\": \"n@q.example\", \"displayName\": \"Nora Quill\"}}\n }}\n]"), json!(okta), "disabled"),
        (format!("primaryEmail,id,name.fullName,suspended,archived\nn@q.example,{google},Nora Quill,False,True"), json!(google), "disabled"),
        (r#"{"users":[{"Email Address [Required]":"n@q.example","Name":"Nora Quill","Password [Required]":"****","Status [READ ONLY]":"Suspended","New Status [UPLOAD ONLY]":""}]}"#.into(), json!(null), "disabled"),
        ("Id,Name,Email,Email Verified,Connection\n'google-oauth2|1,'Nora Quill,'n@q.example,true,'google-oauth2".into(), json!("google-oauth2|1"), "active"),
        ("Usuario;Nombre;Apellido;Estado\nn@q.example;Nora;Quill;Inactivo".into(), json!(null), "disabled"),
        ("Benutzername;Vorname;Nachname;Gesperrt\nn@q.example;Nora;Quill;nein".into(), json!(null), "active"),
    ] {
        let client = new_client(&app).await;
        let report = import(&client, "", &*text).await;
        let wanted = json!([{"username": "n@q.example", "display_name": "Nora Quill", "external_id": id, "status": status}]);
        assert!(has(&users(&client).await, &wanted), "{text}\n{}\n{}", users(&client).await, report.json());
    }
}

#[tokio::test]
async fn each_of_the_seventeen_hashes_signs_in_and_is_then_replaced() {
    let app = TestApp::start(App::new()).await;
    let client = new_client(&app).await;
    assert_eq!(counts(&import(&client, "", file("hashes.jsonl")).await), [17, 0, 0]);
    for username in column(&client, "~/users", "username").await {
        assert_eq!(
            [sign_in(&client, &username).await, sign_in(&client, &username).await],
            [201; 2],
            "{username}"
        );
    }
    assert_eq!(client.list("~/events?pattern=authn/rehashed/password").await.len(), 17);
}

#[tokio::test]
async fn auth0s_passwords_come_in_a_second_file_in_either_order() {
    let app = TestApp::start(App::new()).await;
    for order in [
        ["auth0-users.jsonl", "auth0-passwords.jsonl"],
        ["auth0-passwords.jsonl", "auth0-users.jsonl"],
    ] {
        let client = new_client(&app).await;
        import(&client, "", file(order[0])).await.expect(200);
        let dry = import(&client, "?dry_run=true", file(order[1])).await;
        assert_eq!(
            sign_in(&client, "nora@quill.example").await == 201,
            order[0].contains("passwords")
        );
        assert_eq!(counts(&import(&client, "", file(order[1])).await), counts(&dry));
        assert!(has(&users(&client).await, &expected("auth0-users.jsonl")["users"]));
        assert_eq!(sign_in(&client, "nora@quill.example").await, 201);
    }
}

#[tokio::test]
async fn a_hash_or_a_key_is_added_only_by_one_who_may_set_that_password() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let boss = create(&acme, "~/users", json!({"username": "boss"})).await;
    create(&acme, "~/grants", json!({"subject": boss, "role": "admin"})).await;
    create(&acme, "~/users", json!({"username": "clerk"})).await;
    create(&acme, "~/users", json!({"username": "old", "password": "another phrase entirely"}))
        .await;
    let importer = app.user_with("acme", "importer", &["user/*/user"]).await;
    let helpdesk = app.user_with("acme", "helpdesk", &["user/*/user", "authn/set/password"]).await;
    let table = format!("username,password_hash\nboss,{HASH}\nclerk,{HASH}\nold,{HASH}\n");

    assert_eq!(counts(&import(&importer, "", &*table).await), [0, 0, 3]);
    let report = import(&helpdesk, "", &*table).await;
    assert_eq!((counts(&report), report["problems"].as_array().unwrap().len()), ([0, 1, 2], 2));
    for (username, status) in [("boss", 401), ("clerk", 201), ("old", 401)] {
        assert_eq!(sign_in(&acme, username).await, status, "{username}");
    }

    let key = "JBSWY3DPEHPK3PXP";
    let report = import(
        &helpdesk,
        "",
        format!("username,password_hash,totp_secret\nnew,{HASH},{key}\nweak,{HASH},1\n"),
    )
    .await;
    assert_eq!(
        (counts(&report), sign_in(&acme, "new").await, sign_in(&acme, "weak").await),
        ([1, 0, 0], 401, 401)
    );
    let with_code =
        json!({"username": "new", "password": PASSWORD, "code": Authenticator::new(key).next()});
    acme.post("~/sessions", with_code).await.expect(201);
    let of_auth0 = json!({"username": "keyed", "password_hash": HASH, "mfa_factors": [{"totp": {"secret": key}}]});
    assert_eq!(
        (counts(&import(&helpdesk, "", of_auth0.to_string()).await), sign_in(&acme, "keyed").await),
        ([1, 0, 0], 401)
    );
    let report =
        import(&helpdesk, "", "username,2sv Enrolled [READ ONLY]\nwith,True\nwithout,False\n")
            .await;
    assert!(has(&report["problems"], &json!([{"line": 2}])), "{}", report.json());
    assert_eq!(counts(&import(&helpdesk, "", "username,oidc_subject\nfake,5a00\n").await), [0; 3]);
}

#[tokio::test]
async fn a_mapping_serves_any_layout_and_a_dry_run_shows_it() {
    let app = TestApp::start(App::new()).await;
    let client = new_client(&app).await;
    let query =
        "?column=Who=username&column=Team=attributes.team&column=Mail=&column=%234=external_id";
    let table = "Who,Team,Mail,Nr\nnora,Sales,private@quill.example,7\n";
    let dry = import(&client, &format!("{query}&dry_run=true"), table).await.expect(200);
    let fields = Vec::from_iter(dry["columns"].as_array().unwrap().iter().map(|it| &it["field"]));
    assert_eq!(
        json!([fields, dry["problems"]]),
        json!([["username", "attributes.team", null, "external_id"], []])
    );
    let wanted = json!([{"username": "nora", "email": null, "external_id": "7", "attributes": {"team": "Sales"}}]);
    assert!(has(&dry["preview"], &wanted), "{}", dry.json());
    import(&client, query, table).await.expect(200);
    assert!(has(&users(&client).await, &wanted));
    assert_eq!(
        counts(&import(&client, "?column=who=username", r#"{"who": 1001}"#).await),
        [1, 0, 0]
    );
    import(&client, "?column=Who=shoe_size", table).await.expect(422);
}

#[tokio::test]
async fn a_dry_run_sees_a_clash_with_a_row_of_an_earlier_commit() {
    let app = TestApp::start(App::new()).await;
    let client = new_client(&app).await;
    let between = String::from_iter((0..70).map(|number| format!("user{number},\n")));
    let table = format!("username,email\nnora@quill.example,\n{between}nora,nora@quill.example\n");
    let dry = import(&client, "?dry_run=true", &*table).await;
    let real = import(&client, "", table).await;
    assert_eq!((counts(&dry), &dry["problems"]), ([71, 0, 0], &real["problems"]));
    assert_eq!(dry["preview"].as_array().unwrap().len(), 10);
}
