//! The layout of the key space. This is stored format: a change here needs a migration.
//!
//! A key is a row of parts, each ended by NUL. `SPACE` is `c UID` for a client's data and `s` for
//! the whole server's, so all that a client has lies under one prefix.
//!
//! | Key | Value |
//! |---|---|
//! | `SPACE CONTEXT KIND r ID` | a record, after a line that lists its index entries and its terms |
//! | `SPACE CONTEXT KIND i INDEX PARTS… [ID]` | the record's id; a unique entry has no `ID` in its key. A term has a key only on PostgreSQL, with the byte FF before this value |
//! | `SPACE CONTEXT KIND t INDEX` | nothing: this index has had terms |
//! | `s CONTEXT KIND x INDEX PARTS… ID UID` | `UID/ID`: an index entry across clients. The store's own are `_expiry TIME` and `_due UID LANE TIME` |
//! | `SPACE CONTEXT "" NAME` | nothing: a guard |
//! | `e NUMBER` | an event, after a line with its address |
//! | `c UID "" log NUMBER` | nothing: the client has this event |
//! | `c UID "" values PERSON CONTEXT PATH… "" NOUN NUMBER` | the event's values before and after; `CONTEXT` and `NOUN` are from its address, and `PATH` has each segment of its resource, or a hash of it |
//! | `c UID "" erasure NUMBER` | the prefix of values that are hidden up to this event, and are being removed |
//! | `c UID "" forgotten PERSON` | nothing: this person's values are erased |
//! | `c UID "" restored` | the last event before this client was restored from its own backup |
//! | `c UID "" staged CONTEXT KIND NUMBER` | a server-wide record from that backup, until it is checked |
//! | `SPACE "" trimmed` | the number of the last event that retention removed |
//! | `SPACE "" index last` | the number of the last event in the index of this client's events, or of all |
//! | `SPACE "" index term FIELD TEXT NUMBER` | the distances back to the other events of a span that have this term |
//! | `SPACE "" index since TIME NUMBER` | the last event before the span that ends here; none up to here is later than `TIME` |
//! | `SPACE "" index until TIME NUMBER` | nothing: the last span with an event as early as `TIME` ends here |
//! | `c UID "" meter [USER]` | what a client or a user has used of their quotas |
//! | `SPACE "" quotas` | the quotas that are set for this client, or for all |
//! | `c UID "" blob ID NUMBER` | a chunk of a large value |
//! | `m loose TIME ID` | the prefix of chunks that no record holds |
//! | `m feed REVISION` | on PostgreSQL, the hashes of the keys that the commits after this revision wrote, up to the cell's own |
//! | `m lease node ID` | what a node has announced, written anew each second while it lives |
//! | `m lease name NAME` | the id of the node that holds this lease |
//! | `m renewal CONTEXT KIND INDEX` | nothing: a migration is renewing this index, so records may lack their entries |
//! | `m restored NUMBER` | the last event of a backup, after whose restore the counters stood at `NUMBER` |
//! | `m keyring` | the data keys, sealed under the server's key |
//! | `a keyring` | a copy of that for a salvage, far from it in the key space |
//! | `m timeline` | the PostgreSQL database and WAL timeline that the store was last used on |
//! | `m retired UID` | nothing: this client is purged. Or `restoring`: it is hidden until its restore is done |
//! | `m …` | counters and subscribers' cursors |
//! | `U+10FFFF REVISION` | on sled, an entry of the journal: the cells of the commits up to this revision, until they are under their own keys |

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use ebl_bus::{Error, Resource, Result};
use serde::{Deserialize, Serialize};

use crate::kv::Cell;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key(String);

