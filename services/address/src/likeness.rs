//! The keys by which contacts are sorted, searched and found alike. They are stored in indexes, so
//! a change here needs a migration.

use std::collections::BTreeSet;

use ebl_api::address::{ContactFields, Likeness};
use ebl_store::{caseless, search_terms, search_words};
use unicode_normalization::UnicodeNormalization;

use crate::form;
use crate::vcard::{Card, Property};

/// A contact has no more keys of one kind, however large it is.
const MAX_KEYS: usize = 200;
/// The bytes that are indexed of one further text.
const MAX_UNIT: usize = 2_000;
/// A phone number is indexed by every run of this many digits, and by the shorter ones at its end.
const RUN: usize = 7;
/// The shortest of those.
const SHORTEST_RUN: usize = 3;
/// What remains of most numbers without the country code and the trunk prefix.
const SIGNIFICANT_DIGITS: usize = 9;

/// Sorts without regard to case, accents and punctuation.
pub(crate) fn sort_key(name: &str) -> String {
    let words =
        name.split_whitespace().flat_map(|word| word.split(|c: char| c.is_ascii_punctuation()));
    let key = words.take(12).flat_map(search_words).collect::<Vec<_>>().join(" ");
    key.chars().take(40).collect()
}

pub(crate) fn words(fields: &ContactFields, further: &[String]) -> Vec<String> {
    let name = form::spelled_out(&fields.name);
    let parts = fields.name.family.as_ref().zip(fields.name.given.as_ref());
    let family_first =
        parts.filter(|(family, _)| !family.is_ascii()).map(|(a, b)| format!("{a} {b}"));
    let texts = [&fields.full_name].into_iter().chain(&name).chain(&family_first);
    let texts = texts.chain(&fields.nicknames);
    let texts = texts.chain(&fields.organization).chain(&fields.department);
    let texts = texts.chain(fields.emails.iter().map(|email| &email.value));
    let texts = texts.chain(fields.addresses.iter().flat_map(|address| &address.locality));
    let mut words = form::distinct(texts.chain(further).flat_map(|text| search_terms(text)));
    words.truncate(MAX_KEYS);
    words
}

/// The words for which the JSON form has no room: those of the organisations after the first, and
/// of names as they are spoken or sorted.
pub(crate) fn further_words(card: &Card) -> Vec<String> {
    let phonetic = card.properties.iter().filter(|property| is_phonetic(property));
    let units = phonetic.chain(card.all("ORG").skip(1)).flat_map(Property::parts);
    let sorted_as = card.all("N").chain(card.all("ORG")).filter_map(|it| it.param("SORT-AS"));
    let spoken = card.first("X-PHONETIC-LAST-NAME").zip(card.first("X-PHONETIC-FIRST-NAME"));
    // As it is typed, in one word.
    let spoken = spoken.map(|(family, given)| family.text() + &given.text());
    let words = |unit: String| search_words(&unit[..unit.floor_char_boundary(MAX_UNIT)]);
    form::distinct(spoken.into_iter().chain(sorted_as).chain(units).flat_map(words).take(MAX_KEYS))
}

/// As Apple and Android write it, then vCard 3.0, Japanese phones and RFC 9554.
fn is_phonetic(property: &Property) -> bool {
    let starts_with = |start: &str| {
        property.name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
    };
    starts_with("X-PHONETIC-")
        || property.is("SORT-STRING")
        || (property.is("SOUND") && property.types().any(|it| it.eq_ignore_ascii_case("X-IRMC-N")))
        || (property.is("N") && property.param("PHONETIC").is_some())
}

/// With the words of a contact, these let any part of a phone number find it.
pub(crate) fn digit_runs(fields: &ContactFields) -> Vec<String> {
    let runs = fields.phones.iter().flat_map(|phone| {
        let digits = digits(&phone.value);
        let starts = 0..=digits.len().saturating_sub(SHORTEST_RUN);
        starts.map(move |start| digits[start..digits.len().min(start + RUN)].to_owned())
    });
    form::distinct(runs.filter(|run| !run.is_empty()).take(MAX_KEYS))
}

/// The digits of a number without its leading zeros, and without the `(0)` after a country code.
fn digits(phone: &str) -> String {
    let plain: String = without_extension(phone).nfkc().take(64).collect();
    let digits: String = plain.replace("(0)", "").chars().filter(char::is_ascii_digit).collect();
    let significant = digits.trim_start_matches('0');
    if significant.len() < RUN { digits } else { significant.to_owned() }
}

/// What stands before `x12` or `ext. 12`.
fn without_extension(phone: &str) -> &str {
    let end = phone.match_indices(['x', 'X', 'e', 'E']).map(|(at, _)| at).find(|&at| {
        let word = phone[at..].chars().take_while(char::is_ascii_alphabetic).take(10);
        let follows_digit =
            phone[..at].trim_end_matches([' ', ',', ';', '(']).ends_with(char::is_numeric);
        follows_digit
            && ["x", "ext", "extension"].contains(&&*String::from_iter(word).to_lowercase())
    });
    &phone[..end.unwrap_or(phone.len())]
}

