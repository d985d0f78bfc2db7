//! Backup files: as they come, and with right checksums, which no fuzzer would find by chance.
#![no_main]

#[expect(dead_code, reason = "only the writing half is needed")]
#[path = "../../crates/store/src/backup/frames.rs"]
mod frames;

use ebl::bus::ErrorKind;
use ebl_migrations::verify_backup;
use futures_util::FutureExt;

const HEADER: &[u8] =
    br#"{"created_at":"2026-01-01T00:00:00Z","key_fingerprint":"","salt":"","last_revision":99,"last_event":9}"#;

fn is_sound(file: &[u8]) -> bool {
    let verdict = verify_backup(file).now_or_never().expect("a slice never waits");
    verdict.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error:#}")).is_ok()
}

/// Format 1 has its cells in clear, so they are decoded without a key.
fn framed(format: u8, header: &[u8], cells: &[u8]) -> Vec<u8> {
    let mut chain = frames::Chain::default();
    let mut file = chain.begin(format, header).unwrap();
    for payload in cells.split(|byte| *byte == b'|').filter(|cells| !cells.is_empty()) {
        file.extend(chain.frame(payload).unwrap());
    }
    file.extend(chain.frame(if format == 1 { &[] } else { &[0; 16] }).unwrap());
    file
}

libfuzzer_sys::fuzz_target!(init: assert!([1, 2].iter().all(|it| is_sound(&framed(*it, HEADER, &[])))), |bytes: &[u8]| {
    is_sound(bytes);
    for format in [1, 2] {
        is_sound(&framed(format, bytes, &[]));
        let mut file = framed(format, HEADER, bytes);
        if is_sound(&file) {
            let place = bytes.iter().map(|byte| usize::from(*byte)).sum::<usize>() % file.len();
            assert!(!is_sound(&file[..place]), "a truncated file passes");
            file[place] ^= 1;
            assert!(!is_sound(&file), "a changed file passes");
        }
    }
});
