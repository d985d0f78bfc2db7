//! The real `ebl serve`: its first start, its stop, its death and its refusals.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use ebl::testing::{PASSWORD, Session, json};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// A server process, which is killed with SIGKILL when this is dropped.
pub(crate) struct Process {
    child: Child,
    pub(crate) anonymous: Session,
}

pub(crate) fn serve(data_dir: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ebl"));
    command
        .env_clear()
        .env("EBL_LISTEN", "127.0.0.1:0")
        .env("EBL_ADMIN_PASSWORD", PASSWORD)
        .env("EBL_LOG", "error");
    command.arg("serve").arg("--data-dir").arg(data_dir).stdout(Stdio::piped());
    command
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let mut greeting = String::new();
        // One byte at a time, so that the rest stays in the pipe.
        BufReader::with_capacity(1, child.stdout.as_mut().unwrap())
            .read_line(&mut greeting)
            .unwrap();
        let url = greeting.strip_prefix("EBL is listening on ").unwrap().trim();
        Self { anonymous: Session::at(url), child }
    }

    pub(crate) async fn operator(&self) -> Session {
        self.anonymous.sign_in("system", "admin", PASSWORD).await
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    fn terminate(&self) {
        kill_process(self.pid(), Signal::TERM).unwrap();
    }

    pub(crate) fn stop(self) {
        self.terminate();
        self.output();
    }

    /// The rest of what it printed, once it has ended well.
    fn output(mut self) -> String {
        assert!(self.child.wait().unwrap().success());
        std::io::read_to_string(self.child.stdout.take().unwrap()).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// The one line that a start which must fail writes.
pub(crate) fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
    message
}

#[tokio::test]
async fn all_that_was_acknowledged_is_there_after_sigkill() {
    let folder = TempDir::new().unwrap();
    let server = Process::start(&mut serve(folder.path()));
    let acme = server.operator().await.within("acme");
    acme.post("/v1/clients", json!({"id": "acme", "name": "Acme"})).await.expect(201);
    let user =
        acme.post("~/users", json!({"username": "Ada", "password": PASSWORD})).await.expect(201);
    let permissions = json!(["address/*/*", "config/*/setting"]);
    acme.put("~/roles/clerk", json!({"permissions": permissions})).await.expect(201);
    let grant =
        acme.post("~/grants", json!({"subject": user["id"], "role": "clerk"})).await.expect(201);

    let ada = server.anonymous.sign_in("acme", "ada", PASSWORD).await;
    ada.get("~/users").await.expect(403);
    ada.put("~/config/shop.currency", json!({"value": "CHF"})).await.expect(201);
    let book = format!(
        "~/books/{}",
        ada.post("~/books", json!({"name": "Friends"})).await.expect(201).text("id")
    );
    let card =
        "BEGIN:VCARD\r\nVERSION:3.0\r\nFN:Grace Hopper\r\nEMAIL:grace@example.com\r\nEND:VCARD\r\n";
    let report =
        ada.request("POST", &format!("{book}/import")).body("text/vcard", card).await.expect(200);
    assert_eq!(report["created"], 1);
    drop(server);

    let server = Process::start(&mut serve(folder.path()));
    let acme = server.operator().await.within("acme");
    assert_eq!(acme.get("~").await.expect(200)["name"], "Acme");
    assert_eq!(acme.list("~/users").await, [user.json().clone()]);
    assert_eq!(acme.get("~/roles/clerk").await["permissions"], permissions);
    let mut grant = grant.json().clone();
    grant["subject_name"] = json!("Ada");
    assert_eq!(acme.list("~/grants").await, [grant]);
    let ada = server.anonymous.within("acme").with_token(ada.token());
    ada.get("~/users").await.expect(403);
    assert_eq!(ada.get("~/config/shop.currency").await.expect(200)["value"], "CHF");
    assert_eq!(
        ada.list(&format!("{book}/contacts")).await[0]["emails"][0]["value"],
        "grace@example.com"
    );
}

#[tokio::test]
async fn a_made_up_password_is_printed_once_and_works() {
    let folder = TempDir::new().unwrap();
    let start = || Process::start(serve(folder.path()).env_remove("EBL_ADMIN_PASSWORD"));
    let first = start();
    first.terminate();
    let output = first.output();
    let password = output.split("this once: ").nth(1).unwrap().lines().next().unwrap();

    let second = start();
    second.anonymous.sign_in("system", "admin", password).await;
    second.terminate();
    assert!(!second.output().contains("this once"));
}

#[tokio::test]
async fn sigterm_finishes_the_request_in_hand_and_ends_streams() {
    let folder = TempDir::new().unwrap();
    let server = Process::start(&mut serve(folder.path()));
    let admin = server.operator().await;
    let mut events = admin.get("~/events?pattern=none/*/*").events().await;
    let mut socket = TcpStream::connect(admin.url().trim_start_matches("http://")).unwrap();
    let body = r#"{"username": "ada"}"#;
    write!(
        socket,
        "POST /v1/clients/system/users HTTP/1.1\r\nHost: ebl\r\nAuthorization: Bearer {}\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\nExpect: 100-continue\r\n\r\n",
        admin.token(),
        body.len()
    )
    .unwrap();
    socket.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();

    server.terminate();
    assert_eq!(events.next().await.unwrap()["code"], "stopping");
    socket.write_all(body.as_bytes()).unwrap();
    let response = std::io::read_to_string(socket).unwrap();
    assert!(response.starts_with("HTTP/1.1 201"), "{response}");
    server.output();
}

#[test]
fn a_start_that_cannot_work_says_what_to_do_in_one_line() {
    let folder = TempDir::new().unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let on_taken_port =
        refusal(serve(folder.path()).env("EBL_LISTEN", taken.local_addr().unwrap().to_string()));
    assert!(on_taken_port.contains("choose another address with --listen"), "{on_taken_port}");

    let running = Process::start(&mut serve(folder.path()));
    assert!(refusal(&mut serve(folder.path())).contains("in use by another process"));
    drop(running);

    // Nobody, root included, can make a folder below a file.
    assert!(
        refusal(&mut serve(&folder.path().join("secret.key/data"))).contains("cannot write to")
    );

    let other_key = ebl::store::Vault::generate_key().unwrap();
    assert!(refusal(serve(folder.path()).env("EBL_SECRET_KEY", other_key)).contains("not the one"));
    assert!(
        refusal(serve(folder.path()).env("EBL_SECRET_KEY", "short")).contains("32 bytes in base64")
    );
    std::fs::remove_file(folder.path().join("secret.key")).unwrap();
    assert!(refusal(&mut serve(folder.path())).contains("key is missing"));
}

#[tokio::test]
async fn a_first_start_with_a_weak_password_is_completed_by_the_next() {
    let folder = TempDir::new().unwrap();
    assert!(
        refusal(serve(folder.path()).env("EBL_ADMIN_PASSWORD", "short"))
            .contains("EBL_ADMIN_PASSWORD")
    );
    let server = Process::start(&mut serve(folder.path()));
    assert_eq!(server.operator().await.list("/v1/clients").await.len(), 1);
}

#[tokio::test]
async fn a_hangup_without_tls_is_ignored() {
    let folder = TempDir::new().unwrap();
    let server = Process::start(&mut serve(folder.path()));
    kill_process(Pid::from_child(&server.child), Signal::HUP).unwrap();
    server.operator().await;
    server.terminate();
    server.output();
}

#[test]
fn the_store_is_its_owners_alone_also_when_the_key_comes_from_outside() {
    let folder = TempDir::new().unwrap();
    let key = ebl::store::Vault::generate_key().unwrap();
    let _server = Process::start(serve(folder.path()).env("EBL_SECRET_KEY", key));
    assert_eq!(folder.path().join("store").metadata().unwrap().mode() & 0o777, 0o700);
}
