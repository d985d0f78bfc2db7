//! Which of the contacts that have something in common are likely one person.
//!
//! Colleagues share a switchboard and `info@`, a household its landline, and every company has "Sales".

use std::collections::{BTreeMap, BTreeSet};

use ebl_api::address::{ContactFields, Likeness};
use ebl_store::search_words;

use crate::{form, likeness};

/// What stands for a desk and no person, as a name or before an `@`.
const DESKS: [&str; 30] = [
    "info",
    "office",
    "contact",
    "mail",
    "hello",
    "team",
    "admin",
    "sales",
    "support",
    "service",
    "reception",
    "accounts",
    "billing",
    "orders",
    "marketing",
    "kontakt",
    "buero",
    "vertrieb",
    "empfang",
    "zentrale",
    "buchhaltung",
    "accueil",
    "ventes",
    "contacto",
    "ventas",
    "recepcion",
    "vendite",
    "segreteria",
    "verkoop",
    "receptie",
];
const MAX_NAME_WORDS: usize = 12;

/// What is compared of a contact.
pub(crate) struct Traits {
    pub(crate) keys: BTreeSet<String>,
    /// Empty if it only repeats an address or a number.
    name: Vec<String>,
    is_person: bool,
    has_organization: bool,
    company: Vec<String>,
    mobiles: BTreeSet<String>,
    landlines: BTreeSet<String>,
}

impl Traits {
    pub(crate) fn of(fields: &ContactFields) -> Self {
        let phones = |types: &[&str]| {
            let typed =
                fields.phones.iter().filter(|it| it.types.iter().any(|it| types.contains(&&**it)));
            typed.filter_map(|phone| likeness::key_of_phone(&phone.value)).collect()
        };
        let words = |text: &str| {
            Vec::from_iter(
                search_words(&text[..text.floor_char_boundary(256)])
                    .into_iter()
                    .take(MAX_NAME_WORDS),
            )
        };
        let plain = fields.name.given.as_ref().zip(fields.name.family.as_ref());
        let name =
            plain.map_or_else(|| words(&fields.full_name), |(a, b)| words(&format!("{a} {b}")));
        let is_desk = name.iter().any(|word| DESKS.contains(&&**word))
            && (plain.is_none() || name.len() == 1);
        let domain =
            fields.emails.first().and_then(|email| email.value.rsplit_once('@')).map(|(_, it)| it);
        let domain = domain.filter(|_| is_desk).and_then(|domain| domain.rsplit('.').nth(1));
        let company = fields.organization.as_deref().or(domain);
        let is_nameless = form::is_nameless(fields) && fields.organization.is_none();
        Self {
            keys: likeness::keys(fields),
            name: if is_nameless { Vec::new() } else { name },
            is_person: plain.is_some(),
            has_organization: fields.organization.is_some(),
            company: company.map(words).unwrap_or_default(),
            mobiles: phones(&["cell"]),
            landlines: phones(&["work", "home", "main", "fax"]),
        }
    }

    /// `holders` counts for each key the contacts that are being compared.
    fn is_same_as(&self, other: &Self, holders: &BTreeMap<&String, usize>) -> bool {
        let are_two_companies = !self.company.is_empty()
            && !other.company.is_empty()
            && !are_alike(&self.company, &other.company);
        // A person can change their job.
        let names_count = !are_two_companies || (self.is_person && other.is_person);
        let names_agree = names_count && are_alike(&self.name, &other.name);
        self.keys.intersection(&other.keys).any(|key| match likeness::kind_of(key) {
            _ if names_agree => true,
            Likeness::Email => {
                let is_desk =
                    key[1..].split_once('@').is_some_and(|(name, _)| DESKS.contains(&name));
                !is_desk || self.name.is_empty() || other.name.is_empty()
            }
            Likeness::Phone if self.mobiles.contains(key) || other.mobiles.contains(key) => true,
            Likeness::Phone => {
                let is_shared = |it: &Self| it.landlines.contains(key);
                let are_colleagues = self.has_organization && other.has_organization;
                !is_shared(self) && !is_shared(other) && !are_colleagues && holders[key] == 2
            }
            _ => names_count,
        })
    }
}

/// Whether one name is the other, perhaps shortened: `N. Quill` and `Nora Quill`.
fn are_alike(one: &[String], other: &[String]) -> bool {
    let is_within = |short: &[String], long: &[String]| {
        let mut free = Vec::from_iter(long);
        !short.is_empty()
            && short.iter().all(|word| {
                let place = free.iter().position(|it| *it == word);
                let place = place.or_else(|| free.iter().position(|it| it.starts_with(word)));
                place.map(|place| free.remove(place)).is_some()
            })
    };
    is_within(one, other) || is_within(other, one)
}

/// The places of those that are likely one person, for each such person.
pub(crate) fn people(contacts: &[Traits]) -> Vec<Vec<usize>> {
    let mut holders = BTreeMap::new();
    contacts.iter().flat_map(|it| &it.keys).for_each(|key| *holders.entry(key).or_default() += 1);
    let mut people: Vec<Vec<usize>> = Vec::new();
    for (place, contact) in contacts.iter().enumerate() {
        let is_linked = |person: &mut Vec<usize>| {
            person.iter().any(|it| contact.is_same_as(&contacts[*it], &holders))
        };
        let mut joined = Vec::from_iter(people.extract_if(.., is_linked).flatten().chain([place]));
        joined.sort_unstable();
        people.push(joined);
    }
    people.retain(|person| person.len() > 1);
    people.sort();
    people
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vcard::tests::card;

    #[test]
    fn what_people_share_makes_no_person_of_them() {
        let work = "TEL;TYPE=work:+44 20 7946 0000";
        for (one, other, is_same) in [
            (format!("FN:Nora Quill\n{work}"), format!("FN:Omar Vance\n{work}"), false),
            (format!("FN:Nora Quill\n{work}"), format!("FN:N. Quill\n{work}"), true),
            (
                format!("FN:Nora Quill\n{work}"),
                format!("FN:Quill Ltd\nORG:Quill Ltd\n{work}"),
                false,
            ),
            ("FN:Nora\nORG:Q\nTEL:5550100".into(), "FN:Omar\nORG:Q\nTEL:5550100".into(), false),
            ("FN:Mum\nTEL:5550100".into(), "FN:Anna Berg\nTEL:555 0100".into(), true),
            (
                "FN:Bob Li\nORG:Q\nTEL;TYPE=cell:5550100".into(),
                "FN:Robert Li\nORG:Q\nTEL:5550100".into(),
                true,
            ),
            ("FN:Nora\nEMAIL:info@q.org".into(), "FN:Omar\nEMAIL:info@q.org".into(), false),
            ("FN:Bob Li\nEMAIL:li@q.org".into(), "FN:Robert Li\nEMAIL:li@q.org".into(), true),
            ("FN:Sales\nORG:Quill Ltd".into(), "FN:Sales\nORG:Faro Sur".into(), false),
            (
                "FN:Sales\nEMAIL:a@quill.example".into(),
                "FN:Sales\nEMAIL:b@faro.example".into(),
                false,
            ),
            ("FN:Sales\nORG:Quill Ltd".into(), "FN:Sales\nORG:Quill".into(), true),
            ("N:Quill;Nora\nORG:Quill Ltd".into(), "N:Quill;Nora\nORG:Faro Sur".into(), true),
        ] {
            let both = [&one, &other].map(|lines| Traits::of(&form::read(&card("3.0", lines))));
            assert_eq!(people(&both).len(), usize::from(is_same), "{one} and {other}");
        }
    }
}
