use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::csv::{self, Layout};
use crate::vcard::Version;
use crate::vcard::tests::{card, lines};

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn fields(json: Value) -> ContactFields {
    let mut fields = serde_json::from_value(json).unwrap();
    tidy(&mut fields);
    fields
}

fn edited(mut card: Card, edit: impl FnOnce(&mut ContactFields)) -> Vec<String> {
    let mut fields = read(&card);
    edit(&mut fields);
    apply(&mut card, &fields);
    lines(&card)
}

#[test]
fn an_edit_touches_only_what_it_changes() {
    let before = "FN:Jo\nX-A;B=c:d\nitem1.TEL;type=CELL;X-ID=7:1\nitem1.X-ABLabel:_$!<Main>!$_\nORG:A;B;C\nTITLE:One\nTITLE:Two";
    let after = edited(card("3.0", before), |fields| {
        assert_eq!(fields.phones[0].label.as_deref(), Some("Main"));
        fields.phones[0].value = "2".into();
        fields.organization = Some("Z".into());
        fields.title = Some("Three".into());
    });
    assert_eq!(
        after.join("\n"),
        before.replace(":1", ":2").replace("ORG:A", "ORG:Z").replace("One", "Three")
    );
}

#[test]
fn a_label_follows_its_entry() {
    let before = card(
        "4.0",
        "FN:Jo\nitem1.TEL:1\nitem1.X-ABLabel:Boat\nitem2.TEL:2\nitem2.X-ABLabel:Car\nTEL:3",
    );
    let after = edited(before, |fields| {
        fields.phones.remove(0);
        fields.phones[0].label = Some("Van".into());
        (fields.phones[1].label, fields.phones[1].preferred) = (Some("Hut".into()), true);
    });
    assert_eq!(
        after,
        [
            "FN:Jo",
            "item2.TEL:2",
            "item2.X-ABLabel:Van",
            "item3.TEL;PREF=1:3",
            "item3.X-ABLabel:Hut"
        ]
    );
}

#[test]
fn a_name_that_was_made_from_its_parts_follows_them() {
    let rename = |fields: &mut ContactFields| fields.name.family = Some("King".into());
    assert_eq!(edited(card("4.0", "FN:Ada Byron\nN:Byron;Ada;;;"), rename)[0], "FN:Ada King");
    assert_eq!(
        edited(card("4.0", "FN:The Countess\nN:Byron;Ada;;;"), rename)[0],
        "FN:The Countess"
    );
}

#[test]
fn only_new_values_are_checked() {
    let old = read(&card("3.0", "FN:Jo\nEMAIL:not one\nURL:www.example.org"));
    let mut new = old.clone();
    new.emails[0].preferred = true;
    assert_eq!(check(&old, &new), Ok(()));
    for (json, field) in [
        (json!({ "emails": [{ "value": "a@x.org" }, { "value": "nope" }] }), "`emails[1]`"),
        (json!({ "urls": [{ "value": "example.org" }] }), "`urls[0]`"),
        (json!({ "phones": [{ "value": " " }] }), "`phones[0]`"),
        (json!({ "phones": [{ "value": "1", "types": ["a:b"] }] }), "`phones[0]`"),
        (json!({ "addresses": [{ "types": ["home"] }] }), "`addresses[0]`"),
        (json!({ "birthday": "12/04/1980" }), "`birthday`"),
    ] {
        assert!(check(&old, &fields(json)).unwrap_err().starts_with(field), "{field}");
    }
}

fn text() -> impl Strategy<Value = String> {
    "(\\r\\nEND:VCARD\\r\\n|\\nBEGIN:VCARD\\n| ::: |=SUM\\(A1\\)|\\\\n|\\^n|[-+@'\",;:^\\\\ \\t\\n\\x07aZé安😀]){0,12}"
}

fn marks() -> impl Strategy<Value = Value> {
    (vec("work|HOME|billing|x-é", 0..3), option::of(text()), any::<bool>())
        .prop_map(|(types, label, preferred)| json!({ "types": types, "label": label, "preferred": preferred }))
}

