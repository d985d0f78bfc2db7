//! Which shards a node is to hold. Nodes that see the same roster make plans that fit together.

/// The shards for `own`, one of `nodes`, given each shard's present holder.
///
/// Shares differ by one at most. A node keeps what it has up to its share, so that no more shards
/// move than must, and the free ones are dealt in order to those that lack some.
pub(super) fn plan(own: &str, nodes: &[&str], holders: &[Option<&str>]) -> Vec<usize> {
    let held_by = |node| (0..holders.len()).filter(move |&shard| holders[shard] == node);
    let mut free = held_by(None);
    for (rank, &node) in nodes.iter().enumerate() {
        let share = holders.len() / nodes.len() + usize::from(rank < holders.len() % nodes.len());
        let shards = held_by(Some(node)).chain(&mut free).take(share).collect();
        if node == own {
            return shards;
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has all nodes follow their plans, one after another, and counts the shards that move.
    fn settle<'a>(nodes: &[&'a str], holders: &mut [Option<&'a str>]) -> usize {
        let before = holders.to_vec();
        holders.iter_mut().for_each(|holder| *holder = holder.filter(|held| nodes.contains(held)));
        for &node in nodes.iter().rev().chain(nodes) {
            let wanted = plan(node, nodes, holders);
            for (shard, holder) in holders.iter_mut().enumerate() {
                if wanted.contains(&shard) {
                    assert!(holder.is_none_or(|held| held == node));
                    *holder = Some(node);
                } else if *holder == Some(node) {
                    *holder = None;
                }
            }
        }
        for node in nodes {
            let count = holders.iter().filter(|holder| **holder == Some(node)).count();
            assert!(count.abs_diff(holders.len() / nodes.len()) <= 1, "{node} has {count}");
        }
        assert!(holders.iter().all(Option::is_some));
        before.iter().zip(holders).filter(|(before, after)| before != after).count()
    }

    #[test]
    fn only_the_share_of_a_node_that_comes_or_goes_moves() {
        let (mut nodes, mut holders) = (Vec::new(), [None; 64]);
        for node in ["a", "b", "c", "d", "e", "f", "g", "h"] {
            nodes.push(node);
            assert_eq!(settle(&nodes, &mut holders), 64 / nodes.len());
        }
        nodes.remove(3);
        assert_eq!(settle(&nodes, &mut holders), 8);
        assert!(plan("d", &nodes, &holders).is_empty());
    }
}
