//! The titles that other programs and other languages give to columns, read from a table in text.
//!
//! A line of the table is `Name: a title | another`, where the name is what the reader calls that
//! column, or `-` for one that says nothing. Letter case, accents, spaces and punctuation make no
//! difference, and a number in a title goes on to its name. Each line belongs to the section above it:
//!
//! | Section | Its titles |
//! |---|---|
//! | `[titles]` | Hold in any file |
//! | `[places]` | Stand before or after one of those, and their name goes before its name |
//! | `[beside A \| B]` | Hold, before all others, in a file that has the title `A` or `B` |

use std::collections::{HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use crate::Mapping;

/// A title is read this far, as normalizing can make a text many times longer.
const MAX_TITLE_CHARS: usize = 256;
const IGNORED: &str = "-";

/// A column's title reduced to its letters and digits, in lower case and without accents, so that
/// `É-Mail ` is `email`.
pub fn column_key(title: &str) -> String {
    let start = title.chars().take(MAX_TITLE_CHARS);
    let letters = start.nfkd().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    String::from_iter(letters).replace('ß', "ss")
}

/// By key: the name, and the title's place in the table.
type Section = HashMap<String, (&'static str, usize)>;

/// A table of titles.
#[derive(Default)]
pub struct Titles {
    titles: Section,
    places: Vec<(String, &'static str)>,
    beside: Vec<(Vec<String>, Section)>,
}

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Meaning {
    /// The table's name for it, or else its own title. `None` for one that is to be left out.
    pub name: Option<String>,
    /// Of two columns with one name, that with the lower rank is the surer.
    pub rank: usize,
}

impl Titles {
    /// Reads a table.
    pub fn new(table: &'static str) -> Self {
        let (mut all, mut section, mut rank) = (Self::default(), "", 0);
        for line in table.lines().filter(|line| !line.starts_with('#')) {
            if let Some(heading) = line.strip_prefix('[') {
                section = heading;
                let markers =
                    heading.strip_prefix("beside ").map(|it| it.split('|').map(column_key));
                all.beside.extend(markers.map(|keys| (keys.collect(), Section::new())));
            } else if let Some((name, titles)) = line.split_once(": ") {
                let own = (section == "titles]" && name != IGNORED).then_some(name);
                for key in own.into_iter().chain(titles.split('|')).map(column_key) {
                    rank += 1;
                    match (section, all.beside.last_mut()) {
                        ("places]", _) => all.places.push((key, name)),
                        ("titles]", _) | (_, None) => {
                            _ = all.titles.entry(key).or_insert((name, rank))
                        }
                        (_, Some((_, beside))) => _ = beside.insert(key, (name, rank)),
                    }
                }
            }
        }
        all
    }

    /// What a title means, whatever stands beside it.
    pub fn meaning(&self, title: &str) -> Meaning {
        self.find(title, &[])
    }

    /// What each title of a header means.
    pub fn meanings(&self, header: &[String], mapping: &Mapping) -> Vec<Meaning> {
        let keys = HashSet::<String>::from_iter(header.iter().map(|title| column_key(title)));
        let holding =
            self.beside.iter().filter(|(markers, _)| markers.iter().any(|it| keys.contains(it)));
        let holding = Vec::from_iter(holding.map(|(_, section)| section));
        let meaning = |(index, title): (usize, &String)| match mapping.field_of(index, title) {
            Some("") => Meaning { name: None, rank: 0 },
            Some(field) => Meaning { rank: 0, ..self.meaning(field) },
            None => self.find(title, &holding),
        };
        header.iter().enumerate().map(meaning).collect()
    }

    fn find(&self, title: &str, beside: &[&Section]) -> Meaning {
        // Google and Entra add remarks, as in `Status [READ ONLY]`.
        let key = column_key(title.split_once(" [").map_or(title, |(title, _)| title));
        let (number, words): (String, String) = key.chars().partition(char::is_ascii_digit);
        let sections = || beside.iter().copied().chain([&self.titles]);
        // As in `2sv Enrolled`, a number may be part of the title.
        let exact = sections().find_map(|section| section.get(&key));
        let number = if exact.is_some() { String::new() } else { number };
        let whole = exact.or_else(|| sections().find_map(|section| section.get(&words)));
        let placed = || {
            self.places.iter().find_map(|(key, place)| {
                let rest = [words.strip_prefix(key), words.strip_suffix(key)].into_iter().flatten();
                rest.filter_map(|rest| self.titles.get(rest)).next().map(|found| (*place, *found))
            })
        };
        // A value, or a line of another format, is no title.
        let is_title = number.len() <= 2 && !title.contains(['<', '>', '{', '}', '=', '@']);
        match whole.map(|found| (IGNORED, *found)).or_else(placed).filter(|_| is_title) {
            None => Meaning { name: Some(title.into()), rank: usize::MAX },
            Some((_, (IGNORED, rank))) => Meaning { name: None, rank },
            Some((place, (name, rank))) => {
                let parts =
                    [place, name, &number].into_iter().filter(|it| !["", IGNORED].contains(it));
                Meaning { name: Some(Vec::from_iter(parts).join(" ")), rank }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "[titles]\nStreet: Straße | Rue\nCity: Ort\n-: dn\n\n[places]\nHome: privat\n-: Mailing\n\
                         [beside Ort privat]\nLocation: Ort\n";

    fn names(header: &str, mapping: &[&str]) -> Vec<String> {
        let header = Vec::from_iter(header.split(',').map(String::from));
        let mapping = Mapping::new(&Vec::from_iter(mapping.iter().map(|it| it.to_string())), true);
        let meanings = Titles::new(TABLE).meanings(&header, &mapping.unwrap());
        meanings.into_iter().map(|it| it.name.unwrap_or_default()).collect()
    }

    #[test]
    fn a_title_is_read_by_its_words_its_place_and_its_neighbours() {
        assert_eq!(
            names("STRASSE (privat) 2,Privat: Rue,Mailing Street,Ort,dn,Shoe size,Ort 12345", &[]),
            ["Home Street 2", "Home Street", "Street", "City", "", "Shoe size", "Ort 12345"]
        );
        assert_eq!(names("Ort privat,Ort", &[]), ["Home City", "Location"]);
        assert_eq!(names("Ort,Ort,Rue", &["ort=rue", "#2=city", "Rue="]), ["Street", "City", ""]);
    }
}
