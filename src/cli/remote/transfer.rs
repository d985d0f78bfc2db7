//! Files on their way to and from the server. They are streamed, and show their progress when
//! stderr is a terminal.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, RequestBuilder, Response};
use tempfile::NamedTempFile;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use super::Remote;

const WITH_TOTAL: &str = "{spinner} {wide_bar} {bytes}/{total_bytes}, {eta} left";
const WITHOUT_TOTAL: &str = "{spinner} {bytes} at {bytes_per_sec}";

const CHUNK_BYTES: usize = 64 << 10;

/// Sends `request` with all of `source` as its body. The bar stays until the server has answered.
pub(crate) async fn upload(
    remote: &Remote,
    request: RequestBuilder,
    source: impl AsyncRead + Send + 'static,
    length: Option<u64>,
) -> Result<Response> {
    let progress = progress(length)?;
    let sent = progress.clone();
    let chunks = ReaderStream::with_capacity(source, CHUNK_BYTES)
        .inspect_ok(move |chunk| sent.inc(chunk.len() as u64));
    let request = length.into_iter().fold(request, |r, length| r.header(CONTENT_LENGTH, length));
    let response = remote.send(request.body(Body::wrap_stream(chunks))).await;
    progress.finish_and_clear();
    response
}

/// Copies the response's body to `out`, and returns its length. Half a body is an error.
pub(crate) async fn download(mut response: Response, out: &mut impl Write) -> Result<u64> {
    let progress = progress(response.content_length())?;
    while let Some(chunk) = response.chunk().await.context("the download broke off")? {
        out.write_all(&chunk)?;
        progress.inc(chunk.len() as u64);
    }
    out.flush()?;
    Ok(progress.position())
}

/// Downloads to a file, which appears whole or not at all and which only its owner can read.
pub(crate) async fn save(response: Response, path: &Path) -> Result<u64> {
    let unwritten = || format!("{} is not written", path.display());
    let folder = path.parent().with_context(unwritten)?;
    let mut file = NamedTempFile::new_in(folder).with_context(unwritten)?;
    let length = download(response, &mut file).await.with_context(unwritten)?;
    file.as_file().sync_all().with_context(unwritten)?;
    file.persist(path).map_err(|failure| failure.error).with_context(unwritten)?;
    Ok(length)
}

/// A bar that is cleared when it is dropped.
fn progress(total: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), WITH_TOTAL),
        None => (ProgressBar::no_length(), WITHOUT_TOTAL),
    };
    let bar = bar.with_style(ProgressStyle::with_template(template)?);
    bar.enable_steady_tick(Duration::from_millis(100));
    Ok(bar.with_finish(ProgressFinish::AndClear))
}
