//! What must hold for any file at all. Only the fuzzer calls it.

use crate::vcard::{Card, Version};
use crate::{file, form};

/// Panics unless each card in `file` reads back as it is stored, and as it is exported.
pub fn import(file: &[u8]) {
    let reread = |text: &str| Card::parse(text.as_bytes()).expect("what was written can be read");
    let _ = file::read(file, &file::Options::default(), drop, drop, |found| {
        let Some(card) = found.reading.card else {
            assert!(!found.reading.problems.is_empty(), "a card is left out without a word");
            return true;
        };
        form::read(&card);
        let stored = card.to_string();
        assert_eq!(reread(&stored).to_string(), stored);
        for version in [Version::V3, Version::V4] {
            let exported = card.in_version(version).to_string();
            assert!(exported.split("\r\n").all(|line| line.len() <= 75 && !line.contains('\n')));
            assert_eq!(reread(&exported).in_version(version).to_string(), exported);
        }
        true
    });
}
