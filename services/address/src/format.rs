//! Tells a file's format from its content, since browsers send such files under many media types.

use std::io;

use ebl_sheet::{Charset, Lines};

use crate::csv;

/// How much of a file is looked at.
pub(crate) const HEAD: usize = 64 << 10;

/// How text of other formats starts, in lower case, without white space and comments. Each has lines that
/// could be taken for a table's header or a part of a card.
const OPENINGS: [(&[&str], &str); 6] = [
    (&["dn:", "version:1dn:"], "an LDIF file"),
    (&["begin:vcalendar"], "a calendar"),
    (&["{\\rtf"], "an RTF document"),
    (&["{\"", "[{", "[\"", "[["], "a JSON file"),
    (&["<"], "an XML or HTML file"),
    (&["//<!--<mdb:mork"], "a Mork database"),
];

pub(crate) enum Format {
    Vcard,
    /// CSV, if it is anything.
    Table,
    /// What people call it.
    Other(&'static str),
}

impl Format {
    pub(crate) fn of(head: &[u8], charset: Charset) -> io::Result<Self> {
        if let Some(name) = ebl_sheet::binary_format(head) {
            return Ok(Self::Other(name));
        }
        let lines = Lines::new(head, charset, HEAD)?;
        let lines = lines.map(|line| Ok(String::from_utf8_lossy(&line?.bytes).into_owned()));
        let lines = lines.collect::<io::Result<Vec<_>>>()?;

        let text = lines.iter().filter(|line| !line.starts_with('#')).flat_map(|line| line.chars());
        let opening =
            String::from_iter(text.filter(|c| !c.is_whitespace()).take(20)).to_lowercase();
        let other =
            OPENINGS.iter().find(|(starts, _)| starts.iter().any(|it| opening.starts_with(it)));
        let has_card = lines.iter().any(|line| line.trim().eq_ignore_ascii_case("BEGIN:VCARD"));
        Ok(match other {
            Some((_, name)) if !has_card => Self::Other(name),
            _ if is_vcard(&lines) => Self::Vcard,
            _ => Self::Table,
        })
    }
}

/// Whether a line of a vCard comes before any header of a table, whose cells may quote a card.
fn is_vcard(lines: &[String]) -> bool {
    let first = lines.iter().position(|line| {
        matches!(
            line.trim().to_ascii_uppercase().split('.').next(),
            Some("BEGIN:VCARD" | "VERSION:2" | "VERSION:3" | "VERSION:4")
        )
    });
    first.is_some_and(|first| {
        csv::read(lines[..first].join("\n").as_bytes(), Charset::default(), None, |_| {}).is_err()
    })
}
