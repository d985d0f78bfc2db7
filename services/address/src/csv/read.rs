//! Turns rows into cards.

use std::{collections::HashMap, io::Read, sync::Arc};

use ebl_api::address::{ContactFields, ContactPoint, PostalAddress};
use ebl_sheet::{Charset, Error, Row, Sheet};

use super::columns::{self, Column, Field, List, Part, STREET, Slot, Text};
use crate::{
    date::{self, DateOrder},
    form::{self, Marks, present},
    reading::Reading,
    vcard::{Card, MAX_LABEL, MAX_PROPERTIES, Property, Version},
};

/// With their labels, they must fit into a card.
const MAX_ENTRIES: usize = MAX_PROPERTIES / 4;
/// Google puts it between the values of one cell.
const SEVERAL: &str = " ::: ";

/// The contacts of a file, one row at a time. An error ends it.
pub(crate) fn read(
    file: impl Read,
    charset: Charset,
    dates: Option<DateOrder>,
) -> Result<impl Iterator<Item = Result<Reading, Error>>, Error> {
    let sheet = Sheet::open(file, charset, columns::is_known)?;
    let header = sheet.header().clone();
    let columns = columns::columns(&header.cells);
    let mut covers = Vec::new();
    for field in columns.iter().filter_map(Column::field) {
        if !covers.contains(&field) {
            covers.push(field);
        }
    }
    let mut table = Table { header, columns, covers: covers.into(), dates };
    // A rule of dashes, or the fence around a pasted table, is as good as an empty row.
    let is_rule =
        |row: &Row| row.cells.iter().all(|cell| cell.chars().all(|c| c.is_ascii_punctuation()));
    let rows = sheet.filter(move |row| !row.as_ref().is_ok_and(is_rule));
    Ok(rows.map(move |row| match row {
        Ok(row) => Ok(table.read(&row)),
        Err(error) => {
            error.line().map(|line| Reading::refused(line, error.to_string())).ok_or(error)
        }
    }))
}

/// Gives a stored card the values of a row, in the fields that the row has columns for.
pub(crate) fn update(card: &mut Card, row: &Card, covers: &[Field]) {
    let old = card.clone();
    let (mut fields, mut new) = (form::read(card), form::read(row));
    for field in covers {
        match *field {
            Field::FullName => fields.full_name.clone_from(&new.full_name),
            // A cell has no outer white space, which a note may have.
            Field::Text(Text::Note)
                if fields.note.as_deref().map(str::trim) == new.note.as_deref() => {}
            Field::Text(text) => *text.of(&mut fields) = text.of(&mut new).take(),
            Field::Birthday if new.birthday.is_none() && row.first("BDAY").is_some() => {}
            Field::Birthday => fields.birthday = new.birthday.take(),
            Field::Nicknames => fields.nicknames.clone_from(&new.nicknames),
            Field::Categories => fields.categories.clone_from(&new.categories),
            Field::List(List::Emails) => fields.emails.clone_from(&new.emails),
            Field::List(List::Phones) => fields.phones.clone_from(&new.phones),
            Field::List(List::Urls) => fields.urls.clone_from(&new.urls),
            Field::List(List::Addresses) => {
                let mut row = row.clone();
                form::inherit_address_ids(&mut row, &old);
                fields.addresses = form::read(&row).addresses;
            }
        }
    }
    form::apply(card, &fields);
}

struct Table {
    header: Row,
    columns: Vec<Column>,
    covers: Arc<[Field]>,
    dates: Option<DateOrder>,
}

/// The cells that make up one entry of a list.
type Cells<'a> = Vec<(Part, &'a str)>;

