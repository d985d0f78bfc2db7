//! The values within cells, some of which hold several, and the entries that some cells make together.

use ebl_api::address::{ContactPoint, PostalAddress};

use crate::columns::{CITY, List, Part, STREET, Slot};
use crate::form::{self, Marks, present};
use crate::vcard::{MAX_COMPONENTS, MAX_LABEL, MAX_PROPERTIES};

/// With their labels, they must fit into a card.
pub(super) const MAX_ENTRIES: usize = MAX_PROPERTIES / 4;
const MAX_TYPES: usize = MAX_COMPONENTS / MAX_ENTRIES;
/// Google puts it between the values of one cell.
const SEVERAL: &str = " ::: ";

/// The cells that make up one entry of a list.
pub(super) type Cells<'a> = Vec<(Part, &'a str)>;

/// Two columns for one field, such as Google's two organisations, both count.
pub(super) fn append(field: &mut Option<String>, cell: &str, separator: &str) {
    match field {
        Some(text) if text != cell => text.extend([separator, cell]),
        _ => *field = Some(cell.to_owned()),
    }
}

/// The items between commas or semicolons, except after a backslash.
pub(super) fn items(cell: &str) -> Vec<String> {
    let mut items = vec![String::new()];
    let mut chars = cell.chars().peekable();
    while let Some(c) = chars.next() {
        let c = match c {
            ',' | ';' => {
                items.push(String::new());
                continue;
            }
            '\\' => chars.next_if(|c| matches!(c, '\\' | ',' | ';')).unwrap_or(c),
            _ => c,
        };
        items.last_mut().into_iter().for_each(|item| item.push(c));
    }
    items
}

pub(super) fn groups(cell: &str) -> impl Iterator<Item = String> {
    let names = cell.split(SEVERAL).map(|name| name.trim().trim_start_matches("* "));
    names.filter(|name| !matches!(*name, "myContacts" | "My Contacts")).map(str::to_owned)
}

/// The most values that a cell can be split into.
pub(super) fn components(cell: &str) -> usize {
    cell.split([',', ';', '\n']).count() + cell.matches(SEVERAL.trim()).count()
}

/// Refuses types and labels that are too large for each value of a cell to get a copy.
pub(super) fn check_marks(cells: &Cells) -> Result<(), String> {
    let of = |parts: &'static [Part]| {
        cells.iter().filter(move |(part, _)| parts.contains(part)).map(|(_, cell)| *cell)
    };
    let length = |parts| of(parts).map(|cell| cell.chars().count()).sum::<usize>();
    if of(&[Part::Types]).map(components).sum::<usize>() > MAX_TYPES {
        Err(format!("an entry may have {MAX_TYPES} types at most"))
    } else if length(&[Part::Types]).max(length(&[Part::Label, Part::Kind])) > MAX_LABEL {
        Err(format!("an entry's types and its label may have {MAX_LABEL} characters each at most"))
    } else {
        Ok(())
    }
}

/// Whether only the cell with the whole address says where it is, while other parts overrule it.
pub(super) fn loses_formatted(cells: &Cells) -> bool {
    let has = |wanted: fn(Part) -> bool| cells.iter().any(|&(part, _)| wanted(part));
    has(|part| part == Part::Formatted)
        && has(|part| matches!(part, Part::Postal(_)))
        && !has(|part| matches!(part, Part::Postal(0..=CITY)))
        && cells.iter().any(|(part, cell)| *part == Part::Formatted && cell.lines().count() > 1)
}

