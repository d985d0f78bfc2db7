//! The JSON form of a card.
//!
//! It is a view: reading it loses nothing from the card, and an edit rewrites only the properties
//! whose fields changed.

mod check;
mod edit;
mod entries;

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use ebl_api::address::{ContactFields, ContactPoint, PersonName, PostalAddress};

use crate::date::Date;
use crate::vcard::{Card, Property};
pub(crate) use check::{check, tidy};
pub(crate) use edit::{apply, full_name};
pub(crate) use entries::{inherit_address_ids, keep_address_ids};

/// The standard has no place in an address for whom it reaches.
pub(crate) const RECIPIENT: &str = "X-RECIPIENT";

/// The name of a card that offers none.
pub(crate) const UNNAMED: &str = "Unnamed";

pub(crate) fn read(card: &Card) -> ContactFields {
    let labels = card.labels();
    let points = |name| listed(card, name).map(|property| point(property, &labels)).collect();
    let text = |name| card.all(name).find_map(|property| present(&property.text()));
    let items =
        |name| distinct(card.all(name).flat_map(Property::items).filter_map(|item| present(&item)));
    let notes =
        distinct(card.all("NOTE").map(Property::text).filter(|note| !note.trim().is_empty()));
    let units = card.first("ORG").map(Property::parts).unwrap_or_default();

    let mut fields = ContactFields::default();
    fields.full_name = text("FN").unwrap_or_default();
    fields.name = card.first("N").map(name).unwrap_or_default();
    fields.nicknames = items("NICKNAME");
    fields.organization = units.first().and_then(|name| present(name));
    fields.department = present(
        &units.iter().skip(1).filter_map(|unit| present(unit)).collect::<Vec<_>>().join(", "),
    );
    fields.title = text("TITLE");
    fields.emails = points("EMAIL");
    fields.phones = points("TEL");
    fields.urls = points("URL");
    fields.addresses = listed(card, "ADR").map(|property| address(property, &labels)).collect();
    fields.birthday = card.all("BDAY").find_map(Date::of).map(|date| date.to_string());
    fields.note = (!notes.is_empty()).then(|| notes.join("\n\n"));
    fields.categories = items("CATEGORIES");
    fields
}

/// Gives a card without `FN` the best name that its other properties offer.
pub(crate) fn ensure_name(card: &mut Card) {
    if card.all("FN").all(|name| name.text().trim().is_empty()) {
        card.set(
            "FN",
            Property::join([derived_name(&read(card)).as_deref().unwrap_or(UNNAMED)], ""),
        );
    }
}

pub(crate) fn spelled_out(name: &PersonName) -> Option<String> {
    let parts = [&name.prefix, &name.given, &name.additional, &name.family, &name.suffix];
    present(&parts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(" "))
}

/// Whether its name only stands in for one, as an e-mail address does.
pub(crate) fn is_nameless(fields: &ContactFields) -> bool {
    fields.name == PersonName::default()
        && fields.full_name == derived_name(fields).as_deref().unwrap_or(UNNAMED)
}

fn derived_name(fields: &ContactFields) -> Option<String> {
    let first = |points: &[ContactPoint]| points.first().map(|point| point.value.clone());
    spelled_out(&fields.name)
        .or_else(|| fields.organization.clone())
        .or_else(|| fields.nicknames.first().cloned())
        .or_else(|| first(&fields.emails))
        .or_else(|| first(&fields.phones))
        .or_else(|| fields.addresses.iter().find_map(|address| address.recipient.clone()))
}

/// The properties that the form lists: those of that name which say anything.
fn listed<'a>(card: &'a Card, name: &'static str) -> impl Iterator<Item = &'a Property> {
    card.all(name).filter(|property| is_listed(property))
}

fn is_listed(property: &Property) -> bool {
    match property.name.as_str() {
        "ADR" => property
            .param(RECIPIENT)
            .into_iter()
            .chain(property.parts())
            .any(|part| !part.trim().is_empty()),
        _ => !point_value(property).is_empty(),
    }
}

fn name(property: &Property) -> PersonName {
    let mut parts = property.parts().into_iter();
    let mut name = PersonName::default();
    for field in [
        &mut name.family,
        &mut name.given,
        &mut name.additional,
        &mut name.prefix,
        &mut name.suffix,
    ] {
        *field = parts.next().and_then(|part| present(&part));
    }
    name
}

fn point_value(property: &Property) -> String {
    let value = property.text();
    if property.is("TEL") { without_scheme(&value) } else { value.trim() }.to_owned()
}

fn without_scheme(phone: &str) -> &str {
    phone.trim().trim_start_matches("tel:").trim()
}

fn point(property: &Property, labels: &HashMap<String, String>) -> ContactPoint {
    let mut point = ContactPoint::new(point_value(property));
    (point.types, point.label, point.preferred) = marks(property, labels);
    point
}

fn address(property: &Property, labels: &HashMap<String, String>) -> PostalAddress {
    let mut address = PostalAddress::default();
    let mut parts = property.parts().into_iter();
    for field in address_parts(&mut address) {
        *field = parts.next().and_then(|part| present(&part));
    }
    address.id.clone_from(&property.id);
    address.recipient = property.param(RECIPIENT).and_then(|recipient| present(&recipient));
    (address.types, address.label, address.preferred) = marks(property, labels);
    address
}

/// In the order of `ADR`.
pub(crate) fn address_parts(address: &mut PostalAddress) -> [&mut Option<String>; 7] {
    let PostalAddress { po_box, extended, street, locality, region, postal_code, country, .. } =
        address;
    [po_box, extended, street, locality, region, postal_code, country]
}

/// The types, the label, and whether it is preferred.
pub(crate) type Marks = (Vec<String>, Option<String>, bool);

fn marks(property: &Property, labels: &HashMap<String, String>) -> Marks {
    let label = property.group_key().and_then(|group| labels.get(&group));
    let types = distinct(property.types().filter(|kind| is_shown_type(kind)));
    (types, label.and_then(|label| plain_label(label)), property.is_preferred())
}

/// `pref` is a field of its own, and every e-mail address is `internet`.
fn is_shown_type(kind: &str) -> bool {
    !matches!(kind, "pref" | "internet")
}

/// Apple wraps the labels that it translates: `_$!<HomePage>!$_`.
fn plain_label(label: &str) -> Option<String> {
    let label = label.trim();
    present(
        label.strip_prefix("_$!<").and_then(|label| label.strip_suffix(">!$_")).unwrap_or(label),
    )
}

pub(crate) fn present(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::to_owned)
}

pub(crate) fn distinct<T: Clone + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

#[cfg(test)]
pub(crate) mod tests;
