//! Making, renaming and deleting groups.

use std::collections::BTreeMap;

use ebl_api::authz::{
    CreateGroup, DeleteGroup, FindGroup, GetGroup, Group, ListGroups, UpdateGroup,
    require_rights_of,
};
use ebl_bus::{Context, Error, Handle, Manifest, Page, Result, Service, Versioned};
use ebl_migrations::Migration;
use ebl_store::{Names, Stored, caseless, new_id};
use jiff::Timestamp;

use crate::paging::page_of;
use crate::records::{GroupRecord, Home, MemberRecord, edit_here, get_here, is_visible};
use crate::rights::View;
use crate::{operators, subject};

pub(crate) struct Groups;

impl Service for Groups {
    const CONTEXT: &str = "authz";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .annex(Migration::count::<GroupRecord>(3))
            .annex(Migration::count::<MemberRecord>(4))
            .handle::<CreateGroup>()
            .handle::<ListGroups>()
            .handle::<GetGroup>()
            .handle::<FindGroup>()
            .handle::<UpdateGroup>()
            .handle::<DeleteGroup>()
            .annex(Names::of(|record: &GroupRecord| Some(record.group.fields.name.to_string())));
    }
}

impl Handle<CreateGroup> for Groups {
    async fn handle(&mut self, create: CreateGroup, cx: &Context) -> Result<Versioned<Group>> {
        let group = Group::new(new_id(subject::GROUP_PREFIX), create.fields, Timestamp::now());
        Ok(cx
            .records()
            .create(GroupRecord { group, home: Home::of(cx) })
            .await?
            .map(|record| record.group))
    }
}

impl Handle<ListGroups> for Groups {
    async fn handle(&mut self, list: ListGroups, cx: &Context) -> Result<Page<Group>> {
        let groups = cx.records::<GroupRecord>();
        let Some(member) = &list.member else {
            let page = groups
                .by("client")
                .is(cx.client().uid())
                .containing(list.q.as_deref(), |it| &it.group.fields.name)
                .page(&list.paging)
                .await?;
            return Ok(page.map(|record| record.group));
        };
        if list.q.is_some() {
            return Err(Error::invalid("give `q` or `member`, and not both"));
        }
        let mut found = BTreeMap::new();
        for id in View::Now(cx).with_groups(member).await?.into_iter().skip(1) {
            if let Some(record) =
                groups.find(&id).await?.filter(|record| is_visible(&record.value, cx))
            {
                found.insert(id, record.value.group);
            }
        }
        page_of(found, &list.paging)
    }
}

impl Handle<GetGroup> for Groups {
    async fn handle(&mut self, get: GetGroup, cx: &Context) -> Result<Versioned<Group>> {
        Ok(get_here::<GroupRecord>(&cx.records(), &get.id, cx).await?.map(|record| record.group))
    }
}

impl Handle<FindGroup> for Groups {
    async fn handle(&mut self, find: FindGroup, cx: &Context) -> Result<Option<Group>> {
        let name = [&**cx.client().uid(), &caseless(&find.name)];
        Ok(cx
            .records::<GroupRecord>()
            .find_by("name", name)
            .await?
            .map(|record| record.value.group))
    }
}

impl Handle<UpdateGroup> for Groups {
    async fn handle(&mut self, update: UpdateGroup, cx: &Context) -> Result<Versioned<Group>> {
        cx.transact(async |tx| {
            let mut record: GroupRecord = edit_here(&tx, &update.id).await?;
            record.group.fields = update.patch.apply(&record.group.fields)?;
            tx.put(&record).await?;
            Ok(record.group)
        })
        .await
    }
}

impl Handle<DeleteGroup> for Groups {
    async fn handle(&mut self, delete: DeleteGroup, cx: &Context) -> Result<()> {
        cx.transact(async |tx| {
            let record: GroupRecord = edit_here(&tx, &delete.id).await?;
            require_rights_of::<DeleteGroup>(&delete.id, cx).await?;
            tx.delete(&record).await?;
            operators::keep_one(&tx).await
        })
        .await
        .map(drop)
    }
}
