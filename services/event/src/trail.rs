//! Reading the log: in pages, or live.

use ebl_api::event::{EventFilter, ExportAllEvents, ExportEvents, ListAllEvents, ListEvents};
use ebl_bus::{
    Client, Context, Event, Handle, ItemStream, Listing, Manifest, Page, Paging, Resource, Result,
    Service, json,
};
use ebl_store::{EventSearch, LogEntry, Stored};
use futures_util::stream::BoxStream;
use futures_util::{Stream, TryStreamExt, future};

use crate::names::KnownNames;
use crate::visibility::{reaches, shown};

/// Looking up more narrowed grants than this in the index costs more than it is likely to save.
const MAX_SEARCHED_GRANTS: usize = 100;

pub(crate) struct Trail;

impl Service for Trail {
    const CONTEXT: &str = "event";
    const ABOUT: &str =
        "The audit trail: who did what and when. Webhooks carry it to other programs.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ListEvents>().handle::<ListAllEvents>().annex(KnownNames::default());
        manifest.handle::<ExportEvents>().handle::<ExportAllEvents>();
    }
}

impl Handle<ListEvents> for Trail {
    async fn handle(&mut self, list: ListEvents, cx: &Context) -> Result<Listing<Event>> {
        read(list, Some(cx.client().uid()), cx).await
    }
}

impl Handle<ListAllEvents> for Trail {
    async fn handle(&mut self, list: ListAllEvents, cx: &Context) -> Result<Listing<Event>> {
        read(list.query, None, &cx.in_client(Client::system())).await
    }
}

/// The events that a reader has asked for and may see.
pub(crate) struct Selection {
    /// Whether they are of one client. Only its own trail has the history from its backup.
    is_of_one_client: bool,
    filter: EventFilter,
    resource: Option<Resource>,
    reader: Context,
}

impl Selection {
    pub(crate) fn new(filter: EventFilter, client: Option<&str>, cx: &Context) -> Result<Self> {
        let resource = filter.resource.as_deref().map(str::parse).transpose()?;
        Ok(Self { is_of_one_client: client.is_some(), filter, resource, reader: cx.detached() })
    }

    /// Those of `entries` that it includes, as its reader may see them.
    pub(crate) fn shown(
        self,
        entries: BoxStream<'static, Result<LogEntry>>,
    ) -> impl Stream<Item = Result<Event>> {
        let reader = self.reader.clone();
        entries.try_filter(move |entry| future::ready(self.includes(entry))).and_then(
            move |entry| {
                let reader = reader.clone();
                async move { shown(entry, &reader).await }
            },
        )
    }

    /// Finds all that it [includes](Self::includes), and little else.
    pub(crate) fn search(&self) -> EventSearch {
        let EventFilter { pattern, actor, record_id, since, until, .. } = &self.filter;
        let mut search = EventSearch::between(*since, *until);
        record_id.iter().for_each(|id| search.of_record(id));
        self.resource.iter().for_each(|resource| search.under([resource]));
        actor.iter().for_each(|actor| search.by(actor));
        pattern.iter().for_each(|pattern| search.matching(pattern));
        let allowed = self.reader.allowed_resources();
        if let Some(granted) = allowed.resources().filter(|all| all.len() <= MAX_SEARCHED_GRANTS) {
            search.under_or_owned_by(granted, allowed.owner());
        }
        search
    }

    fn includes(&self, entry: &LogEntry) -> bool {
        let (EventFilter { pattern, actor, record_id, since, until, .. }, event) =
            (&self.filter, &entry.event);
        !entry.is_internal()
            && (self.is_of_one_client || !entry.is_restored())
            && reaches(self.reader.allowed_resources(), entry, &self.reader)
            && pattern.as_ref().is_none_or(|pattern| pattern.matches(&event.address))
            && actor.as_ref().is_none_or(|actor| event.actor.involves(actor))
            && (record_id.is_none() || *record_id == event.record_id)
            && self
                .resource
                .as_ref()
                .is_none_or(|above| event.resource.as_ref().is_some_and(|r| above.covers(r)))
            && since.is_none_or(|since| event.time >= since)
            && until.is_none_or(|until| event.time < until)
    }
}

async fn read(list: ListEvents, client: Option<&str>, cx: &Context) -> Result<Listing<Event>> {
    let log = cx.storage()?.log();
    let selection = Selection::new(list.filter, client, cx)?;
    let from = match (&list.paging.cursor, &list.last_event_id) {
        (Some(cursor), _) => Some(cursor.parse().map_err(|_| Paging::bad_cursor())?),
        (None, Some(id)) => Some(log.resume_point(Some(id)).await?),
        (None, None) => None,
    };
    if let Some(after) = from.filter(|_| list.live || !list.newest_first) {
        log.require_kept_after(client, after).await?;
    }
    if !list.live {
        return page(&selection, client, from, list.newest_first, list.paging.size()?, cx)
            .await
            .map(Listing::Page);
    }
    let after = match from {
        Some(after) => after,
        None => log.latest().await?,
    };
    let entries = log.follow_search(client, selection.search(), after);
    let events = selection.shown(entries);
    Ok(Listing::Live(ItemStream::new(events).with_ids(|event| Some(event.id.clone()))))
}

async fn page(
    selection: &Selection,
    client: Option<&str>,
    from: Option<u64>,
    newest_first: bool,
    size: usize,
    cx: &Context,
) -> Result<Page<Event>> {
    let search = selection.search();
    let mut entries = cx.storage()?.log().search(client, &search, from, newest_first).await?;
    let (mut events, mut weight) = (Vec::<Event>::new(), 0);
    while let Some(entry) = entries.try_next().await? {
        if !selection.includes(&entry) {
            continue;
        }
        if events.len() == size || weight > Paging::MAX_WEIGHT {
            let next_cursor = events.last().map(|event| event.id.clone());
            return Ok(Page::new(events, next_cursor));
        }
        let event = shown(entry, cx).await?;
        let values = event.changes.iter().flat_map(|change| [&change.before, &change.after]);
        weight += values.flatten().map(json::weight_of).sum::<usize>();
        events.push(event);
    }
    Ok(Page::new(events, None))
}
