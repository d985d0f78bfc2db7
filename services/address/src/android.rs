//! What Android and Samsung put into vCard 2.1 in their own way, respelled so that others read it.

use ebl_sheet::Charset;

use crate::form;
use crate::vcard::{Card, MAX_LABEL, Property, escape};

const LABELLED: [&str; 4] = ["TEL", "EMAIL", "ADR", "URL"];

pub(crate) fn respell(card: &mut Card) {
    let (mut groups, mut added) = (card.unused_groups(), Vec::new());
    let mut nicknames = form::read(card).nicknames;
    for property in &mut card.properties {
        if let Some(nickname) = nickname(property).filter(|it| !nicknames.contains(it)) {
            added.push(Property::new("NICKNAME", Property::join([&*nickname], ",")));
            nicknames.push(nickname);
        }
        if property.group.is_some() || !LABELLED.contains(&&*property.name) {
            continue;
        }
        let types = property.params.iter().enumerate().filter(|(_, param)| param.is("TYPE"));
        let found = types.filter_map(|(index, param)| Some((index, label(&param.value)?))).next();
        if let Some((index, label)) = found {
            property.params.remove(index);
            property.group = groups.next();
            added.push(Property {
                group: property.group.clone(),
                ..Property::of_text(Property::LABEL, &label)
            });
        }
    }
    card.properties.extend(added);
}

fn nickname(property: &Property) -> Option<String> {
    let value = property.is("X-ANDROID-CUSTOM").then(|| property.text())?;
    form::present(value.strip_prefix("vnd.android.cursor.item/nickname;")?.split(';').next()?)
}

/// That of `X-Boathouse`, or of `X-CUSTOM(CHARSET=UTF-8,ENCODING=QUOTED-PRINTABLE,=42=C3=BC=72=6F)`.
fn label(kind: &str) -> Option<String> {
    let kind = kind.trim_matches('"');
    let name = kind.strip_prefix("X-").or_else(|| kind.strip_prefix("x-"))?;
    let text = match name.strip_prefix("CUSTOM(").and_then(|rest| rest.strip_suffix(')')) {
        None if name.contains(',') => return None,
        None => name.into(),
        Some(inner) => match inner.split_once("ENCODING=QUOTED-PRINTABLE,") {
            None => inner.into(),
            Some((before, encoded)) => {
                let charset =
                    before.trim_end_matches(',').strip_prefix("CHARSET=").unwrap_or("UTF-8");
                let bytes = escape::from_quoted_printable(encoded.as_bytes());
                charset.parse::<Charset>().ok()?.decode(&bytes)?.into_owned()
            }
        },
    };
    form::present(&text).filter(|text| text.len() <= MAX_LABEL)
}
