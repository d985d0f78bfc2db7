//! Load for etcd over gRPC, its own protocol.
//!
//! The two messages are written out here, so that the client takes as little of the cores as `wrk`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use axum::http::Request;
use bytes::Bytes;
use h2::client::SendRequest;
use tokio::net::TcpStream;

use crate::{SPELL, rate_over};

/// `method` is `Put` or `Range`. Each line of the file at `keys` is a key.
pub(crate) async fn load(port: u16, method: &str, keys: &str) -> Result<f64> {
    let socket = TcpStream::connect(("127.0.0.1", port)).await?;
    socket.set_nodelay(true)?;
    // One connection carries all calls, as with etcd's own client.
    let (client, connection) = h2::client::handshake(socket).await?;
    tokio::spawn(connection);
    let keys = Vec::from_iter(std::fs::read_to_string(keys)?.lines().map(String::from));
    let url = format!("http://127.0.0.1:{port}/etcdserverpb.KV/{method}");
    let (is_put, shared) = (method == "Put", Arc::new((keys, url, AtomicUsize::new(0))));
    rate_over(3 * SPELL, 64, move |_| {
        let (client, shared) = (client.clone(), shared.clone());
        async move {
            let (keys, url, sent) = &*shared;
            let number = sent.fetch_add(1, Ordering::Relaxed);
            let (key, value) = (&keys[number % keys.len()], format!("value-{number:08}"));
            let fields = if is_put { vec![key, &value] } else { vec![key] };
            let reply = call(client, url, message(&fields)?).await?;
            ensure!(is_put || reply.windows(6).any(|part| part == b"value-"), "no value for {key}");
            Ok(())
        }
    })
    .await
}

/// A gRPC frame with a protobuf message whose fields, from 1 on, are these bytes.
fn message(fields: &[&String]) -> Result<Bytes> {
    const LENGTH_DELIMITED: u8 = 2;
    let mut message = Vec::new();
    for (number, field) in (1..).zip(fields) {
        message.push(number << 3 | LENGTH_DELIMITED);
        leb128::write::unsigned(&mut message, field.len() as u64)?;
        message.extend(field.bytes());
    }
    Ok([&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat().into())
}

async fn call(client: SendRequest<Bytes>, url: &str, message: Bytes) -> Result<Vec<u8>> {
    let request = Request::post(url).header("content-type", "application/grpc");
    let request = request.header("te", "trailers").body(())?;
    let (response, mut sending) = client.ready().await?.send_request(request, false)?;
    sending.send_data(message, true)?;
    let (mut body, mut reply) = (response.await?.into_body(), Vec::new());
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        reply.extend(chunk);
    }
    let trailers = body.trailers().await?.context("etcd has refused a call")?;
    ensure!(trailers.get("grpc-status").is_some_and(|it| it == "0"), "etcd says {trailers:?}");
    Ok(reply)
}
