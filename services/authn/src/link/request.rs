//! Asking for a link. A stranger is answered before anyone looks for the account, so neither the
//! answer nor its time tells whether there is one.

use ebl_api::Email;
use ebl_api::ask_or_default;
use ebl_api::authn::{
    ChangeEmail, CreateInvitation, LinkPurpose, RequestRegistration, RequestReset,
    RequestVerification, SendInvitation, SendVerification,
};
use ebl_api::federation::GetProviderStanding;
use ebl_api::user::{Account, CreateUser, FindLogin, Locale, User, UserFields, UserStatus};
use ebl_bus::{Context, Error, Handle, Manifest, Operation, Result, Service, Versioned, operation};
use ebl_store::{Stored, caseless};

use super::Link;
use super::templates::{self, Letter};
use crate::accounts::Accounts;
use crate::attempts::{Tally, source_of};
use crate::passkey::Passkeys;
use crate::password::PasswordRecord;
use crate::{audit, policy, subject};

/// How many mails an hour can be asked for without a wait: by one network address or one user,
/// and for one mailbox.
const FREE_REQUESTS: u32 = 30;
const FREE_MAILS: u32 = 5;

/// Mail the link that a stranger has asked for, if there is anyone to mail it to.
#[operation("authn/mail/link" -> (), internal)]
pub(crate) enum MailLink {
    Reset(String, Option<Locale>),
    Registration(Email, Option<Locale>),
}

/// The workers for what strangers can ask for, so that a flood of it holds up nothing else.
pub(crate) struct Mailer;

impl Service for Mailer {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<RequestReset>().handle::<RequestRegistration>().handle::<MailLink>();
    }
}

/// Counts one more of what `parts` name, or fails while there have been too many.
async fn ration(parts: &[&str], free: u32, cx: &Context) -> Result<()> {
    let counted = cx.transact(async |tx| {
        let tally = Tally::read(parts, &tx).await?;
        tally.admit(free)?;
        tally.count(&tx).await
    });
    counted.await.map(drop)
}

/// Each purpose counts apart: a refusal of one must not show that another has found an account.
async fn ration_mailbox(address: &Email, purpose: LinkPurpose, cx: &Context) -> Result<()> {
    ration(&["mailbox", purpose.page(), cx.client().uid(), &caseless(address)], FREE_MAILS, cx)
        .await
}

async fn hand_over(job: MailLink, cx: &Context) -> Result<()> {
    ration(&["mail requests", &source_of(cx)], FREE_REQUESTS, cx).await?;
    cx.as_service().send(job).await
}

impl Handle<RequestReset> for Mailer {
    async fn handle(&mut self, input: RequestReset, cx: &Context) -> Result<()> {
        hand_over(MailLink::Reset(subject::clipped(&input.username).into(), input.locale), cx).await
    }
}

impl Handle<RequestRegistration> for Mailer {
    async fn handle(&mut self, input: RequestRegistration, cx: &Context) -> Result<()> {
        require_registration(cx).await?;
        hand_over(MailLink::Registration(input.email, input.locale), cx).await
    }
}

pub(super) async fn require_registration(cx: &Context) -> Result<()> {
    if cx.client().is_active() && policy::SELF_REGISTRATION.read(cx).await? {
        return Ok(());
    }
    Err(Error::forbidden("people cannot create their own accounts here; ask for an invitation")
        .with_code("registration_closed"))
}

impl Handle<MailLink> for Mailer {
    async fn handle(&mut self, job: MailLink, cx: &Context) -> Result<()> {
        if !cx.client().is_active() {
            return Ok(());
        }
        let (login, template, locale) = match &job {
            MailLink::Reset(login, locale) => (&**login, templates::RESET, locale),
            MailLink::Registration(email, locale) => {
                (&**email, templates::ALREADY_REGISTERED, locale)
            }
        };
        let account = cx.call(FindLogin::new(login)).await?;
        let (purpose, letter) = match (&account, &job) {
            (Some(account), _) if !is_open_to_mail(&account.user.id, cx).await? => return Ok(()),
            (Some(account), _) => match &account.user.fields.email {
                Some(to) if subject::is_active(account) => {
                    (LinkPurpose::Reset, Letter::to_user(template, to, account))
                }
                Some(to) if account.user.fields.status == UserStatus::Invited => {
                    let template = templates::INVITATION;
                    (LinkPurpose::Invitation, Letter::to_user(template, to, account))
                }
                _ => return Ok(()),
            },
            (None, MailLink::Registration(to, _)) => (
                LinkPurpose::Registration,
                Letter { template: templates::REGISTRATION, to, account: None, locale: None },
            ),
            (None, MailLink::Reset(..)) => return Ok(()),
        };
        match ration_mailbox(letter.to, purpose, cx).await {
            Err(error) if error.retry_after().is_some() => Ok(()),
            rationed => {
                rationed?;
                Link::send(purpose, Letter { locale: locale.as_deref(), ..letter }, cx).await
            }
        }
    }
}

