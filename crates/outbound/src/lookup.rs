//! Looks up the names of endpoints.
//!
//! The system's resolver blocks a thread until it answers, however long ago its caller gave up. So
//! each client has a few lookups at a time, and all together leave most threads for other work.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::LazyLock;

use ebl_bus::{Client, FairSemaphore};

static LOOKUPS: LazyLock<FairSemaphore> =
    LazyLock::new(|| FairSemaphore::new(64, 14).with_reserve(128, 2));

tokio::task_local! {
    /// Clients share HTTP clients, and so their resolvers, which are told nothing but the name.
    static CLIENT_UID: String;
}

/// Counts the lookups of `request` as this client's.
pub(super) async fn for_client<T>(client: &Client, request: impl Future<Output = T>) -> T {
    CLIENT_UID.scope(client.uid().into(), request).await
}

pub(super) fn addresses(name: String) -> impl Future<Output = io::Result<Vec<SocketAddr>>> {
    in_turn(move || Ok((name, 0).to_socket_addrs()?.collect()))
}

fn in_turn<T: Send + 'static>(
    lookup: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> impl Future<Output = io::Result<T>> {
    // Read now, as a connection may be finished on another task.
    let client_uid = CLIENT_UID.try_with(Clone::clone);
    async move {
        let client_uid = client_uid.map_err(io::Error::other)?;
        let turn = LOOKUPS.acquire(&client_uid, 1).await.map_err(io::Error::other)?;
        turn.run_blocking(lookup).await.map_err(io::Error::other)?
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use futures_util::FutureExt;
    use tokio::sync::Mutex;

    use super::*;

    #[tokio::test]
    async fn lookups_that_hang_keep_only_their_clients_turns_after_it_gave_up() {
        let (answer, started) = (Arc::new(Mutex::new(())), Arc::new(AtomicUsize::new(0)));
        let silence = answer.lock().await;
        let client = |uid| Client::new(uid, uid);
        for _ in 0..100 {
            let (answer, started) = (answer.clone(), started.clone());
            let hang = move || {
                started.fetch_add(1, SeqCst);
                drop(answer.blocking_lock());
                Ok(())
            };
            let acme = client("acme");
            let lookup = for_client(&acme, async { in_turn(hang).await });
            assert!(tokio::task::unconstrained(lookup).now_or_never().is_none());
        }
        for_client(&client("other"), async { in_turn(|| Ok(())).await }).await.unwrap();
        while started.load(SeqCst) < 16 {
            tokio::task::yield_now().await;
        }
        assert_eq!(started.load(SeqCst), 16);
        drop(silence);
    }
}
