//! The `ebl` command: the built-in services, and nothing else.

use mimalloc::MiMalloc;
use mimalloc::sys::mi_option_purge_delay;

/// glibc's keeps freed buffers for each thread, so the peak would grow with their number.
#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

fn main() -> std::process::ExitCode {
    // By default freed pages are kept for a second or more, which adds 30 MB to an import's peak.
    mimalloc::option_set(mi_option_purge_delay, 0);
    ebl::App::new().run()
}
