//! Imported files: vCard with its repairs, and CSV.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| ebl_address::fuzz::import(file));