fn marks(slot: &Slot, cells: &Cells) -> Marks {
    let mut types: Vec<_> = slot.types.iter().map(|&kind| kind.to_owned()).collect();
    let (mut label, mut preferred) = (slot.label.map(str::to_owned), false);
    for &(part, cell) in cells {
        match part {
            Part::Types => types.push(cell.to_owned()),
            Part::Label => append(&mut label, cell, ", "),
            Part::Kind => {
                preferred = cell.starts_with('*');
                let kind = cell.trim_start_matches('*').trim();
                match kind.to_lowercase().as_str() {
                    // Outlook's words for an ordinary e-mail address, and for one on Exchange.
                    "smtp" | "ex" | "" => {}
                    "mobile" => types.push("cell".to_owned()),
                    known @ ("home" | "work" | "other" | "cell" | "fax" | "pager" | "main"
                    | "home fax" | "work fax") => {
                        types.extend(known.split(' ').map(str::to_owned));
                    }
                    _ => label = Some(kind.to_owned()),
                }
            }
            _ => {}
        }
    }
    (types, label, preferred)
}

pub(super) fn points(slot: &Slot, cells: &Cells) -> Vec<ContactPoint> {
    let values = cells.iter().flat_map(|&(part, cell)| match part {
        Part::Values => cell.split(SEVERAL).collect(),
        Part::Value if slot.number.is_none() => typed_values(slot.list, cell),
        Part::Value => vec![cell],
        _ => Vec::new(),
    });
    let (types, label, preferred) = marks(slot, cells);
    let points = values.filter_map(present).enumerate().map(|(index, value)| {
        let mut point = ContactPoint::new(value);
        (point.types, point.label, point.preferred) =
            (types.clone(), label.clone(), preferred && index == 0);
        point
    });
    points.take(MAX_ENTRIES + 1).collect()
}

/// People type several e-mails or phones into one cell. It is split only if each piece is one.
fn typed_values(list: List, cell: &str) -> Vec<&str> {
    let pieces: Vec<_> =
        cell.split([';', ',', '\n']).filter(|piece| !piece.trim().is_empty()).collect();
    let is_whole = |piece: &&str| match list {
        List::Emails => piece.contains('@'),
        List::Phones => piece.chars().filter(char::is_ascii_digit).count() >= 7,
        _ => piece.trim().starts_with("http"),
    };
    if pieces.iter().all(is_whole) { pieces } else { vec![cell] }
}

/// More than one only from Google, which joins addresses of one kind part by part.
pub(super) fn addresses(slot: &Slot, cells: &Cells) -> Vec<PostalAddress> {
    let is_google = cells.iter().any(|(part, _)| matches!(part, Part::Kind | Part::Formatted));
    let house_number =
        cells.iter().find(|(part, _)| *part == Part::HouseNumber).map(|(_, cell)| *cell);
    let (mut addresses, mut formatted) = (Vec::new(), Vec::new());
    for &(part, cell) in cells {
        let values: Vec<_> = if is_google {
            cell.split(SEVERAL.trim()).take(MAX_ENTRIES + 1).collect()
        } else {
            vec![cell]
        };
        addresses.resize(addresses.len().max(values.len()), PostalAddress::default());
        match part {
            Part::Formatted => formatted = values,
            _ => addresses.iter_mut().zip(values).for_each(|(address, value)| match part {
                Part::Recipient if !value.trim().is_empty() => {
                    append(&mut address.recipient, value, ", ")
                }
                Part::HouseNumber if !value.trim().is_empty() => {
                    append(&mut address.street, value, " ")
                }
                Part::Postal(index) if !value.trim().is_empty() => {
                    let follows_number =
                        index == STREET && address.street.as_deref() == house_number;
                    append(
                        form::address_parts(address)[index],
                        value,
                        if follows_number { " " } else { "\n" },
                    )
                }
                _ => {}
            }),
        }
    }
    for (address, whole) in addresses.iter_mut().zip(formatted) {
        if *address == PostalAddress::default() {
            *form::address_parts(address)[STREET] = present(whole);
        }
    }
    addresses.retain(|address| *address != PostalAddress::default());
    let marks = marks(slot, cells);
    for address in &mut addresses {
        (address.types, address.label, address.preferred) = marks.clone();
    }
    addresses
}
