//! Writes a card as valid 3.0 or 4.0. Converting the result to the same version changes nothing.

use std::collections::{HashMap, VecDeque};

use super::escape::{self, Syntax};
use super::{Card, OMIT_YEAR, Property, Version, media};
use crate::date::{self, Date};

impl Card {
    pub(crate) fn in_version(&self, version: Version) -> Self {
        let mut card = self.with_values_in(version);
        card.respell_group();
        card
    }

    /// All of the conversion that counts for a [derived UID](Self::derived_uid).
    pub(super) fn with_values_in(&self, version: Version) -> Self {
        let mut card = Self { version, ..self.clone() };
        match version {
            Version::V3 => {
                card.properties = card.properties.into_iter().flat_map(with_label_apart).collect();
                if card.first("N").is_none() {
                    card.set("N", String::new());
                }
            }
            Version::V4 => {
                card.properties.retain(|property| match property.name.as_str() {
                    "PROFILE" => false,
                    "N" => property.value.contains(|c| c != ';'),
                    _ => true,
                });
                card.put_labels_in_addresses();
            }
        }
        card.properties.retain(|property| !(is_date(property) && property.value.is_empty()));
        for property in &mut card.properties {
            match property.name.as_str() {
                "N" => pad(property, 5),
                "ADR" => pad(property, 7),
                _ => {}
            }
            if version == Version::V3 { to_v3(property) } else { to_v4(property) }
        }
        card
    }

    /// 4.0 has no `LABEL` property. One that describes no address gets an empty address to hold it.
    fn put_labels_in_addresses(&mut self) {
        let mut unlabelled: HashMap<_, VecDeque<_>> = HashMap::new();
        for (index, property) in self.properties.iter().enumerate() {
            if property.is("ADR") && property.param("LABEL").is_none() {
                unlabelled.entry(postal_kind(property)).or_default().push_back(index);
            }
        }
        for index in 0..self.properties.len() {
            let label = &self.properties[index];
            if !label.is("LABEL") {
                continue;
            }
            let text = label.text();
            let owner = unlabelled.get_mut(&postal_kind(label)).and_then(VecDeque::pop_front);
            let address = &mut self.properties[owner.unwrap_or(index)];
            if owner.is_none() {
                (address.name, address.value) = ("ADR".to_owned(), String::new());
            }
            address.add_param("LABEL", &text);
        }
        self.remove("LABEL");
    }
}

/// Whether it is at home, and whether at work: all that ties a `LABEL` to its `ADR`.
pub(crate) fn postal_kind(property: &Property) -> [bool; 2] {
    ["home", "work"].map(|place| property.types().any(|kind| kind == place))
}

fn with_label_apart(mut property: Property) -> impl Iterator<Item = Property> {
    let label = property.param("LABEL").filter(|_| property.is("ADR")).map(|text| {
        property.remove_param("LABEL");
        let mut label = Property::of_text("LABEL", &text.replace("\\n", "\n"));
        label.group.clone_from(&property.group);
        label.params.extend(property.params.iter().filter(|param| param.is("TYPE")).cloned());
        label
    });
    [Some(property), label].into_iter().flatten()
}

fn is_date(property: &Property) -> bool {
    matches!(property.name.as_str(), "BDAY" | "ANNIVERSARY" | "REV")
        && !property.has_param("VALUE", "text")
}

/// Gives a structure its number of parts. A surplus part goes only if it is empty.
fn pad(property: &mut Property, parts: usize) {
    if !property.value.contains('\\') && property.value.matches(';').count() + 1 == parts {
        return;
    }
    let found = property.parts();
    let empty_at_end = found.iter().rev().take_while(|part| part.is_empty()).count();
    let surplus = found.len().saturating_sub(parts).min(empty_at_end);
    property.value.truncate(property.value.len() - surplus);
    property.value.push_str(&";".repeat(parts.saturating_sub(found.len())));
}

/// Latitude and longitude, however they were written.
fn coordinates(value: &str) -> Option<(&str, &str)> {
    let (latitude, longitude) =
        value.strip_prefix("geo:").unwrap_or(value).split_once([',', ';'])?;
    let pair = (latitude.trim(), longitude.trim());
    (pair.0.parse::<f64>().is_ok() && pair.1.parse::<f64>().is_ok()).then_some(pair)
}

/// The signed hours and the minutes of an offset such as `-05:00` or `-0500`.
fn utc_offset(value: &str) -> Option<(&str, &str)> {
    let (hours, minutes) = value.split_at_checked(3)?;
    let minutes = minutes.strip_prefix(':').unwrap_or(minutes);
    let digits = hours.strip_prefix(['+', '-'])?.chars().chain(minutes.chars());
    (minutes.len() == 2 && digits.into_iter().all(|c| c.is_ascii_digit()))
        .then_some((hours, minutes))
}

fn to_v4(property: &mut Property) {
    if property.types().any(|kind| kind == "pref") {
        property.set_preferred(true, Version::V4);
    }
    media::to_v4(property);
    match property.name.as_str() {
        _ if is_date(property) => {
            let without_year = Date::of(property).filter(|date| date.year.is_none());
            property.value = date::basic(
                &without_year.map_or_else(|| property.value.clone(), |date| date.to_string()),
            );
            property.remove_param("VALUE");
            property.remove_param(OMIT_YEAR);
        }
        "GEO" => {
            if let Some((latitude, longitude)) = coordinates(&property.value) {
                property.value = format!("geo:{latitude},{longitude}");
            }
        }
        "TZ" if !property.has_param("VALUE", "text") => {
            if let Some((hours, minutes)) = utc_offset(&property.value) {
                property.value = format!("{hours}{minutes}");
                property.set_param("VALUE", Some("utc-offset"));
            }
        }
        // 4.0 dropped these, and has no other place for them.
        "NAME" | "MAILER" | "CLASS" | "AGENT" | "SORT-STRING" => property.name.insert_str(0, "X-"),
        _ => {}
    }
}

fn to_v3(property: &mut Property) {
    if property.has_param("PREF", "1") {
        property.set_preferred(true, Version::V3);
    }
    // 3.0 knows no rank below the first.
    for rank in property.params.iter_mut().filter(|param| param.is("PREF")) {
        rank.name.insert_str(0, "X-");
    }
    media::to_v3(property);
    match property.name.as_str() {
        _ if is_date(property) => {
            property.value = date::extended(&property.value);
            if !property.has_param("VALUE", "date") && !property.has_param("VALUE", "date-time") {
                property.remove_param("VALUE");
            }
        }
        "TEL" if property.has_param("VALUE", "uri") => {
            property.value =
                escape::text(property.value.strip_prefix("tel:").unwrap_or(&property.value));
            property.remove_param("VALUE");
        }
        "GEO" => {
            if let Some((latitude, longitude)) = coordinates(&property.value) {
                property.value = format!("{latitude};{longitude}");
                property.remove_param("VALUE");
            }
        }
        "TZ" => {
            match utc_offset(&property.value).filter(|_| !property.has_param("VALUE", "text")) {
                Some((hours, minutes)) => {
                    property.value = format!("{hours}:{minutes}");
                    property.remove_param("VALUE");
                }
                None => property.set_param("VALUE", Some("text")),
            }
        }
        "PROFILE" => property.value = "VCARD".to_owned(),
        "ADR" => property.value = escape::bare(&property.value, ','),
        _ => {}
    }
    if matches!(Syntax::of(property), Syntax::Text | Syntax::List) {
        property.value = escape::bare(&property.value, ';');
    }
}
