//! Imported files: vCard with its repairs, CSV and LDIF.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| ebl_address::fuzz::import(file));
