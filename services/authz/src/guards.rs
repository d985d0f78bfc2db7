//! How the nodes of a shared store learn that rights have changed.
//!
//! Each client has a guard, which every change of its grants, roles and memberships touches. A node
//! keeps a subject's grants for as long as the guards that they depend on stay as they were.

use ebl_bus::{Client, Context, Result};
use ebl_store::{Cache, Stored, Tx};

use crate::subject;

/// All are kept in `system`, as grants outlive their client by a moment.
fn name(client_uid: &str) -> String {
    format!("rights {client_uid}")
}

/// Call it in each commit that changes what somebody holds in, or through a group of, this client.
pub(crate) fn note_change(tx: &Tx) -> Result<()> {
    if tx.context().storage()?.leases().is_shared() {
        tx.in_client(Client::system()).touch(&name(tx.context().client().uid()));
    }
    Ok(())
}

/// Removes the guard of a client that is deleted.
pub(crate) fn forget(client_uid: &str, tx: &Tx) {
    tx.in_client(Client::system()).forget_guard(&name(client_uid));
}

/// Call it before reading what `subject` holds in the context's client for a cache.
pub(crate) async fn depend_on_rights_of(subject: &str, cx: &Context) -> Result<()> {
    // Without a guard nothing is kept, which is right for a subject that does not exist.
    if cx.storage()?.leases().is_shared()
        && let Some(home) = subject::home_of(subject, cx).await?
    {
        let guards = [&home, cx.client().uid(), Client::SYSTEM].map(name);
        Cache::<(), ()>::depend_on(guards, &cx.in_client(Client::system())).await?;
    }
    Ok(())
}
