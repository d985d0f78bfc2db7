//! Turns rows into cards.

use std::collections::{HashMap, HashSet};

use ebl_api::address::{ContactFields, ContactPoint};
use ebl_api::columns::MappedColumn;
use ebl_sheet::{Charset, Error, Mapping, Sheet};

use super::cells::{self, Cells, MAX_ENTRIES, addresses, append, groups, items, points};
use super::{names, outlook};
use crate::columns::{self, Column, Covers, Field, List, Part, Slot, Text};
use crate::date::DateOrder;
use crate::form;
use crate::reading::Reading;
use crate::vcard::{Card, MAX_COMPONENTS, Property, Version};

const EXCHANGE_ADDRESS: &str = "X-EXCHANGE-ADDRESS";

/// Whether `text` starts as a table of contacts does.
pub(crate) fn has_header(text: &str) -> bool {
    let sheet = Sheet::open(text.as_bytes(), Charset::default(), columns::is_known, Mapping::NONE);
    sheet.is_ok_and(|sheet| Table::read_sheet(sheet, Mapping::NONE, None, |_| {}).is_ok())
}

pub(crate) struct Table {
    header_line: u64,
    titles: Vec<String>,
    /// The titles in EBL's own words.
    names: Vec<String>,
    columns: Vec<Column>,
    has_plain_name: bool,
    covers: Covers,
    dates: Option<DateOrder>,
}

impl Table {
    pub(crate) fn new(
        header_line: u64,
        titles: Vec<String>,
        mapping: &Mapping,
        dates: Option<DateOrder>,
    ) -> Self {
        let (names, columns) = columns::columns(&titles, mapping);
        let has_plain_name = names.iter().any(|name| name == "Name");
        Self {
            header_line,
            titles,
            names,
            has_plain_name,
            covers: Covers::new(&columns),
            columns,
            dates,
        }
    }

    /// What its columns are taken for, and its contacts one row at a time. An error ends those.
    /// `before_parsing` is told the size of each row that has arrived.
    pub(crate) fn read_sheet(
        sheet: Sheet,
        mapping: &Mapping,
        dates: Option<DateOrder>,
        before_parsing: impl Fn(usize),
    ) -> Result<(Vec<MappedColumn>, impl Iterator<Item = Result<Reading, Error>>), Error> {
        let mut table =
            Self::new(sheet.header().line, sheet.header().cells.clone(), mapping, dates);
        let mut sheet = sheet.peekable();
        // One word that happens to be a title, with nothing below it, is no empty table.
        let is_stray_word = table.titles.len() == 1 && sheet.peek().is_none();
        if is_stray_word || !table.columns.iter().any(Column::identifies) {
            return Err(Error::NoHeader);
        }
        let mapped = table.mapped().collect();
        let readings = sheet.map(move |row| match row {
            Ok(row) => {
                before_parsing(row.cells.iter().map(String::len).sum());
                Ok(table.read(row.line, &row.cells))
            }
            Err(error) => {
                error.line().map(|line| Reading::refused(line, error.to_string())).ok_or(error)
            }
        });
        Ok((mapped, readings))
    }

    pub(crate) fn mapped(&self) -> impl Iterator<Item = MappedColumn> {
        self.titles.iter().zip(&self.names).zip(&self.columns).map(|((title, name), column)| {
            MappedColumn::of(
                title,
                (!matches!(column, Column::Unknown | Column::Ignored)).then_some(name),
            )
        })
    }

    /// Keeps it from telling again of the columns that `was_told` picks by their titles.
    pub(crate) fn pass_over(&mut self, was_told: impl Fn(&str) -> bool) {
        let unknown =
            self.titles.iter().zip(&mut self.columns).filter(|(_, it)| **it == Column::Unknown);
        unknown
            .filter(|(title, _)| was_told(title))
            .for_each(|(_, column)| *column = Column::Ignored);
    }

