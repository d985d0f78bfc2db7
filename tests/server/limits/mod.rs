//! What a caller can make the server hold or wait for is bounded.

mod overload;
mod pace;
mod sizes;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ebl::bus::{ByteStream, ItemStream, Listing};
use ebl::prelude::*;
use ebl::testing::{Session, TestApp};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;

/// Wait until the test lets it through.
#[operation("gate/pass/caller" -> (), post = "~/gate")]
struct Wait {}

/// Download a file that has no end.
#[operation("gate/get/flood" -> ByteStream, get = "~/flood")]
struct Flood {
    /// It means nothing here.
    live: Option<bool>,
}

/// List nobody, or follow them.
#[operation("gate/list/caller" -> Listing<String>, get = "~/callers", live_field = "follow")]
struct ListCallers {
    #[serde(default)]
    follow: bool,
}

struct Shared {
    passes: Semaphore,
    /// The client of each call, in the order that workers took them.
    served: Mutex<Vec<String>>,
    flooded_bytes: AtomicUsize,
}

struct Gate(Arc<Shared>);

impl Service for Gate {
    const CONTEXT: &str = "gate";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<Wait>().handle::<Flood>().handle::<ListCallers>();
    }
}

impl Handle<Wait> for Gate {
    async fn handle(&mut self, _: Wait, cx: &Context) -> Result<()> {
        self.0.served.lock().push(cx.client().id().into());
        self.0.passes.acquire().await.unwrap().forget();
        Ok(())
    }
}

impl Handle<Flood> for Gate {
    async fn handle(&mut self, _: Flood, _: &Context) -> Result<ByteStream> {
        let shared = self.0.clone();
        let chunks = futures_util::stream::repeat_with(move || {
            shared.flooded_bytes.fetch_add(1 << 16, Ordering::Relaxed);
            Ok(vec![0; 1 << 16].into())
        });
        Ok(ByteStream::new("application/octet-stream", chunks))
    }
}

impl Handle<ListCallers> for Gate {
    async fn handle(&mut self, list: ListCallers, _: &Context) -> Result<Listing<String>> {
        Ok(if list.follow {
            Listing::Live(ItemStream::new(futures_util::stream::pending()))
        } else {
            Listing::Page(Page::new(Vec::new(), None))
        })
    }
}

/// A server with the gate on one worker, for which eight calls can queue.
async fn gated(flags: &[&str]) -> (TestApp, Arc<Shared>) {
    let passes = Semaphore::new(0);
    let shared = Arc::new(Shared { passes, served: Mutex::default(), flooded_bytes: 0.into() });
    let for_gate = shared.clone();
    let gate = Workers::pool(1, move || Gate(for_gate.clone())).queue(8);
    (TestApp::start_with(App::new().service(gate), flags).await, shared)
}

async fn eventually(holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("it never came about");
}

/// A connection on which a test writes HTTP itself.
struct Wire(TcpStream);

impl Wire {
    /// Each `source` is another loopback address.
    async fn from(source: u8, app: &TestApp) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, source], 0).into()).unwrap();
        Self(
            socket.connect(app.url().trim_start_matches("http://").parse().unwrap()).await.unwrap(),
        )
    }

    /// Sends a request's head in the name of `caller`. Each of `headers` ends its line.
    async fn ask(app: &TestApp, caller: &Session, request: &str, headers: &str) -> Self {
        let mut wire = Self::from(1, app).await;
        let (request, token) = (request.replace('~', "/v1/clients/system"), caller.token());
        let head = format!("Host: ebl\r\nAuthorization: Bearer {token}\r\n{headers}");
        wire.send(format!("{request} HTTP/1.1\r\n{head}\r\n")).await;
        wire
    }

    async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    async fn status(&mut self) -> u16 {
        let mut start = [0; "HTTP/1.1 200".len()];
        self.0.read_exact(&mut start).await.unwrap();
        str::from_utf8(&start[9..]).unwrap().parse().unwrap()
    }

    /// All that comes until the server closes the connection.
    async fn rest(mut self) -> String {
        let mut text = String::new();
        let read = tokio::time::timeout(Duration::from_secs(20), self.0.read_to_string(&mut text));
        read.await.expect("the connection stays open").unwrap();
        text
    }
}
