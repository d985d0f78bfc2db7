//! Which commits a disk that is filling up still takes.

use std::time::Duration;

use ebl_bus::{Error, Result};

/// The code of a write that the disk has no room for.
pub const DISK_FULL: &str = "disk_full";

/// Nothing is written into the last bytes, which sled needs to open.
const FLOOR_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Ample,
    /// What is left is kept for commits that are not limited.
    Reserve {
        left_bytes: u64,
    },
    Exhausted,
}

impl Space {
    pub(crate) fn of(free_bytes: u64, min_free_bytes: u64) -> Self {
        match free_bytes {
            _ if free_bytes >= min_free_bytes => Self::Ample,
            FLOOR_BYTES.. => Self::Reserve { left_bytes: free_bytes - FLOOR_BYTES },
            _ => Self::Exhausted,
        }
    }

    pub(crate) fn admit(self, is_limited: bool) -> Result<()> {
        match self {
            Self::Reserve { .. } if is_limited => Err(disk_full(
                "the server's disk is nearly full; until space is freed, one can only read, \
                 sign in and delete",
            )),
            Self::Exhausted => {
                Err(disk_full("the server's disk is full; nothing is written until space is freed"))
            }
            Self::Ample | Self::Reserve { .. } => Ok(()),
        }
    }
}

pub(super) fn disk_full(detail: &'static str) -> Error {
    Error::unavailable(detail).with_code(DISK_FULL).with_retry_after(Duration::from_secs(30))
}
