//! Password hashes from other systems.
#![no_main]

use ebl_bus::ErrorKind;

libfuzzer_sys::fuzz_target!(|hash: &str| {
    if let Err(error) = ebl_authn::check_password_hash(hash) {
        assert_ne!(error.kind(), ErrorKind::Internal, "{error:#}");
    }
});
