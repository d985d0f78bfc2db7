//! Which columns make one postal address, where their titles alone do not say.

use std::collections::{HashMap, HashSet};

use ebl_sheet::column_key;

use super::{CITY, Column, List, Part, STREET, Slot, number_in};

/// The columns of addresses, with their titles.
type Postal<'a> = [(&'a String, &'a mut Slot, Part)];

pub(super) fn group(titles: &[String], columns: &mut [Column]) {
    let postal = titles.iter().zip(columns).filter_map(|(title, column)| match column {
        Column::Entry(slot, part) if slot.list == List::Addresses => Some((title, slot, *part)),
        _ => None,
    });
    let postal = &mut Vec::from_iter(postal);
    number_streets(postal);
    number_repeats(postal);
    join_bare_parts(postal);
}

fn slots_with(postal: &Postal, part: usize) -> Vec<Slot> {
    postal.iter().filter(|it| it.2 == Part::Postal(part)).map(|it| it.1.clone()).collect()
}

/// Beside `City 2`, `Street 2` is that of a second address and not a second line.
fn number_streets(postal: &mut Postal) {
    let towns = HashSet::<Slot>::from_iter(slots_with(postal, CITY));
    for (title, slot, _) in postal.iter_mut().filter(|it| it.2 == Part::Postal(STREET)) {
        let numbered = Slot { number: number_in(title), ..slot.clone() };
        if towns.contains(&numbered) {
            **slot = numbered;
        }
    }
}

/// `Street, City, Street, City` are two addresses.
fn number_repeats(postal: &mut Postal) {
    let towns = slots_with(postal, CITY);
    if HashSet::<&Slot>::from_iter(&towns).len() == towns.len() {
        return;
    }
    let mut counts = HashMap::new();
    for (title, slot, _) in postal.iter_mut().filter(|it| it.1.number.is_none()) {
        slot.number = Some(*counts.entry(column_key(title)).and_modify(|n| *n += 1).or_insert(1));
    }
}

/// Beside `Home Address` alone, `City` is the town of that.
fn join_bare_parts(postal: &mut Postal) {
    let streets = slots_with(postal, STREET);
    let Some(only) = streets.first().filter(|first| streets.iter().all(|it| it == *first)) else {
        return;
    };
    if !slots_with(postal, CITY).contains(only) {
        let is_bare = |slot: &Slot| slot.types.is_empty() && slot.number.is_none();
        postal.iter_mut().filter(|it| is_bare(it.1)).for_each(|it| it.1.clone_from(only));
    }
}
