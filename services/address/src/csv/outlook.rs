//! What Outlook writes that is no value, or not where it belongs.

use ebl_sheet::column_key;

/// What it writes where nobody typed anything, as keys.
const DEFAULTS: [&str; 20] = [
    "normal",
    "normale",
    "normaal",
    "false",
    "falsch",
    "aus",
    "faux",
    "falso",
    "onwaar",
    "unspecified",
    "keineangabe",
    "nichtangegeben",
    "nonspecifie",
    "nonspecifiee",
    "sinespecificar",
    "noespecificado",
    "nonspecificato",
    "nietopgegeven",
    "nietgespecificeerd",
    "onbekend",
];

pub(super) fn is_default(cell: &str) -> bool {
    DEFAULTS.contains(&&*column_key(cell))
}

/// `name` is the column's in EBL's words.
pub(super) fn is_default_of(name: &str, cell: &str) -> bool {
    matches!(name, "Priority" | "Private" | "Sensitivity") && is_default(cell)
}

/// Such as `/o=ExchangeLabs/ou=…`, which only that Exchange server can deliver to.
pub(super) fn is_exchange_address(cell: &str) -> bool {
    cell.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("/o="))
}

/// The address in `Ada (ada@example.org)`.
pub(super) fn address_in(display_name: &str) -> Option<&str> {
    let words =
        display_name.split(['(', ')', '<', '>', ' ']).map(|word| word.trim_matches(['\'', '"']));
    words.rev().find(|word| word.contains('@'))
}
