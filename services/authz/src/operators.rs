//! The server always keeps a working operator: an active user of `system` with a password, who
//! holds `*/*/*` there by a grant that is not narrowed and does not expire.
//!
//! Every commit that could remove one holds the same guard, in this service and in `user`.

use ebl_api::authn::HasPassword;
use ebl_api::user::{FindAccount, UserStatus};
use ebl_bus::{Client, Context, Error, Pattern, Result};
use ebl_store::{Guard, Tx};

use crate::held::{HeldGrants, Target};
use crate::records::GrantRecord;
use crate::rights::View;

/// Call after the writes that may take rights away. Does nothing outside `system`.
pub(crate) async fn keep_one(tx: &Tx) -> Result<()> {
    if tx.context().client().is_system() {
        tx.hold(guard(None, tx).await?);
    }
    Ok(())
}

/// Fails unless an operator remains, as `tx` sees things and not counting `without`.
pub(crate) async fn guard(without: Option<&str>, tx: &Tx) -> Result<Guard> {
    let guard = tx.guard("operators").await?;
    let view = View::Within(tx);
    let grants = tx.records::<GrantRecord>().by("client").is(Client::SYSTEM);
    let (held, all) = (HeldGrants::new(view.resolve(grants.collect().await?).await?), Pattern::ALL);
    let lasting = held.giving(&all, Target::default()).filter(|held| held.lasts(None));
    let holders = Vec::from_iter(lasting.map(|held| held.grant.subject.clone()));
    for subject in view.with_members(holders).await? {
        if Some(&*subject) != without && can_sign_in(&subject, tx.context()).await? {
            return Ok(guard);
        }
    }
    Err(Error::conflict(
        "this would leave no working operator; first grant `admin` in `system`, for good, to \
         another active user with a password",
    )
    .with_code("last_operator"))
}

async fn can_sign_in(user_id: &str, cx: &Context) -> Result<bool> {
    let cx = cx.as_service();
    let account = cx.call(FindAccount::new(user_id)).await?;
    Ok(account.is_some_and(|account| account.user.fields.status == UserStatus::Active)
        && cx.call(HasPassword::new(user_id)).await?)
}