impl Table {
    fn read(&mut self, row: &Row) -> Reading {
        let mut reading = Reading::new(row.line);
        reading.covers = Some(self.covers.clone());
        self.report_unknown_columns(row, &mut reading);

        let (mut fields, mut extras) = (ContactFields::default(), Vec::new());
        let mut entries: HashMap<&Slot, (usize, Cells)> = HashMap::new();
        let cells = self
            .columns
            .iter()
            .zip(&row.cells)
            .enumerate()
            .filter(|(_, (_, cell))| !cell.is_empty());
        for (index, (column, cell)) in cells {
            let mut date = |name| self.date(name, index, cell, &mut reading);
            match column {
                Column::Uid => {
                    extras.push(Property::new("UID", cell.replace(char::is_control, "")))
                }
                Column::Field(Field::FullName) if fields.full_name.is_empty() => {
                    fields.full_name.clone_from(cell)
                }
                Column::Field(Field::FullName) => fields.nicknames.push(cell.clone()),
                Column::Field(Field::Text(text)) => {
                    append(text.of(&mut fields), cell, *text == Text::Note)
                }
                Column::Field(Field::Birthday) => extras.extend(date("BDAY")),
                Column::Field(Field::Nicknames) => fields.nicknames.extend(items(cell)),
                Column::Field(Field::Categories) => fields.categories.extend(items(cell)),
                Column::Groups => fields.categories.extend(groups(cell)),
                Column::Entry(slot, part) => {
                    entries.entry(slot).or_insert((index, Vec::new())).1.push((*part, cell))
                }
                Column::Property("ANNIVERSARY") => extras.extend(date("ANNIVERSARY")),
                Column::Property(name) if !is_outlook_default(cell) => {
                    extras.push(Property::of_text(name, cell))
                }
                Column::Property(_)
                | Column::Field(Field::List(_))
                | Column::Ignored
                | Column::Unknown => {}
            }
        }
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_key(|(slot, (index, _))| (slot.number, *index));
        for (slot, (_, cells)) in entries {
            match slot.list {
                List::Emails => fields.emails.extend(points(slot, &cells)),
                List::Phones => fields.phones.extend(points(slot, &cells)),
                List::Urls => fields.urls.extend(points(slot, &cells)),
                List::Addresses => fields.addresses.extend(addresses(slot, &cells)),
            }
            let lists = [
                fields.emails.len(),
                fields.phones.len(),
                fields.urls.len(),
                fields.addresses.len(),
            ];
            if lists.iter().sum::<usize>() > MAX_ENTRIES {
                reading.report(
                    row.line,
                    format!(
                        "the row has more than {MAX_ENTRIES} e-mails, phones, URLs and addresses"
                    ),
                );
                return reading;
            }
        }
        self.finish(fields, extras, reading)
    }

    fn finish(
        &self,
        mut fields: ContactFields,
        mut extras: Vec<Property>,
        mut reading: Reading,
    ) -> Reading {
        // Beside `Surname` alone, `Name` is the given name, unless it already holds the surname.
        if fields.name.family.as_ref().is_some_and(|family| !fields.full_name.contains(family))
            && !self.covers.contains(&Field::Text(Text::Given))
        {
            fields.name.given = Some(std::mem::take(&mut fields.full_name));
        }
        form::tidy(&mut fields);
        if fields == ContactFields::default() && extras.is_empty() {
            reading.report(reading.line, "the row has no value in a column that is understood");
            return reading;
        }

        if is_sum(&fields) && extras.is_empty() {
            reading.report(reading.line, "the row looks like the table's total, and was left out");
            return reading;
        }
        for phone in fields.phones.iter().filter(|phone| is_rounded(&phone.value)) {
            let remedy = "format the column as text, and fill it again";
            reading.report(
                reading.line,
                format!("a spreadsheet rounded the phone number {}; {remedy}", phone.value),
            );
        }
        if form::full_name(&ContactFields::default(), &fields).is_none() {
            reading.warn(reading.line, "the row has no name, organisation, e-mail or phone");
        }

        let mut card = Card::new(Version::V3);
        form::apply(&mut card, &fields);
        extras.sort_by(|one, other| one.name.cmp(&other.name));
        card.properties.extend(extras);
        card.all("URL").for_each(|url| reading.check_shape(reading.line, url));
        reading.with(card.in_version(Version::V3))
    }

