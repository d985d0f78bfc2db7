//! Writes changed fields into a card, and leaves every other property as it was.

use ebl_api::address::{ContactFields, PersonName};

use super::{UNNAMED, derived_name, ensure_name, entries, read};
use crate::vcard::{Card, OMIT_YEAR, Property};

/// Makes the card read as `new`, which is [tidy](super::tidy).
pub(crate) fn apply(card: &mut Card, new: &ContactFields) {
    let old = read(card);
    let full_name = full_name(&old, new).unwrap_or_else(|| UNNAMED.to_owned());
    if full_name != old.full_name {
        card.set("FN", Property::join([full_name.as_str()], ""));
    }
    if new.name != old.name {
        set_name(card, &new.name);
    } else if full_name != old.full_name && card.is_group() && card.first("N").is_some() {
        // Apple's groups have their name in both.
        card.set("N", Property::join([full_name.as_str(), "", "", "", ""], ";"));
    }
    if new.nicknames != old.nicknames {
        set_all(card, "NICKNAME", Property::join(new.nicknames.iter().map(String::as_str), ","));
    }
    if (&new.organization, &new.department) != (&old.organization, &old.department) {
        set_organization(card, new, new.department == old.department);
    }
    if new.title != old.title {
        set_first(card, "TITLE", Property::join(new.title.as_deref(), ""));
    }
    entries::set_points(card, "EMAIL", &old.emails, &new.emails);
    entries::set_points(card, "TEL", &old.phones, &new.phones);
    entries::set_addresses(card, &old.addresses, &new.addresses);
    entries::set_points(card, "URL", &old.urls, &new.urls);
    if new.birthday != old.birthday {
        set_all(card, "BDAY", new.birthday.clone().unwrap_or_default());
        if let Some(birthday) = card.first_mut("BDAY") {
            birthday.remove_param("VALUE");
            birthday.remove_param(OMIT_YEAR);
        }
    }
    if new.note != old.note {
        set_all(card, "NOTE", Property::join(new.note.as_deref(), ""));
    }
    if new.categories != old.categories {
        set_all(card, "CATEGORIES", Property::join(new.categories.iter().map(String::as_str), ","));
    }
    ensure_name(card);
}

/// The name to show after an edit. One that only repeated the other fields goes on following them.
pub(crate) fn full_name(old: &ContactFields, new: &ContactFields) -> Option<String> {
    let was_derived = old.full_name == derived_name(old).as_deref().unwrap_or(UNNAMED);
    if new.full_name.is_empty() || (was_derived && new.full_name == old.full_name) {
        derived_name(new)
    } else {
        Some(new.full_name.clone())
    }
}

/// For a field that shows the first property of its name. Emptying it removes the others too, as
/// one of them would take its place.
fn set_first(card: &mut Card, name: &str, value: String) {
    if value.is_empty() { card.remove(name) } else { card.set(name, value) }
}

/// For a field that shows all properties of its name as one.
fn set_all(card: &mut Card, name: &str, value: String) {
    let mut seen = 0;
    card.properties.retain(|property| {
        seen += usize::from(property.is(name));
        !property.is(name) || seen == 1
    });
    set_first(card, name, value);
}

fn set_name(card: &mut Card, name: &PersonName) {
    let old = card.first("N").map(Property::parts).unwrap_or_default();
    let known = [&name.family, &name.given, &name.additional, &name.prefix, &name.suffix];
    let parts = known.map(|part| part.as_deref().unwrap_or_default()).into_iter();
    card.set(
        "N",
        Property::join(parts.chain(old.iter().skip(known.len()).map(String::as_str)), ";"),
    );
}

fn set_organization(card: &mut Card, new: &ContactFields, same_department: bool) {
    let old = card.first("ORG").map(Property::parts).unwrap_or_default();
    let units = if same_department {
        old.into_iter().skip(1).collect()
    } else {
        Vec::from_iter(new.department.clone())
    };
    let parts = [new.organization.as_deref().unwrap_or_default()]
        .into_iter()
        .chain(units.iter().map(String::as_str));
    let is_empty = new.organization.is_none() && new.department.is_none();
    set_first(card, "ORG", if is_empty { String::new() } else { Property::join(parts, ";") });
}
