//! The ways in which a password is set without a link.

use ebl_api::Secret;
use ebl_api::authn::{ChangePassword, PreparePassword, RecoverAccount, Recovered, SetPassword};
use ebl_api::authz::take_control;
use ebl_api::config::lifetime::from_now;
use ebl_api::user::{FindLogin, UpdateUser};
use ebl_bus::{Context, Error, Handle, MergePatch, Result};
use ebl_store::{Stored, random_secret};

use super::hash::Hash;
use super::{PasswordRecord, check_new};
use crate::accounts::Accounts;
use crate::credential::current_session;
use crate::link::templates::{PASSWORD_CHANGED, notify};
use crate::passkey::Passkeys;
use crate::totp::Totp;
use crate::{audit, subject, token};

/// How long the user service has to create the user of a prepared password.
const PREPARED_FOR: u32 = 2 * 3600;

impl Handle<ChangePassword> for Accounts {
    async fn handle(&mut self, input: ChangePassword, cx: &Context) -> Result<()> {
        let holder = self.hasher.confirm_caller(input.current_password.as_ref(), cx).await?;
        let hash = self.hasher.accept(&input.password, &holder.account, cx).await?;
        let changed = cx.transact(async |tx| {
            let login = PasswordRecord::read(holder.user_id(), tx.records()).await?;
            // Whoever knew the old password must not undo a reset that came meanwhile.
            if login.generation != holder.password.generation {
                return Err(token::refused());
            }
            login.replace(&hash, current_session(cx).as_deref(), &tx).await
        });
        changed.await?;
        notify(PASSWORD_CHANGED, holder.user_id(), cx).await;
        Ok(())
    }
}

impl Handle<SetPassword> for Accounts {
    async fn handle(&mut self, input: SetPassword, cx: &Context) -> Result<()> {
        let account = subject::user(&input.id, cx).await?;
        if cx.caller().id() == input.id {
            let current = input.current_password.ok_or_else(|| {
                Error::forbidden("to change your own password, send `current_password` too")
            })?;
            let mut change = ChangePassword::new(input.password);
            change.current_password = Some(current);
            return self.handle(change, cx).await;
        }
        take_control::<SetPassword>(&input.id, cx).await?;
        let hash = self.hasher.accept(&input.password, &account, cx).await?;
        let set = cx.transact(async |tx| {
            PasswordRecord::read(&input.id, tx.records()).await?.reset(&hash, &tx).await
        });
        set.await?;
        notify(PASSWORD_CHANGED, &input.id, cx).await;
        Ok(())
    }
}

impl Handle<PreparePassword> for Accounts {
    async fn handle(&mut self, input: PreparePassword, cx: &Context) -> Result<()> {
        let hash = match (&input.password, &input.password_hash) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("give `password` or `password_hash`, not both"));
            }
            (None, None) => return Ok(()),
            (Some(password), None) => {
                check_new(password, &[&input.username, input.email.as_deref().unwrap_or("")], cx)
                    .await?;
                if input.dry_run {
                    return Ok(());
                }
                self.hasher.hash(password, cx).await?
            }
            (None, Some(imported)) => {
                let imported = imported.expose().trim();
                Hash::parse(imported)?;
                if input.dry_run {
                    return Ok(());
                }
                imported.into()
            }
        };
        let (hash, prepared_until) = (Some(hash), Some(from_now(PREPARED_FOR)));
        let login =
            PasswordRecord { hash, prepared_until, ..PasswordRecord::blank(&input.user_id) };
        cx.transact(async |tx| tx.put(&login).await).await.map(drop)
    }
}

impl Handle<RecoverAccount> for Accounts {
    async fn handle(&mut self, input: RecoverAccount, cx: &Context) -> Result<Recovered> {
        let account = cx.call(FindLogin::new(&input.username)).await?.ok_or_else(|| {
            Error::not_found(format!("`{}` has no user `{}`", cx.client().id(), input.username))
        })?;
        let id = &account.user.id;
        let password = Secret::from(random_secret()?);
        let hash = self.hasher.hash(&password, cx).await?;
        cx.transact(async |tx| {
            PasswordRecord::read(id, tx.records()).await?.reset(&hash, &tx).await?;
            tx.remove::<Totp>(id).await?;
            tx.remove::<Passkeys>(id).await?;
            audit::of_user("authn/recovered/account", id, &tx)
        })
        .await?;
        cx.call(UpdateUser::new(id, MergePatch::default().set("status", "active"))).await?;
        Ok(Recovered::new(id, password))
    }
}
