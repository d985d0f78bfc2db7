//! The mail that waits.

use ebl_api::client::FindClientByUid;
use ebl_api::mail::{ListMail, MailHolders, QueuedMail, SendMail};
use ebl_api::{client, user};
use ebl_bus::{Address, ClientUid, Context, Error, Event, Handle, Manifest, Page, Result, Service};
use ebl_migrations::{KeyRotation, Migration};
use ebl_store::{Index, Kind, ManifestExt, Record, Stored, Transfer, new_id};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::MailTransport;
use crate::compose::{Words, recipient};
use crate::folder::Label;

const QUEUED: Address = Address::new("mail/queued/message");
const DEFAULT_LIFETIME: SignedDuration = SignedDuration::from_hours(72);

#[derive(Serialize, Deserialize)]
pub(crate) struct Letter {
    #[serde(flatten)]
    pub(crate) shown: QueuedMail,
    pub(crate) client_uid: ClientUid,
    pub(crate) user_id: Option<String>,
    /// [`Words`], sealed, as they may hold a link that opens an account.
    words: String,
}

impl Record for Letter {
    const KIND: Kind = Kind::new("message").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.shown.id.clone()
    }

    fn index(&self, index: &mut Index) {
        self.user_id.iter().for_each(|id| index.add("user", [id]));
    }

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.shown.next_attempt_at)
    }
}

impl Letter {
    pub(crate) fn event(&self, address: Address, cx: &Context) -> Event {
        let mut event = Event::new(address, cx).about(self.resource());
        event.record_id = Some(self.id());
        event
    }

    pub(crate) fn label(&self) -> Label {
        let (client_uid, user_id) = (self.client_uid.to_string(), self.user_id.clone());
        Label { client_uid, user_id, expires_at: self.shown.expires_at }
    }

    pub(crate) fn words(&self, cx: &Context) -> Result<Words> {
        let json = cx.storage()?.vault().open(&self.shown.id, &self.words)?;
        serde_json::from_slice(&json).map_err(Error::internal)
    }
}

pub(crate) struct Queue;

impl Service for Queue {
    const CONTEXT: &str = "mail";
    const ABOUT: &str = "Mail that the server sends, such as invitations and password resets.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<SendMail>()
            .handle::<MailHolders>()
            .handle::<ListMail>()
            .annex(Migration::rewrite::<Letter>(1, "queue mail by client", |_| Ok(())))
            .annex(Migration::reindex::<Letter>(2, "queue mail in the store", &[]))
            .annex(KeyRotation::rewrite::<Letter>(|letter, cx| {
                cx.storage()?.vault().reseal(&letter.shown.id, &mut letter.words)
            }))
            .annex(Transfer::leave::<Letter>("mail that waits is not carried"))
            .queue::<Letter>()
            .subscribe_durably(user::DELETED, Self::withdraw)
            .subscribe(user::DELETED, Self::remove_files)
            .subscribe(client::DELETED, Self::remove_files)
            .task(async |cx| MailTransport::of(&cx)?.folder.keep_swept(&cx).await);
    }
}

impl Queue {
    async fn withdraw(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = &event.record_id else { return Ok(()) };
        cx.records::<Letter>().by("user").is(id).delete_all().await?;
        // One may have been written since the user went.
        self.remove_files(event, cx).await
    }

    /// On each node, as each has its own folder.
    async fn remove_files(&mut self, event: Event, cx: &Context) -> Result<()> {
        let user_id = event.record_id.as_deref().filter(|_| event.address == user::DELETED);
        MailTransport::of(cx)?.folder.remove_of(&event.client_uid, user_id, cx).await
    }
}

impl Handle<SendMail> for Queue {
    async fn handle(&mut self, mail: SendMail, cx: &Context) -> Result<()> {
        recipient(&mail.to)?;
        let client = cx.call(FindClientByUid::new(cx.client().uid())).await?;
        let client = client.ok_or_else(|| Error::not_found("there is no such client"))?;
        let (id, now) = (new_id("msg"), Timestamp::now());
        let mut words = Words::new(&mail.template, mail.values, client.name)?;
        crate::branding::apply(&mut words, mail.locale.as_deref(), cx).await?;
        let words = json!(words).to_string();
        let letter = Letter {
            words: cx.storage()?.vault().seal(&id, words.as_bytes())?,
            shown: QueuedMail::new(
                id,
                mail.to,
                now,
                now,
                mail.expires_at.unwrap_or(now + DEFAULT_LIFETIME),
            ),
            client_uid: client.uid,
            user_id: mail.user_id,
        };
        let queued = cx.transact(async |tx| {
            tx.insert(&letter).await?;
            tx.log(letter.event(QUEUED, cx))
        });
        queued.await.map(drop)
    }
}

impl Handle<ListMail> for Queue {
    async fn handle(&mut self, list: ListMail, cx: &Context) -> Result<Page<QueuedMail>> {
        Ok(cx.records::<Letter>().page(&list.paging).await?.map(|letter| letter.shown))
    }
}