/// A search that is a phone number, or a part of one.
pub(crate) struct PhoneSearch {
    digits: String,
    words: Vec<String>,
}

impl PhoneSearch {
    pub(crate) fn of(text: &str) -> Option<Self> {
        let digits = digits(text);
        (!digits.is_empty() && !without_extension(text).contains(char::is_alphabetic))
            .then(|| Self { digits, words: search_words(text) })
    }

    /// The start of an index entry that each match has.
    pub(crate) fn key(&self) -> &str {
        let significant =
            Some(self.digits.trim_start_matches('0')).filter(|rest| rest.len() >= SHORTEST_RUN);
        let digits = significant.unwrap_or(&self.digits);
        &digits[digits.len().saturating_sub(RUN)..]
    }

    /// Either side may have the country code that the other lacks. Digits in a name count too.
    pub(crate) fn matches(&self, fields: &ContactFields, further: &[String]) -> bool {
        let mut phones = fields.phones.iter().map(|phone| (digits(&phone.value), &phone.value));
        let significant = self.digits.trim_start_matches('0');
        let in_phone = phones.any(|(phone, typed)| {
            let is_whole_or_start =
                typed.contains('+') || typed.starts_with("00") || phone.starts_with(significant);
            phone.contains(&self.digits)
                || (is_whole_or_start && !significant.is_empty() && phone.contains(significant))
                || (phone.len() >= RUN && self.digits.ends_with(&phone))
        });
        in_phone || {
            let words = words(fields, further);
            self.words.iter().all(|start| words.iter().any(|word| word.starts_with(start)))
        }
    }
}

pub(crate) fn category_keys(fields: &ContactFields) -> impl Iterator<Item = String> {
    fields.categories.iter().take(MAX_KEYS).map(|category| category_key(category))
}

pub(crate) fn category_key(category: &str) -> String {
    short(&caseless(category.trim()))
}

pub(crate) fn email_key(email: &str) -> String {
    caseless(email.trim())
}

/// Equal only for numbers that differ in nothing but their punctuation.
pub(crate) fn phone_key(phone: &str) -> String {
    phone.trim().trim_start_matches("tel:").replace([' ', '-', '.', '(', ')', '/'], "")
}

fn short(key: &str) -> String {
    key.chars().take(128).collect()
}

/// What two contacts that are likely the same person have in common. A key starts with its kind's letter.
pub(crate) fn keys(fields: &ContactFields) -> BTreeSet<String> {
    // Strangers share placeholders such as `n/a`.
    let emails = fields.emails.iter().filter(|email| email.value.contains('@'));
    let emails = emails.map(|email| format!("e{}", email_key(&email.value)));
    let phones = fields.phones.iter().filter_map(|phone| key_of_phone(&phone.value));
    let plain = fields.name.given.as_ref().zip(fields.name.family.as_ref());
    let plain = plain.map(|(given, family)| format!("{given} {family}"));
    let names = plain.iter().chain([&fields.full_name]).filter(|name| *name != form::UNNAMED);
    let names = names.map(|name| search_words(name)).filter(|words| !words.is_empty());
    let names = names.map(|words| format!("n{}", words.join(" ")));
    names.chain(emails.take(MAX_KEYS)).chain(phones.take(MAX_KEYS)).map(|key| short(&key)).collect()
}

/// That among the [`keys`] which comes from this number.
pub(crate) fn key_of_phone(phone: &str) -> Option<String> {
    let digits = Some(digits(phone)).filter(|digits| digits.len() >= 6)?;
    Some(format!("p{}", &digits[digits.len().saturating_sub(SIGNIFICANT_DIGITS)..]))
}

pub(crate) fn kind_of(key: &str) -> Likeness {
    match key.as_bytes().first() {
        Some(b'e') => Likeness::Email,
        Some(b'p') => Likeness::Phone,
        _ => Likeness::Name,
    }
}

#[cfg(test)]
mod tests {
    use ebl_api::address::ContactPoint;

    use super::*;

    fn finds(typed: &str, stored: &str) -> bool {
        let mut fields = ContactFields::default();
        fields.phones.push(ContactPoint::new(stored.to_owned()));
        let search = PhoneSearch::of(typed).unwrap();
        digit_runs(&fields).iter().any(|run| run.starts_with(search.key()))
            && search.matches(&fields, &[])
    }

    #[test]
    fn a_phone_is_found_however_either_side_typed_it() {
        let spellings = [
            "+44 20 7946 0012",
            "020 7946 0012",
            "0044 (0)20-7946-0012",
            "2079460012",
            "020 7946 0012 x12",
            "+44 20 7946 0012;ext=3",
        ];
        for stored in spellings {
            for typed in
                spellings.into_iter().chain(["7946 0012", "0012", "020 794", "794", "２０７９"])
            {
                assert!(finds(typed, stored), "{typed} in {stored}");
            }
            assert!(!finds("030 7946 0012", stored) && !finds("7947", stored));
        }
    }

    #[test]
    fn names_sort_without_regard_to_case_and_accents() {
        let names = ["ada King", "Ada Lovelace", "Ädam", "Łukasz", "O'Neil", "Øyvind", "Zoë"];
        assert!(names.map(sort_key).is_sorted());
    }
}
