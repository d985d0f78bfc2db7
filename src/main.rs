//! The `ebl` command: the built-in services, and nothing else.

use mimalloc::MiMalloc;
use mimalloc::sys::mi_option_arena_purge_immediate_size;

/// glibc's keeps freed buffers for each thread, so the peak would grow with their number.
#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// A freed buffer that is larger goes back to the system at once.
const MAX_KEPT_KIB: std::ffi::c_long = 1 << 10;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mi_option_arena_purge_immediate_size, MAX_KEPT_KIB);
    ebl::App::new().run()
}
