//! The filter of an `addressbook-query` (RFC 6352, section 10.5).

use axum::http::StatusCode;
use calcard::vcard::{VCard, VCardEntry, VCardValue};
use ebl_bus::Error;
use roxmltree::Node;

use super::Outcome;
use super::fault::Fault;
use super::xml::{self, CARDDAV};

const MAX_NODES: usize = 500;

/// Brings a text into the form in which it is compared.
type Collation = fn(&str) -> String;

/// The first is the default.
pub(super) const COLLATIONS: [(&str, Collation); 3] = [
    ("i;unicode-casemap", ebl_store::caseless),
    ("i;ascii-casemap", str::to_ascii_lowercase),
    ("i;octet", str::to_owned),
];

pub(super) struct Filter {
    needs_all: bool,
    properties: Vec<Condition>,
}

/// A `prop-filter`, or one of its `param-filter`s.
struct Condition {
    name: String,
    wants_absence: bool,
    needs_all: bool,
    texts: Vec<TextMatch>,
    parameters: Vec<Condition>,
}

struct TextMatch {
    text: String,
    collation: Collation,
    holds: fn(&str, &str) -> bool,
    negate: bool,
}

fn needs_all(node: Node) -> bool {
    node.attribute("test") == Some("allof")
}

/// With nothing to test, it holds.
fn combine(needs_all: bool, outcomes: impl Iterator<Item = bool>) -> bool {
    let mut outcomes = outcomes.peekable();
    if needs_all || outcomes.peek().is_none() {
        outcomes.all(|holds| holds)
    } else {
        outcomes.any(|holds| holds)
    }
}

impl Filter {
    pub(super) fn of(query: Node) -> Outcome<Self> {
        let Some(filter) = xml::child(query, CARDDAV, "filter") else {
            return Ok(Self { needs_all: false, properties: Vec::new() });
        };
        if filter.descendants().count() > MAX_NODES {
            return Err(Fault::condition(StatusCode::FORBIDDEN, "<C:supported-filter/>"));
        }
        let properties = xml::children(filter, CARDDAV, "prop-filter")
            .map(Condition::of)
            .collect::<Outcome<_>>()?;
        Ok(Self { needs_all: needs_all(filter), properties })
    }

    pub(super) fn matches(&self, card: &str) -> bool {
        self.properties.is_empty() || {
            let entries = VCard::parse(card).map(|card| card.entries).unwrap_or_default();
            combine(
                self.needs_all,
                self.properties.iter().map(|condition| condition.on_card(&entries)),
            )
        }
    }
}

impl Condition {
    fn of(node: Node) -> Outcome<Self> {
        let name = node
            .attribute("name")
            .ok_or_else(|| Error::unreadable("each filter needs a `name`"))?;
        Ok(Self {
            name: name.to_owned(),
            wants_absence: xml::child(node, CARDDAV, "is-not-defined").is_some(),
            needs_all: needs_all(node),
            texts: xml::children(node, CARDDAV, "text-match")
                .map(TextMatch::of)
                .collect::<Outcome<_>>()?,
            parameters: xml::children(node, CARDDAV, "param-filter")
                .map(Self::of)
                .collect::<Outcome<_>>()?,
        })
    }

    fn on_card(&self, entries: &[VCardEntry]) -> bool {
        let (group, name) = self
            .name
            .split_once('.')
            .map_or((None, &*self.name), |(group, name)| (Some(group), name));
        let mut named = entries.iter().filter(|entry| {
            let in_group = |group: &str| {
                entry.group.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(group))
            };
            entry.name.as_str().eq_ignore_ascii_case(name) && group.is_none_or(in_group)
        });
        if self.wants_absence {
            return named.next().is_none();
        }
        named.any(|entry| {
            let values: Vec<_> = entry.values.iter().flat_map(texts).collect();
            let on_values = self.texts.iter().map(|text| text.on(&values));
            combine(
                self.needs_all,
                on_values
                    .chain(self.parameters.iter().map(|condition| condition.on_parameters(entry))),
            )
        })
    }

    fn on_parameters(&self, entry: &VCardEntry) -> bool {
        let named = entry
            .params
            .iter()
            .filter(|parameter| parameter.name.as_str().eq_ignore_ascii_case(&self.name));
        let values: Vec<_> =
            named.map(|parameter| parameter.value.clone().into_text().into_owned()).collect();
        match values.is_empty() {
            true => self.wants_absence,
            false => !self.wants_absence && self.texts.iter().all(|text| text.on(&values)),
        }
    }
}

fn texts(value: &VCardValue) -> Vec<String> {
    match value {
        VCardValue::Component(parts) => parts.clone(),
        VCardValue::PartialDateTime(date) => {
            let (year, month, day) =
                (date.year.unwrap_or(0), date.month.unwrap_or(0), date.day.unwrap_or(0));
            vec![format!("{year:04}-{month:02}-{day:02}"), format!("{year:04}{month:02}{day:02}")]
        }
        value => value.as_text().map(str::to_owned).into_iter().collect(),
    }
}

impl TextMatch {
    fn of(node: Node) -> Outcome<Self> {
        let named = node.attribute("collation").unwrap_or(COLLATIONS[0].0);
        let &(_, collation) = (COLLATIONS.iter().find(|(name, _)| *name == named))
            .ok_or_else(|| Fault::condition(StatusCode::FORBIDDEN, "<C:supported-collation/>"))?;
        let holds: fn(&str, &str) -> bool = match node.attribute("match-type").unwrap_or("contains")
        {
            "contains" => |value, text| value.contains(text),
            "equals" => |value, text| value == text,
            "starts-with" => |value, text| value.starts_with(text),
            "ends-with" => |value, text| value.ends_with(text),
            _ => return Err(Fault::condition(StatusCode::FORBIDDEN, "<C:supported-filter/>")),
        };
        let negate = node.attribute("negate-condition") == Some("yes");
        Ok(Self { text: collation(node.text().unwrap_or_default()), collation, holds, negate })
    }

    fn on(&self, values: &[String]) -> bool {
        values.iter().any(|value| (self.holds)(&(self.collation)(value), &self.text)) != self.negate
    }
}
