//! Lists and searches. SCIM pages by number and wants a total, so the ids of all matches are found first.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ebl_api::authz::FindGroup;
use ebl_api::scim::{ListResources, ResourceType};
use ebl_api::user::{FindLogin, FindUserIds, ListUsers};
use ebl_bus::{ClientUid, Context, Handle, Paging, Result, json};
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use serde_json::{Value, json};

use crate::document::{Document, type_of};
use crate::filter::Filter;
use crate::path::Shown;
use crate::resource::View;
use crate::schema::Attribute;
use crate::users::groups_of;
use crate::{Reads, require_own_client};

pub(crate) const MAX_COUNT: usize = 1000;
const DEFAULT_COUNT: i64 = 100;
const WALK_LIFETIME: Duration = Duration::from_secs(600);
/// In all walks together. One takes about 72 bytes.
const MAX_KEPT_IDS: u64 = 400_000;

/// The matches that the first page of each list has found. The pages that follow it in turn are cut
/// from those, so a walk of them all takes linear time, and a deletion meanwhile makes it miss nobody.
#[derive(Clone)]
pub(crate) struct Walks(Arc<Mutex<Cache<Search, Walk, ByIds>>>);

type Search = (ClientUid, Option<ResourceType>, Option<String>);

#[derive(Clone)]
struct Walk {
    ids: Arc<[String]>,
    begun: Instant,
    /// The `startIndex` of the page that continues it.
    next: usize,
}

#[derive(Clone)]
struct ByIds;

impl Weighter<Search, Walk> for ByIds {
    fn weight(&self, _: &Search, walk: &Walk) -> u64 {
        // Its filter may take as much as 64 ids.
        walk.ids.len() as u64 + 64
    }
}

impl Walks {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Cache::with_weighter(MAX_KEPT_IDS, ByIds))))
    }

    /// The walk that a page from `start` on continues, or else a new one.
    async fn resume(&self, search: &Search, start: usize, cx: &Context) -> Result<Walk> {
        let known = self.0.lock().get(search).cloned();
        if let Some(walk) =
            known.filter(|it| it.next == start && it.begun.elapsed() < WALK_LIFETIME)
        {
            return Ok(walk);
        }
        let mut ids = Vec::new();
        for of in [ResourceType::User, ResourceType::Group] {
            if search.1.is_none_or(|wanted| wanted == of) {
                ids.extend(matches(of, search.2.as_deref(), cx).await?);
            }
        }
        Ok(Walk { ids: ids.into(), begun: Instant::now(), next: start })
    }

    fn keep(&self, search: Search, walk: Walk) {
        match (2..=walk.ids.len()).contains(&walk.next) {
            true => self.0.lock().insert(search, walk),
            false => _ = self.0.lock().remove(&search),
        }
    }
}

impl Handle<ListResources> for Reads {
    async fn handle(&mut self, list: ListResources, cx: &Context) -> Result<Value> {
        require_own_client(cx).await?;
        let bounded = |number: i64| usize::try_from(number.max(0)).unwrap_or(usize::MAX);
        let start = bounded(list.start_index.unwrap_or(1)).max(1);
        let count = bounded(list.count.unwrap_or(DEFAULT_COUNT)).min(MAX_COUNT);
        let of_users = Shown::new(&list.projection, ResourceType::User)?;
        let of_groups = Shown::new(&list.projection, ResourceType::Group)?;
        let filter = list.filter.filter(|text| !text.trim().is_empty());
        let search = (cx.client().uid().clone(), list.resource_type, filter);
        let walk = self.0.resume(&search, start, cx).await?;

        let (mut resources, mut weight) = (Vec::new(), 0);
        for id in walk.ids.iter().skip(start - 1) {
            if resources.len() == count || weight > Paging::MAX_WEIGHT {
                break;
            }
            let shown = if type_of(id) == ResourceType::User { &of_users } else { &of_groups };
            if let Some(view) = View::find(id, |name| shown.includes(name), cx).await? {
                weight += json::weight_of(&view.attributes);
                resources.push(view.show(id, shown).into());
            }
        }
        let (total, next) = (walk.ids.len(), start.saturating_add(resources.len()));
        self.0.keep(search, Walk { next, ..walk });
        Ok(list_response(total, start, resources))
    }
}

pub(crate) fn list_response(total: usize, start: usize, resources: Vec<Value>) -> Value {
    let mut response = json!({
        "schemas": ["urn:ietf:params:scim:api:messages:2.0:ListResponse"],
        "totalResults": total,
        "startIndex": start,
        "itemsPerPage": resources.len(),
    });
    response["Resources"] = resources.into();
    response
}

/// In the order of their ids.
async fn matches(of: ResourceType, filter: Option<&str>, cx: &Context) -> Result<Vec<String>> {
    let Some(filter) = filter.map(|text| Filter::parse(text, of)).transpose()? else {
        return all(of, cx).await;
    };
    let indexed: &[_] = match of {
        ResourceType::User => &["id", "userName", "externalId", "emails"],
        ResourceType::Group => &["id", "displayName", "externalId", "members"],
    };
    let mut candidates = BTreeSet::new();
    match filter.keys(indexed) {
        None => candidates.extend(all(of, cx).await?),
        Some(keys) => {
            for (attribute, text) in keys {
                candidates.extend(look_up(of, attribute, text, cx).await?);
            }
        }
    }
    let mut ids = Vec::new();
    for id in candidates.into_iter().filter(|id| type_of(id) == of) {
        let view = View::find(&id, |name| filter.mentions(name), cx).await?;
        ids.extend(
            view.filter(|it| filter.matches(&it.attributes, Some(Attribute::root(of)))).map(|_| id),
        );
        tokio::task::yield_now().await;
    }
    Ok(ids)
}

async fn all(of: ResourceType, cx: &Context) -> Result<Vec<String>> {
    match of {
        ResourceType::User => cx.as_service().call(FindUserIds::new()).await,
        ResourceType::Group => {
            Ok(groups_of(None, cx).await?.into_iter().map(|group| group.id).collect())
        }
    }
}

/// The ids of all that may have `text` in an indexed attribute.
async fn look_up(
    of: ResourceType,
    attribute: &str,
    text: &str,
    cx: &Context,
) -> Result<Vec<String>> {
    let (service, trimmed) = (cx.as_service(), text.trim());
    let mut ids = Vec::new();
    match (attribute, of) {
        ("id", _) => ids.push(text.into()),
        ("userName" | "emails", _) => {
            ids.extend(service.call(FindLogin::new(text)).await?.map(|account| account.user.id));
            ids.extend(Document::ids_by("emails", text, cx).await?);
        }
        ("externalId", ResourceType::User) => {
            let mut list = ListUsers::new();
            list.external_id = Some(trimmed.into());
            ids.extend(service.call(list).await?.items.into_iter().map(|user| user.id));
        }
        ("externalId", _) => ids = Document::ids_by(attribute, text, cx).await?,
        ("members", _) => {
            ids.extend(groups_of(Some(text), cx).await?.into_iter().map(|group| group.id))
        }
        _ => {
            if let Ok(name) = trimmed.parse() {
                ids.extend(service.call(FindGroup::new(name)).await?.map(|group| group.id));
            }
        }
    }
    Ok(ids)
}
