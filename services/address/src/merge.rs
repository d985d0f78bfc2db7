//! Merges one card into another. Every value of either is in the result.
//!
//! Where a card can have only one value and the two differ, the first card's stays. The other name
//! becomes a nickname, and any other such value a line of the note.

use std::collections::{HashMap, HashSet};

use crate::date::Date;
use crate::form;
use crate::likeness::{email_key, phone_key};
use crate::vcard::{Card, OMIT_YEAR, Property};

pub(crate) fn merge(card: &mut Card, mut other: Card) {
    if other.version != card.version {
        other = other.in_version(card.version);
    }
    card.unparsed.append(&mut other.unparsed);
    card.respell_group();
    other.respell_group();
    merge_names(card, &other);
    rename_groups(&mut other, card);
    let preferred = Vec::from_iter(card.properties.iter().map(Property::is_preferred));

    let (our_labels, their_labels) = (card.labels(), other.labels());
    let label = |labels: &HashMap<_, String>, property: &Property| {
        labels.get(&property.group_key()?).cloned()
    };
    let ours = card.properties.iter().enumerate().filter(|(_, property)| !property.is_annotation());
    let mut known: HashMap<_, _> =
        ours.map(|(index, ours)| ((identity(ours), label(&our_labels, ours)), index)).collect();
    // What has no label of its own is also the same as a labelled one.
    known.extend(known.clone().into_iter().map(|((identity, _), index)| ((identity, None), index)));

    let (annotations, properties): (Vec<_>, Vec<_>) =
        other.properties.into_iter().partition(Property::is_annotation);
    let mut singles: HashSet<_> = card
        .properties
        .iter()
        .filter(|ours| is_single(ours))
        .map(|ours| ours.name.clone())
        .collect();
    let (mut groups, mut equals) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
    for property in properties {
        match known.get(&(identity(&property), label(&their_labels, &property))) {
            _ if matches!(property.name.as_str(), "FN" | "N" | "UID" | "REV" | "PRODID") => {}
            Some(&index) => equals.entry(index).or_default().push(property),
            None if is_single(&property) && !singles.insert(property.name.clone()) => {
                let name = if property.is("BDAY") { "Birthday" } else { &property.name };
                let value =
                    Date::of(&property).map_or_else(|| property.text(), |date| date.to_string());
                let note = Property::of_text("NOTE", &format!("{name}: {value}"));
                if !card.all("NOTE").any(|known| known.value.contains(&note.value)) {
                    card.properties.push(note);
                }
            }
            None => {
                groups.extend(property.group_key());
                card.properties.push(property);
            }
        }
    }
    for (index, theirs) in equals {
        adopt_params(&mut card.properties[index], theirs);
    }
    let is_needed =
        |annotation: &Property| annotation.group_key().is_some_and(|group| groups.contains(&group));
    card.properties.extend(annotations.into_iter().filter(is_needed));
    keep_one_preferred(card, &preferred);
}

/// Of each kind, that which was preferred before the merge stays so, or else the first.
fn keep_one_preferred(card: &mut Card, before: &[bool]) {
    let (version, mut decided) = (card.version, HashSet::new());
    let marked = card.properties.iter_mut().enumerate().filter(|(_, it)| it.is_preferred());
    let (old, new): (Vec<_>, Vec<_>) =
        marked.partition(|(index, _)| before.get(*index) == Some(&true));
    for (_, property) in old.into_iter().chain(new) {
        if !decided.insert(property.name.clone()) {
            property.set_preferred(false, version);
        }
    }
}

fn merge_names(card: &mut Card, other: &Card) {
    let (mut ours, theirs) = (form::read(card), form::read(other));
    if form::is_nameless(&theirs) {
        return;
    }
    if form::is_nameless(&ours) {
        ours.full_name.clone_from(&theirs.full_name);
    }
    let (name, offered) = (&mut ours.name, theirs.name.clone());
    let mut conflicts = false;
    for (part, offered) in [
        (&mut name.prefix, offered.prefix),
        (&mut name.given, offered.given),
        (&mut name.additional, offered.additional),
        (&mut name.family, offered.family),
        (&mut name.suffix, offered.suffix),
    ] {
        conflicts |= part.is_some() && offered.is_some() && *part != offered;
        *part = part.take().or(offered);
    }
    form::apply(card, &ours);

    let mut ours = form::read(card);
    let names = form::spelled_out(&theirs.name)
        .filter(|_| conflicts)
        .into_iter()
        .chain([theirs.full_name.clone()]);
    let is_new = |name: &String| *name != ours.full_name && !theirs.nicknames.contains(name);
    ours.nicknames = form::distinct(ours.nicknames.iter().cloned().chain(names.filter(is_new)));
    form::apply(card, &ours);
}