impl Key {
    pub(crate) fn of(parts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::with_capacity(128).parts(parts)
    }

    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self(String::with_capacity(bytes))
    }

    /// Without spare room, for one that is kept.
    pub(crate) fn shrunk(self) -> Self {
        // A small block that is shrunk in place keeps its size.
        if self.0.capacity() > self.0.len() { self.clone() } else { self }
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        bytes.to_vec().try_into()
    }

    /// The leading parts that all of `keys` have.
    pub(crate) fn shared_by(keys: &[Self]) -> Self {
        let (Some(first), Some(last)) = (keys.iter().min(), keys.iter().max()) else {
            return Self::default();
        };
        let parts = first.0.split_inclusive('\0').zip(last.0.split_inclusive('\0'));
        Self(parts.take_while(|(a, b)| a == b).map(|(part, _)| part).collect())
    }

    pub(crate) fn parts(self, parts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        parts.into_iter().fold(self, |key, part| key.part(part.as_ref()))
    }

    pub(crate) fn part(self, part: &str) -> Self {
        let mut key = self.start_of(part);
        key.0.push('\0');
        key
    }

    /// It sorts after all keys whose next part is `part`, which ends with a lower byte, and before
    /// those with a later one.
    pub(crate) fn past(self, part: &str) -> Self {
        self.start_of(part).joined("\u{1}")
    }

    /// The prefix of all keys whose next part starts with `text`. The escapes keep the order.
    pub(crate) fn start_of(mut self, text: &str) -> Self {
        if memchr::memchr2(0, 1, text.as_bytes()).is_some() {
            self.0 += &text.replace('\u{1}', "\u{1}\u{2}").replace('\0', "\u{1}\u{1}");
        } else {
            self.0 += text;
        }
        self
    }

    pub(crate) fn numbered(self, number: u64) -> Self {
        self.part(HEXLOWER.encode_mut_str(&number.to_be_bytes(), &mut [0; 16]))
    }

    /// The number that a key from [`numbered`](Self::numbered) ends with.
    pub(crate) fn number(&self) -> Result<u64> {
        let last = self.0.rsplit_terminator('\0').next().unwrap_or_default();
        u64::from_str_radix(last, 16).map_err(Error::internal)
    }

    /// Appends what [`after`](Self::after) took off another key.
    pub(crate) fn joined(&self, rest: &str) -> Self {
        Self([&self.0, rest].concat())
    }

    pub(crate) fn followed_by(mut self, rest: &Self) -> Self {
        self.0 += &rest.0;
        self
    }

    /// As it is stored.
    pub(crate) fn first_part(&self) -> &str {
        self.0.split_inclusive('\0').next().unwrap_or_default()
    }

    /// What follows `prefix`, as it is stored.
    pub(crate) fn after(&self, prefix: &Self) -> &str {
        self.0.strip_prefix(&prefix.0).unwrap_or_default()
    }

    /// The parts that follow `prefix`.
    pub(crate) fn parts_after(&self, prefix: &Self) -> impl Iterator<Item = String> {
        let unescape = |part: &str| match part.contains('\u{1}') {
            true => part.replace("\u{1}\u{1}", "\0").replace("\u{1}\u{2}", "\u{1}"),
            false => part.into(),
        };
        self.after(prefix).split_terminator('\0').map(unescape)
    }

    pub(crate) fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// For the bounds of a range, which need not be text.
impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl TryFrom<Vec<u8>> for Key {
    type Error = Error;

    fn try_from(bytes: Vec<u8>) -> Result<Self> {
        String::from_utf8(bytes).map(Self).map_err(Error::internal)
    }
}

/// The prefix of all clients' data.
pub(crate) fn clients() -> Key {
    Key::of(["c"])
}

/// The prefix of one client's data, or of the server's own.
pub(crate) fn space(client_uid: Option<&str>) -> Key {
    client_uid.map_or_else(|| Key::of(["s"]), |uid| clients().part(uid))
}

pub(crate) fn guard(client_uid: &str, context: &str, name: &str) -> Key {
    space(Some(client_uid)).parts([context, "", name])
}

pub(crate) fn blob(client_uid: &str, id: &str) -> Key {
    blobs(client_uid).part(id)
}

pub(crate) fn blobs(client_uid: &str) -> Key {
    space(Some(client_uid)).parts(["", "blob"])
}

pub(crate) fn renewals() -> Key {
    Key::of(["m", "renewal"])
}

pub(crate) fn loose_blobs() -> Key {
    Key::of(["m", "loose"])
}

pub(crate) fn events() -> Key {
    Key::of(["e"])
}

pub(crate) fn events_of(client_uid: &str) -> Key {
    space(Some(client_uid)).parts(["", "log"])
}

pub(crate) fn event_index(client_uid: Option<&str>) -> Key {
    space(client_uid).parts(["", "index"])
}

/// It sorts right after the client's newest event, which is mostly written with it.
pub(crate) fn meter(client_uid: &str) -> Key {
    space(Some(client_uid)).parts(["", "meter"])
}

pub(crate) fn quotas(client_uid: Option<&str>) -> Key {
    space(client_uid).parts(["", "quotas"])
}

pub(crate) fn event_values(client_uid: &str, person: Option<&str>) -> Key {
    space(Some(client_uid)).parts(["", "values", person.unwrap_or_default()])
}

/// The prefix of the values of a context's events about `resource` and all below it. A path may be
/// of any length, which a key may not.
pub(crate) fn values_about(
    client_uid: &str,
    person: Option<&str>,
    context: &str,
    resource: Option<&Resource>,
) -> Key {
    let hash = |text: &str| BASE64URL_NOPAD.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..9]);
    let segments = resource.into_iter().flat_map(|resource| resource.as_str().split('/'));
    // Ids stay as they are, so that the values of new records are neighbours, as the records are.
    event_values(client_uid, person).part(context).parts(segments.enumerate().map(
        |(place, segment)| {
            let is_short = place < 8 && (1..=40).contains(&segment.len());
            if is_short { segment.into() } else { format!("/{}", hash(segment)) }
        },
    ))
}

