//! Which column each title of a file names.

use std::collections::HashMap;
use std::sync::LazyLock;

use ebl_api::columns::MappedColumn;
use ebl_bus::{Error, Result};
use ebl_sheet::{Mapping, Meaning, Titles, column_key};
use serde_json::Value;

use super::columns::{Cell, Column};

/// A title is stored again with each row.
const MAX_TITLE_BYTES: usize = 256;

static TITLES: LazyLock<Titles> = LazyLock::new(|| Titles::new(include_str!("titles.txt")));

/// The columns of a table, or the members of a JSON object.
#[derive(Default)]
pub(super) struct Layout {
    pub(super) titles: Vec<String>,
    /// `None` for one that is left out.
    pub(super) columns: Vec<Option<Column>>,
    pub(super) mapped: Vec<MappedColumn>,
    /// Why each is left out that the caller may miss.
    pub(super) problems: Vec<String>,
}

impl Layout {
    /// `kind` is what the format calls a column.
    pub(super) fn new(titles: Vec<String>, mapping: &Mapping, kind: &str) -> Result<Self> {
        let mut layout = Self::default();
        let (mut ranks, mut surest) = (Vec::new(), HashMap::new());
        for (index, (title, meaning)) in
            titles.iter().zip(TITLES.meanings(&titles, mapping)).enumerate()
        {
            let found = resolve(mapping.field_of(index, title).unwrap_or(title), &meaning);
            if found.is_none() && meaning.name.is_some() && !title.is_empty() {
                layout.problems.push(format!(
                    "the {kind} `{title:.80}` is not understood; call it `attributes.NAME` to keep it as an attribute"
                ));
            }
            if let Some(field) = found.as_ref().and_then(|(_, column)| column.meaning()) {
                let best: &mut usize = surest.entry(field).or_insert(index);
                match ranks.get(*best) {
                    Some(rank) if *rank == meaning.rank => {
                        return Err(Error::invalid(format!(
                            "`{title:.80}` means the same as an earlier column; remove one"
                        )));
                    }
                    Some(rank) if *rank > meaning.rank => *best = index,
                    _ => {}
                }
            }
            ranks.push(meaning.rank);
            layout.mapped.push(MappedColumn::of(title, found.as_ref().map(|(name, _)| &**name)));
            layout.columns.push(found.map(|(_, column)| column));
        }
        for (index, column) in layout.columns.iter_mut().enumerate() {
            if let Some(best) =
                column.as_ref().and_then(Column::meaning).map(|field| surest[&field])
                && best != index
            {
                let (title, best) = (&titles[index], &titles[best]);
                layout.problems.push(format!(
                    "the {kind} `{title:.80}` was left out, as `{best:.80}` means the same"
                ));
                (*column, layout.mapped[index].field) = (None, None);
            }
        }
        Ok(Self { titles, ..layout })
    }

    /// Those of a row's values that are in a column.
    pub(super) fn cells(
        &self,
        values: impl IntoIterator<Item = Value>,
    ) -> impl Iterator<Item = Cell<'_>> {
        let all = self.titles.iter().zip(&self.columns).zip(values);
        all.filter_map(|((title, column), value)| {
            Some(Cell { title, column: column.as_ref()?, value })
        })
    }
}

/// What a title names, whatever stands beside it.
pub(super) fn column(title: &str) -> Option<Column> {
    resolve(title, &TITLES.meaning(title)).map(|(_, column)| column)
}

/// The column, with its name.
fn resolve(title: &str, meaning: &Meaning) -> Option<(String, Column)> {
    if title.len() > MAX_TITLE_BYTES {
        return None;
    }
    if let Some((head, name)) = title.trim().split_once('.')
        && column_key(head) == "attributes"
    {
        return Some((format!("attributes.{name}"), Column::Attribute(name.into())));
    }
    let named = |name: &str| Some((name.to_owned(), Column::named(name)?));
    named(meaning.name.as_deref()?).or_else(|| {
        // Such as `Account status`, `isActive` or `Block sign in (Yes/No)`.
        let key = column_key(title.split_once(" [").map_or(title, |(title, _)| title));
        let starts = ["is", "account", "user", "login", "signin", "is"];
        let key = key.strip_suffix("yesno").unwrap_or(&key);
        let key = starts.iter().fold(key, |key, start| key.strip_prefix(start).unwrap_or(key));
        named(&TITLES.meaning(key).name?).filter(|(_, column)| column.meaning().is_none())
    })
}
