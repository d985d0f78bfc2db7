use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use axum::Router;
use axum::response::Redirect;
use ebl::App;
use ebl::testing::{PASSWORD, TestApp, json};

use super::{Outcome, Shell};
use crate::authn::support::{Acme, Authenticator};
use crate::oidc::support::Browser;

const LOGINS: &str = ".config/ebl/logins.json";
const WHO: &str = "call authn/get/identity";

#[tokio::test]
async fn a_login_is_kept_privately_until_logout_ends_its_session() {
    let (acme, shell) = (Acme::start().await, Shell::new());
    let login = format!("login ada --client acme --url {}/", acme.app.url());
    shell.feed(&login, "a guess\n").await.fails("invalid_credentials");
    shell.run(&login).await.fails("give it as a line of stdin");
    assert!(!shell.path(LOGINS).exists());

    shell.feed(&login, &format!("{PASSWORD}\r\n")).await.ok();
    assert_eq!(shell.path(LOGINS).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(shell.run(WHO).await.json()["id"], acme.ada.id());
    assert_eq!(acme.ada.list("/v1/me/sessions").await.len(), 2);

    shell.run("logout").await.ok();
    assert_eq!(acme.ada.list("/v1/me/sessions").await.len(), 1);
    assert!(!shell.read(LOGINS).contains("token"));
    shell.run(WHO).await.fails(&format!("you are not signed in to {}", acme.app.url()));
}

#[tokio::test]
async fn a_login_in_a_browser_outlasts_that_browsers_session() {
    let acme = Acme::start().await;
    let shell = Shell::new().with("EBL_URL", acme.app.url());
    let mut login = shell.command("login --browser --client acme").spawn().unwrap();
    let mut lines = BufReader::new(login.stderr.take().unwrap()).lines();
    let advice = tokio::task::spawn_blocking(move || lines.next()).await.unwrap().unwrap().unwrap();
    let mut browser = Browser::at(&acme.guest, "acme");
    browser.open("sign-in").await;
    browser.sign_in("ada").await.expect(303);
    browser
        .open(advice.split(' ').find(|word| word.starts_with("http")).unwrap())
        .await
        .expect(200);
    browser.submit(&[("allow", "1")]).await.expect(200);
    assert!(Outcome::of(login).await.ok().ends_with("as ada of acme.\n"));

    browser.open("logout").await;
    browser.submit(&[]).await.expect(200);
    assert_eq!(shell.run(WHO).await.json()["id"], acme.ada.id());
    shell.run("logout").await.ok();
    assert_eq!(acme.ada.list("/v1/me/sessions").await.len(), 1);
}

#[tokio::test]
async fn the_second_line_of_stdin_is_the_second_factor() {
    let acme = Acme::start().await;
    let shell = Shell::new().with("EBL_URL", acme.app.url());
    let (mut device, _) = Authenticator::enroll(&acme.ada).await;
    shell.feed("login ada --client acme", PASSWORD).await.fails("second factor is missing");
    shell.feed("login ada --client acme", &format!("{PASSWORD}\n{}\n", device.next())).await.ok();
    assert_eq!(shell.run(WHO).await.json()["client"], "acme");
}

#[tokio::test]
async fn a_token_goes_only_to_the_server_that_it_came_from() {
    let (one, other) = (TestApp::start(App::new()).await, TestApp::start(App::new()).await);
    let shell = Shell::new();
    shell.feed(&format!("login --url {}", one.url()), PASSWORD).await.ok();
    shell.run(&format!("{WHO} --url {}", other.url())).await.fails("you are not signed in");

    shell.feed(&format!("login --url {}", other.url()), PASSWORD).await.ok();
    assert_eq!(shell.run(WHO).await.json()["id"], other.operator().id());
    let first = shell.run(&format!("{WHO} --url {}", one.url())).await;
    assert_eq!(first.json()["id"], one.operator().id());
}

#[tokio::test]
async fn a_password_follows_no_redirect() {
    let app = TestApp::start(App::new()).await;
    let target = format!("{}/v1/clients/system/sessions", app.url());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let login = format!("login --url http://{}", listener.local_addr().unwrap());
    let router = Router::new().fallback(async move || Redirect::temporary(&target));
    tokio::spawn(axum::serve(listener, router).into_future());
    Shell::new().feed(&login, PASSWORD).await.fails("redirects to");
}

#[tokio::test]
async fn a_key_needs_no_login_and_outlives_logout() {
    let acme = Acme::start().await;
    let key = json!({ "name": "script", "permissions": ["user/list/user"] });
    let key = acme.admin.post("/v1/me/keys", key).await.expect(201).text("token");
    let mut shell = Shell::of(&acme.admin.with_token(&key));
    shell.run("call user/list/user").await.fails("name its client with --client");
    let list = "call user/list/user --client acme";
    assert_eq!(shell.run(list).await.json()["items"][0]["username"], "ada");
    assert!(!shell.path(LOGINS).exists());

    shell.run("login").await.ok();
    shell.variables.clear();
    shell.run(list).await.ok();
    shell.run("logout").await.ok();
    acme.admin.with_token(&key).get("~/users").await.expect(200);
    Shell::of(&acme.admin.with_token("nonsense")).run("login").await.fails("unauthenticated");
}
