//! Adding, naming, listing and removing passkeys. To add or remove one's own needs a fresh proof.

use ebl_api::ask_or_default;
use ebl_api::authn::{
    BeginPasskey, Ceremony, CreatePasskey, DeleteUserPasskey, ListPasskeys, ListUserPasskeys,
    Passkey, RemovePasskey, RenamePasskey, SignInMethod,
};
use ebl_api::authz::take_control;
use ebl_api::federation::GetProviderStanding;
use ebl_bus::{Context, Error, Handle, Page, Result};
use ebl_store::Stored;

use super::{Passkeys, RelyingParty, add};
use crate::accounts::Accounts;
use crate::credential::current_session;
use crate::link::templates::{PASSKEYS_CHANGED, notify};
use crate::password::PasswordRecord;
use crate::requirement::Requirements;
use crate::session::{Holder, Session};
use crate::{audit, subject, token};

fn not_found() -> Error {
    Error::not_found("there is no such passkey")
}

async fn list(user_id: &str, cx: &Context) -> Result<Page<Passkey>> {
    Ok(Page::new(Passkeys::read(user_id, cx.records()).await?.shown(), None))
}

/// `needs_one` says that the last which works must stay. Whoever has found the passkey may have used
/// it. So its user's removal ends what a change of their password does, and another's what a reset does.
async fn remove(user_id: &str, id: &str, needs_one: bool, cx: &Context) -> Result<()> {
    let removed = cx.transact(async |tx| {
        let mut passkeys = Passkeys::read(user_id, tx.records()).await?;
        let had_one = passkeys.has_usable(cx);
        passkeys
            .all
            .remove(passkeys.all.iter().position(|it| it.shown.id == id).ok_or_else(not_found)?);
        if needs_one && had_one && !passkeys.has_usable(cx) {
            return Err(Error::conflict(
                "you could not sign in without this passkey; add another first",
            )
            .with_code("last_passkey"));
        }
        passkeys.log("authn/deleted/passkey", id, &tx)?;
        let password = PasswordRecord::read(user_id, tx.records()).await?;
        match cx.caller().id() == user_id {
            true => password.end_sessions(current_session(cx).as_deref(), &tx).await?,
            false => password.ending_keys().end_sessions(None, &tx).await?,
        }
        audit::of_user("authn/cleared/session", user_id, &tx)?;
        tx.put(&passkeys).await
    });
    removed.await?;
    notify(PASSKEYS_CHANGED, user_id, cx).await;
    Ok(())
}

impl Handle<BeginPasskey> for Accounts {
    async fn handle(&mut self, input: BeginPasskey, cx: &Context) -> Result<Ceremony> {
        let party = RelyingParty::get(cx)?;
        let holder = self.hasher.confirm_caller(input.password.as_ref(), cx).await?;
        party.begin_registration(
            &holder,
            Passkeys::read(holder.user_id(), cx.records()).await?.usable(cx),
            cx,
        )
    }
}

impl Handle<CreatePasskey> for Accounts {
    async fn handle(&mut self, input: CreatePasskey, cx: &Context) -> Result<Passkey> {
        let holder = Holder::find(cx.client().uid(), subject::calling_user(cx)?, cx)
            .await?
            .ok_or_else(token::refused)?;
        let added = cx.transact(async |tx| {
            Session::note_in_current(SignInMethod::Passkey, &tx).await?;
            add(&holder, &input.answer, input.name.clone(), &tx).await
        });
        let passkey = added.await?.value;
        notify(PASSKEYS_CHANGED, holder.user_id(), cx).await;
        Ok(passkey)
    }
}

impl Handle<ListPasskeys> for Accounts {
    async fn handle(&mut self, _: ListPasskeys, cx: &Context) -> Result<Page<Passkey>> {
        list(cx.caller().id(), cx).await
    }
}

impl Handle<RenamePasskey> for Accounts {
    async fn handle(&mut self, input: RenamePasskey, cx: &Context) -> Result<Passkey> {
        let renamed = cx.transact(async |tx| {
            let mut passkeys = Passkeys::read(cx.caller().id(), tx.records()).await?;
            let passkey =
                passkeys.all.iter_mut().find(|it| it.shown.id == input.id).ok_or_else(not_found)?;
            passkey.shown.name = input.name.clone();
            let shown = passkey.shown.clone();
            passkeys.log("authn/renamed/passkey", &input.id, &tx)?;
            tx.put(&passkeys).await.map(|()| shown)
        });
        Ok(renamed.await?.value)
    }
}

impl Handle<RemovePasskey> for Accounts {
    async fn handle(&mut self, input: RemovePasskey, cx: &Context) -> Result<()> {
        let holder = self.hasher.confirm_caller(input.password.as_ref(), cx).await?;
        let has_other_way = holder.password.hash().is_some()
            || ask_or_default(GetProviderStanding::new(holder.user_id()), cx).await?.is_linked;
        let needs_one = !has_other_way
            || Requirements::read(cx).await?.rest_on_passkeys_of(holder.user_id(), cx).await?;
        remove(holder.user_id(), &input.id, needs_one, cx).await
    }
}

impl Handle<ListUserPasskeys> for Accounts {
    async fn handle(&mut self, input: ListUserPasskeys, cx: &Context) -> Result<Page<Passkey>> {
        subject::user(&input.id, cx).await?;
        list(&input.id, cx).await
    }
}

impl Handle<DeleteUserPasskey> for Accounts {
    async fn handle(&mut self, input: DeleteUserPasskey, cx: &Context) -> Result<()> {
        subject::user(&input.id, cx).await?;
        if cx.caller().id() == input.id {
            return Err(Error::forbidden("remove your own with `POST /v1/me/passkeys/ID/remove`"));
        }
        take_control::<DeleteUserPasskey>(&input.id, cx).await?;
        remove(&input.id, &input.passkey, false, cx).await
    }
}
