//! Listing and searching users.

use std::collections::HashSet;

use ebl_api::Lookup;
use ebl_api::authz::FindMembers;
use ebl_api::client::FindClientByUid;
use ebl_api::user::{FindUserIds, ListUsers, SearchUsers, User, UserStatus};
use ebl_bus::{Context, Handle, Page, Paging, Result, json};
use ebl_store::{Record, Stored};

use crate::record::UserRecord;
use crate::users::Users;

fn has_status(record: &UserRecord, status: Option<UserStatus>) -> bool {
    status.is_none_or(|status| status == record.user.fields.status)
}

impl Handle<ListUsers> for Users {
    async fn handle(&mut self, list: ListUsers, cx: &Context) -> Result<Page<User>> {
        let users = cx.records::<UserRecord>();
        let mut query =
            match (Lookup::of(list.q.as_deref(), list.external_id.as_deref())?, &list.group) {
                (Lookup::Words(q), _) => users.by("word").search(q),
                (Lookup::ExternalId(id), _) => users.by("external_id").is(id),
                (Lookup::All, None) => users.all(),
                (Lookup::All, Some(group)) => return members(group, &list, cx).await,
            };
        if let Some(group) = &list.group {
            let ids = cx.as_service().call(FindMembers::new(group, usize::MAX)).await?;
            let ids = HashSet::<_>::from_iter(ids);
            query = query.filter(move |found| ids.contains(&found.user.id));
        }
        let status = list.status;
        let query = query.filter(move |found| has_status(found, status));
        Ok(query.page(&list.paging).await?.map(|record| record.view(cx)))
    }
}

/// It reads the group's users alone, however many others the client has.
async fn members(group: &str, list: &ListUsers, cx: &Context) -> Result<Page<User>> {
    let size = list.paging.size()?;
    let mut find = FindMembers::new(group, size + 1);
    find.after = list.paging.position()?;
    let (mut users, mut weight) = (Vec::<User>::new(), 0);
    loop {
        let ids = cx.as_service().call(find.clone()).await?;
        for id in &ids {
            let record = cx.records::<UserRecord>().find(id).await?.map(|record| record.value);
            let record = record.filter(|it| cx.allowed_resources().covers(&it.resource()));
            let Some(record) = record.filter(|it| has_status(it, list.status)) else { continue };
            if users.len() == size || weight > Paging::MAX_WEIGHT {
                let next_cursor = users.last().map(|last| Paging::cursor_at(&last.id));
                return Ok(Page::new(users, next_cursor));
            }
            weight += json::weight_of(&serde_json::json!(record.user));
            users.push(record.view(cx));
        }
        if ids.len() < find.limit {
            return Ok(Page::new(users, None));
        }
        find.after = ids.last().cloned();
    }
}

impl Handle<FindUserIds> for Users {
    async fn handle(&mut self, _: FindUserIds, cx: &Context) -> Result<Vec<String>> {
        let mut ids = Vec::<String>::new();
        loop {
            let more = cx.records::<UserRecord>().ids_after(ids.last().map(String::as_str)).await?;
            if more.is_empty() {
                return Ok(ids);
            }
            ids.extend(more);
            tokio::task::yield_now().await;
        }
    }
}

/// A page is short by the users of clients that are deleted.
impl Handle<SearchUsers> for Users {
    async fn handle(&mut self, search: SearchUsers, cx: &Context) -> Result<Page<User>> {
        let query = cx.records::<UserRecord>().across_clients("word").search(&search.q);
        let (page, mut users) = (query.page(&search.paging).await?, Vec::new());
        for record in page.items {
            let home = cx.as_service().call(FindClientByUid::new(&record.client_uid)).await?;
            let home = home.filter(|home| !home.is_deleted);
            users.extend(home.map(|home| record.view(&cx.in_client((&home).into()))));
        }
        Ok(Page::new(users, page.next_cursor))
    }
}
