//! Links in mail. A user has one at most for each purpose. It stops working when it is used or
//! expires, and when their address or password changes or they are disabled.

mod redeem;
mod request;
pub(crate) mod templates;

use ebl_api::PublicUrl;
use ebl_api::authn::LinkPurpose;
use ebl_api::client::enter_active;
use ebl_api::config::lifetime::from_now;
use ebl_api::user::{Account, UserStatus};
use ebl_api::{Email, Secret};
use ebl_bus::{ClientUid, Context, Error, Result};
use ebl_store::{Index, Kind, Record, Stored, Tx, caseless};
use jiff::Timestamp;
pub(crate) use request::Mailer;
use serde::{Deserialize, Serialize};

use self::templates::Letter;
use crate::session::{Epochs, Holder};
use crate::{policy, subject, token};

#[derive(Serialize, Deserialize)]
pub(crate) struct Link {
    purpose: LinkPurpose,
    client_uid: ClientUid,
    digest: String,
    sent_to: Email,
    /// `None` for a registration.
    user: Option<Snapshot>,
    expires_at: Timestamp,
}

/// The user as they were when the link was made.
#[derive(PartialEq, Serialize, Deserialize)]
struct Snapshot {
    id: String,
    email: Option<Email>,
    #[serde(default)]
    email_epoch: u64,
    epochs: Epochs,
}

impl Record for Link {
    const KIND: Kind = Kind::new("link").silent().exempt_from_quota();

    fn id(&self) -> String {
        let whose = self.user.as_ref().map_or_else(|| caseless(&self.sent_to), |it| it.id.clone());
        format!("{whose} {}", self.purpose.page())
    }

    fn index(&self, index: &mut Index) {
        token::index(&self.digest, index);
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

impl Snapshot {
    async fn of(account: &Account, cx: &Context) -> Result<Self> {
        let (client, _) = enter_active(cx.client().uid(), cx)
            .await?
            .ok_or_else(|| Error::conflict("this client is suspended"))?;
        let epochs = Holder::of(client, account.clone(), cx).await?.epochs();
        let (id, email) = (account.user.id.clone(), account.user.fields.email.clone());
        Ok(Self { id, email, email_epoch: account.email_epoch, epochs })
    }
}

impl Link {
    pub(crate) async fn forget_user(user_id: &str, cx: &Context) -> Result<()> {
        cx.records::<Self>().all().starting_with(&format!("{user_id} ")).delete_all().await
    }

    /// Makes a link, in place of any earlier one, and mails it.
    async fn send(purpose: LinkPurpose, letter: Letter<'_>, cx: &Context) -> Result<()> {
        let lifetime = match purpose {
            LinkPurpose::Reset => policy::RESET_LIFETIME,
            LinkPurpose::Invitation => policy::INVITATION_LIFETIME,
            _ => policy::VERIFICATION_LIFETIME,
        };
        let (token, digest) = token::mint(token::LINK, cx)?;
        let link = Self {
            purpose,
            client_uid: cx.client().uid().into(),
            digest,
            sent_to: letter.to.clone(),
            user: match letter.account {
                Some(account) => Some(Snapshot::of(account, cx).await?),
                None => None,
            },
            expires_at: from_now(lifetime.read(cx).await?),
        };
        let url = format!("{}/{}?token={}", PublicUrl::issuer(cx)?, purpose.page(), token.expose());
        let values = [
            ("link", url),
            ("token", token.expose().into()),
            ("expires_at", link.expires_at.strftime("%Y-%m-%d %H:%M UTC").to_string()),
        ];
        let mut mail = letter.compose(values, cx).await?;
        mail.expires_at = Some(link.expires_at);
        let sent = cx.transact(async |tx| {
            tx.put(&link).await?;
            tx.as_service().call(mail.clone()).await
        });
        sent.await.map(drop)
    }

    /// The link of this token, if it works here and for this purpose.
    async fn open(purpose: LinkPurpose, token: &Secret, cx: &Context) -> Result<Self> {
        let link = token::find::<Self>(token, cx).await?.filter(|link| {
            link.purpose == purpose
                && link.client_uid == cx.client().uid()
                && !cx.is_past(link.expires_at)
        });
        link.filter(|_| cx.client().is_active()).ok_or_else(dead)
    }

    /// Its user, if they are still as they were.
    async fn account(&self, cx: &Context) -> Result<Account> {
        let then = self.user.as_ref().ok_or_else(dead)?;
        let account = subject::find_user(&then.id, cx).await?.ok_or_else(dead)?;
        let is_disabled = account.user.fields.status == UserStatus::Disabled;
        if is_disabled || Snapshot::of(&account, cx).await? != *then {
            return Err(dead());
        }
        Ok(account)
    }

    /// Of two requests that race with one link, one fails here.
    async fn use_up(&self, tx: &Tx) -> Result<()> {
        match tx.remove::<Self>(&self.id()).await? {
            Some(stored) if stored.digest == self.digest => Ok(()),
            _ => Err(dead()),
        }
    }
}

fn dead() -> Error {
    Error::invalid("this link has expired or has been used; ask for a new one")
        .with_code("invalid_link")
}
