//! Groups and their members.

use std::collections::BTreeMap;

use ebl_api::authz::{
    CreateGroup, DeleteGroup, DeleteMember, GetGroup, Group, ListGroups, ListMembers, Member,
    SetMember, UpdateGroup, require_rights_of,
};
use ebl_bus::{Context, Error, Handle, Manifest, Page, Result, Service, Versioned};
use ebl_migrations::Migration;
use ebl_store::{Stored, new_id};
use jiff::Timestamp;

use crate::paging::page_of;
use crate::records::{GroupRecord, Home, MemberRecord, edit_here, get_here, is_visible};
use crate::rights::View;
use crate::{escalation, guards, nesting, operators, subject};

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
            .handle::<UpdateGroup>()
            .handle::<DeleteGroup>()
            .handle::<SetMember>()
            .handle::<ListMembers>()
            .handle::<DeleteMember>();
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
            let page = groups.by("client").is(cx.client().uid()).page(&list.paging).await?;
            return Ok(page.map(|record| record.group));
        };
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
            guards::note_change(&tx)?;
            operators::keep_one(&tx).await
        })
        .await
        .map(drop)
    }
}

impl Handle<SetMember> for Groups {
    async fn handle(&mut self, set: SetMember, cx: &Context) -> Result<Versioned<Member>> {
        let record =
            MemberRecord { membership: Member::new(&set.id, &set.member), home: Home::of(cx) };
        let written = cx.transact(async |tx| {
            get_here::<GroupRecord>(&tx.records(), &set.id, cx).await?;
            if subject::home_of(&set.member, cx).await?.as_deref() != Some(cx.client().uid()) {
                return Err(Error::not_found(
                    "`member` is not a user, a group or an app of this client",
                ));
            }
            if subject::is_group(&set.member) {
                nesting::admit(&set.id, &set.member, &tx).await?;
            }
            let gained = View::Within(&tx).held_anywhere(&set.id).await?;
            if !cx.has_service_authority()
                && !escalation::holds_all(&gained, &set.member, cx).await?
            {
                return Err(escalation::refusal("this group holds more rights than you do".into()));
            }
            tx.edit_or_none::<MemberRecord>(&MemberRecord::id_of(&set.member, &set.id)).await?;
            guards::note_change(&tx)?;
            tx.put(&record).await
        });
        Ok(written.await?.map(|()| record.membership))
    }
}

impl Handle<ListMembers> for Groups {
    async fn handle(&mut self, list: ListMembers, cx: &Context) -> Result<Page<Member>> {
        get_here::<GroupRecord>(&cx.records(), &list.id, cx).await?;
        let members = cx.records::<MemberRecord>().by("group").is(cx.client().uid()).is(&list.id);
        Ok(members.page(&list.paging).await?.map(|record| record.membership))
    }
}

impl Handle<DeleteMember> for Groups {
    async fn handle(&mut self, delete: DeleteMember, cx: &Context) -> Result<()> {
        let id = MemberRecord::id_of(&delete.member, &delete.id);
        cx.transact(async |tx| {
            tx.delete(&edit_here::<MemberRecord>(&tx, &id).await?).await?;
            guards::note_change(&tx)?;
            operators::keep_one(&tx).await
        })
        .await
        .map(drop)
    }
}
