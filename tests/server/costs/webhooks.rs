//! Endpoints whose answers never end.

use ebl::testing::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::Capped;

#[tokio::test]
async fn an_endless_answer_is_not_read() {
    let server = Capped::start().await;
    let networks = json!({"value": ["127.0.0.1/32"]});
    server.acme.put("/v1/config/ebl.webhook.allowed_networks", networks).await.expect(201);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    for _ in 0..100 {
        let webhook = json!({"url": url, "pattern": "user/created/user"});
        server.acme.post("~/webhooks", webhook).await.expect(201);
    }
    server.acme.post("~/users", json!({"username": "ada"})).await.expect(201);

    let mut answers = JoinSet::new();
    for start in ["HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\nx: "].repeat(50) {
        let (mut socket, _) = listener.accept().await.unwrap();
        answers.spawn(async move {
            socket.read_u8().await?;
            socket.write_all(start.as_bytes()).await?;
            tokio::io::copy(&mut tokio::io::repeat(b'x').take(64 << 20), &mut socket).await
        });
    }
    assert!(answers.join_all().await.iter().all(Result::is_err));
    server.assert_unharmed().await;
}
