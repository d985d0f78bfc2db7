//! A server for the targets whose parsers lie inside a service.

use std::sync::LazyLock;

use ebl::App;
use ebl::testing::{Pending, Reply, Session, TestApp};
use tokio::runtime::{Builder, Runtime};

static SERVER: LazyLock<(Runtime, TestApp, Session)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let app = runtime.block_on(TestApp::start(App::new()));
    let acme = runtime.block_on(app.client("acme"));
    (runtime, app, acme)
});

/// Sends the operator's request in the client `acme`. No input may be a fault of the server's.
pub(crate) fn send(request: impl FnOnce(&Session) -> Pending) -> Reply {
    let (runtime, _, acme) = &*SERVER;
    let reply = runtime.block_on(request(acme).into_future());
    assert!(reply.status() < 500, "{}", String::from_utf8_lossy(reply.bytes()));
    reply
}
