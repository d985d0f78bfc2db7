//! Gives an empty store the client `system` and its user `admin`.
//!
//! Each step can be repeated and the last one marks the whole as done, so a start that is cut
//! short is completed by the next. Of several nodes that start at once, one does it.

use ebl_api::Secret;
use ebl_api::authn::SetPassword;
use ebl_api::authz::{CreateGrant, ListGrants};
use ebl_api::client::EnsureSystem;
use ebl_api::user::{CreateUser, FindLogin, UserFields};
use ebl_bus::{Bus, Context, Result};
use ebl_store::{Kind, Record, Stored, random_secret};
use serde::{Deserialize, Serialize};

pub(crate) const ADMIN: &str = "admin";

#[derive(Serialize, Deserialize)]
struct Done {}

impl Record for Done {
    const KIND: Kind = Kind::new("bootstrap").server_wide().silent();

    fn id(&self) -> String {
        "done".into()
    }
}

/// Returns the administrator's password if it was made up just now.
pub(crate) async fn ensure(bus: &Bus, chosen: Option<&Secret>) -> Result<Option<Secret>> {
    let cx = bus.context();
    if is_done(&cx).await? {
        return Ok(None);
    }
    let turn = cx.storage()?.leases().wait_for("bootstrap").await?;
    if is_done(&cx).await? {
        return Ok(None);
    }
    let cx = turn.fence(&cx)?;
    let password = match chosen {
        Some(password) => password.clone(),
        None => random_secret()?.split_off(24).into(),
    };
    cx.call(EnsureSystem::new()).await?;
    let account = cx.call(FindLogin::new(ADMIN)).await?;
    // A salvage may have lost the mark of a bootstrap that was done long ago.
    let keeps_password = account.is_some() && cx.storage()?.restored_at().await?.is_some();
    let id = match account {
        Some(account) if keeps_password => account.user.id,
        Some(account) => {
            cx.call(SetPassword::new(&account.user.id, password.clone())).await?;
            account.user.id
        }
        None => {
            let mut create = CreateUser::new(UserFields::new(ADMIN.parse()?));
            create.password = Some(password.clone());
            cx.call(create).await?.value.id
        }
    };
    if cx.call(ListGrants::new()).await?.items.is_empty() {
        cx.call(CreateGrant::new(id, "admin")).await?;
    }
    cx.records().create(Done {}).await?;
    Ok((chosen.is_none() && !keeps_password).then_some(password))
}

async fn is_done(cx: &Context) -> Result<bool> {
    Ok(cx.records::<Done>().all().first().await?.is_some())
}
