//! Edits the lists of a card: e-mails, phones, URLs and postal addresses.
//!
//! An entry that is still there keeps its property, and with it its group, its id and the parameters
//! that the form does not show.

use std::collections::{HashMap, HashSet, VecDeque};

use ebl_api::address::{ContactPoint, PostalAddress};

use super::{Marks, RECIPIENT, address_parts, is_listed, is_shown_type, read};
use crate::vcard::{self, Card, Property};

/// Tells entries apart. `None` matches nothing.
type Key<T> = fn(&T) -> Option<String>;

trait Entry: PartialEq + Default + Sized {
    fn marks(&self) -> Marks;
    fn write_value(&self, old: &Self, property: &mut Property);
}

impl Entry for ContactPoint {
    fn marks(&self) -> Marks {
        (self.types.clone(), self.label.clone(), self.preferred)
    }

    fn write_value(&self, old: &Self, property: &mut Property) {
        if self.value != old.value {
            property.remove_param("VALUE");
            property.set_text(&self.value);
        }
    }
}

impl Entry for PostalAddress {
    fn marks(&self) -> Marks {
        (self.types.clone(), self.label.clone(), self.preferred)
    }

    fn write_value(&self, old: &Self, property: &mut Property) {
        property.set_param(RECIPIENT, self.recipient.as_deref());
        if place(self) != place(old) {
            property.value = place(self);
            // It spelled out the old place.
            property.remove_param("LABEL");
        }
    }
}

/// The value of an address's `ADR`.
fn place(address: &PostalAddress) -> String {
    let mut address = address.clone();
    Property::join(
        address_parts(&mut address).map(|part| (*part).as_deref().unwrap_or_default()),
        ";",
    )
}

fn by_marks<T: Entry>(entry: &T) -> Option<String> {
    let (types, label, _) = entry.marks();
    Some(format!("{types:?}{label:?}"))
}

fn by_place_and_marks(address: &PostalAddress) -> Option<String> {
    Some(place(address) + &by_marks(address)?)
}

pub(super) fn set_points(
    card: &mut Card,
    name: &'static str,
    old: &[ContactPoint],
    new: &[ContactPoint],
) {
    let keys: [Key<ContactPoint>; 3] =
        [|point| Some(format!("{point:?}")), |point| Some(point.value.clone()), by_marks];
    set_list(card, name, old, new, &keys);
}

/// An address without an id is a new one, unless its place is one that the card already has.
const EDITED_ADDRESS: [Key<PostalAddress>; 3] =
    [|address| address.id.clone(), by_place_and_marks, |address| Some(place(address))];

/// Leaves an id only on those of `new` that continue one of `old`.
pub(crate) fn keep_address_ids(old: &[PostalAddress], new: &mut [PostalAddress]) {
    let partners = pair(old, new, &EDITED_ADDRESS);
    for (address, partner) in new.iter_mut().zip(partners) {
        address.id = partner.and_then(|index| old[index].id.clone());
    }
}

pub(super) fn set_addresses(card: &mut Card, old: &[PostalAddress], new: &[PostalAddress]) {
    let places: HashSet<_> = new.iter().map(place).collect();
    let gone = old
        .iter()
        .zip(super::listed(card, "ADR"))
        .filter(|(address, _)| !places.contains(&place(address)));
    let mut gone: Vec<_> = gone.map(|(_, address)| vcard::postal_kind(address)).collect();
    // Each takes with it the first `LABEL` that spells it out.
    card.properties.retain(|property| {
        let kind = property.is("LABEL").then(|| vcard::postal_kind(property));
        let address = kind.and_then(|kind| gone.iter().position(|gone| *gone == kind));
        address.map(|index| gone.swap_remove(index)).is_none()
    });
    set_list(card, "ADR", old, new, &EDITED_ADDRESS);
}

