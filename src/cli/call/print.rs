//! Replies on stdout: one value as indented JSON, and many as a line each.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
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
    whole(response).await.map(drop)
}

async fn whole(response: Response) -> Result<Value> {
    let value: Value = response.json().await.context("the answer is not JSON")?;
    if !value.is_null() {
        writeln!(io::stdout(), "{value:#}")?;
    }
    Ok(value)
}

/// The reply to a file. An import answers with 200 whatever it has left out.
pub(super) async fn report(response: Response, file: &Path) -> Result<()> {
    if is_live(&response) {
        return events(response).await;
    }
    let report = whole(response).await?;
    let problems = report["problems"].as_array().map_or(0, Vec::len);
    ensure!(problems == 0, "problems in {}: {problems}", file.display());
    Ok(())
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
