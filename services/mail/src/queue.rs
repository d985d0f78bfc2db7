//! The mail that waits.

use ebl_api::client::FindClientByUid;
use ebl_api::mail::{ListMail, QueuedMail, SendMail};
use ebl_api::user;
use ebl_bus::{Address, Context, Error, Event, Handle, Manifest, Page, Result, Service};
use ebl_store::{Index, Kind, Query, Record, Stored, new_id};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::compose::{Words, recipient};
use crate::{Bell, courier};

const QUEUED: Address = Address::new("mail/queued/message");
const DEFAULT_LIFETIME: SignedDuration = SignedDuration::from_hours(72);

#[derive(Serialize, Deserialize)]
pub(crate) struct Letter {
    #[serde(flatten)]
    pub(crate) shown: QueuedMail,
    pub(crate) client: String,
    pub(crate) client_uid: String,
    user_id: Option<String>,
    /// [`Words`], sealed, as they may hold a link that opens an account.
    words: String,
}

impl Record for Letter {
    const KIND: Kind = Kind::new("message").silent();

    fn id(&self) -> String {
        self.shown.id.clone()
    }

    fn index(&self, index: &mut Index) {
        let due = format!("{:016}", self.shown.next_attempt_at.as_millisecond());
        index.across_clients("due", [due]);
        self.user_id.iter().for_each(|id| index.add("user", [id]));
    }
}

impl Letter {
    /// The letters of all clients, the next to be tried first.
    pub(crate) fn by_turn(cx: &Context) -> Query<Self> {
        cx.records().across_clients("due")
    }

    pub(crate) fn event(&self, address: Address, cx: &Context) -> Event {
        let mut event = Event::new(address, cx).about(self.resource());
        event.record_id = Some(self.id());
        event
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
        let bell = Bell::default();
        manifest
            .handle::<SendMail>()
            .handle::<ListMail>()
            .subscribe_durably(user::DELETED, Self::withdraw)
            .subscribe(QUEUED, Self::ring)
            .annex(bell.clone())
            .task(move |cx| courier::run(bell.clone(), cx));
    }
}

impl Queue {
    /// By the event, as only then is the letter sure to be committed.
    async fn ring(&mut self, _: Event, cx: &Context) -> Result<()> {
        cx.bus().annexes::<Bell>().for_each(|(_, bell)| bell.notify_one());
        Ok(())
    }

    async fn withdraw(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = event.record_id else { return Ok(()) };
        cx.records::<Letter>().by("user").is(&id).delete_all().await
    }
}

impl Handle<SendMail> for Queue {
    async fn handle(&mut self, mail: SendMail, cx: &Context) -> Result<()> {
        recipient(&mail.to)?;
        let client = cx.call(FindClientByUid::new(cx.client().uid())).await?;
        let client = client.ok_or_else(|| Error::not_found("there is no such client"))?;
        let (id, now) = (new_id("msg"), Timestamp::now());
        let words = json!(Words::new(&mail.template, mail.values, client.name)?).to_string();
        let letter = Letter {
            words: cx.storage()?.vault().seal(&id, words.as_bytes())?,
            shown: QueuedMail::new(
                id,
                mail.to,
                now,
                now,
                mail.expires_at.unwrap_or(now + DEFAULT_LIFETIME),
            ),
            client: client.id,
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
