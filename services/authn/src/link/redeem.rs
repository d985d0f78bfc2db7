//! Using a link. One that is refused for its password still works. None signs anybody in, so a
//! mailbox does not stand in for a second factor.

use ebl_api::Secret;
use ebl_api::authn::{
    AcceptInvitation, AcceptWithPasskey, CompleteRegistration, InspectLink, LinkDetails,
    LinkPurpose, ResetPassword, VerifyEmail,
};
use ebl_api::client::enter_active;
use ebl_api::user::{Account, ConfirmEmail, CreateUser, FindLogin, User, UserFields};
use ebl_bus::{Caller, CallerKind, Context, Error, Handle, Result, Versioned};
use ebl_store::{Record, Stored};

use super::request::require_registration;
use super::templates::{PASSWORD_CHANGED, notify};
use super::{Link, dead};
use crate::accounts::Accounts;
use crate::passkey::{self, Passkeys};
use crate::password::PasswordRecord;
use crate::session::Holder;
use crate::sign_in::SignIn;
use crate::totp::Totp;
use crate::{audit, policy};

/// Whoever has the link has shown that they are its user, and so events name them.
fn as_user(id: &str, cx: &Context) -> Context {
    cx.as_caller(Caller::new(CallerKind::User, id, cx.client().clone())).as_service()
}

impl SignIn {
    async fn choose_password(
        &self,
        (purpose, event): (LinkPurpose, &'static str),
        token: &Secret,
        password: &Secret,
        cx: &Context,
    ) -> Result<()> {
        let link = Link::open(purpose, token, cx).await?;
        let account = link.account(cx).await?;
        let (id, hash) = (&account.user.id, self.hasher.accept(password, &account, cx).await?);
        // Hashing takes a while. After this step, a crash leaves the link working.
        link.account(cx).await?;
        let cx = &as_user(id, cx);
        cx.call(ConfirmEmail::new(id, link.sent_to.clone())).await?;
        let stored = cx.transact(async |tx| {
            link.use_up(&tx).await?;
            tx.log(audit::attempt(event, id, cx))?;
            let login = PasswordRecord::read(id, tx.records()).await?;
            if link.user.as_ref().is_none_or(|then| then.epochs.login != login.generation) {
                return Err(dead());
            }
            if purpose == LinkPurpose::Invitation && login.hash.is_none() {
                login.replace(&hash, None, &tx).await
            } else {
                login.reset(&hash, &tx).await
            }
        });
        stored.await?;
        if purpose == LinkPurpose::Reset {
            notify(PASSWORD_CHANGED, id, cx).await;
        }
        Ok(())
    }
}

impl Handle<ResetPassword> for SignIn {
    async fn handle(&mut self, input: ResetPassword, cx: &Context) -> Result<()> {
        let purpose = (LinkPurpose::Reset, "authn/used/reset");
        self.choose_password(purpose, &input.token, &input.password, cx).await
    }
}

impl Handle<AcceptInvitation> for SignIn {
    async fn handle(&mut self, input: AcceptInvitation, cx: &Context) -> Result<()> {
        let purpose = (LinkPurpose::Invitation, "authn/accepted/invitation");
        self.choose_password(purpose, &input.token, &input.password, cx).await
    }
}

/// The user of an invitation, if they may accept it with a passkey. One who has a second factor may
/// not, or a mailbox would stand in for that.
async fn without_factors(account: Account, cx: &Context) -> Result<Option<Holder>> {
    let id = &account.user.id;
    if Totp::read(id, cx.records()).await?.is_enabled()
        || Passkeys::read(id, cx.records()).await?.has_usable(cx)
    {
        return Ok(None);
    }
    let (client, _) = enter_active(cx.client().uid(), cx).await?.ok_or_else(dead)?;
    Holder::of(client, account, cx).await.map(Some)
}

impl Handle<AcceptWithPasskey> for SignIn {
    async fn handle(&mut self, input: AcceptWithPasskey, cx: &Context) -> Result<()> {
        let (token, answer) = (&input.token, &input.answer);
        let accepted = cx.atomically(|cx| async move {
            let link = Link::open(LinkPurpose::Invitation, token, &cx).await?;
            let holder = without_factors(link.account(&cx).await?, &cx).await?.ok_or_else(dead)?;
            let cx = as_user(holder.user_id(), &cx);
            cx.transact(async |tx| {
                link.use_up(&tx).await?;
                tx.log(audit::attempt("authn/accepted/invitation", holder.user_id(), &cx))?;
                passkey::add(&holder, answer, None, &tx).await
            })
            .await?;
            cx.call(ConfirmEmail::new(holder.user_id(), link.sent_to.clone())).await
        });
        accepted.await.map(drop)
    }
}

impl Handle<VerifyEmail> for SignIn {
    async fn handle(&mut self, input: VerifyEmail, cx: &Context) -> Result<()> {
        let link = Link::open(LinkPurpose::Verification, &input.token, cx).await?;
        let account = link.account(cx).await?;
        cx.transact(async |tx| link.use_up(&tx).await).await?;
        as_user(&account.user.id, cx)
            .call(ConfirmEmail::new(&account.user.id, link.sent_to))
            .await
            .map(drop)
    }
}

impl Handle<CompleteRegistration> for SignIn {
    async fn handle(
        &mut self,
        input: CompleteRegistration,
        cx: &Context,
    ) -> Result<Versioned<User>> {
        let link = Link::open(LinkPurpose::Registration, &input.token, cx).await?;
        require_registration(cx).await?;
        let cx = &cx.as_service();
        if cx.call(FindLogin::new(&*link.sent_to)).await?.is_some() {
            return Err(dead());
        }
        // A username that is an address would keep that address's owner from registering.
        let username = match input.username {
            Some(name) if name.contains('@') && *name != *link.sent_to => {
                return Err(Error::invalid("`username` cannot be another e-mail address"));
            }
            Some(name) => name,
            None => link.sent_to.parse()?,
        };
        let mut create = CreateUser::new(UserFields::new(username));
        (create.fields.email, create.password) = (Some(link.sent_to.clone()), Some(input.password));
        create.fields.profile.display_name = input.display_name;
        // The address is unique, so of two requests that race, one fails here.
        let id = cx.call(create).await?.value.id;
        let cx = &as_user(&id, cx);
        cx.transact(async |tx| {
            tx.remove::<Link>(&link.id()).await?;
            tx.log(audit::attempt("authn/completed/registration", &id, cx))
        })
        .await?;
        cx.call(ConfirmEmail::new(id, link.sent_to)).await
    }
}

impl Handle<InspectLink> for Accounts {
    async fn handle(&mut self, input: InspectLink, cx: &Context) -> Result<LinkDetails> {
        let link = Link::open(input.purpose, &input.token, cx).await?;
        let min_length = policy::PASSWORD_MIN_LENGTH.read(cx).await?;
        let mut details =
            LinkDetails::new(link.sent_to.to_string(), link.sent_to.clone(), min_length);
        if link.user.is_some() {
            let account = link.account(cx).await?;
            let fields = &account.user.fields;
            (details.username, details.locale) =
                (fields.username.to_string(), fields.profile.locale.clone());
            if input.purpose == LinkPurpose::Invitation
                && let Some(holder) = without_factors(account, cx).await?
            {
                details.new_passkey = passkey::offer_new(&holder, cx).await?;
            }
        }
        Ok(details)
    }
}
