//! `/healthz` says that the process answers, and `/readyz` that it can do its work.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use axum::{Extension, Json, Router};
use ebl_bus::{Context, Error, ErrorKind, Result};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::problem::Problem;

/// A condition that takes longer to check does not hold.
const CHECK_TIMEOUT: Duration = Duration::from_secs(3);
/// Anyone may ask, so a verdict is given out again for this long.
const FRESH: Duration = Duration::from_millis(250);

type Check = Box<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>;
/// A ready server may have a warning.
type Verdict = Result<Option<String>, Arc<Error>>;

/// What must hold for the server to be ready.
#[derive(Default)]
pub(crate) struct Readiness {
    conditions: Vec<(&'static str, Check)>,
    warnings: Vec<(&'static str, Check)>,
    last: Mutex<Option<(Instant, Verdict)>>,
}

impl Readiness {
    /// Adds a condition on `part`, such as "the store". Anyone can read its error's detail.
    pub(crate) fn require<F>(
        &mut self,
        part: &'static str,
        check: impl Fn() -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.conditions.push((part, Box::new(move || check().boxed())));
    }

    /// Adds a condition without which the server still does a part of its work, and so must go on
    /// getting requests.
    pub(crate) fn warn_unless<F>(
        &mut self,
        part: &'static str,
        check: impl Fn() -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.warnings.push((part, Box::new(move || check().boxed())));
    }

    async fn verdict(&self) -> Verdict {
        let mut last = self.last.lock().await;
        if let Some((_, verdict)) = last.as_ref().filter(|(at, _)| at.elapsed() < FRESH) {
            return verdict.clone();
        }
        let (required, wanted) = tokio::join!(all_hold(&self.conditions), all_hold(&self.warnings));
        let warning = wanted.err().map(|error| error.detail().to_owned());
        let verdict = required.map(|()| warning).map_err(Arc::new);
        match (&verdict, last.as_ref().map_or(&Ok(None), |(_, before)| before)) {
            (Err(error), Ok(_)) => tracing::warn!("not ready: {error:#}"),
            (Ok(Some(warning)), Ok(None) | Err(_)) => tracing::warn!("ready, but {warning}"),
            (Ok(None), Ok(Some(_)) | Err(_)) => tracing::info!("ready again"),
            _ => {}
        }
        last.insert((Instant::now(), verdict)).1.clone()
    }
}

async fn all_hold(conditions: &[(&str, Check)]) -> Result<()> {
    try_join_all(conditions.iter().map(|(part, check)| holds(part, check()))).await.map(drop)
}

async fn holds(part: &str, check: BoxFuture<'_, Result<()>>) -> Result<()> {
    match timeout(CHECK_TIMEOUT, check).await {
        Ok(Err(error)) if error.kind() != ErrorKind::Unavailable => {
            Err(Error::unavailable(format!("{part} has failed")).caused_by(error))
        }
        Ok(outcome) => outcome,
        Err(_) => Err(Error::unavailable(format!("{part} does not answer"))),
    }
}

pub(super) fn router(readiness: Readiness, stopping: CancellationToken) -> Router {
    let readiness = Arc::new(readiness);
    let ready = async move |Extension(cx): Extension<Context>| {
        let stop = || Error::unavailable("the server is stopping").with_code("stopping").into();
        let verdict = stopping.run_until_cancelled(readiness.verdict()).await;
        match verdict.unwrap_or_else(|| Err(stop())) {
            Ok(None) => Ok(Json(json!({ "status": "ready" }))),
            Ok(Some(warning)) => Ok(Json(json!({ "status": "ready", "warning": warning }))),
            Err(error) => Err(Problem::new(&error, &cx)),
        }
    };
    Router::new()
        .route("/healthz", get(async || Json(json!({ "status": "ok" }))))
        .route("/readyz", get(ready))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[tokio::test]
    async fn a_failure_is_told_without_its_cause_until_it_ends() {
        static IS_UP: AtomicBool = AtomicBool::new(false);
        let mut readiness = Readiness::default();
        readiness.require("the store", async || Ok(()));
        readiness.require("the broker", async || {
            IS_UP.load(Ordering::Relaxed).then_some(()).ok_or_else(|| Error::internal("secret"))
        });
        assert_eq!(readiness.verdict().await.unwrap_err().detail(), "the broker has failed");
        IS_UP.store(true, Ordering::Relaxed);
        tokio::time::sleep(FRESH).await;
        assert_eq!(readiness.verdict().await.unwrap(), None);
    }
}
