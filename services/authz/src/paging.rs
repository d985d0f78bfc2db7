//! Pages of lists that are worked out, and not read from one index.

use std::collections::BTreeMap;

use ebl_bus::{Page, Paging, Result};

/// A page of `items` in the order of their keys. The cursor is the last key.
pub(crate) fn page_of<T>(items: BTreeMap<String, T>, paging: &Paging) -> Result<Page<T>> {
    let size = paging.size()?;
    let after = paging.position()?.unwrap_or_default();
    let mut rest = items.into_iter().skip_while(|(key, _)| *key <= after).peekable();
    let (keys, items): (Vec<_>, Vec<_>) = rest.by_ref().take(size).unzip();
    let last = keys.last().filter(|_| rest.peek().is_some());
    Ok(Page::new(items, last.map(|key| Paging::cursor_at(key))))
}
