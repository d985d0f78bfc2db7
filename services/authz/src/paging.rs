//! Pages of lists that are worked out, and not read from one index.

use std::collections::BTreeMap;

use data_encoding::BASE64URL_NOPAD;
use ebl_bus::{Error, Page, Paging, Result};

/// A page of `items` in the order of their keys. The cursor is the last key.
pub(crate) fn page_of<T>(items: BTreeMap<String, T>, paging: &Paging) -> Result<Page<T>> {
    let size = paging.size()?;
    let after = BASE64URL_NOPAD.decode(paging.cursor.as_deref().unwrap_or_default().as_bytes());
    let after = after
        .map_err(|_| Error::invalid("`cursor` must be the `next_cursor` of an earlier page"))?;
    let mut rest = items.into_iter().skip_while(|(key, _)| key.as_bytes() <= &*after).peekable();
    let (keys, items): (Vec<_>, Vec<_>) = rest.by_ref().take(size).unzip();
    let last = keys.last().filter(|_| rest.peek().is_some());
    Ok(Page::new(items, last.map(|key| BASE64URL_NOPAD.encode(key.as_bytes()))))
}
