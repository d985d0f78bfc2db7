//! Shares out the reserve of a nearly full disk, so that nobody can use it up for the others.
//!
//! Each limit is a fraction of what is still free. So it holds even though a commit takes more of
//! the disk than its own bytes, and whoever has written nothing yet is let through.

use std::collections::HashMap;
use std::net::IpAddr;

use ebl_bus::{CallerKind, Context, Result, network_of};
use serde::{Deserialize, Serialize};

use super::Account;
use super::space::{Space, disk_full};

/// Some hundreds of sign-ins, however large the reserve is.
const MAX_BYTES_UNLESS_DELETING: u64 = 1 << 20;

/// Whose share a commit that is not limited comes out of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Payer {
    /// The server's own work, which no request waits for.
    #[default]
    Server,
    /// A request without a known caller, by its address.
    Source(Pool, IpAddr),
    /// A user or an app, by id.
    Subject(Pool, String),
    /// It has a bound of its own.
    Nobody,
}

/// What one client's callers share. Deleting has a pool of its own, so signing in cannot stop it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Pool {
    client_uid: String,
    deletes: bool,
}

impl Payer {
    /// Callers draw on their own client, so an operator can act in one that has used up its share.
    pub(super) fn of(signs_in: Option<Account>, deletes: bool, cx: &Context) -> Self {
        let (caller, pool) = (cx.caller(), |uid: &str| Pool { client_uid: uid.into(), deletes });
        match (signs_in, caller.kind(), cx.source()) {
            (Some(Account { client_uid, user: Some(user) }), ..) => {
                Self::Subject(pool(&client_uid), user)
            }
            (_, CallerKind::User | CallerKind::App, _) => {
                Self::Subject(pool(caller.client().uid()), caller.id().into())
            }
            (.., Some(source)) => Self::Source(pool(cx.client().uid()), network_of(source)),
            _ => Self::Server,
        }
    }

    /// Of the payers of two commits that become one, keeps the one that says more.
    pub(super) fn merge(&mut self, other: Self) {
        let rank = |payer: &Self| match payer {
            Self::Server => 0,
            Self::Source(..) => 1,
            Self::Subject(..) => 2,
            Self::Nobody => 3,
        };
        if rank(&other) > rank(self) {
            *self = other;
        }
    }

    fn member(&self) -> Option<(&Pool, String)> {
        match self {
            Self::Source(pool, network) => Some((pool, network.to_string())),
            Self::Subject(pool, id) => Some((pool, id.clone())),
            Self::Server | Self::Nobody => None,
        }
    }
}

/// What has been written since the disk last had room. The reserve bounds its size.
#[derive(Default)]
pub(crate) struct Shares(HashMap<Pool, Used>);

#[derive(Default)]
struct Used {
    bytes: u64,
    by_member: HashMap<String, u64>,
}

impl Shares {
    /// A pool may use as much as it leaves. One member alone gets a quarter of that for deleting,
    /// and a sixteenth for all else.
    pub(crate) fn admit(&self, payer: &Payer, space: Space) -> Result<()> {
        let Space::Reserve { left_bytes } = space else { return Ok(()) };
        let Some((pool, member)) = payer.member() else { return Ok(()) };
        let Some(used) = self.0.get(pool) else { return Ok(()) };
        let own = used.by_member.get(&member).copied().unwrap_or_default();
        let (weight, max) =
            if pool.deletes { (3, u64::MAX) } else { (15, MAX_BYTES_UNLESS_DELETING) };
        if used.bytes + weight * own < left_bytes && own < max {
            return Ok(());
        }
        Err(disk_full(
            "the server's disk is nearly full, and this caller or their client has used up their \
             share of what is left; try again once space is freed",
        ))
    }

    /// Notes a commit that was written.
    pub(crate) fn charge(&mut self, payer: &Payer, bytes: u64, space: Space) {
        if space == Space::Ample {
            self.0.clear();
        } else if let Some((pool, member)) = payer.member() {
            let used = self.0.entry(pool.clone()).or_default();
            used.bytes += bytes;
            *used.by_member.entry(member).or_default() += bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESERVE: u64 = 48 << 20;

    /// A disk on which each commit of 1,000 bytes takes `cost`.
    struct Disk {
        shares: Shares,
        left_bytes: u64,
        cost: u64,
    }

    impl Disk {
        fn write(&mut self, client: &str, user: impl ToString, deletes: bool) -> bool {
            let payer =
                Payer::Subject(Pool { client_uid: client.into(), deletes }, user.to_string());
            let space = Space::Reserve { left_bytes: self.left_bytes };
            let is_admitted = self.shares.admit(&payer, space).is_ok();
            if is_admitted {
                self.shares.charge(&payer, 1000, space);
                self.left_bytes = self.left_bytes.checked_sub(self.cost).unwrap();
            }
            is_admitted
        }
    }

    #[test]
    fn neither_a_user_nor_a_client_can_use_up_the_reserve_whatever_a_commit_really_takes() {
        for cost in [300, 1000, 10_000] {
            let mut disk = Disk { shares: Shares::default(), left_bytes: RESERVE, cost };
            for deletes in [false, true] {
                assert!((0..).take_while(|_| disk.write("acme", "ada", deletes)).count() > 1000);
            }
            assert!(disk.write("acme", "bob", false) && disk.write("acme", "bob", true), "{cost}");
            for deletes in [true, false] {
                let _ = (0..).find(|user| !disk.write("acme", user, deletes));
            }
            assert!(disk.write("other", "cy", false) && disk.write("other", "cy", true), "{cost}");
            assert!(disk.left_bytes > RESERVE / 100, "{cost}: {}", disk.left_bytes);
            disk.shares.charge(&Payer::Server, 1000, Space::Ample);
            assert!(disk.write("acme", "ada", false), "the count begins anew");
        }
    }
}
