//! What the caller says that the columns of a table hold.

use crate::{Error, column_key};

const MAX_ENTRIES: usize = 200;

/// Entries such as `Who=full_name`, `#3=email` for the third column, and `Shoe size=` to leave one out.
#[derive(Clone, Debug)]
pub struct Mapping {
    entries: Vec<Entry>,
    has_header: bool,
}

#[derive(Clone, Debug)]
struct Entry {
    column: String,
    selector: Selector,
    field: String,
}

#[derive(Clone, Debug, PartialEq)]
enum Selector {
    Title(String),
    /// From 0.
    Index(usize),
}

impl Selector {
    fn of_title(title: &str) -> Self {
        let key = column_key(title);
        Self::Title(if key.is_empty() { title.into() } else { key })
    }
}

impl Mapping {
    /// That of a caller who says nothing.
    pub const NONE: &Self = &Self { entries: Vec::new(), has_header: true };

    /// Without a header, the first row is a record too.
    pub fn new(entries: &[String], has_header: bool) -> Result<Self, Error> {
        if entries.len() > MAX_ENTRIES {
            return Err(Error::BadMapping(format!("may have {MAX_ENTRIES} entries at most")));
        }
        let entries = entries.iter().map(|entry| {
            let malformed = || {
                Error::BadMapping(format!(
                    "has `{entry:.80}`, which is not TITLE=FIELD or #NUMBER=FIELD"
                ))
            };
            let (column, field) = entry.rsplit_once('=').ok_or_else(malformed)?;
            let column = Some(column.trim()).filter(|it| !it.is_empty()).ok_or_else(malformed)?;
            let selector = match column.strip_prefix('#').and_then(|it| it.parse::<usize>().ok()) {
                Some(number) => Selector::Index(number.checked_sub(1).ok_or_else(malformed)?),
                None => Selector::of_title(column),
            };
            Ok(Entry { column: column.into(), selector, field: field.trim().into() })
        });
        let mapping = Self { entries: entries.collect::<Result<_, Error>>()?, has_header };
        if !has_header && mapping.width().is_none() {
            return Err(Error::BadMapping(
                "must number the columns of a table without a header, as in #1=name".into(),
            ));
        }
        Ok(mapping)
    }

    /// Fails unless `is_field` accepts each field that it names.
    pub fn check_fields(&self, is_field: impl Fn(&str) -> bool) -> Result<(), Error> {
        match self.entries.iter().find(|it| !it.field.is_empty() && !is_field(&it.field)) {
            Some(entry) => {
                Err(Error::BadMapping(format!("names `{:.80}`, which is no field", entry.field)))
            }
            None => Ok(()),
        }
    }

    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The field for this column, counted from 0. An empty one leaves the column out.
    pub fn field_of(&self, index: usize, title: &str) -> Option<&str> {
        let find = |wanted| self.entries.iter().find(|entry| entry.selector == wanted);
        let by_title = || (!self.is_empty()).then(|| find(Selector::of_title(title))).flatten();
        find(Selector::Index(index)).or_else(by_title).map(|entry| &*entry.field)
    }

    pub(crate) fn has_header(&self) -> bool {
        self.has_header
    }

    pub(crate) fn names(&self, title: &str) -> bool {
        self.field_of(usize::MAX, title).is_some()
    }

    /// How many columns its numbers need, if it has any.
    pub(crate) fn width(&self) -> Option<usize> {
        let widths = self.entries.iter().filter_map(|entry| match entry.selector {
            Selector::Index(index) => Some(index + 1),
            Selector::Title(_) => None,
        });
        widths.max()
    }

    /// Why no header was found.
    pub(crate) fn no_header(&self) -> Error {
        self.check(&[]).err().unwrap_or(Error::NoHeader)
    }

    /// A mistyped title must not leave its column out unnoticed.
    pub(crate) fn check(&self, titles: &[String]) -> Result<(), Error> {
        let present = Vec::from_iter(titles.iter().map(|title| Selector::of_title(title)));
        let missing = self.entries.iter().find(|entry| match &entry.selector {
            Selector::Index(index) => *index >= titles.len(),
            title => !present.contains(title),
        });
        match missing {
            Some(entry) => Err(Error::BadMapping(format!(
                "names `{:.80}`, which the table lacks",
                entry.column
            ))),
            None => Ok(()),
        }
    }
}
