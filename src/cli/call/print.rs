//! Replies on stdout: one value as indented JSON, and many as a line each.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use crate::cli::remote::Refusal;

pub(super) fn is_live(response: &Response) -> bool {
    let media_type = response.headers().get(CONTENT_TYPE);
    media_type.is_some_and(|name| name.as_bytes().starts_with(b"text/event-stream"))
}

pub(super) async fn reply(response: Response) -> Result<()> {
    if is_live(&response) {
        return events(response).await;
    }
    match response.json().await.context("the answer is not JSON")? {
        Value::Null => Ok(()),
        value => Ok(writeln!(io::stdout(), "{value:#}")?),
    }
}

pub(super) fn lines(items: &[Value]) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout());
    items.iter().try_for_each(|item| writeln!(out, "{item}"))?;
    out.flush()
}

/// The server sends each event's data as one line, and an error as its last event.
async fn events(response: Response) -> Result<()> {
    let mut lines = StreamReader::new(response.bytes_stream().map_err(io::Error::other)).lines();
    let mut has_failed = false;
    while let Some(line) = lines.next_line().await.context("the stream broke off")? {
        match line.split_once(':').map(|(field, value)| (field, value.trim_start())) {
            Some(("event", "error")) => has_failed = true,
            Some(("data", problem)) if has_failed => {
                Err(serde_json::from_str::<Refusal>(problem)?)?
            }
            Some(("data", item)) => writeln!(io::stdout(), "{item}")?,
            _ => {}
        }
    }
    Ok(())
}
