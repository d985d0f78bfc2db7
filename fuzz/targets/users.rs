//! Files of users: CSV, JSON Lines and JSON, in a dry run of the real import.
#![no_main]

mod server;

fn import(file: &[u8]) -> ebl::testing::Reply {
    server::send(|acme| acme.request("POST", "~/users/import?dry_run=true").body("text/csv", file))
}

libfuzzer_sys::fuzz_target!(init: assert_eq!(import(b"username\nada")["created"], 1), |file: &[u8]| {
    import(file);
});
