//! The mail queue and its templates.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ebl::App;
use ebl::testing::{Session, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::authn::support::Acme;
use crate::support::create;

/// Takes one connection, and returns all that it was told. It gives `verdict` to the line that
/// starts with `to`, or as its greeting if that is empty.
async fn smtp_exchange(listener: &TcpListener, to: &str, verdict: &str) -> String {
    let accepted = tokio::time::timeout(Duration::from_secs(25), listener.accept()).await;
    let (reader, mut writer) = accepted.unwrap().unwrap().0.into_split();
    let (mut lines, mut heard, mut in_data) =
        (BufReader::new(reader).lines(), String::new(), false);
    let greeting = if to.is_empty() { verdict } else { "220 ready" };
    writer.write_all(format!("{greeting}\r\n").as_bytes()).await.unwrap();
    while let Ok(Some(line)) = lines.next_line().await {
        heard += &format!("{line}\n");
        let answer = match line.as_str() {
            "QUIT" => break,
            text if in_data && text != "." => continue,
            text if text.starts_with(to) => verdict,
            "DATA" => "354 go on",
            _ => "250 ok",
        };
        in_data = answer.starts_with("354");
        writer.write_all(format!("{answer}\r\n").as_bytes()).await.unwrap();
    }
    heard
}

async fn invite(admin: &Session, email: &str) -> String {
    create(admin, "~/invitations", json!({ "email": email })).await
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
    smtp_exchange(&listener, "RCPT", "451 try later").await;
    while admin.list("~/mail").await[0]["last_error"].is_null() {}
    let _app = app.restart(App::new()).await;

    let mut sent = admin.get("~/events?pattern=mail/sent/message").events().await;
    let heard = smtp_exchange(&listener, "RCPT", "250 ok").await;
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
    smtp_exchange(&listener, "RCPT", "550 no such mailbox").await;
    abandoned.next().await.unwrap();
    assert!(acme.admin.list("~/mail").await.is_empty());
}

#[tokio::test]
async fn a_refusal_that_is_not_about_the_mail_keeps_it() {
    let refusals = [
        ("", "554 no service"),
        ("MAIL", "550 5.7.1 sender not allowed"),
        ("RCPT", "554 5.7.1 Relay access denied"),
        ("DATA", "550-5.4.5 Daily user sending limit exceeded.\r\n550 5.4.5 See our limits"),
    ];
    let keeps_it = async |(to, verdict)| {
        let (_acme, listener) = with_smtp().await;
        smtp_exchange(&listener, to, verdict).await;
        let heard = smtp_exchange(&listener, "RCPT", "250 ok").await;
        assert!(heard.contains("To: ada@example.com"), "{verdict}");
    };
    futures_util::future::join_all(refusals.map(keeps_it)).await;
}

#[tokio::test]
async fn only_the_part_before_the_at_sign_needs_smtputf8() {
    let (acme, listener) = with_smtp().await;
    smtp_exchange(&listener, "RCPT", "250 ok").await;
    invite(&acme.admin, "bob@müller.example").await;
    let heard = smtp_exchange(&listener, "RCPT", "250 ok").await;
    assert!(heard.is_ascii() && heard.contains("RCPT TO:<bob@xn--mller-kva.example>"), "{heard}");

    invite(&acme.admin, "zoë@example.com").await;
    let heard = smtp_exchange(&listener, "EHLO", "250-hello\r\n250-8BITMIME\r\n250 SMTPUTF8").await;
    assert!(heard.contains(" SMTPUTF8") && heard.contains("RCPT TO:<zoë@example.com>"), "{heard}");

    let mut abandoned = acme.admin.get("~/events?pattern=mail/abandoned/message").events().await;
    invite(&acme.admin, "chloë@example.com").await;
    assert!(!smtp_exchange(&listener, "RCPT", "250 ok").await.contains("RCPT"));
    abandoned.next().await.unwrap();
}

#[tokio::test]
async fn eight_clients_with_hanging_mail_leave_connections_for_the_rest() {
    let (acme, listener) = with_smtp().await;
    smtp_exchange(&listener, "RCPT", "250 ok").await;
    for client in 0..8 {
        let admin = acme.app.client(&format!("slow{client}")).await;
        for number in 0..4 {
            invite(&admin, &format!("user{number}@example.com")).await;
        }
    }
    let mut hanging = Vec::new();
    while hanging.len() < 8 + 8 {
        let accepted = tokio::time::timeout(Duration::from_secs(25), listener.accept()).await;
        hanging.push(accepted.unwrap().unwrap());
    }
    invite(&acme.admin, "bob@example.com").await;
    assert!(smtp_exchange(&listener, "RCPT", "250 ok").await.contains("To: bob@example.com"));
}

#[tokio::test]
async fn one_clients_hanging_mail_delays_no_other_clients() {
    let (acme, listener) = with_smtp().await;
    for number in 0..20 {
        invite(&acme.admin, &format!("user{number}@example.com")).await;
    }
    let mut hanging = Vec::new();
    for _ in 0..4 {
        hanging.push(listener.accept().await.unwrap());
    }
    invite(&acme.app.client("other").await, "bob@example.com").await;
    assert!(smtp_exchange(&listener, "RCPT", "250 ok").await.contains("TO:<bob@example.com>"));
}

/// Waits until the folder has just so many files, and returns them, oldest first.
async fn files(folder: &Path, count: usize) -> Vec<PathBuf> {
    for _ in 0..1500 {
        let entries = fs::read_dir(folder).into_iter().flatten();
        let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
        if paths.len() == count && paths.iter().all(|path| path.extension().is_some()) {
            paths.sort();
            return paths;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let names = fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().file_name());
    panic!("the folder never had {count} files, and has {:?}", Vec::from_iter(names));
}

#[tokio::test]
async fn a_file_goes_with_its_user_its_client_or_its_link() {
    let acme = Acme::start().await;
    let (other, folder) = (acme.app.client("other").await, acme.app.data_dir().join("mail"));
    invite(&acme.admin, "stays@example.com").await;
    invite(&other, "cy@example.com").await;
    let bob = invite(&acme.admin, "bob@example.com").await;
    let all = files(&folder, 3).await;
    acme.admin.delete(&format!("~/users/{bob}")).await.expect(204);
    assert_eq!(files(&folder, 2).await, all[..2]);
    other.patch("~", json!({ "status": "suspended" })).await.expect(200);
    other.delete("~?purge=true").await.expect(204);
    assert_eq!(files(&folder, 1).await, all[..1]);

    acme.set("ebl.authn.invitation_lifetime_seconds", 3).await;
    invite(&acme.admin, "dee@example.com").await;
    files(&folder, 2).await;
    assert_eq!(files(&folder, 1).await, all[..1]);
}

#[tokio::test]
async fn a_start_removes_the_files_that_should_have_gone_and_no_others() {
    let Acme { app, admin, .. } = Acme::start().await;
    let folder = app.data_dir().join("mail");
    invite(&admin, "stays@example.com").await;
    let bob = invite(&admin, "bob@example.com").await;
    let [stays, of_bob] = &files(&folder, 2).await[..] else { unreachable!() };
    let orphan = fs::read(of_bob).unwrap();
    admin.delete(&format!("~/users/{bob}")).await.expect(204);
    app.settle().await;
    fs::write(of_bob, orphan).unwrap();
    // One that no user can be found for may have been Bob's.
    let unlabelled = [
        ("msg_old.eml", 8, "stays"),
        ("msg_ownerless.eml", 6, "robert"),
        ("msg_recent.eml", 6, "stays"),
        ("notes.eml", 8, "bob"),
    ];
    let unlabelled = unlabelled.map(|(name, days, to)| {
        fs::write(folder.join(name), format!("To: {to}@example.com\r\n\r\nHello")).unwrap();
        let file = File::open(folder.join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_hours(days * 24)).unwrap();
        folder.join(name)
    });

    let _app = app.restart(App::new()).await;
    assert_eq!(files(&folder, 3).await, [std::slice::from_ref(stays), &unlabelled[2..]].concat());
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
