//! Groups within groups: never in a circle, and only so deep, as every check walks up through them.

use std::collections::BTreeSet;

use ebl_bus::{Error, Result};
use ebl_store::Tx;

use crate::records::{GroupRecord, MemberRecord};
use crate::subject::GROUP_PREFIX;

const MAX_LEVELS: usize = 32;

#[derive(Clone, Copy)]
enum Direction {
    Outwards,
    Inwards,
}

/// Fails unless the group `inner` may become a member of the group `outer`.
pub(crate) async fn admit(outer: &str, inner: &str, tx: &Tx) -> Result<()> {
    tx.hold(tx.guard("nesting").await?);
    let above = levels(outer, Direction::Outwards, tx).await?;
    if above.iter().any(|level| level.contains(inner)) {
        return Err(Error::conflict("a group cannot come to contain itself").with_code("cycle"));
    }
    if above.len() + levels(inner, Direction::Inwards, tx).await?.len() > MAX_LEVELS {
        let detail = format!("groups may be nested {MAX_LEVELS} levels deep at most");
        return Err(Error::conflict(detail).with_code("nested_too_deep"));
    }
    Ok(())
}

/// The group itself, those that are one step away, those that are two, and so on up to the limit.
async fn levels(group: &str, direction: Direction, tx: &Tx) -> Result<Vec<BTreeSet<String>>> {
    let (mut levels, mut level) = (Vec::new(), BTreeSet::from([group.to_owned()]));
    while !level.is_empty() && levels.len() < MAX_LEVELS {
        let mut next = BTreeSet::new();
        for group in &level {
            for neighbour in neighbours(group, direction, tx).await? {
                // A deleted group's memberships go a moment later.
                if !next.contains(&neighbour) && tx.find::<GroupRecord>(&neighbour).await?.is_some()
                {
                    next.insert(neighbour);
                }
            }
        }
        levels.push(std::mem::replace(&mut level, next));
    }
    Ok(levels)
}

async fn neighbours(group: &str, direction: Direction, tx: &Tx) -> Result<Vec<String>> {
    let members = tx.records::<MemberRecord>();
    Ok(match direction {
        Direction::Outwards => {
            let of_group = members.all().starting_with(&MemberRecord::id_of(group, ""));
            of_group.collect().await?.into_iter().map(|it| it.membership.group).collect()
        }
        Direction::Inwards => {
            let in_group = members.by("group").is(tx.context().client().uid()).is(group);
            let groups = in_group.starting_with(GROUP_PREFIX).collect().await?;
            groups.into_iter().map(|it| it.membership.member).collect()
        }
    })
}
