//! Writes every field of the JSON form, in columns that [`read`](super::read()) takes back.

use std::iter;

use ebl_api::address::ContactFields;

use crate::columns::Text;
use crate::form;

const TEXTS: [(&str, Text); 9] = [
    ("Name Prefix", Text::Prefix),
    ("First Name", Text::Given),
    ("Middle Name", Text::Additional),
    ("Last Name", Text::Family),
    ("Name Suffix", Text::Suffix),
    ("Organization", Text::Organization),
    ("Department", Text::Department),
    ("Job Title", Text::Title),
    ("Notes", Text::Note),
];
const POINT: &[&str] = &["", " Types", " Own Label"];
const ADDRESS: &[&str] = &[
    " PO Box",
    " Extended",
    " Street",
    " City",
    " Region",
    " Postal Code",
    " Country",
    " Recipient",
    " Types",
    " Own Label",
];
const LISTS: [(&str, &[&str]); 4] =
    [("Email", POINT), ("Phone", POINT), ("Website", POINT), ("Address", ADDRESS)];

/// How many entries of each list a row has room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Layout([usize; 4]);

impl Default for Layout {
    fn default() -> Self {
        Self([1; 4])
    }
}

impl Layout {
    /// This layout, with room for `fields`.
    pub(crate) fn widened(self, fields: &ContactFields) -> Self {
        let needed =
            [fields.emails.len(), fields.phones.len(), fields.urls.len(), fields.addresses.len()];
        Self(std::array::from_fn(|list| self.0[list].max(needed[list])))
    }

    pub(crate) fn columns(self) -> usize {
        self.titles().count()
    }

    /// Starts with a byte order mark, without which Excel does not read UTF-8.
    pub(crate) fn header(self) -> String {
        let mut file = "\u{feff}".to_owned();
        ebl_sheet::write_row(&mut file, self.titles());
        file
    }

    fn titles(self) -> impl Iterator<Item = String> {
        let single = iter::once("Name").chain(TEXTS.map(|(title, _)| title)).chain([
            "Nicknames",
            "Birthday",
            "Categories",
        ]);
        let lists = LISTS.iter().zip(self.0).flat_map(|((list, parts), count)| {
            (1..=count).flat_map(move |number| {
                parts.iter().map(move |part| format!("{list} {number}{part}"))
            })
        });
        single.map(str::to_owned).chain(lists).chain(["UID".to_owned()])
    }

    /// The layout must have room for `fields`.
    pub(crate) fn write(self, file: &mut String, uid: &str, mut fields: ContactFields) {
        let mut cells = vec![Some(fields.full_name.clone())];
        cells.extend(TEXTS.map(|(_, text)| text.of(&mut fields).take()));
        cells.extend([items(&fields.nicknames), fields.birthday, items(&fields.categories)]);

        for (points, count) in [fields.emails, fields.phones, fields.urls].into_iter().zip(self.0) {
            let end = cells.len() + count * POINT.len();
            cells.extend(points.into_iter().flat_map(|point| {
                [Some(point.value), types(point.types, point.preferred), point.label]
            }));
            cells.resize(end, None);
        }
        let end = cells.len() + self.0[3] * ADDRESS.len();
        for mut address in fields.addresses {
            cells.extend(form::address_parts(&mut address).map(Option::take));
            cells.extend([
                address.recipient,
                types(address.types, address.preferred),
                address.label,
            ]);
        }
        cells.resize(end, None);
        ebl_sheet::write_row(
            file,
            cells.iter().map(|cell| cell.as_deref().unwrap_or_default()).chain([uid]),
        );
    }
}

fn items(items: &[String]) -> Option<String> {
    let escaped =
        items.iter().map(|item| item.replace('\\', "\\\\").replace(',', "\\,").replace(';', "\\;"));
    Some(escaped.collect::<Vec<_>>().join("; "))
}

fn types(mut types: Vec<String>, preferred: bool) -> Option<String> {
    types.extend(preferred.then(|| "pref".to_owned()));
    Some(types.join(", "))
}
