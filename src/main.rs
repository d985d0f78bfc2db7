//! The `ebl` command: the built-in services, and nothing else.

fn main() -> std::process::ExitCode {
    ebl::App::new().run()
}