/// Hands the ids of the addresses of `old` to those of the card that replaces it, which has only
/// their text to go by.
pub(crate) fn inherit_address_ids(card: &mut Card, old: &Card) {
    let (old, new) = (read(old).addresses, read(card).addresses);
    let keys: [Key<PostalAddress>; 5] = [
        |address| address.id.clone(),
        by_place_and_marks,
        |address| Some(place(address)),
        |address| address.street.clone(),
        by_marks,
    ];
    let addresses =
        card.properties.iter_mut().filter(|property| property.is("ADR") && is_listed(property));
    for (property, partner) in addresses.zip(pair(&old, &new, &keys)) {
        property.id = partner.and_then(|index| old[index].id.clone());
    }
}

/// For each new entry the old one that it continues, by the first of `keys` that finds one still free.
fn pair<T>(old: &[T], new: &[T], keys: &[Key<T>]) -> Vec<Option<usize>> {
    let mut partners = vec![None; new.len()];
    for key in keys {
        let taken: HashSet<_> = partners.iter().flatten().copied().collect();
        let mut free: HashMap<_, VecDeque<_>> = HashMap::new();
        for (index, entry) in old.iter().enumerate().filter(|(index, _)| !taken.contains(index)) {
            free.entry(key(entry)).or_default().push_back(index);
        }
        free.remove(&None);
        for (partner, entry) in
            partners.iter_mut().zip(new).filter(|(partner, _)| partner.is_none())
        {
            *partner = free.get_mut(&key(entry)).and_then(VecDeque::pop_front);
        }
    }
    partners
}

fn set_list<T: Entry>(card: &mut Card, name: &'static str, old: &[T], new: &[T], keys: &[Key<T>]) {
    if old == new {
        return;
    }
    let mut groups = card.unused_groups();
    let is_ours = |property: &Property| property.is(name) && is_listed(property);
    let start = card.properties.iter().position(is_ours).unwrap_or(card.properties.len());
    let mut members: HashMap<_, usize> = HashMap::new();
    for property in card.properties.iter().filter(|property| !property.is_annotation()) {
        *members.entry(property.group_key()).or_default() += 1;
    }
    let before: Vec<_> = card.properties.extract_if(.., |property| is_ours(property)).collect();

    let (mut after, mut relabelled, blank) = (Vec::new(), HashSet::new(), T::default());
    for (entry, partner) in new.iter().zip(pair(old, new, keys)) {
        let was = partner.map_or(&blank, |index| &old[index]);
        let mut property = partner
            .map_or_else(|| Property::new(name, String::new()), |index| before[index].clone());
        entry.write_value(was, &mut property);
        let ((types, label, preferred), (old_types, old_label, was_preferred)) =
            (entry.marks(), was.marks());
        if types != old_types {
            property.remove_types(is_shown_type);
            types.iter().for_each(|kind| property.add_param("TYPE", kind));
        }
        if preferred != was_preferred {
            property.set_preferred(preferred, card.version);
        }
        let mut annotation = None;
        if label != old_label {
            // A group that others share keeps its label for them.
            if property.group.is_none() || members.get(&property.group_key()) != Some(&1) {
                property.group = label.as_ref().and_then(|_| groups.next());
            }
            relabelled.extend(property.group_key());
            annotation = label.map(|label| Property {
                group: property.group.clone(),
                ..Property::of_text(Property::LABEL, &label)
            });
        }
        after.push(property);
        after.extend(annotation);
    }

    let remaining =
        card.properties.iter().chain(&after).filter(|property| !property.is_annotation());
    let remaining: HashSet<_> = remaining.filter_map(Property::group_key).collect();
    let emptied: HashSet<_> = before
        .iter()
        .filter_map(Property::group_key)
        .filter(|group| !remaining.contains(group))
        .collect();
    let is_outdated = |property: &Property| {
        let is_in = |groups: &HashSet<String>| {
            property.group_key().is_some_and(|group| groups.contains(&group))
        };
        (property.is_annotation() && is_in(&emptied))
            || (property.is(Property::LABEL) && is_in(&relabelled))
    };
    let start =
        start - card.properties[..start].iter().filter(|property| is_outdated(property)).count();
    card.properties.retain(|property| !is_outdated(property));
    card.properties.splice(start..start, after);
}
