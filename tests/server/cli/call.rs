use std::io::{BufRead, BufReader};

use ebl::prelude::*;
use ebl::testing::{TestApp, Value, json};

use super::{Outcome, Shell};
use crate::support::create;

/// Give the input back.
#[derive(Serialize, Deserialize, ToSchema)]
struct Echo {
    /// A postal code.
    code: String,
    count: Option<u32>,
    urgent: Option<bool>,
    #[serde(default)]
    tags: Vec<String>,
    #[serde(default)]
    sizes: Vec<u32>,
    extra: Option<Value>,
}

impl Operation for Echo {
    type Reply = Self;
    const SPEC: Spec = Spec::new("x-mirror/echo/input");
}

struct Mirror;

impl Service for Mirror {
    const CONTEXT: &str = "x-mirror";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<Echo>();
    }
}

impl Handle<Echo> for Mirror {
    async fn handle(&mut self, echo: Echo, _: &Context) -> Result<Echo> {
        Ok(echo)
    }
}

/// A server with a service that the `ebl` binary lacks.
async fn with_mirror() -> (TestApp, Shell) {
    let app = TestApp::start(App::new().service(Workers::single(|| Mirror))).await;
    let shell = Shell::of(&app.operator());
    (app, shell)
}

#[tokio::test]
async fn fields_are_typed_by_the_running_servers_schema() {
    let (_app, shell) = with_mirror().await;
    shell.write("input.json", "\u{feff}{\"count\": 7}\r\n");
    let cases = [
        ("count=3", "count", json!(3)),
        ("urgent=true", "urgent", json!(true)),
        ("tags=1", "tags", json!(["1"])),
        ("tags=a=b tags=c", "tags", json!(["a=b", "c"])),
        ("sizes=[1,2] sizes=3", "sizes", json!([1, 2, 3])),
        ("extra=19", "extra", json!(19)),
        ("extra=1.10", "extra", json!("1.10")),
        ("extra=EUR", "extra", json!("EUR")),
        ("extra:=\"19\"", "extra", json!("19")),
        ("extra={\"a\":[]}", "extra", json!({ "a": [] })),
        ("{\"count\":5}", "count", json!(5)),
        ("@input.json", "count", json!(7)),
    ];
    for (words, field, value) in cases {
        let reply = shell.run(&format!("call x-mirror/echo/input code=8001 {words}")).await.json();
        assert_eq!((&reply["code"], &reply[field]), (&json!("8001"), &value), "{words}");
    }
    let reply = shell.feed("call x-mirror/echo/input -", r#"{"code": "a"}"#).await;
    assert_eq!(reply.json()["code"], "a");
}

#[tokio::test]
async fn each_mistake_is_named_on_stderr() {
    let (_app, shell) = with_mirror().await;
    let cases = [
        ("code=1 count=many", "`count` must be a whole number"),
        ("code=1 cuont=1", "cuont"),
        ("code=1 code=2", "`code` is given twice"),
        ("code=1 extra={broken", "`extra` starts as JSON"),
        ("code=1 hunter2", "input 2 is neither"),
        ("@missing.json", "cannot read missing.json"),
        ("code=1 --all", "has no pages"),
        ("code=1 --output x", "gives no file"),
        ("code=1 --file x", "takes no file"),
        ("code=1 --client nobody", "there is no client `nobody`"),
    ];
    for (words, message) in cases {
        let error = shell.run(&format!("call x-mirror/echo/input {words}")).await.fails(message);
        assert!(!error.contains("hunter2"));
    }
    shell.run("call user/find/account").await.fails("has no operation user/find/account");
}

#[tokio::test]
async fn a_user_without_grants_can_list_and_describe_operations() {
    let (app, _) = with_mirror().await;
    let shell = Shell::of(&app.user("system", "ada").await);
    let listed = shell.run("call --list x-mirror").await.ok();
    assert_eq!(listed, "x-mirror/echo/input  Give the input back\n");
    assert!(shell.run("call --list").await.ok().contains("\nuser/list/user "));
    let described = shell.run("call --describe x-mirror/echo/input").await.ok();
    assert!(described.contains("  code    text, required   A postal code.\n"), "{described}");
    shell.run("call x-mirror/echo/input code=1").await.fails("(forbidden)");
}

#[tokio::test]
async fn files_go_up_and_down_and_pages_are_followed() {
    let app = TestApp::start(App::new()).await;
    let shell = Shell::of(&app.client("acme").await).with("EBL_CLIENT", "acme");
    shell.write("users.csv", "username\nada\nbob\ncy\n");
    let import = "call user/import/user --file users.csv";
    shell.run(&format!("{import} dry_run=true")).await.ok();
    assert_eq!(shell.run(import).await.json()["created"], 3);
    shell.run("call user/export/user --output back.csv").await.ok();
    assert_eq!(shell.read("back.csv").lines().count(), 4);

    let page = shell.run("call user/list/user limit=2").await.json();
    assert_eq!(page["items"].as_array().unwrap().len(), 2);
    let all = shell.run("call user/list/user limit=2 --all").await.ok();
    let users = all.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(
        users.map(|user| user["username"].clone()).collect::<Vec<_>>(),
        ["ada", "bob", "cy"]
    );
}

#[tokio::test]
async fn a_live_stream_is_printed_as_it_comes_and_its_error_ends_the_command() {
    let app = TestApp::start(App::new()).await;
    let (admin, ada) = (app.operator(), app.user("system", "ada").await);
    let grant = admin.grant(ada.id(), &["*/*/*"], None).await;
    let shell = Shell::of(&ada);
    let mut watch = shell.command("call event/list/event live=true pattern=*/created/group");
    let mut child = watch.spawn().unwrap();
    let mut out = BufReader::new(child.stdout.take().unwrap());
    let first = tokio::task::spawn_blocking(move || {
        let mut line = String::new();
        out.read_line(&mut line).unwrap();
        (line, out)
    });
    // Nothing tells when the stream is open.
    for round in (0..10_000).take_while(|_| !first.is_finished()) {
        create(&admin, "~/groups", json!({ "name": format!("group {round}") })).await;
    }
    assert!(first.is_finished(), "nothing was printed");
    let (line, mut out) = first.await.unwrap();
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["address"], "authz/created/group");
    tokio::task::spawn_blocking(move || std::io::copy(&mut out, &mut std::io::sink()));
    admin.delete(&format!("~/grants/{grant}")).await.expect(204);
    Outcome::of(child).await.fails("(forbidden)");
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_quietly() {
    let (_app, shell) = with_mirror().await;
    let lines = ["call --list", "call user/list/user --all", "call user/export/user"];
    for line in lines.into_iter().chain(["completions bash", "openapi"]) {
        let (_, writer) = std::io::pipe().unwrap();
        let outcome = Outcome::of(shell.command(line).stdout(writer).spawn().unwrap()).await;
        assert_eq!((outcome.status, &*outcome.err), (Some(141), ""), "{line}");
    }
}

#[tokio::test]
async fn an_import_with_problems_and_a_number_that_would_be_rounded_fail() {
    let app = TestApp::start(App::new()).await;
    let shell = Shell::of(&app.operator());
    shell.write("users.csv", "username,email\nada,ada@example.com\nbob,nonsense\n");
    let import = shell.run("call user/import/user --file users.csv").await;
    assert_eq!((import.status, &*import.err), (Some(1), "error: problems in users.csv: 1\n"));
    assert_eq!(serde_json::from_str::<Value>(&import.out).unwrap()["created"], 1);
    for value in ["value:=123456789012345678901", "value=[123456789012345678901]"] {
        shell.run(&format!("call config/set/setting key=n {value}")).await.fails("exactly");
    }
}
