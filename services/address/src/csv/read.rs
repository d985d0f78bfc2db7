//! Turns rows into cards.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use ebl_api::address::ContactFields;
use ebl_sheet::{Charset, Error, Row, Sheet};

use super::cells::{self, Cells, MAX_ENTRIES, addresses, append, groups, items, points};
use crate::columns::{self, Column, Covers, Field, List, Slot, Text};
use crate::date::{self, DateOrder};
use crate::form;
use crate::reading::Reading;
use crate::vcard::{Card, MAX_COMPONENTS, Property, Version};

/// The contacts of a file, one row at a time. An error ends it. `before_parsing` is told the size
/// of each row that has arrived.
pub(crate) fn read(
    file: impl Read,
    charset: Charset,
    dates: Option<DateOrder>,
    before_parsing: impl Fn(usize),
) -> Result<impl Iterator<Item = Result<Reading, Error>>, Error> {
    let sheet = Sheet::open(file, charset, columns::is_known)?;
    let header = sheet.header().clone();
    let columns = columns::columns(&header.cells);
    let mut sheet = sheet.peekable();
    // One word that happens to be a title, with nothing below it, is no empty table.
    let is_stray_word = header.cells.len() == 1 && sheet.peek().is_none();
    if is_stray_word || !columns.iter().any(Column::identifies) {
        return Err(Error::NoHeader);
    }
    let mut table = Table { header, covers: Covers::new(&columns), columns, dates };
    Ok(sheet.map(move |row| match row {
        Ok(row) => {
            before_parsing(row.cells.iter().map(String::len).sum());
            Ok(table.read(&row))
        }
        Err(error) => {
            error.line().map(|line| Reading::refused(line, error.to_string())).ok_or(error)
        }
    }))
}

struct Table {
    header: Row,
    columns: Vec<Column>,
    covers: Covers,
    dates: Option<DateOrder>,
}

impl Table {
    fn read(&mut self, row: &Row) -> Reading {
        let mut reading = Reading::new(row.line);
        reading.covers = Some(self.covers.clone());
        self.report_unknown_columns(row, &mut reading);

        match self.values(row, &mut reading) {
            Ok((fields, extras)) => self.finish(fields, extras, reading),
            Err(fault) => {
                reading.report(row.line, format!("the row was left out: {fault}"));
                reading
            }
        }
    }

    /// The fields of a row, and its properties for which there is no field.
    fn values(
        &self,
        row: &Row,
        reading: &mut Reading,
    ) -> Result<(ContactFields, Vec<Property>), String> {
        let split = self.columns.iter().zip(&row.cells).filter(|(column, _)| column.is_split());
        if split.map(|(_, cell)| cells::components(cell)).sum::<usize>() > MAX_COMPONENTS {
            return Err(format!("its lists may have {MAX_COMPONENTS} components at most"));
        }
        let (mut fields, mut extras) = (ContactFields::default(), Vec::new());
        let mut display_names = Vec::new();
        let mut entries: HashMap<&Slot, (usize, Cells)> = HashMap::new();
        let cells = self
            .columns
            .iter()
            .zip(&row.cells)
            .enumerate()
            .filter(|(_, (_, cell))| !cell.is_empty());
        for (index, (column, cell)) in cells {
            let mut date = |name| self.date(name, index, cell, reading);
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
                Column::AnyTitle if is_honorific(cell) => {
                    append(&mut fields.name.prefix, cell, false)
                }
                Column::AnyTitle => append(&mut fields.title, cell, false),
                Column::Groups => fields.categories.extend(groups(cell)),
                Column::Entry(slot, part) => {
                    entries.entry(slot).or_insert((index, Vec::new())).1.push((*part, cell))
                }
                Column::Property("ANNIVERSARY") => extras.extend(date("ANNIVERSARY")),
                Column::Property("X-GENDER") if is_outlook_default(cell) => {}
                Column::Property(name) => extras.push(Property::of_text(name, cell)),
                Column::EmailDisplayName => display_names.push((index, cell)),
                Column::Field(Field::List(_)) | Column::Ignored | Column::Unknown => {}
            }
        }
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_key(|(slot, (index, _))| (slot.number, *index));
        for (slot, (_, cells)) in entries {
            cells::check_marks(&cells)?;
            if cells::loses_formatted(&cells) {
                let remedy = "fill in its street and its city";
                let message = format!("a formatted address was left out for its parts; {remedy}");
                reading.report(row.line, message);
            }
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
                return Err(format!(
                    "it may have {MAX_ENTRIES} e-mails, phones, URLs and addresses at most"
                ));
            }
        }
        let emails: HashSet<_> = fields.emails.iter().map(|it| it.value.to_lowercase()).collect();
        for (index, name) in display_names {
            let address = name.split(['(', ')', '<', '>', ' ', '\'']).rfind(|it| it.contains('@'));
            if address.is_some_and(|address| !emails.contains(&address.to_lowercase())) {
                let fault = "has an e-mail address that no other column has, which was left out";
                reading.report(row.line, format!("{} {fault}", title(&self.header, index)));
            }
        }
        Ok((fields, extras))
    }

    fn finish(
        &self,
        mut fields: ContactFields,
        mut extras: Vec<Property>,
        mut reading: Reading,
    ) -> Reading {
        // Beside `Surname` alone, `Name` is the given name, unless it already holds the surname.
        if fields.name.family.as_ref().is_some_and(|family| !fields.full_name.contains(family))
            && !self.covers.has(Field::Text(Text::Given))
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
        if fields.emails.iter().any(|email| !email.value.contains('@')) {
            reading.warn(reading.line, "an e-mail address was kept, but it has no @");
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

fn is_honorific(title: &str) -> bool {
    matches!(
        ebl_sheet::column_key(title).as_str(),
        "mr" | "mrs" | "ms" | "miss" | "mx" | "dr" | "prof" | "sir" | "rev"
    )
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
