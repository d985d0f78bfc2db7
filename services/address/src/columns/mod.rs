//! What a column's title means. `titles.txt` has the spellings of other programs and languages.

mod addresses;
mod update;

use std::sync::LazyLock;

use ebl_api::address::ContactFields;
use ebl_sheet::{Mapping, Titles, column_key};
pub(crate) use update::Covers;

static TITLES: LazyLock<Titles> = LazyLock::new(|| Titles::new(include_str!("titles.txt")));

/// A field of the JSON form.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Field {
    FullName,
    Text(Text),
    Birthday,
    Nicknames,
    Categories,
    List(List),
}

/// A field that holds one optional text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Text {
    Prefix,
    Given,
    Additional,
    Family,
    Suffix,
    Organization,
    Department,
    Title,
    Note,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum List {
    Emails,
    Phones,
    Urls,
    Addresses,
}

impl Text {
    pub(crate) fn of(self, fields: &mut ContactFields) -> &mut Option<String> {
        match self {
            Self::Prefix => &mut fields.name.prefix,
            Self::Given => &mut fields.name.given,
            Self::Additional => &mut fields.name.additional,
            Self::Family => &mut fields.name.family,
            Self::Suffix => &mut fields.name.suffix,
            Self::Organization => &mut fields.organization,
            Self::Department => &mut fields.department,
            Self::Title => &mut fields.title,
            Self::Note => &mut fields.note,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Column {
    Uid,
    Field(Field),
    /// A job title, or a word such as Ms.
    AnyTitle,
    /// Such as `van der`, which stands before the last name.
    FamilyPrefix,
    /// The year, the month or the day of the birthday: 0, 1 or 2.
    Birth(usize),
    /// Google's groups, which are categories between ` ::: `.
    Groups,
    /// One part of one entry of a list.
    Entry(Slot, Part),
    /// A property for which the JSON form has no field.
    Property(&'static str),
    /// Outlook's `Ada (ada@example.org)`, which only repeats other columns, except on Exchange.
    EmailDisplayName(Option<u32>),
    /// Bookkeeping, which says nothing about the person.
    Ignored,
    Unknown,
}

/// Tells the entries of a row apart: `Home Phone 2` is neither `Home Phone` nor `Phone 2`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Slot {
    pub(crate) list: List,
    pub(crate) types: Vec<&'static str>,
    pub(crate) label: Option<&'static str>,
    pub(crate) number: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    /// An e-mail address, a phone number or a URL.
    Value,
    /// Google's: several of them between ` ::: `.
    Values,
    /// Google's: a type or a label, after `* ` if it is the preferred one.
    Kind,
    /// EBL's: the types between commas.
    Types,
    /// EBL's: always a label.
    Label,
    Recipient,
    /// The whole address in one cell, used when no other part is given.
    Formatted,
    /// It joins the street.
    HouseNumber,
    /// The part of `ADR` at this position.
    Postal(usize),
}

pub(crate) const STREET: usize = 2;
pub(crate) const CITY: usize = 3;

impl Column {
    pub(crate) fn entry(&self) -> Option<(&Slot, Part)> {
        if let Self::Entry(slot, part) = self { Some((slot, *part)) } else { None }
    }

    /// Whether its cells can hold several values.
    pub(crate) fn is_split(&self) -> bool {
        use Field::{Categories, Nicknames};
        matches!(self, Self::Field(Categories | Nicknames) | Self::Groups | Self::Entry(..))
    }

    /// Whether it can tell one contact from another. Lists of other things have titles and notes too.
    pub(crate) fn identifies(&self) -> bool {
        use Text::{Family, Given, Organization};
        match self {
            Self::Field(Field::Text(text)) => matches!(text, Given | Family | Organization),
            Self::Field(field) => matches!(field, Field::FullName | Field::Nicknames),
            Self::Entry(slot, _) => slot.list != List::Urls,
            column => *column == Self::Uid,
        }
    }

    pub(crate) fn field(&self) -> Option<Field> {
        match self {
            Self::Field(field) => Some(*field),
            Self::AnyTitle => Some(Field::Text(Text::Title)),
            Self::Birth(_) => Some(Field::Birthday),
            Self::Groups => Some(Field::Categories),
            Self::Entry(slot, _) => Some(Field::List(slot.list)),
            _ => None,
        }
    }
}

pub(crate) fn is_known(title: &str) -> bool {
    TITLES.meaning(title).name.is_some_and(|name| column(&name) != Column::Unknown)
}

/// Each column's title in EBL's own words, which is empty if it is to be left out, and its meaning.
pub(crate) fn columns(titles: &[String], mapping: &Mapping) -> (Vec<String>, Vec<Column>) {
    let mut names = Vec::from_iter(TITLES.meanings(titles, mapping).into_iter().map(|it| it.name));
    settle_ambiguous(&mut names);
    let mut columns =
        Vec::from_iter(names.iter().map(|name| name.as_deref().map_or(Column::Ignored, column)));
    let names = Vec::from_iter(names.into_iter().map(Option::unwrap_or_default));
    addresses::group(&names, &mut columns);
    (names, columns)
}

/// Renames `Title` and `Name` where the other columns show what they are.
fn settle_ambiguous(names: &mut [Option<String>]) {
    let count = |names: &[Option<String>], wanted| {
        let is_wanted = |name: &&String| {
            name.trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ') == wanted
        };
        names.iter().flatten().filter(is_wanted).count()
    };
    let rename_last = |names: &mut [Option<String>], old, new: &str| {
        names
            .iter_mut()
            .flatten()
            .rev()
            .find(|name| *name == old)
            .into_iter()
            .for_each(|it| *it = new.into());
    };
    // French Outlook has it twice.
    if count(names, "Title") > 1 && count(names, "Job Title") == 0 {
        rename_last(names, "Title", "Job Title");
    }
    if count(names, "Job Title") > 0 {
        rename_last(names, "Title", "Prefix");
    }
    if count(names, "Name") > 1 || count(names, "Full Name") + count(names, "Middle Name") > 0 {
        match (count(names, "First Name"), count(names, "Last Name")) {
            (0, 1..) => rename_last(names, "Name", "First Name"),
            (1.., 0) => rename_last(names, "Name", "Last Name"),
            _ => {}
        }
    }
}

pub(crate) fn number_in(title: &str) -> Option<u32> {
    title.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}

/// Whether it is a name with its value, such as `mobile: 555-0102`, or markup.
fn is_no_title(title: &str) -> bool {
    title.contains(['<', '>', '{', '}', '=', '@'])
        || title
            .split_once(':')
            .is_some_and(|(_, value)| value.contains(|c: char| !c.is_alphabetic() && c != ' '))
        || title.bytes().filter(u8::is_ascii_digit).count() > 4
}

fn column(title: &str) -> Column {
    if is_no_title(title) {
        return Column::Unknown;
    }
    let key = column_key(title);
    let number = number_in(&key);
    let words = key.replace(|c: char| c.is_ascii_digit(), "");
    let text = |text| Column::Field(Field::Text(text));
    match words.as_str() {
        "" => Column::Unknown,
        "uid" => Column::Uid,
        "name" | "fullname" => Column::Field(Field::FullName),
        "prefix" => text(Text::Prefix),
        "firstname" => text(Text::Given),
        "middlename" => text(Text::Additional),
        "lastname" => text(Text::Family),
        "lastnameprefix" => Column::FamilyPrefix,
        "suffix" => text(Text::Suffix),
        "company" => text(Text::Organization),
        "department" => text(Text::Department),
        "title" => Column::AnyTitle,
        "jobtitle" => text(Text::Title),
        "notes" => text(Text::Note),
        "birthday" => Column::Field(Field::Birthday),
        "birthyear" => Column::Birth(0),
        "birthmonth" => Column::Birth(1),
        "dayofbirth" => Column::Birth(2),
        "nickname" => Column::Field(Field::Nicknames),
        "categories" => Column::Field(Field::Categories),
        "labels" => Column::Groups,
        "anniversary" => Column::Property("ANNIVERSARY"),
        "photo" => Column::Property("PHOTO"),
        "role" => Column::Property("ROLE"),
        "gender" => Column::Property("X-GENDER"),
        "spouse" => Column::Property("X-SPOUSE"),
        "assistantsname" => Column::Property("X-ASSISTANT"),
        "managersname" => Column::Property("X-MANAGER"),
        "maidenname" => Column::Property("X-MAIDENNAME"),
        "initials" => Column::Property("X-INITIALS"),
        "fileas" => Column::Property("X-FILE-AS"),
        "phoneticfirstname" => Column::Property("X-PHONETIC-FIRST-NAME"),
        "phoneticmiddlename" => Column::Property("X-PHONETIC-MIDDLE-NAME"),
        "phoneticlastname" => Column::Property("X-PHONETIC-LAST-NAME"),
        "messengerid" => Column::Property("X-MESSENGER"),
        // No UID, as another file may count its rows in the same way.
        "recordid" => Column::Property("X-RECORD-ID"),
        "custom" => {
            let name =
                number.and_then(|number| CUSTOM.get(usize::try_from(number).ok()?.checked_sub(1)?));
            name.map_or(Column::Unknown, |name| Column::Property(name))
        }
        "emaildisplayname" => Column::EmailDisplayName(number),
        _ => entry(&words, number).unwrap_or(Column::Unknown),
    }
}

/// As Thunderbird calls them.
const CUSTOM: [&str; 4] = ["X-CUSTOM1", "X-CUSTOM2", "X-CUSTOM3", "X-CUSTOM4"];

/// Words before a list's name, with the types and the label that they give.
const QUALIFIERS: [(&str, &[&str], Option<&str>); 19] = [
    ("home", &["home"], None),
    ("private", &["home"], None),
    ("personal", &["home"], None),
    ("business", &["work"], None),
    ("work", &["work"], None),
    ("office", &["work"], None),
    ("companymain", &["work"], Some("Main")),
    ("other", &["other"], None),
    ("billing", &["billing"], None),
    ("delivery", &["delivery"], None),
    ("shipping", &["delivery"], None),
    ("primary", &["pref"], None),
    ("secondary", &[], Some("Secondary")),
    ("assistants", &[], Some("Assistant")),
    ("radio", &[], Some("Radio")),
    ("car", &["car"], None),
    ("ttytdd", &["textphone"], None),
    ("contact", &[], None),
    ("", &[], None),
];

fn entry(words: &str, number: Option<u32>) -> Option<Column> {
    QUALIFIERS.iter().find_map(|&(qualifier, types, label)| {
        let rest = words.strip_prefix(qualifier)?;
        let mut slot = Slot { list: List::Addresses, types: types.to_vec(), label, number };
        let Some(part) = point(rest, &mut slot) else {
            let (part, is_numbered) = postal_part(rest)?;
            // In `Street 2` and `Address 2` the number counts lines, and in `Address 2 - Street` addresses.
            slot.number = number.filter(|_| is_numbered);
            return Some(Column::Entry(slot, part));
        };
        Some(Column::Entry(slot, part))
    })
}

const POINTS: [(&str, List, Option<&str>, Option<&str>); 17] = [
    ("email", List::Emails, None, None),
    ("mail", List::Emails, None, None),
    ("phone", List::Phones, None, None),
    ("telephone", List::Phones, None, None),
    ("tel", List::Phones, None, None),
    ("mobile", List::Phones, Some("cell"), None),
    ("cell", List::Phones, Some("cell"), None),
    ("fax", List::Phones, Some("fax"), None),
    ("pager", List::Phones, Some("pager"), None),
    ("isdn", List::Phones, Some("isdn"), None),
    ("telex", List::Phones, None, Some("Telex")),
    ("callback", List::Phones, None, Some("Callback")),
    ("website", List::Urls, None, None),
    ("webpage", List::Urls, None, None),
    ("homepage", List::Urls, None, None),
    ("web", List::Urls, None, None),
    ("url", List::Urls, None, None),
];

fn point(words: &str, slot: &mut Slot) -> Option<Part> {
    POINTS.iter().find_map(|&(name, list, kind, label)| {
        let (part, place) = match words.strip_prefix(name)? {
            "" | "s" | "address" | "number" | "no" | "phone" | "phonenumber" => (Part::Value, None),
            "home" => (Part::Value, Some("home")),
            "work" => (Part::Value, Some("work")),
            "mobile" => (Part::Value, Some("cell")),
            ending => (mark(ending).or((ending == "value").then_some(Part::Values))?, None),
        };
        slot.list = list;
        slot.label = slot.label.or(label);
        slot.types.extend(kind.into_iter().chain(place));
        Some(part)
    })
}

fn mark(ending: &str) -> Option<Part> {
    match ending {
        "type" | "label" => Some(Part::Kind),
        "types" => Some(Part::Types),
        "ownlabel" => Some(Part::Label),
        _ => None,
    }
}

/// The part, and whether a number in the title is that of the address.
fn postal_part(words: &str) -> Option<(Part, bool)> {
    let after_address = words.strip_prefix("address");
    let part = match after_address.unwrap_or(words) {
        "" | "line" if after_address.is_some() => return Some((Part::Postal(STREET), false)),
        "street" | "streetaddress" | "postaladdress" | "mailingaddress" => {
            return Some((Part::Postal(STREET), after_address.is_some()));
        }
        "housenumber" => Part::HouseNumber,
        "pobox" => Part::Postal(0),
        "extended" | "extendedaddress" => Part::Postal(1),
        "city" | "town" | "locality" | "towncity" | "citytown" => Part::Postal(CITY),
        "state" | "region" | "province" | "county" | "stateprovince" => Part::Postal(4),
        "postalcode" | "postcode" | "zip" | "zipcode" | "zippostalcode" => Part::Postal(5),
        "country" | "countryregion" => Part::Postal(6),
        "recipient" => Part::Recipient,
        "formatted" => Part::Formatted,
        ending => after_address.and(mark(ending))?,
    };
    Some((part, true))
}
