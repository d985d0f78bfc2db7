//! Tells a file's format from its content, since browsers send such files under many media types.

use crate::csv;

/// How text of other formats starts, in lower case, without white space and comments. Each has lines that
/// could be taken for a table's header or a part of a card.
const OPENINGS: [(&[&str], &str); 5] = [
    (&["begin:vcalendar"], "a calendar"),
    (&["{\\rtf"], "an RTF document"),
    (&["{\"", "[{", "[\"", "[["], "a JSON file"),
    (&["<"], "an XML or HTML file"),
    (&["//<!--<mdb:mork"], "a Mork database"),
];

pub(crate) enum Format {
    Vcard,
    Ldif,
    /// CSV or a workbook, if it is anything.
    Table,
    /// What people call it.
    Other(&'static str),
}

impl Format {
    /// `head` is how the file starts, if it is text.
    pub(crate) fn of(head: Option<&str>) -> Self {
        let Some(head) = head else { return Self::Table };
        let lines = Vec::from_iter(head.split(['\r', '\n']).filter(|line| !line.is_empty()));
        let text = lines.iter().filter(|line| !line.starts_with('#')).flat_map(|line| line.chars());
        let opening =
            String::from_iter(text.filter(|c| !c.is_whitespace()).take(20)).to_lowercase();
        let other =
            OPENINGS.iter().find(|(starts, _)| starts.iter().any(|it| opening.starts_with(it)));
        let has_card = lines.iter().any(|line| line.trim().eq_ignore_ascii_case("BEGIN:VCARD"));
        match other {
            Some((_, name)) if !has_card => Self::Other(name),
            _ if !has_card && ["dn:", "version:1dn:"].iter().any(|it| opening.starts_with(it)) => {
                Self::Ldif
            }
            _ if is_vcard(&lines) => Self::Vcard,
            _ => Self::Table,
        }
    }
}

/// Whether a line of a vCard comes before any header of a table, whose cells may quote a card.
fn is_vcard(lines: &[&str]) -> bool {
    let first = lines.iter().position(|line| {
        matches!(
            line.trim().to_ascii_uppercase().split('.').next(),
            Some("BEGIN:VCARD" | "VERSION:2" | "VERSION:3" | "VERSION:4")
        )
    });
    first.is_some_and(|first| !csv::has_header(&lines[..first].join("\n")))
}
