//! The filter of an `addressbook-query` (RFC 6352, section 10.5).

use std::cell::OnceCell;

use axum::http::StatusCode;
use calcard::vcard::{VCard, VCardEntry, VCardValue};
use ebl_bus::Error;
use roxmltree::Node;

use super::fault::Fault;
use super::xml::{self, CARDDAV};
use super::{Outcome, lines};

const MAX_ELEMENTS: usize = 100;
/// The bytes of a text to look for.
const MAX_TEXT: usize = 1024;
/// A property is searched this far, as taking it apart needs many times its size.
const MAX_LINE: usize = 64 << 10;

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
    /// Its place among [`COLLATIONS`].
    collation: usize,
    holds: fn(&str, &str) -> bool,
    negate: bool,
}

/// The texts of a property or a parameter, brought into each collation's form only once.
struct Values {
    texts: Vec<String>,
    collated: [OnceCell<Vec<String>>; COLLATIONS.len()],
}

impl Values {
    fn of(texts: impl Iterator<Item = String>) -> Self {
        Self { texts: texts.collect(), collated: Default::default() }
    }

    fn collated(&self, collation: usize) -> &[String] {
        let collate = || self.texts.iter().map(|text| COLLATIONS[collation].1(text)).collect();
        self.collated[collation].get_or_init(collate)
    }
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
        if filter.descendants().filter(Node::is_element).count() > MAX_ELEMENTS {
            let detail = format!("a filter may have {MAX_ELEMENTS} elements at most");
            return Err(Error::too_large(detail).into());
        }
        let properties = xml::children(filter, CARDDAV, "prop-filter")
            .map(Condition::of)
            .collect::<Outcome<_>>()?;
        Ok(Self { needs_all: needs_all(filter), properties })
    }

    pub(super) fn matches(&self, card: &str) -> bool {
        if self.properties.is_empty() {
            return true;
        }
        let unfolded = lines::unfold(card);
        let version = lines::of(&unfolded).find(|line| line.is("VERSION"));
        let version = version.map_or("", |line| line.text);
        let mut found = vec![false; self.properties.len()];
        for line in lines::of(&unfolded) {
            let open = self.properties.iter().zip(&mut found);
            let mut open = open.filter(|(it, found)| !**found && line.is(&it.name)).peekable();
            if open.peek().is_none() {
                continue;
            }
            let text = &line.text[..line.text.floor_char_boundary(MAX_LINE)];
            let alone = VCard::parse(format!("BEGIN:VCARD\n{version}\n{text}\nEND:VCARD\n"));
            let Some(entry) = alone.ok().and_then(|mut card| card.entries.pop()) else { continue };
            let values = Values::of(entry.values.iter().flat_map(texts));
            for (condition, found) in open {
                *found = condition.wants_absence || condition.on_property(&entry, &values);
            }
        }
        let outcomes = self.properties.iter().zip(found);
        combine(self.needs_all, outcomes.map(|(condition, found)| found != condition.wants_absence))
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

    fn on_property(&self, entry: &VCardEntry, values: &Values) -> bool {
        let on_values = self.texts.iter().map(|text| text.on(values));
        let on_parameters = self.parameters.iter().map(|condition| condition.on_parameters(entry));
        combine(self.needs_all, on_values.chain(on_parameters))
    }

    fn on_parameters(&self, entry: &VCardEntry) -> bool {
        let named = entry
            .params
            .iter()
            .filter(|parameter| parameter.name.as_str().eq_ignore_ascii_case(&self.name));
        let values =
            Values::of(named.map(|parameter| parameter.value.clone().into_text().into_owned()));
        match values.texts.is_empty() {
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
        let collation = (COLLATIONS.iter().position(|(name, _)| *name == named))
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
        let text = node.text().unwrap_or_default();
        if text.len() > MAX_TEXT {
            return Err(Error::too_large(format!(
                "a `text-match` may have {MAX_TEXT} bytes at most"
            ))
            .into());
        }
        Ok(Self { text: COLLATIONS[collation].1(text), collation, holds, negate })
    }

    fn on(&self, values: &Values) -> bool {
        let mut values = values.collated(self.collation).iter();
        values.any(|value| (self.holds)(value, &self.text)) != self.negate
    }
}