    pub(crate) fn read(&mut self, line: u64, row: &[String]) -> Reading {
        let mut reading = Reading::new(line);
        reading.covers = Some(self.covers.clone());
        self.report_unknown_columns(row, &mut reading);

        match self.values(row, &mut reading) {
            Ok((fields, extras)) => self.finish(fields, extras, reading),
            Err(fault) => {
                reading.report(reading.line, format!("the row was left out: {fault}"));
                reading
            }
        }
    }

    /// The fields of a row, and its properties for which there is no field.
    fn values(
        &self,
        row: &[String],
        reading: &mut Reading,
    ) -> Result<(ContactFields, Vec<Property>), String> {
        let split = self.columns.iter().zip(row).filter(|(column, _)| column.is_split());
        if split.map(|(_, cell)| cells::components(cell)).sum::<usize>() > MAX_COMPONENTS {
            return Err(format!("its lists may have {MAX_COMPONENTS} components at most"));
        }
        let (mut fields, mut extras) = (ContactFields::default(), Vec::new());
        let (mut display_names, mut birth, mut family_prefix) = (Vec::new(), [None; 3], None);
        let mut entries: HashMap<&Slot, (usize, Cells)> = HashMap::new();
        let cells =
            self.columns.iter().zip(row).enumerate().filter(|(_, (_, cell))| !cell.is_empty());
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
                    let separator = match text {
                        Text::Note => "\n",
                        Text::Prefix | Text::Given | Text::Additional | Text::Family => " ",
                        _ => ", ",
                    };
                    append(text.of(&mut fields), cell, separator)
                }
                Column::Field(Field::Birthday) => extras.extend(date("BDAY")),
                Column::Field(Field::Nicknames) => fields.nicknames.extend(items(cell)),
                Column::Field(Field::Categories) => fields.categories.extend(items(cell)),
                Column::AnyTitle if names::is_honorific(cell) => {
                    append(&mut fields.name.prefix, cell, " ")
                }
                Column::AnyTitle => append(&mut fields.title, cell, ", "),
                Column::FamilyPrefix => family_prefix = Some(cell),
                Column::Birth(part) => birth[*part] = Some((index, &**cell)),
                Column::Groups => fields.categories.extend(groups(cell)),
                Column::Entry(Slot { list: List::Emails, .. }, Part::Value)
                    if outlook::is_exchange_address(cell) =>
                {
                    extras.push(Property::of_text(EXCHANGE_ADDRESS, cell));
                }
                Column::Entry(slot, part) => {
                    entries.entry(slot).or_insert((index, Vec::new())).1.push((*part, cell))
                }
                Column::Property("ANNIVERSARY") => extras.extend(date("ANNIVERSARY")),
                Column::Property("X-GENDER") if outlook::is_default(cell) => {}
                Column::Property(name) => extras.push(Property::of_text(name, cell)),
                Column::EmailDisplayName(number) => display_names.push((index, *number, cell)),
                Column::Field(Field::List(_)) | Column::Ignored | Column::Unknown => {}
            }
        }
        match (family_prefix, &mut fields.name.family) {
            (Some(prefix), Some(family)) => *family = format!("{prefix} {family}"),
            // `Naam` is the last name here.
            (Some(prefix), None)
                if !format!(" {}", fields.full_name).contains(&format!(" {prefix} ")) =>
            {
                fields.full_name = format!("{prefix} {}", fields.full_name);
            }
            _ => {}
        }
        extras.extend(self.birthday(birth, reading));
        let has_address = |(slot, (_, cells)): &(&&Slot, &(_, Cells))| {
            slot.list == List::Emails && cells.iter().any(|(part, _)| *part == Part::Value)
        };
        let addressed = HashSet::<_>::from_iter(
            entries.iter().filter(has_address).map(|(slot, _)| slot.number),
        );
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_key(|(slot, (index, _))| (slot.number, *index));
        for (slot, (_, cells)) in entries {
            cells::check_marks(&cells)?;
            if cells::loses_formatted(&cells) {
                let remedy = "fill in its street and its city";
                let message = format!("a formatted address was left out for its parts; {remedy}");
                reading.report(reading.line, message);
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
        let mut emails: HashSet<_> =
            fields.emails.iter().map(|it| it.value.to_lowercase()).collect();
        let mut missing = extras.iter().filter(|it| it.is(EXCHANGE_ADDRESS)).count();
        for (index, number, name) in display_names.into_iter().take(MAX_ENTRIES) {
            let Some(address) = outlook::address_in(name) else { continue };
            let (is_new, stands_in) =
                (emails.insert(address.to_lowercase()), !addressed.contains(&number));
            missing = missing.saturating_sub(stands_in.into());
            if is_new && stands_in {
                let place = if number.is_none() { 0 } else { fields.emails.len() };
                fields.emails.insert(place, ContactPoint::new(address.into()));
            } else if is_new {
                let fault = "has an e-mail address that no other column has, which was left out";
                reading.report(reading.line, format!("{} {fault}", title(&self.titles, index)));
            }
        }
        if missing > 0 {
            let fault = "an address works only within Exchange, and its display name has no other; enter the real one";
            reading.report(reading.line, fault);
        }
        Ok((fields, extras))
    }

    /// From the columns of its year, month and day.
    fn birthday(
        &self,
        parts: [Option<(usize, &str)>; 3],
        reading: &mut Reading,
    ) -> Option<Property> {
        let (index, _) = parts.iter().flatten().next()?;
        let [year, month, day] = parts.map(|part| part.map_or("", |(_, cell)| cell));
        let year = if year.trim_start_matches('0').is_empty() { "0000" } else { year };
        self.date("BDAY", *index, &format!("{year}-{month:0>2}-{day:0>2}"), reading)
    }

    fn finish(
        &self,
        mut fields: ContactFields,
        mut extras: Vec<Property>,
        mut reading: Reading,
    ) -> Reading {
        names::settle(&mut fields, &self.covers, self.has_plain_name);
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

    fn report_unknown_columns(&mut self, row: &[String], reading: &mut Reading) {
        for (index, (column, cell)) in self.columns.iter_mut().zip(row).enumerate() {
            if *column == Column::Unknown
                && !cell.is_empty()
                && !outlook::is_default_of(&self.names[index], cell)
            {
                *column = Column::Ignored;
                let message = format!(
                    "{} is not understood, and its values were left out",
                    title(&self.titles, index)
                );
                reading.report(self.header_line, message);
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
        match reading.date(name, cell, self.dates) {
            Ok(date) => date.map(|date| Property::new(name, date.to_string())),
            Err(fault) => {
                reading.report(
                    reading.line,
                    format!("{} was kept as text: {fault}", title(&self.titles, index)),
                );
                let mut text = Property::of_text(name, cell);
                text.add_param("VALUE", "text");
                Some(text)
            }
        }
    }
}

fn title(titles: &[String], index: usize) -> String {
    match titles[index].as_str() {
        "" => format!("column {}, which has no title,", index + 1),
        title => format!("the column `{}`", &title[..title.floor_char_boundary(80)]),
    }
}

fn is_sum(fields: &ContactFields) -> bool {
    let name = form::full_name(&ContactFields::default(), fields).unwrap_or_default();
    fields.emails.is_empty()
        && matches!(
            ebl_sheet::column_key(&name).as_str(),
            "total" | "totals" | "grandtotal" | "sum" | "summe" | "gesamt" | "totale" | "totaal"
        )
        && fields.organization.is_none()
}

/// Such as 4.42079E+11, whose last digits are gone.
fn is_rounded(phone: &str) -> bool {
    phone.len() < 32 && phone.contains(['E', 'e']) && phone.replace(',', ".").parse::<f64>().is_ok()
}
