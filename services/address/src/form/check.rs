//! Brings fields into the form in which they read back, and refuses new values that are wrong.
//!
//! Only what an edit changes is checked, so an odd value that came from a file never blocks one.

use ebl_api::address::{ContactFields, ContactPoint, PostalAddress};

use super::{address_parts, distinct, is_shown_type, plain_label, present, without_scheme};
use crate::date::Date;
use crate::vcard::{self, Property};

const MAX_ENTRIES: usize = 200;
const MAX_TEXT: usize = 2_000;

/// Trims texts, drops empty ones and gives types one spelling.
pub(crate) fn tidy(fields: &mut ContactFields) {
    let ContactFields { name, organization, department, title, birthday, .. } = fields;
    [&mut name.prefix, &mut name.given, &mut name.additional, &mut name.family, &mut name.suffix]
        .into_iter()
        .chain([organization, department, title, birthday])
        .for_each(tidy_text);
    fields.full_name = clean(&fields.full_name).trim().to_owned();
    fields.note = fields.note.as_deref().map(clean).filter(|note| !note.trim().is_empty());
    if let Some(date) = fields.birthday.as_deref().and_then(Date::parse) {
        fields.birthday = Some(date.to_string());
    }
    for list in [&mut fields.nicknames, &mut fields.categories] {
        *list = distinct(list.iter().filter_map(|item| present(&clean(item))));
    }
    for point in fields.emails.iter_mut().chain(&mut fields.phones).chain(&mut fields.urls) {
        point.value = clean(&point.value).trim().to_owned();
        tidy_marks(&mut point.types, &mut point.label, &mut point.preferred);
    }
    for phone in &mut fields.phones {
        phone.value = without_scheme(&phone.value).to_owned();
    }
    for address in &mut fields.addresses {
        address_parts(address).into_iter().for_each(tidy_text);
        tidy_text(&mut address.recipient);
        tidy_marks(&mut address.types, &mut address.label, &mut address.preferred);
    }
}

/// With one kind of line break, and without the control characters that no card may hold.
fn clean(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").replace(|c| !vcard::is_allowed(c), "")
}

fn tidy_text(text: &mut Option<String>) {
    *text = text.as_deref().and_then(|text| present(&clean(text)));
}

fn tidy_marks(types: &mut Vec<String>, label: &mut Option<String>, preferred: &mut bool) {
    let all = distinct(
        types
            .iter()
            .flat_map(|kind| kind.split(','))
            .filter_map(|kind| present(&clean(kind).to_lowercase())),
    );
    *preferred |= all.iter().any(|kind| kind == "pref");
    *types = all.into_iter().filter(|kind| is_shown_type(kind)).collect();
    *label = label.as_deref().and_then(|label| plain_label(&clean(label)));
}

/// Says which field of `new` is wrong, and how to put it right.
pub(crate) fn check(old: &ContactFields, new: &ContactFields) -> Result<(), String> {
    if new.birthday.as_deref().is_some_and(|birthday| Date::parse(birthday).is_none()) {
        return Err(
            "`birthday` must be a date such as 1980-04-23, or --04-23 without a year".to_owned()
        );
    }
    let (was, is) = (&old.name, &new.name);
    let texts = [
        ("full_name", &Some(old.full_name.clone()), &Some(new.full_name.clone())),
        ("name.prefix", &was.prefix, &is.prefix),
        ("name.given", &was.given, &is.given),
        ("name.additional", &was.additional, &is.additional),
        ("name.family", &was.family, &is.family),
        ("name.suffix", &was.suffix, &is.suffix),
        ("organization", &old.organization, &new.organization),
        ("department", &old.department, &new.department),
        ("title", &old.title, &new.title),
    ];
    for (field, _, text) in texts.into_iter().filter(|(_, old, new)| old != new) {
        short(text).map_err(|fault| format!("`{field}` {fault}"))?;
    }

    check_list("nicknames", &old.nicknames, &new.nicknames, |name| short([name]))?;
    check_list("categories", &old.categories, &new.categories, |category| short([category]))?;
    check_list("addresses", &old.addresses, &new.addresses, check_address)?;
    check_points("phones", &old.phones, &new.phones, |_| Ok(()))?;
    check_points("emails", &old.emails, &new.emails, |email| {
        require(
            email.parse::<ebl_api::Email>().is_ok(),
            "must be an e-mail address, such as ada@example.org",
        )
    })?;
    check_points("urls", &old.urls, &new.urls, |url| {
        vcard::misshapen(&Property::new("URL", url.to_owned()))
            .map_or(Ok(()), |fault| Err(fault.to_owned()))?;
        require(
            !url.contains(|c: char| c.is_whitespace() || c == '\\'),
            "must hold no white space or backslash",
        )
    })
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

fn short<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    let fits = texts.into_iter().all(|text| text.chars().count() <= MAX_TEXT);
    require(
        fits,
        &format!("must hold no text of more than {MAX_TEXT} characters; put long text in `note`"),
    )
}

fn check_list<T: PartialEq>(
    field: &str,
    old: &[T],
    new: &[T],
    check: impl Fn(&T) -> Result<(), String>,
) -> Result<(), String> {
    if old == new {
        return Ok(());
    }
    require(
        new.len() <= MAX_ENTRIES,
        &format!("`{field}` must have at most {MAX_ENTRIES} entries"),
    )?;
    let mut changed = new.iter().enumerate().filter(|(_, entry)| !old.contains(entry));
    changed.try_for_each(|(index, entry)| {
        check(entry).map_err(|fault| format!("`{field}[{index}]` {fault}"))
    })
}

fn check_points(
    field: &str,
    old: &[ContactPoint],
    new: &[ContactPoint],
    check_value: impl Fn(&str) -> Result<(), String>,
) -> Result<(), String> {
    check_list(field, old, new, |point| {
        check_types(&point.types)?;
        short(&point.label)?;
        if old.iter().any(|known| known.value == point.value) {
            return Ok(());
        }
        require(!point.value.is_empty(), "needs a `value`")?;
        short([&point.value])?;
        check_value(&point.value)
    })
}

fn check_address(address: &PostalAddress) -> Result<(), String> {
    let mut copy = address.clone();
    let texts: Vec<_> = address_parts(&mut copy)
        .into_iter()
        .flatten()
        .map(|part| &*part)
        .chain(&address.recipient)
        .collect();
    require(!texts.is_empty(), "is empty; give it a `street`, a `locality` or another part")?;
    check_types(&address.types)?;
    short(texts.into_iter().chain(&address.label))
}

fn check_types(types: &[String]) -> Result<(), String> {
    let is_word = |kind: &String| {
        kind.len() <= 64 && kind.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    };
    let fault =
        "must have at most 16 `types`, each one word such as work; put other text in `label`";
    require(types.len() <= 16 && types.iter().all(is_word), fault)
}