fn entries(parts: impl Strategy<Value = Value>) -> impl Strategy<Value = Vec<Value>> {
    let entry = (parts, marks()).prop_map(|(mut entry, marks)| {
        marks.as_object().unwrap().iter().for_each(|(key, value)| entry[key] = value.clone());
        entry
    });
    vec(entry, 0..3)
}

fn texts(keys: &'static [&'static str]) -> impl Strategy<Value = Value> {
    vec(option::of(text()), keys.len())
        .prop_map(move |texts| keys.iter().copied().zip(texts).collect())
}

prop_compose! {
    fn contact()(
        mut json in texts(&["organization", "department", "title", "note"]),
        (full_name, name) in (text(), texts(&["prefix", "given", "additional", "family", "suffix"])),
        (nicknames, categories) in (vec(text(), 0..3), vec(text(), 0..3)),
        emails in entries("[a=+']{1,3}@example\\.org".prop_map(|value| json!({ "value": value }))),
        phones in entries(text().prop_map(|value| json!({ "value": format!("+1{value}") }))),
        urls in entries("https://example\\.org/[,;:é\"]{0,4}".prop_map(|value| json!({ "value": value }))),
        addresses in entries(texts(&["recipient", "street", "extended", "po_box", "locality", "region", "postal_code", "country"])),
        birthday in option::of("(19[0-9]{2}|-)-0[1-9]-1[0-9]"),
    ) -> ContactFields {
        let rest = json!({
            "full_name": full_name, "name": name, "nicknames": nicknames, "categories": categories, "emails": emails,
            "phones": phones, "urls": urls, "addresses": addresses, "birthday": birthday,
        });
        rest.as_object().unwrap().iter().for_each(|(key, value)| json[key] = value.clone());
        let mut contact = fields(json);
        contact.addresses.retain_mut(|address| address.recipient.is_some() || address_parts(address).iter().any(|part| part.is_some()));
        contact.full_name = full_name_or_unnamed(&contact);
        contact
    }
}

fn full_name_or_unnamed(contact: &ContactFields) -> String {
    full_name(&ContactFields::default(), contact).unwrap_or_else(|| UNNAMED.to_owned())
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_contact_survives_json_both_versions_and_csv(contact in contact()) {
        prop_assert_eq!(check(&ContactFields::default(), &contact), Ok(()));
        let mut card = Card::new(Version::V3);
        apply(&mut card, &contact);
        for version in [Version::V3, Version::V4, Version::V3] {
            let text = card.in_version(version).to_string();
            prop_assert_eq!(text.lines().filter(|line| line.starts_with("END")).count(), 1);
            card = Card::parse(text.as_bytes()).unwrap();
            prop_assert_eq!(&read(&card), &contact);
        }

        let layout = Layout::default().widened(&contact);
        let mut file = layout.header();
        layout.write(&mut file, "uid", contact.clone());
        let rows = csv::tests::rows(&file);
        prop_assert!(rows.len() == 1 && rows[0].problems.is_empty());
        let mut trimmed = contact;
        trimmed.note = trimmed.note.as_deref().and_then(present);
        prop_assert_eq!(read(rows[0].card.as_ref().unwrap()), trimmed);
    }

    #[test]
    fn any_edit_reads_back_and_keeps_what_the_form_does_not_show(first in contact(), second in contact()) {
        let mut card = card("4.0", "FN:x\nitem1.X-PET;X-P=1:Cat\nitem1.X-ABLabel:Tom");
        apply(&mut card, &first);
        apply(&mut card, &second);
        let mut expected = second;
        expected.full_name = full_name(&first, &expected).unwrap_or_else(|| UNNAMED.to_owned());
        prop_assert_eq!(read(&card), expected);
        prop_assert!(card.to_string().contains("item1.X-PET;X-P=1:Cat\r\nitem1.X-ABLabel:Tom"));
    }
}
