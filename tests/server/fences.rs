//! What a node may still do after its lease has gone.

use ebl::api::user::ListUsers;
use ebl_bus::Bus;
use ebl_cluster::Cluster;
use ebl_store::{Fence, SledOptions, Storage, Vault};

#[tokio::test]
async fn work_cannot_be_handed_over_under_a_lease_that_is_lost() {
    let folder = tempfile::tempdir().unwrap();
    let vault = Vault::new(&Vault::generate_key().unwrap()).unwrap();
    let storage = Storage::open(folder.path(), vault, &SledOptions::default()).unwrap();
    let node = Cluster::default().attach(storage.attach(Bus::builder()));
    let bus =
        ebl_user::services().into_iter().fold(node, |bus, it| bus.service(it)).start().unwrap();

    bus.context().send(ListUsers::new()).await.unwrap();
    let former_owner = Fence::new("shard/board/1", 7).apply(&bus.context()).unwrap();
    assert_eq!(former_owner.send(ListUsers::new()).await.unwrap_err().code(), "lease_lost");
    bus.stop().await;
}
