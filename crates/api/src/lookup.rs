//! The filters that the lists of users and of clients share.

use ebl_bus::{Error, Result};

/// What a list's `q` and `external_id` ask for.
#[derive(Clone, Copy, Debug)]
pub enum Lookup<'a> {
    /// Those that a search for these words finds.
    Words(&'a str),
    /// The one with this id in another system.
    ExternalId(&'a str),
    /// All.
    All,
}

impl<'a> Lookup<'a> {
    /// A blank `q` counts as none. Both at once are refused.
    pub fn of(q: Option<&'a str>, external_id: Option<&'a str>) -> Result<Self> {
        match (q.filter(|q| !q.trim().is_empty()), external_id) {
            (Some(_), Some(_)) => Err(Error::invalid("give `q` or `external_id`, not both")),
            (Some(q), None) => Ok(Self::Words(q)),
            (None, Some(id)) => Ok(Self::ExternalId(id)),
            (None, None) => Ok(Self::All),
        }
    }
}