pub(crate) fn erasures(client_uid: &str) -> Key {
    space(Some(client_uid)).parts(["", "erasure"])
}

/// Its revision is the last one given out, and its value the number of the last event.
pub(crate) fn counters() -> Key {
    Key::of(["m", "counters"])
}

/// The number of the last event that retention has removed: of one client, or of any.
pub(crate) fn trimmed(client_uid: Option<&str>) -> Key {
    space(client_uid).parts(["", "trimmed"])
}

pub(crate) fn forgotten(client_uid: &str, person: &str) -> Key {
    all_forgotten(client_uid).part(person)
}

pub(crate) fn all_forgotten(client_uid: &str) -> Key {
    space(Some(client_uid)).parts(["", "forgotten"])
}

/// The leading parts by which caches tell this key from others. Each event has several new keys,
/// which no cache reads, and which would outdate many values by chance.
pub(crate) fn watched_parts(key: &Key) -> usize {
    match leading_parts::<4>(key) {
        [b"e", ..] => 1,
        [b"s", b"", b"index", _] => 3,
        [b"c", _, b"", b"index" | b"log" | b"values"] => 4,
        _ => usize::MAX,
    }
}

/// Whether it is an entry of a client's index.
pub(crate) fn is_index_entry(key: &Key) -> bool {
    matches!(leading_parts(key), [b"c", _, [_, ..], [_, ..], b"i"])
}

/// Those that the key lacks are empty.
fn leading_parts<const N: usize>(key: &Key) -> [&[u8]; N] {
    let mut parts = key.as_bytes().split(|byte| *byte == 0);
    [(); N].map(|()| parts.next().unwrap_or_default())
}

pub(crate) fn cursors() -> Key {
    Key::of(["m", "cursor"])
}

pub(crate) fn cursor(subscriber: &str) -> Key {
    cursors().part(subscriber)
}

pub(crate) fn feed() -> Key {
    Key::of(["m", "feed"])
}

/// The prefix of all heartbeats and leases.
pub(crate) fn leases() -> Key {
    Key::of(["m", "lease"])
}

pub(crate) fn heartbeats() -> Key {
    leases().part("node")
}

pub(crate) fn heartbeat(node: &str) -> Key {
    heartbeats().part(node)
}

pub(crate) fn lease(name: &str) -> Key {
    leases().parts(["name", name])
}

pub(crate) fn retired(client_uid: &str) -> Key {
    all_retired().part(client_uid)
}

pub(crate) fn all_retired() -> Key {
    Key::of(["m", "retired"])
}

/// The value of [`retired`] while a client is being restored.
pub(crate) const RESTORING: &[u8] = b"restoring";

pub(crate) fn is_retirement(key: &Key) -> bool {
    key.0.starts_with("m\0retired\0")
}

pub(crate) fn restored(client_uid: &str) -> Key {
    space(Some(client_uid)).parts(["", "restored"])
}

pub(crate) fn staged(client_uid: &str) -> Key {
    space(Some(client_uid)).parts(["", "staged"])
}

pub(crate) fn keyring() -> Key {
    Key::of(["m", "keyring"])
}

pub(crate) fn spare_keyring() -> Key {
    Key::of(["a", "keyring"])
}

pub(crate) fn is_spare_keyring(key: &Key) -> bool {
    key.0 == "a\0keyring\0"
}

/// It sorts after all other keys.
pub(crate) fn journal() -> Key {
    Key(JOURNAL.into())
}

const JOURNAL: &str = "\u{10FFFF}\0";

pub(crate) fn is_in_journal(key: &Key) -> bool {
    key.0.starts_with(JOURNAL)
}

pub(crate) fn timeline() -> Key {
    Key::of(["m", "timeline"])
}

pub(crate) fn restores() -> Key {
    Key::of(["m", "restored"])
}

/// A number as a value.
pub(crate) fn number(number: u64) -> Arc<[u8]> {
    number.to_be_bytes().into()
}

/// Reads what [`number`] wrote. An absent cell counts as zero.
pub(crate) fn read_number(cell: Option<Cell>) -> Result<u64> {
    let Some(cell) = cell else { return Ok(0) };
    Ok(u64::from_be_bytes((*cell.value).try_into().map_err(Error::internal)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_pass_for_two_parts() {
        assert_ne!(Key::of(["a\0b"]), Key::of(["a", "b"]));
        assert!(!Key::of(["a\0b"]).starts_with(&Key::of(["a"])));
        assert_ne!(Key::of(["\0"]), Key::of(["\u{1}\u{1}"]));
    }

    #[test]
    fn keys_sort_as_their_parts_do() {
        let texts = ["", "\0", "\0\0", "\u{1}", "\u{2}", "a", "a\0", "a b", "é"];
        assert!(texts.is_sorted());
        assert!(texts.map(|text| Key::of([text, "z"])).is_sorted());
        assert!(Key::of(texts).parts_after(&Key::default()).eq(texts));
    }
}
