//! Setting a second factor up and removing it. For one's own, that needs a fresh proof.

use ebl_api::authn::{
    ConfirmTotp, CreateTotp, DeleteUserTotp, DisableTotp, GetTotp, GetUserTotp, RecoveryCodes,
    RenewRecoveryCodes, TotpSecret, TotpStatus,
};
use ebl_api::authz::take_control;
use ebl_bus::{Context, Error, Handle, Result};
use ebl_store::Stored;

use super::{Against, Totp, judge, propose};
use crate::accounts::Accounts;
use crate::link::templates::{SECOND_FACTOR_CHANGED, notify};
use crate::passkey::Passkeys;
use crate::{audit, policy, subject};

async fn remove(user_id: &str, cx: &Context) -> Result<()> {
    let removed = cx.transact(async |tx| match tx.remove::<Totp>(user_id).await? {
        Some(totp) if totp.is_enabled() => {
            audit::of_user("authn/disabled/totp", user_id, &tx).map(|()| true)
        }
        _ => Ok(false),
    });
    if *removed.await? {
        notify(SECOND_FACTOR_CHANGED, user_id, cx).await;
    }
    Ok(())
}

impl Handle<CreateTotp> for Accounts {
    async fn handle(&mut self, input: CreateTotp, cx: &Context) -> Result<TotpSecret> {
        propose(&self.hasher.confirm_caller(input.password.as_ref(), cx).await?, cx).await
    }
}

impl Handle<ConfirmTotp> for Accounts {
    async fn handle(&mut self, input: ConfirmTotp, cx: &Context) -> Result<RecoveryCodes> {
        let id = subject::calling_user(cx)?;
        if Totp::read(id, cx.records()).await?.proposed_key.is_none() {
            return Err(Error::conflict("nothing waits to be confirmed; `POST /v1/me/totp` first"));
        }
        let passed = judge(id, &input.code, Against::Proposed, cx).await?;
        passed.and_then(|passed| passed.recovery_codes).map(RecoveryCodes::new).ok_or_else(|| {
            Error::invalid("`code` is wrong; check the device's clock").with_code("invalid_code")
        })
    }
}

impl Handle<RenewRecoveryCodes> for Accounts {
    async fn handle(&mut self, input: RenewRecoveryCodes, cx: &Context) -> Result<RecoveryCodes> {
        let id = self.hasher.confirm_caller(input.password.as_ref(), cx).await?.account.user.id;
        let renewed = cx.transact(async |tx| {
            let mut totp = Totp::read(&id, tx.records()).await?;
            if !totp.is_enabled() {
                return Err(Error::conflict("you have no second factor; `POST /v1/me/totp` first"));
            }
            let codes = totp.renew_codes(cx.storage()?.vault())?;
            tx.put(&totp).await?;
            audit::of_user("authn/renewed/recovery-code", &id, &tx)?;
            Ok(codes)
        });
        let codes = renewed.await?.value;
        notify(SECOND_FACTOR_CHANGED, &id, cx).await;
        Ok(RecoveryCodes::new(codes))
    }
}

impl Handle<GetTotp> for Accounts {
    async fn handle(&mut self, _: GetTotp, cx: &Context) -> Result<TotpStatus> {
        Ok(Totp::read(cx.caller().id(), cx.records()).await?.status())
    }
}

impl Handle<GetUserTotp> for Accounts {
    async fn handle(&mut self, input: GetUserTotp, cx: &Context) -> Result<TotpStatus> {
        subject::user(&input.id, cx).await?;
        Ok(Totp::read(&input.id, cx.records()).await?.status())
    }
}

impl Handle<DisableTotp> for Accounts {
    async fn handle(&mut self, input: DisableTotp, cx: &Context) -> Result<()> {
        let holder = self.hasher.confirm_caller(input.password.as_ref(), cx).await?;
        if policy::REQUIRE_TOTP.read(cx).await?
            && !Passkeys::read(holder.user_id(), cx.records()).await?.has_usable(cx)
        {
            return Err(Error::conflict(
                "this client requires a second factor; replace yours with `POST /v1/me/totp`",
            ));
        }
        remove(holder.user_id(), cx).await
    }
}

impl Handle<DeleteUserTotp> for Accounts {
    async fn handle(&mut self, input: DeleteUserTotp, cx: &Context) -> Result<()> {
        subject::user(&input.id, cx).await?;
        if cx.caller().id() == input.id {
            return Err(Error::forbidden("remove your own with `POST /v1/me/totp/disable`"));
        }
        take_control::<DeleteUserTotp>(&input.id, cx).await?;
        remove(&input.id, cx).await
    }
}
