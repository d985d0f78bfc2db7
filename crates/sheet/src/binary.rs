//! Files that people send in place of text, and that no charset would make readable.

/// How binary files start.
const MAGIC: [(&[u8], &str); 7] = [
    (b"\xd0\xcf\x11\xe0", "a workbook that is old or has a password, or another Office file"),
    (b"\x1f\x8b", "an archive"),
    (b"!BDN", "an Outlook data file"),
    (b"SQLite format 3", "a database"),
    (b"%PDF-", "a PDF file"),
    (b"\x89PNG", "an image"),
    (b"\xff\xd8\xff", "an image"),
];

/// What people call the file that has this `start`, if it is one that is known not to be text.
pub(crate) fn binary_format(start: &[u8]) -> Option<&'static str> {
    MAGIC.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, name)| *name)
}
