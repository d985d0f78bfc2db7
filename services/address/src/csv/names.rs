//! Which part of a name a cell is, where its column does not say.

use ebl_api::address::ContactFields;
use ebl_sheet::column_key;

use crate::columns::{Covers, Field, Text};

const HONORIFICS: [&str; 33] = [
    "mr", "mrs", "ms", "miss", "mx", "dr", "prof", "profdr", "sir", "rev", "herr", "frau",
    "dipling", "mag", "m", "mme", "mlle", "monsieur", "madame", "sr", "sra", "srta", "dra", "sig",
    "sigra", "dott", "dottssa", "ing", "avv", "dhr", "mevr", "drs", "ir",
];

pub(super) fn is_honorific(title: &str) -> bool {
    HONORIFICS.contains(&&*column_key(title))
}

/// Beside a last name alone, `Name` is the first name, and beside a first name alone the last one.
/// It stays the whole name if it has that other part in it.
pub(super) fn settle(fields: &mut ContactFields, covers: &Covers, has_plain_name: bool) {
    let words = |text: &str| {
        Vec::from_iter(text.split([' ', ',']).take(32).map(column_key).filter(|it| !it.is_empty()))
    };
    let ContactFields { full_name, name, .. } = fields;
    let holds = |part: &str| {
        let (whole, part_words) = (words(full_name), words(part));
        // Chinese, Japanese and Korean have no spaces.
        let is_unspaced = part.chars().all(|c| !c.is_uppercase() && !c.is_lowercase());
        part_words.iter().all(|word| whole.contains(word))
            || (is_unspaced && full_name.contains(part))
    };
    let has_initial =
        |given: &str| given.chars().next().is_some_and(|it| full_name.contains(&format!("{it}.")));
    let has_column = |text| covers.has(Field::Text(text));
    match (&name.given, &name.family) {
        (_, Some(family)) if !has_column(Text::Given) && !holds(family) => {
            name.given = Some(std::mem::take(full_name));
        }
        (Some(given), _)
            if has_plain_name
                && !has_column(Text::Family)
                && !holds(given)
                && !has_initial(given) =>
        {
            name.family = Some(std::mem::take(full_name));
        }
        _ => {}
    }
}