/// Moves the groups of `other` out of the way of those of `card`.
fn rename_groups(other: &mut Card, card: &Card) {
    let (mut unused, mut renamed) = (card.unused_groups(), HashMap::new());
    for property in &mut other.properties {
        if let Some(group) = property.group_key() {
            property.group = renamed.entry(group).or_insert_with(|| unused.next()).clone();
        }
    }
}

fn is_single(property: &Property) -> bool {
    matches!(property.name.as_str(), "BDAY" | "ANNIVERSARY" | "GENDER" | "KIND")
}

/// Equal for two properties that hold the same value.
fn identity(property: &Property) -> (String, String) {
    let value = match property.name.as_str() {
        "EMAIL" => email_key(&property.text()),
        "TEL" => phone_key(&property.text()),
        "BDAY" | "ANNIVERSARY" => {
            Date::of(property).map_or_else(|| property.value.clone(), |date| date.to_string())
        }
        "ADR" => format!(
            "{:?}{:?}",
            property.param(form::RECIPIENT),
            property.value.trim_end_matches(';')
        ),
        _ => property.member().unwrap_or_else(|| property.value.clone()),
    };
    (property.name.to_ascii_uppercase(), value)
}

/// Gives `ours` the parameters that it lacks of the properties with the same value.
fn adopt_params(ours: &mut Property, equals: Vec<Property>) {
    let mut types: HashSet<_> = ours.types().collect();
    let mut known: HashSet<_> = ours.params.iter().cloned().collect();
    let mut has_rank = ours.param("PREF").is_some();
    for mut theirs in equals {
        theirs.remove_types(|kind| types.contains(kind));
        types.extend(theirs.types());
        // These say how the value is written, and ours stays as it is.
        for name in ["VALUE", "ENCODING", OMIT_YEAR] {
            theirs.remove_param(name);
        }
        if has_rank {
            theirs.remove_param("PREF");
        }
        has_rank |= theirs.param("PREF").is_some();
        ours.params.extend(theirs.params.into_iter().filter(|param| known.insert(param.clone())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(lines: &str) -> Card {
        Card::parse(format!("BEGIN:VCARD\n{lines}\nEND:VCARD").as_bytes()).unwrap()
    }

    #[test]
    fn no_value_is_lost_and_none_is_doubled() {
        let mut ours = card(
            "VERSION:3.0\nUID:a\nFN:Ada King\nN:King;Ada;;;\nitem1.EMAIL:ada@x.org\nitem1.X-ABLabel:Choir\n\
             TEL;TYPE=home:+1 555 010 0000\nBDAY:1980-04-23\nNOTE:Ours",
        );
        let theirs = card(
            "VERSION:4.0\nUID:b\nFN:A. Lovelace\nN:Lovelace;Ada;;Dr.;\nEMAIL;TYPE=work:ADA@x.org\n\
             TEL;TYPE=cell:+1 (555) 010-0000\nitem1.TEL:777\nitem1.X-ABLabel:Boat\nBDAY:19810101\nNOTE:Theirs\nX-PET:Cat",
        );
        merge(&mut ours, theirs);
        let expected = card(
            "VERSION:3.0\nUID:a\nFN:Dr. Ada King\nN:King;Ada;;Dr.;\nitem1.EMAIL;TYPE=work:ada@x.org\nitem1.X-ABLabel:Choir\n\
             TEL;TYPE=home;TYPE=cell:+1 555 010 0000\nBDAY:1980-04-23\nNOTE:Ours\nNICKNAME:Dr. Ada Lovelace,A. Lovelace\n\
             item2.TEL:777\nNOTE:Birthday: 1981-01-01\nNOTE:Theirs\nX-PET:Cat\nitem2.X-ABLabel:Boat",
        );
        assert_eq!(ours.to_string(), expected.to_string());
    }

    #[test]
    fn one_value_of_a_kind_stays_preferred() {
        let mut ours = card("VERSION:3.0\nFN:A\nEMAIL:b@x.org\nEMAIL;TYPE=pref:a@x.org\nTEL:1");
        merge(
            &mut ours,
            card("VERSION:4.0\nFN:A\nEMAIL;PREF=1:b@x.org\nEMAIL;PREF=1:c@x.org\nTEL;PREF=1:2"),
        );
        let fields = form::read(&ours);
        let preferred = fields.emails.iter().chain(&fields.phones).filter(|it| it.preferred);
        assert_eq!(Vec::from_iter(preferred.map(|it| &*it.value)), ["a@x.org", "2"]);
    }
}
