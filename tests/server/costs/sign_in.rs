//! Mail templates, scopes, claims and the files of the API's page.

use std::io::{Read, Write};
use std::net::TcpStream;

use ebl::testing::{Session, json};
use futures_util::future::join_all;

use super::Capped;
use crate::authn::support::{at_once, set};
use crate::oidc::support::{Browser, RelyingParty};

#[tokio::test]
async fn a_template_cannot_multiply_a_long_name() {
    let server = Capped::start().await;
    let body = "{{link}}".to_owned() + &"{{name}}".repeat(3700);
    let template = json!({ "subject": "Hello", "text": body, "html": body });
    set(&server.acme, "ebl.mail.template.invitation", template).await;
    let invite = |number, name: &str| {
        let user = json!({ "email": format!("u{number}@example.com"), "display_name": name });
        server.acme.post("~/invitations", user)
    };
    for refused in at_once((1..=32).map(|number| invite(number, &"𝕏\"".repeat(100)))).await {
        assert!(refused.expect(413).text("detail").contains("a mail may have 184320 bytes"));
    }
    invite(0, "Ada").await.expect(201);
    server.assert_unharmed().await;
}

#[tokio::test]
async fn a_scope_is_not_multiplied_by_the_apps_permissions() {
    let server = Capped::start().await;
    let ada = server.user("ada").await;
    server.acme.grant(ada.id(), &["*/*/*"], None).await;
    let mut permissions = Vec::from_iter((0..99).map(|n| format!("{n:x>64}/{n:y>64}/*")));
    permissions.push("*/*/*".into());
    let fields = json!({ "permissions": permissions });
    let shop = RelyingParty::register(&server.acme, "acme", fields).await;
    let scope = String::from_iter((0..220).map(|n| format!("*/*/n{n} "))) + "event/*/*";
    let app = shop.bearer(&shop.tokens(&mut Browser::at(&ada, "acme"), &scope).await);

    let _streams = join_all((0..100).map(|_| app.get("~/events").events())).await;
    app.get("~/users").await.expect(403);
    server.assert_unharmed().await;
}

#[tokio::test]
async fn groups_that_would_not_fit_into_a_token_are_refused() {
    let server = Capped::start().await;
    let shop = RelyingParty::register(&server.acme, "acme", json!({})).await;
    let join = async |acme: &Session, number| {
        let name = format!("{number} {}", "𝕏".repeat(190));
        let group = acme.post("~/groups", json!({ "name": name })).await.expect(201).text("id");
        acme.put(&format!("~/groups/{group}/members/{}", shop.id), json!({})).await.expect(201);
    };
    join_all((0..80).map(|number| join(&server.acme, number))).await;
    shop.bearer(&shop.as_itself("groups").await.expect(200)).get("/v1/me").await.expect(200);
    join_all((80..90).map(|number| join(&server.acme, number))).await;
    let refused = shop.as_itself("groups").await.expect(400);
    assert!(refused.text("error_description").contains("65536 bytes"));
    shop.as_itself("roles").await.expect(200);
    server.assert_unharmed().await;
}

#[tokio::test]
async fn slow_readers_share_one_copy_of_the_script_of_the_apis_page() {
    let server = Capped::start().await;
    let request = "GET /docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: ebl\r\n\r\n".repeat(8);
    let stall = |_| {
        let mut stream = TcpStream::connect(&server.acme.url()["http://".len()..]).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        stream
    };
    let _readers = Vec::from_iter((0..250).map(stall));
    server.assert_unharmed().await;
}
