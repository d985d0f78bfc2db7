//! What a row does to the stored contact whose UID it has. It speaks only for its own columns.

use std::sync::Arc;

use ebl_api::address::{ContactPoint, PostalAddress};

use super::{CITY, Column, Field, List, Part, STREET, Slot, Text};
use crate::form;
use crate::vcard::{Card, Property};

/// What a table has columns for.
#[derive(Clone, Debug)]
pub(crate) struct Covers {
    fields: Arc<[Field]>,
    slots: Arc<[Slot]>,
    /// Those for which the JSON form has no field.
    properties: Arc<[&'static str]>,
    /// Without both a street and a town, a row corrects an address and does not replace it.
    has_whole_addresses: bool,
}

impl Covers {
    pub(crate) fn new(columns: &[Column]) -> Self {
        let entries = || columns.iter().filter_map(Column::entry);
        let has = |wanted| entries().any(|(_, part)| part == wanted);
        let unnumbered = entries().map(|(slot, _)| Slot { number: None, ..slot.clone() });
        let properties = columns.iter().filter_map(|column| match column {
            Column::Property(name) => Some(*name),
            _ => None,
        });
        Self {
            properties: form::distinct(properties).into(),
            fields: form::distinct(columns.iter().filter_map(Column::field)).into(),
            slots: form::distinct(unnumbered).into(),
            has_whole_addresses: has(Part::Formatted)
                || (has(Part::Postal(STREET)) && has(Part::Postal(CITY))),
        }
    }

    pub(crate) fn has(&self, field: Field) -> bool {
        self.fields.contains(&field)
    }

    /// Gives a stored card the values of a row.
    pub(crate) fn update(&self, card: &mut Card, row: &Card) {
        let (mut fields, mut new) = (form::read(card), form::read(row));
        for field in &*self.fields {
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
                Field::List(list @ List::Emails) => {
                    self.points(list, &mut fields.emails, &new.emails)
                }
                Field::List(list @ List::Phones) => {
                    self.points(list, &mut fields.phones, &new.phones)
                }
                Field::List(list @ List::Urls) => self.points(list, &mut fields.urls, &new.urls),
                Field::List(List::Addresses) => {
                    let mut row = row.clone();
                    form::inherit_address_ids(&mut row, card);
                    self.addresses(&mut fields.addresses, form::read(&row).addresses);
                }
            }
        }
        form::apply(card, &fields);
        // A birthday that could not be read replaces none, but is better than none.
        let birthday = card.first("BDAY").is_none().then_some("BDAY");
        for name in self.properties.iter().copied().chain(birthday) {
            let value = |property: &Property| property.value.clone();
            if row.first(name).is_some() && !card.all(name).map(value).eq(row.all(name).map(value))
            {
                card.remove(name);
                card.properties.extend(row.all(name).cloned());
            }
        }
    }

    /// Whether an entry of these types would stand in one of the columns: `Mobile` holds no landline.
    fn holds(&self, list: List, types: &[String]) -> bool {
        let is_among = |kind: &&str| *kind == "pref" || types.iter().any(|it| it == kind);
        self.slots.iter().any(|slot| slot.list == list && slot.types.iter().all(is_among))
    }

    fn points(&self, list: List, stored: &mut Vec<ContactPoint>, new: &[ContactPoint]) {
        stored.retain(|old| !self.holds(list, &old.types));
        stored.extend_from_slice(new);
    }

    fn addresses(&self, stored: &mut Vec<PostalAddress>, new: Vec<PostalAddress>) {
        if self.has_whole_addresses {
            stored.retain(|old| !self.holds(List::Addresses, &old.types));
            return stored.extend(new);
        }
        let mut is_free = vec![true; stored.len()];
        for mut new in new {
            let is_alike = |old: &PostalAddress| new.types.iter().all(|it| old.types.contains(it));
            match is_free.iter().zip(&*stored).position(|(is_free, old)| *is_free && is_alike(old))
            {
                Some(index) => {
                    let old = &mut stored[index];
                    old.recipient = new.recipient.take().or(old.recipient.take());
                    for (old, new) in
                        form::address_parts(old).into_iter().zip(form::address_parts(&mut new))
                    {
                        *old = new.take().or(old.take());
                    }
                    is_free[index] = false;
                }
                None => {
                    new.id = None;
                    stored.push(new);
                }
            }
        }
    }
}
