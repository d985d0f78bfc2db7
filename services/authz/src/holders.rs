//! Who may do something.
//!
//! The first page finds all who may, and the node keeps their ids for the pages after it. Each is
//! checked again for the page that shows it, so no page names somebody who has lost the right.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use ebl_api::authz::{ListHolders, Right};
use ebl_bus::{
    ClientUid, Context, Handle, Manifest, Page, Paging, Pattern, Resource, Result, Service,
};
use ebl_store::{Query, Stored, new_id};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::held::{HeldGrants, Target};
use crate::records::GrantRecord;
use crate::rights::View;
use crate::{checks, subject};

/// About 50 MB, in all walks together.
const MAX_KEPT_IDS: u64 = 500_000;

#[derive(Clone)]
pub(crate) struct Holders {
    walks: Arc<Cache<Walk, Arc<BTreeSet<String>>, ByLength>>,
}

/// The pages that follow from one first page.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Walk {
    id: String,
    client_uid: ClientUid,
    permission: Pattern,
    resource: Option<Resource>,
    owner: Option<String>,
}

#[derive(Clone)]
struct ByLength;

impl Weighter<Walk, Arc<BTreeSet<String>>> for ByLength {
    fn weight(&self, walk: &Walk, ids: &Arc<BTreeSet<String>>) -> u64 {
        // The owner is kept twice, and is as long as the caller likes.
        (ids.len() + walk.owner.as_ref().map_or(0, |id| id.len() / 50)) as u64 + 100
    }
}

impl Default for Holders {
    fn default() -> Self {
        // Few entries make one shard, so a single walk can take all the room.
        Self { walks: Arc::new(Cache::with_weighter(16, MAX_KEPT_IDS, ByLength)) }
    }
}

impl Service for Holders {
    const CONTEXT: &str = "authz";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ListHolders>();
    }
}

impl Handle<ListHolders> for Holders {
    async fn handle(&mut self, list: ListHolders, cx: &Context) -> Result<Page<Right>> {
        let (size, position) = (list.paging.size()?, list.paging.position()?);
        let (id, after) = match &position {
            None => (new_id("wlk"), ""),
            Some(position) => {
                let (id, after) = position.split_once(' ').ok_or_else(Paging::bad_cursor)?;
                (id.into(), after)
            }
        };
        let resource = checks::resource(list.resource.as_deref())?;
        let client_uid = cx.client().uid().into();
        let owner = checks::owner(list.owner.as_deref(), &list.permission, cx).map(Into::into);
        let walk = Walk { id, client_uid, permission: list.permission, resource, owner };
        let ids = match self.walks.get(&walk) {
            Some(ids) => ids,
            None => Arc::new(walk.subjects(cx).await?),
        };

        let mut rest = ids.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        let shown = Vec::from_iter(rest.by_ref().take(size));
        let last = shown.last().filter(|_| rest.next().is_some());
        let next_cursor = last.map(|last| Paging::cursor_at(&format!("{} {last}", walk.id)));
        let page = Page::new(walk.rights_of(&shown, cx).await?, next_cursor);
        if page.next_cursor.is_some() {
            self.walks.insert(walk, ids);
        } else {
            self.walks.remove(&walk);
        }
        Ok(page)
    }
}

impl Walk {
    async fn held(&self, grants: Query<GrantRecord>, cx: &Context) -> Result<HeldGrants> {
        let records = grants.is(&self.client_uid).collect().await?;
        View::Now(cx).resolve(records).await.map(HeldGrants::new)
    }

    async fn subjects(&self, cx: &Context) -> Result<BTreeSet<String>> {
        let held = self.held(cx.records().by("client"), cx).await?;
        let groups = &View::Now(cx).groups_at(self.resource.as_ref()).await?;
        let target = Target { resource: self.resource.as_ref(), is_own: false, groups };
        let giving = Vec::from_iter(
            held.giving(&self.permission, target).map(|it| it.grant.subject.clone()),
        );
        let mut subjects = View::Now(cx).with_members(giving).await?;
        // Whether the owner has a grant is seen on the page that would show them.
        subjects.extend(self.owner.clone());
        Ok(subjects)
    }

    /// How each of `subjects` has the right now, if they do.
    async fn rights_of(&self, subjects: &[&String], cx: &Context) -> Result<Vec<Right>> {
        let (mut rights, mut of_grantees) = (Vec::new(), HashMap::new());
        let groups = &View::Now(cx).groups_at(self.resource.as_ref()).await?;
        for subject in subjects {
            if !subject::is_active(subject, cx).await? {
                continue;
            }
            let is_own = self.owner.as_ref() == Some(subject);
            let target = Target { resource: self.resource.as_ref(), is_own, groups };
            for grantee in View::Now(cx).with_groups(subject).await? {
                if !of_grantees.contains_key(&grantee) {
                    let held = self.held(cx.records().by("subject").is(&grantee), cx).await?;
                    of_grantees.insert(grantee.clone(), held);
                }
                let held = &of_grantees[&grantee];
                if let Some(held) = held.giving(&self.permission, target).next() {
                    rights.push(held.right(subject, self.permission.clone()));
                    break;
                }
            }
        }
        Ok(rights)
    }
}
