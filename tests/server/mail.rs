//! The mail queue and its templates.

use ebl::App;
use ebl::testing::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::authn::support::Acme;

/// Takes one connection, answers the recipient with `verdict`, and returns all that it was told.
async fn smtp_exchange(listener: &TcpListener, verdict: &str) -> String {
    let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
    let (mut lines, mut heard, mut in_data) =
        (BufReader::new(reader).lines(), String::new(), false);
    writer.write_all(b"220 ready\r\n").await.unwrap();
    while let Ok(Some(line)) = lines.next_line().await {
        heard += &format!("{line}\n");
        let answer = match line.as_str() {
            "QUIT" => break,
            "DATA" => "354 go on",
            text if in_data && text != "." => continue,
            text if text.starts_with("RCPT") => verdict,
            _ => "250 ok",
        };
        in_data = line == "DATA";
        writer.write_all(format!("{answer}\r\n").as_bytes()).await.unwrap();
    }
    heard
}

async fn with_smtp() -> (Acme, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("smtp://{}", listener.local_addr().unwrap());
    let acme =
        Acme::start_with(&["--smtp-url", &url, "--mail-from", "Portal <id@example.com>"]).await;
    acme.ada.post("/v1/me/email/verification", json!({})).await.expect(204);
    (acme, listener)
}

#[tokio::test]
async fn mail_that_could_not_be_sent_is_tried_again_after_a_restart() {
    let (Acme { app, admin, .. }, listener) = with_smtp().await;
    smtp_exchange(&listener, "451 try later").await;
    while admin.list("~/mail").await[0]["last_error"].is_null() {}
    let _app = app.restart(App::new()).await;

    let mut sent = admin.get("~/events?pattern=mail/sent/message").events().await;
    let heard = smtp_exchange(&listener, "250 ok").await;
    assert!(
        heard.contains("RCPT TO:<ada@example.com>")
            && heard.contains("From: Portal <id@example.com>")
    );
    sent.next().await.unwrap();
    assert!(admin.list("~/mail").await.is_empty());
}

#[tokio::test]
async fn mail_that_is_refused_for_good_is_given_up() {
    let (acme, listener) = with_smtp().await;
    let mut abandoned = acme.admin.get("~/events?pattern=mail/abandoned/message").events().await;
    smtp_exchange(&listener, "550 no such mailbox").await;
    abandoned.next().await.unwrap();
    assert!(acme.admin.list("~/mail").await.is_empty());
}

#[tokio::test]
async fn deleting_a_user_withdraws_their_mail() {
    let (acme, _silent_server) = with_smtp().await;
    assert!(!json!(acme.admin.list("~/mail").await).to_string().contains("ebl_lnk_"));
    acme.admin.delete(&acme.of_ada("")).await.expect(204);
    acme.app.settle().await;
    assert!(acme.admin.list("~/mail").await.is_empty());
}

#[tokio::test]
async fn a_client_overrides_a_template_in_its_users_languages() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    let path = "~/config/ebl.mail.template.verification";
    let template = |text| json!({ "value": { "subject": "Hi", "text": text } });
    acme.admin.put(path, template("{{ lnk }} {{ link }}")).await.expect(422);
    acme.admin.put(path, template("There is no link")).await.expect(422);
    acme.admin.grant(acme.ada.id(), &["config/*/*"], None).await;
    acme.ada.put(path, template("https://evil.example/{{ token }}")).await.expect(403);

    let own = json!({
        "subject": "Welcome to {{ client_name }}",
        "text": "https://portal.example/{{client}}?token={{ token }}",
        "translations": { "de": { "subject": "Hallo {{ name }}", "text": "{{ link }}", "html": "<b>{{ name }}</b> {{ link }}" } },
    });
    acme.set("ebl.mail.template.verification", own).await;
    acme.ada.post("/v1/me/email/verification", json!({})).await.expect(204);
    let mail = mailbox.next().await;
    assert_eq!(mail.header("Subject"), "Welcome to acme");
    assert!(mail.link().starts_with("https://portal.example/acme?token=ebl_lnk_"));

    acme.ada
        .patch("/v1/me/profile", json!({ "locale": "de-CH", "display_name": "<Ada>" }))
        .await
        .expect(200);
    acme.admin.post(&acme.of_ada("/verification"), json!({})).await.expect(204);
    let mail = mailbox.next().await;
    assert_eq!(mail.header("Subject"), "Hallo <Ada>");
    assert!(mail.0.contains("<b>&lt;Ada&gt;</b>"));
}
