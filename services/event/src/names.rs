//! Present names for the ids in an event. None is stored with it, so they go when their records do.

use ebl_api::Subject;
use ebl_api::client::FindClientByUid;
use ebl_bus::{Actor, Context, Event, Result};
use ebl_store::{Cache, LogEntry, Names};

/// By event, as all who follow a client ask about the same ones.
pub(crate) struct KnownNames(Cache<u64, Named>);

#[derive(Clone)]
pub(crate) struct Named {
    actor: Actor,
    record: Option<String>,
}

impl Default for KnownNames {
    fn default() -> Self {
        Self(Cache::new(1 << 20))
    }
}

impl Named {
    pub(crate) async fn of(entry: &LogEntry, cx: &Context) -> Result<Self> {
        let cx = cx.as_service();
        let Some((_, KnownNames(known))) = cx.bus().annexes().next() else {
            return Self::find(entry, cx).await;
        };
        Ok(Self::clone(&*known.get(entry.number(), &cx, |cx| Self::find(entry, cx)).await?))
    }

    async fn find(entry: &LogEntry, cx: Context) -> Result<Self> {
        let (event, mut actor) = (&entry.event, entry.event.actor.clone());
        // History from a file could otherwise ask for the name of anybody's id.
        Subject::name(&mut actor, entry.is_restored().then_some(&event.client_uid), &cx).await?;
        let record = match (Names::find(event, &cx).await?, &event.record_id) {
            // A client is known by its slug, which can change.
            (None, _)
                if (event.address.context(), event.address.noun()) == ("client", "client") =>
            {
                cx.call(FindClientByUid::new(&event.client_uid))
                    .await?
                    .map(|it| it.name.to_string())
            }
            // A password or a second factor is known by the id of its user.
            (None, Some(id)) if event.address.context() == "authn" && id.starts_with("usr_") => {
                let user = Subject::find(id, &cx).await?;
                user.filter(|user| user.home == event.client_uid).map(|user| user.name)
            }
            (name, _) => name,
        };
        Ok(Self { actor, record })
    }

    pub(crate) fn give_to(self, event: &mut Event) {
        (event.actor, event.record_name) = (self.actor, self.record);
    }
}