/// Whether a mailbox may give this user a password. It must not get round the passkey or the provider
/// of one who has never had one.
async fn is_open_to_mail(user_id: &str, cx: &Context) -> Result<bool> {
    let standing = ask_or_default(GetProviderStanding::new(user_id), cx).await?;
    let has_other_way =
        standing.is_linked || Passkeys::read(user_id, cx.records()).await?.has_usable(cx);
    Ok(!standing.is_required
        && (!has_other_way || PasswordRecord::read(user_id, cx.records()).await?.hash().is_some()))
}

fn address_of(account: &Account) -> Result<&Email> {
    match &account.user.fields {
        fields if fields.status == UserStatus::Disabled => {
            Err(Error::conflict("this user is disabled; enable them first"))
        }
        fields => fields.email.as_ref().ok_or_else(|| Error::conflict("this user has no `email`")),
    }
}

async fn invite(user_id: &str, cx: &Context) -> Result<()> {
    if ask_or_default(GetProviderStanding::new(user_id), cx).await?.is_required {
        let detail =
            "this client's users sign in through its own provider alone, which needs no invitation";
        return Err(Error::conflict(detail).with_code("provider_required"));
    }
    let account = subject::user(user_id, cx).await?;
    let to = address_of(&account)?;
    if subject::is_active(&account)
        && PasswordRecord::read(user_id, cx.records()).await?.hash.is_some()
    {
        return Err(Error::conflict("this user has a password already, and can ask to reset it"));
    }
    let letter = Letter::to_user(templates::INVITATION, to, &account);
    Link::send(LinkPurpose::Invitation, letter, cx).await?;
    cx.transact(async |tx| audit::of_user("authn/sent/invitation", user_id, &tx)).await.map(drop)
}

async fn send_verification(account: &Account, to: &Email, cx: &Context) -> Result<()> {
    ration_mailbox(to, LinkPurpose::Verification, cx).await?;
    let letter = Letter::to_user(templates::VERIFICATION, to, account);
    Link::send(LinkPurpose::Verification, letter, cx).await
}

impl Handle<CreateInvitation> for Accounts {
    async fn handle(&mut self, input: CreateInvitation, cx: &Context) -> Result<Versioned<User>> {
        let mut fields = UserFields::new(input.username.map_or_else(|| input.email.parse(), Ok)?);
        (fields.email, fields.status) = (Some(input.email), UserStatus::Invited);
        (fields.profile.display_name, fields.profile.locale) = (input.display_name, input.locale);
        fields.profile.given_name = input.given_name;
        fields.profile.family_name = input.family_name;
        let mut create = CreateUser::new(fields);
        create.placement = input.placement;
        let is_narrowed = !cx.allowed_resources().is_all();
        let invited = cx.atomically(async |cx| {
            let user = cx.call(create.clone()).await?.value;
            let inviting = CreateInvitation::SPEC.address().into();
            if is_narrowed && !cx.allowed_for(&inviting).await?.covers(&audit::user_path(&user.id))
            {
                return Err(Error::forbidden(
                    "`groups` must name one whose members your grant covers",
                ));
            }
            invite(&user.id, &cx).await.map(|()| user)
        });
        let mut user = invited.await?;
        user.created = true;
        Ok(user)
    }
}

impl Handle<SendInvitation> for Accounts {
    async fn handle(&mut self, input: SendInvitation, cx: &Context) -> Result<()> {
        invite(&input.id, cx).await
    }
}

impl Handle<RequestVerification> for Accounts {
    async fn handle(&mut self, _: RequestVerification, cx: &Context) -> Result<()> {
        self.handle(SendVerification::new(subject::calling_user(cx)?), cx).await
    }
}

impl Handle<SendVerification> for Accounts {
    async fn handle(&mut self, input: SendVerification, cx: &Context) -> Result<()> {
        let account = subject::user(&input.id, cx).await?;
        let to = address_of(&account)?;
        if !subject::is_active(&account) {
            return Err(Error::conflict("accepting the invitation verifies this user's address"));
        }
        send_verification(&account, to, cx).await
    }
}

impl Handle<ChangeEmail> for Accounts {
    async fn handle(&mut self, input: ChangeEmail, cx: &Context) -> Result<()> {
        let account = self.hasher.confirm_caller(input.password.as_ref(), cx).await?.account;
        ration(&["mail requests", &account.user.id], FREE_REQUESTS, cx).await?;
        // Whether the address is taken is told only to whoever reads its mail.
        send_verification(&account, &input.email, cx).await?;
        match &account.user.fields.email {
            Some(to) if *to != input.email => {
                let notice = Letter::to_user(templates::EMAIL_CHANGE, to, &account);
                notice.post([("new_email", input.email.to_string())], cx).await
            }
            _ => Ok(()),
        }
    }
}
