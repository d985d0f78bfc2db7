//! SIGKILL under concurrent writes to every service. `tests/durability/run` gives it more rounds.

use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tokio::sync::watch;

use super::ledger::Ledger;
use super::{ebl, outcome};
use crate::binary::{Process, serve};

/// A store goes through this many crashes. Each check reads it all, so it must not grow for ever.
pub(super) const ROUNDS_OF_A_STORE: usize = 10;

pub(super) fn rounds(default: usize) -> usize {
    std::env::var("ROUNDS").map_or(default, |rounds| rounds.parse().unwrap())
}

/// Kills the server at a moment that `seed` chooses, once every writer has had an answer.
pub(super) async fn kill_under_load(server: Process, ledger: &mut Ledger, seed: usize) {
    let (acme, (progress, mut fewest)) = (ledger.operator(&server), watch::channel(0));
    let kill = async {
        fewest.wait_for(|writes| *writes > 0).await.unwrap();
        let delay = fastrand::Rng::with_seed(seed as u64).u64(0..100_000);
        tokio::time::sleep(Duration::from_micros(delay)).await;
        drop(server);
    };
    tokio::join!(ledger.write(&acme, progress), kill);
}

/// Checks the store, starts the server on it, and looks for the last round's writes, or for all.
pub(super) async fn recover(
    data_dir: &Path,
    ledger: &mut Ledger,
    is_last: bool,
) -> Result<Process, String> {
    outcome(&mut ebl("check", data_dir))?;
    let server = Process::start(&mut serve(data_dir));
    let acme = ledger.operator(&server);
    if is_last { ledger.verify_all(&acme).await } else { ledger.verify_new(&acme).await }?;
    Ok(server)
}

#[tokio::test]
async fn sigkill_at_any_moment_loses_nothing_that_was_acknowledged() {
    let (rounds, mut writes) = (Vec::from_iter(0..rounds(3)), 0);
    for rounds in rounds.chunks(ROUNDS_OF_A_STORE) {
        let folder = TempDir::new().unwrap();
        let mut server = Process::start(&mut serve(folder.path()));
        let mut ledger = Ledger::open(&server).await;
        for round in rounds {
            kill_under_load(server, &mut ledger, *round).await;
            let recovered = recover(folder.path(), &mut ledger, rounds.ends_with(&[*round])).await;
            server = recovered.unwrap_or_else(|damage| panic!("round {round}: {damage}"));
        }
        writes += ledger.len();
        println!("{} rounds, {writes} acknowledged writes, none lost", rounds[0] + rounds.len());
    }
}
