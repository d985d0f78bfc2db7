//! The `ebl` command: the built-in services, and nothing else.

use mimalloc::MiMalloc;
use mimalloc::sys::{mi_option_page_max_reclaim, mi_option_purge_delay};

/// glibc's keeps freed buffers for each thread, so the peak would grow with their number.
#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

fn main() -> std::process::ExitCode {
    // By default freed pages are kept for a second or more, which adds 30 MB to an import's peak.
    mimalloc::option_set(mi_option_purge_delay, 0);
    // By default a thread takes back every page of its own that it frees in, and then keeps their
    // room from the others while it idles. That adds another 30 MB.
    mimalloc::option_set(mi_option_page_max_reclaim, 4);
    ebl::App::new().run()
}
