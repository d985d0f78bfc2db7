//! Learning of the events that other nodes have logged.
//!
//! A notification only wakes this up. It then reads the counter, as it does at intervals anyway,
//! so one that is lost delays an event and never hides it.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::connection::{Fault, Line};

const POLL: Duration = Duration::from_millis(500);

/// The number of the last event that this node knows of. It never falls.
#[derive(Clone)]
pub(super) struct LastEvent(watch::Sender<u64>);

impl LastEvent {
    pub(super) fn new(number: u64) -> Self {
        Self(watch::Sender::new(number))
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<u64> {
        self.0.subscribe()
    }

    pub(super) fn raise(&self, number: u64) {
        self.0.send_if_modified(|known| std::mem::replace(known, number.max(*known)) < number);
    }

    /// Never returns.
    pub(super) async fn follow(self, line: Line) {
        loop {
            // The line has logged it.
            let Err(_) = self.listen(&line).await;
            sleep(POLL).await;
        }
    }

    async fn listen(&self, line: &Line) -> Result<Infallible, Fault> {
        let connection = line.connection().await?;
        connection.run(connection.client.batch_execute("LISTEN ebl")).await?;
        loop {
            self.raise(line.database.history.read(&connection).await?.event);
            let _ = timeout(POLL, connection.notify.notified()).await;
        }
    }
}