    fn report_unknown_columns(&mut self, row: &Row, reading: &mut Reading) {
        for (index, (column, cell)) in self.columns.iter_mut().zip(&row.cells).enumerate() {
            if *column == Column::Unknown
                && !cell.is_empty()
                && !is_outlook_default_of(&self.header.cells[index], cell)
            {
                *column = Column::Ignored;
                let message = format!(
                    "{} is not understood, and its values were left out",
                    title(&self.header, index)
                );
                reading.report(self.header.line, message);
            }
        }
    }

    fn date(
        &self,
        name: &str,
        index: usize,
        cell: &str,
        reading: &mut Reading,
    ) -> Option<Property> {
        match date::read(cell, self.dates) {
            Ok(date) => date.map(|date| Property::new(name, date.to_string())),
            Err(fault) => {
                reading.report(
                    reading.line,
                    format!("{} was kept as text: {fault}", title(&self.header, index)),
                );
                let mut text = Property::of_text(name, cell);
                text.add_param("VALUE", "text");
                Some(text)
            }
        }
    }
}

fn title(header: &Row, index: usize) -> String {
    match header.cells[index].as_str() {
        "" => format!("column {}, which has no title,", index + 1),
        title => format!("the column `{}`", &title[..title.floor_char_boundary(80)]),
    }
}

fn is_sum(fields: &ContactFields) -> bool {
    let name = form::full_name(&ContactFields::default(), fields).unwrap_or_default();
    fields.emails.is_empty()
        && matches!(
            ebl_sheet::column_key(&name).as_str(),
            "total" | "totals" | "grandtotal" | "sum"
        )
        && fields.organization.is_none()
}

/// Such as 4.42079E+11, whose last digits are gone.
fn is_rounded(phone: &str) -> bool {
    phone.len() < 32 && phone.contains(['E', 'e']) && phone.replace(',', ".").parse::<f64>().is_ok()
}

/// What Outlook writes where nobody typed anything.
fn is_outlook_default(cell: &str) -> bool {
    ["normal", "false", "unspecified"].iter().any(|default| cell.eq_ignore_ascii_case(default))
}

fn is_outlook_default_of(title: &str, cell: &str) -> bool {
    matches!(ebl_sheet::column_key(title).as_str(), "priority" | "private" | "sensitivity")
        && is_outlook_default(cell)
}

/// Two columns for one field, such as Google's two organisations, both count.
fn append(field: &mut Option<String>, cell: &str, on_new_line: bool) {
    match field {
        Some(text) if text != cell => text.extend([if on_new_line { "\n" } else { ", " }, cell]),
        _ => *field = Some(cell.to_owned()),
    }
}

/// The items between commas or semicolons, except after a backslash.
fn items(cell: &str) -> Vec<String> {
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

fn groups(cell: &str) -> impl Iterator<Item = String> {
    let names = cell.split(SEVERAL).map(|name| name.trim().trim_start_matches("* "));
    names.filter(|name| !matches!(*name, "myContacts" | "My Contacts")).map(str::to_owned)
}

fn marks(slot: &Slot, cells: &Cells) -> Marks {
    let mut types: Vec<_> = slot.types.iter().map(|&kind| kind.to_owned()).collect();
    let (mut label, mut preferred) = (slot.label.map(str::to_owned), false);
    for &(part, cell) in cells {
        let cell = cell.char_indices().nth(MAX_LABEL).map_or(cell, |(end, _)| &cell[..end]);
        match part {
            Part::Types => types.push(cell.to_owned()),
            Part::Label => label = Some(cell.to_owned()),
            Part::Kind => {
                preferred = cell.starts_with('*');
                let kind = cell.trim_start_matches('*').trim();
                match kind.to_lowercase().as_str() {
                    // Outlook's word for an ordinary e-mail address.
                    "smtp" | "" => {}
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

fn points(slot: &Slot, cells: &Cells) -> Vec<ContactPoint> {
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
fn addresses(slot: &Slot, cells: &Cells) -> Vec<PostalAddress> {
    let is_google = cells.iter().any(|(part, _)| matches!(part, Part::Kind | Part::Formatted));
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
                Part::Recipient => address.recipient = present(value),
                Part::Postal(index) if !value.trim().is_empty() => {
                    append(form::address_parts(address)[index], value, true)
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
