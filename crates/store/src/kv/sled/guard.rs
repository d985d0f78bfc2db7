//! Turns what sled does on damaged files into one plain error.
//!
//! It may return an error, panic, or panic on a thread of its own and leave its caller waiting for
//! ever. The text of such a panic helps no operator, so it is logged only at the level `debug`.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use ebl_bus::{Error, Result};
use rustix::io::Errno;

pub(super) const REMEDY: &str = "restore a backup into a new data folder or, if there is none, \
                                 keep what is left with `ebl compact --salvage`";
const DAMAGED: &str = "store_damaged";

/// sled's threads serve the whole process, and do not recover.
static HAS_LOST_A_THREAD: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_IN_SLED: Cell<bool> = const { Cell::new(false) };
}

/// `how` is a clause about the store, for the operator.
pub(super) fn damaged(how: impl Into<String>) -> Error {
    Error::unavailable(how).with_code(DAMAGED)
}

pub(super) fn unreadable() -> Error {
    damaged("a part of it cannot be read")
}

pub(super) fn is_damage(error: &Error) -> bool {
    error.code() == DAMAGED
}

/// Every call of sled goes through this.
pub(super) fn guarded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    if !thread::panicking() {
        HOOK.call_once(quiet_sleds_panics);
    }
    let was_in_sled = IS_IN_SLED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    IS_IN_SLED.set(was_in_sled);
    outcome.map_err(|_| unreadable())?
}

/// A disk that takes no write may still have all that it took.
pub(super) fn write_failure(error: sled::Error) -> Error {
    match error {
        sled::Error::Io(error) => Error::internal(error),
        error => failure(error),
    }
}

pub(super) fn failure(error: sled::Error) -> Error {
    match error {
        sled::Error::Io(error) if !is_loss(&error) => Error::internal(error),
        error => {
            tracing::debug!("sled failed: {error}");
            unreadable()
        }
    }
}

/// Other errors, such as a full disk or a missing right, say nothing about the data.
fn is_loss(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof)
        || Errno::from_io_error(error) == Some(Errno::IO)
}

fn quiet_sleds_panics() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let is_sleds = thread::current().name().is_some_and(|name| name.starts_with("sled-io"));
        HAS_LOST_A_THREAD.fetch_or(is_sleds, Ordering::Relaxed);
        if is_sleds || IS_IN_SLED.get() {
            tracing::debug!("sled failed: {panic}");
        } else {
            previous(panic);
        }
    }));
}

/// Fails once a call of sled may never return.
pub(super) fn check_sleds_threads() -> Result<()> {
    if HAS_LOST_A_THREAD.load(Ordering::Relaxed) { Err(unreadable()) } else { Ok(()) }
}

/// Runs `work` on a thread of its own, and leaves that behind if sled can no longer answer it.
pub(super) fn unless_stuck<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (done, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || done.send(work()).is_ok()).map_err(Error::internal)?;
    loop {
        match outcome.recv_timeout(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) => check_sleds_threads()?,
            outcome => return outcome.map_err(Error::internal),
        }
    }
}
