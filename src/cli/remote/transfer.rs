//! Files on their way to and from the server. They are streamed, and show their progress when
//! stderr is a terminal.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::TryStreamExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, RequestBuilder, Response};
use tempfile::NamedTempFile;
use tokio::fs::File;
use tokio_util::io::ReaderStream;

use super::Remote;

const WITH_TOTAL: &str = "{spinner} {wide_bar} {bytes}/{total_bytes}, {eta} left";
const WITHOUT_TOTAL: &str = "{spinner} {bytes} at {bytes_per_sec}";

const BROKEN: &str = "the download broke off";
const CHUNK_BYTES: usize = 64 << 10;

/// The media type of a file whose format the server is to find out.
pub(crate) const ANY_BYTES: &str = "application/octet-stream";

/// What is to be uploaded.
pub(crate) struct Source {
    file: File,
    length: Option<u64>,
}

impl Source {
    /// Opens a file, or stdin for `-`.
    pub(crate) async fn open(path: &Path) -> Result<Self> {
        if path == "-" {
            let stdin = fs::File::from(io::stdin().as_fd().try_clone_to_owned()?);
            return Ok(Self { file: stdin.into(), length: None });
        }
        let unreadable = || format!("cannot read {}", path.display());
        let file = File::open(path).await.with_context(unreadable)?;
        let metadata = file.metadata().await.with_context(unreadable)?;
        ensure!(!metadata.is_dir(), "{} is a folder; name a file", path.display());
        Ok(Self { file, length: metadata.is_file().then_some(metadata.len()) })
    }

    /// Sends `request` with this as its body. The bar stays until the server has answered.
    pub(crate) async fn upload(
        self,
        remote: &Remote,
        mut request: RequestBuilder,
    ) -> Result<Response> {
        let progress = progress(self.length)?;
        let sent = progress.clone();
        let chunks = ReaderStream::with_capacity(self.file, CHUNK_BYTES)
            .inspect_ok(move |chunk| sent.inc(chunk.len() as u64));
        if let Some(length) = self.length {
            request = request.header(CONTENT_LENGTH, length);
        }
        let response = remote.send(request.body(Body::wrap_stream(chunks))).await;
        progress.finish_and_clear();
        response
    }
}

/// Downloads to a file or, without one or for `-`, to stdout.
pub(crate) async fn deliver(mut response: Response, path: Option<&Path>) -> Result<()> {
    let mut out = io::stdout();
    if let Some(path) = path.filter(|path| *path != "-") {
        save(response, path).await?;
    } else if out.is_terminal() {
        let media_type = response.headers().get(CONTENT_TYPE);
        let is_text = media_type.is_some_and(|name| name.as_bytes().starts_with(b"text/"));
        ensure!(is_text, "the answer is not text; name a file for it, or redirect stdout");
        // A bar would be drawn across the text.
        while let Some(chunk) = response.chunk().await.context(BROKEN)? {
            out.write_all(&chunk)?;
        }
    } else {
        download(response, &mut out).await?;
    }
    Ok(())
}

/// Copies the response's body to `out`, and returns its length. Half a body is an error.
pub(crate) async fn download(mut response: Response, out: &mut impl Write) -> Result<u64> {
    let progress = progress(response.content_length())?;
    while let Some(chunk) = response.chunk().await.context(BROKEN)? {
        out.write_all(&chunk)?;
        progress.inc(chunk.len() as u64);
    }
    out.flush()?;
    Ok(progress.position())
}

/// Downloads to a file, which appears whole or not at all and which only its owner can read.
pub(crate) async fn save(response: Response, path: &Path) -> Result<u64> {
    let unwritten = || format!("{} is not written", path.display());
    // Neither a device such as /dev/null nor a link is to be replaced.
    if fs::metadata(path).is_ok_and(|there| !there.is_file()) {
        let mut device = fs::File::options().write(true).open(path).with_context(unwritten)?;
        return download(response, &mut device).await.with_context(unwritten);
    }
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().with_context(unwritten)?;
    let mut file = NamedTempFile::new_in(folder).with_context(unwritten)?;
    // Dying of the signal would leave the temporary file behind.
    let length = tokio::select! {
        length = download(response, &mut file) => length,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    let length = length.with_context(unwritten)?;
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
