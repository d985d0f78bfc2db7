//! Who is in which group.

use std::collections::BTreeSet;
use std::ops::Bound;

use ebl_api::Subject;
use ebl_api::authz::{
    CheckMember, CreateGrant, DeleteMember, FindMembers, ListMembers, Member, PlaceUser, SetMember,
};
use ebl_api::user::CreateUser;
use ebl_bus::{
    Context, Error, Handle, Manifest, Operation, Page, Pattern, Resource, Result, Service,
    Versioned,
};
use ebl_store::{Names, Record, Stored, Tx, caseless};
use futures_util::{StreamExt, TryStreamExt};

use crate::delegation::{self, Assigning};
use crate::held::HeldGrants;
use crate::records::{
    GrantRecord, GroupRecord, Home, MemberRecord, edit_here, get_here, is_visible,
};
use crate::rights::View;
use crate::{escalation, nesting, operators, subject};

/// For one user at once, of groups and of roles.
const MAX_PLACED: usize = 100;
/// No group's name or id is longer, and folding a long text takes long.
const MAX_NAME_BYTES: usize = 1024;

pub(crate) struct Members;

impl Service for Members {
    const CONTEXT: &str = "authz";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<SetMember>().handle::<ListMembers>().handle::<DeleteMember>();
        manifest
            .handle::<CheckMember>()
            .handle::<FindMembers>()
            .handle::<PlaceUser>()
            .annex(Names::with(shown_name));
    }
}

async fn shown_name(record: MemberRecord, cx: Context) -> Result<Option<String>> {
    let Member { group, member, .. } = record.membership;
    let (group, member) = (subject::name(&group, &cx).await?, subject::name(&member, &cx).await?);
    Ok(member.zip(group).map(|(member, group)| format!("{member} in {group}")))
}

/// Adds `member` to `group`, which is one of this client's.
async fn add(group: &str, member: &str, is_new: bool, tx: &Tx) -> Result<Member> {
    let cx = tx.context();
    if subject::is_group(member) {
        nesting::admit(group, member, tx).await?;
    }
    require_entitled(group, member, is_new, tx).await?;
    let record = MemberRecord { membership: Member::new(group, member), home: Home::of(cx) };
    tx.put(&record).await.map(|()| record.membership)
}

/// The member gains what the group holds, and whoever manages the group gains the member.
async fn require_entitled(group: &str, member: &str, is_new: bool, tx: &Tx) -> Result<()> {
    let (cx, view) = (tx.context(), View::Within(tx));
    if cx.has_service_authority() {
        return Ok(());
    }
    cx.require_in_person()?;
    delegation::hold_guard(tx).await?;
    let gives_more =
        escalation::lacking(view.held_anywhere(group).await?, member, cx).await?.is_some();
    let over =
        if is_new { Vec::new() } else { view.held_over(group, &subject::path(member)).await? };
    if !gives_more && escalation::lacking(over, member, cx).await?.is_none() {
        return Ok(());
    }
    match (Assigning::of_caller(cx).await?.groups().contains(group), gives_more) {
        (true, _) if is_new && delegation::is_controlled(member, tx).await? => Err(escalation::refusal(
            "this group holds more rights than you do, and you cannot hand those to an account that \
             you make; have somebody else add the user to it"
                .into(),
        )),
        (true, _) => delegation::require_stranger(member, cx.client().uid(), tx).await,
        (false, true) => {
            Err(escalation::refusal("this group holds more rights than you do".into()))
        }
        (false, false) => Err(escalation::refusal(format!(
            "a grant covers this group's members, and you do not hold its rights on {member}"
        ))),
    }
}

impl Handle<SetMember> for Members {
    async fn handle(&mut self, set: SetMember, cx: &Context) -> Result<Versioned<Member>> {
        cx.transact(async |tx| {
            get_here::<GroupRecord>(&tx.records(), &set.id, cx).await?;
            if subject::home_of(&set.member, cx).await?.as_ref() != Some(cx.client().uid()) {
                return Err(Error::not_found(
                    "`member` is not a user, a group or an app of this client",
                ));
            }
            tx.edit_or_none::<MemberRecord>(&MemberRecord::id_of(&set.member, &set.id)).await?;
            add(&set.id, &set.member, false, &tx).await
        })
        .await
    }
}

impl Handle<CheckMember> for Members {
    async fn handle(&mut self, check: CheckMember, cx: &Context) -> Result<()> {
        let cx = cx.as_caller(cx.caller().clone());
        cx.transact(async |tx| require_entitled(&check.group, &check.member, false, &tx).await)
            .await
            .map(drop)
    }
}

impl Handle<ListMembers> for Members {
    async fn handle(&mut self, list: ListMembers, cx: &Context) -> Result<Page<Member>> {
        get_here::<GroupRecord>(&cx.records(), &list.id, cx).await?;
        let members = cx.records::<MemberRecord>().by("group").is(cx.client().uid()).is(&list.id);
        let mut page = members.page(&list.paging).await?.map(|record| record.membership);
        for Member { member, name, username, .. } in &mut page.items {
            if subject::is_group(member) {
                let group = cx.records::<GroupRecord>().find(member).await?;
                *name = group.map(|record| record.group.fields.name.to_string());
            } else if let Some(subject) = Subject::find(member, cx).await? {
                (*name, *username) = (Some(subject.name), subject.username);
            }
        }
        Ok(page)
    }
}

impl Handle<DeleteMember> for Members {
    async fn handle(&mut self, delete: DeleteMember, cx: &Context) -> Result<()> {
        let id = MemberRecord::id_of(&delete.member, &delete.id);
        cx.transact(async |tx| {
            tx.delete(&edit_here::<MemberRecord>(&tx, &id).await?).await?;
            operators::keep_one(&tx).await
        })
        .await
        .map(drop)
    }
}

/// It reads no more than `limit` users of each group, so a walk of many pages reads each about once.
impl Handle<FindMembers> for Members {
    async fn handle(&mut self, find: FindMembers, cx: &Context) -> Result<Vec<String>> {
        get_here::<GroupRecord>(&cx.records(), &find.group, cx).await?;
        let of =
            |group: &str| cx.records::<MemberRecord>().by("group").is(cx.client().uid()).is(group);
        let after = find.after.unwrap_or_default();
        let (mut open, mut seen, mut users) = (vec![find.group], BTreeSet::new(), BTreeSet::new());
        while let Some(group) = open.pop() {
            // A deleted group's memberships go a moment later.
            if !seen.insert(group.clone())
                || cx.records::<GroupRecord>().find(&group).await?.is_none()
            {
                continue;
            }
            let inner = of(&group).starting_with(subject::GROUP_PREFIX).collect().await?;
            open.extend(inner.into_iter().map(|record| record.membership.member));
            // Users' ids sort after those of apps and groups.
            let last_seen = MemberRecord::id_of(after.as_str().max("usr"), &group);
            let later = of(&group).within((Bound::Excluded(last_seen), Bound::Unbounded)).stream();
            let later = later.take(find.limit).map_ok(|record| record.value.membership.member);
            users.extend(later.try_collect::<Vec<_>>().await?);
        }
        Ok(users.into_iter().take(find.limit).collect())
    }
}

impl Handle<PlaceUser> for Members {
    async fn handle(&mut self, place: PlaceUser, cx: &Context) -> Result<bool> {
        let PlaceUser { id, placement, is_new, is_unchecked, .. } = place;
        if placement.groups.len().max(placement.roles.len()) > MAX_PLACED {
            return Err(Error::invalid(format!(
                "`groups` and `roles` may each have {MAX_PLACED} at most"
            )));
        }
        let cx = &if is_unchecked { cx.clone() } else { cx.as_caller(cx.caller().clone()) };
        let mut groups = BTreeSet::new();
        for name in &placement.groups {
            groups.extend(named(name, cx).await?);
        }
        let managed =
            if is_new { groups_to_create_in(&groups, cx).await? } else { BTreeSet::new() };
        let settable = cx.allowed_for(&SetMember::SPEC.address().into()).await?;
        let mut has_changed = false;
        for group in &groups {
            if cx.records::<MemberRecord>().find(&MemberRecord::id_of(&id, group)).await?.is_some()
            {
                continue;
            }
            if !managed.contains(group) && !settable.covers(&Resource::new(["groups", group])) {
                let detail = format!("`groups` needs a grant of {}", SetMember::SPEC.address());
                return Err(Error::forbidden(detail));
            }
            cx.transact(async |tx| add(group, &id, is_new, &tx).await).await?;
            has_changed = true;
        }
        let held = cx.records::<GrantRecord>().by("subject").is(&id).is(cx.client().uid());
        let held = held.filter(|it| !it.grant.is_narrowed() && it.grant.expires_at.is_none());
        let mut roles =
            BTreeSet::from_iter(held.collect().await?.into_iter().map(|it| it.grant.role));
        // No role's name has a comma or a capital.
        for role in placement.roles.iter().flat_map(|list| list.splitn(MAX_PLACED, ',')) {
            let role = role.trim().to_ascii_lowercase();
            if View::Now(cx).role(&role, Some(cx.client())).await?.is_none() {
                return Err(Error::invalid(format!("`roles`: there is no role `{role:.63}`")));
            }
            if roles.insert(role.clone()) {
                cx.call(CreateGrant::new(&id, role)).await?;
                has_changed = true;
            }
        }
        Ok(has_changed)
    }
}

/// The id of the group with this id or name, or else of each that it lists between commas.
async fn named(text: &str, cx: &Context) -> Result<Vec<String>> {
    let find = async |name: &str| -> Result<Option<String>> {
        let groups = cx.records::<GroupRecord>();
        if name.len() > MAX_NAME_BYTES {
            return Ok(None);
        }
        let found = match groups.find(name).await?.filter(|it| is_visible(&it.value, cx)) {
            None => groups.find_by("name", [&**cx.client().uid(), &caseless(name)]).await?,
            by_id => by_id,
        };
        Ok(found.map(|record| record.id()))
    };
    if let Some(id) = find(text.trim()).await? {
        return Ok(vec![id]);
    }
    let mut ids = Vec::new();
    for name in text.splitn(MAX_PLACED, ',').map(str::trim) {
        let missing = || Error::invalid(format!("`groups`: there is no group `{name:.80}`"));
        ids.push(find(name).await?.ok_or_else(missing)?);
    }
    Ok(ids)
}

/// Those of a new user's groups that the caller creates users for by a grant on their members.
/// Fails if the caller may create no others, and there is none.
async fn groups_to_create_in(groups: &BTreeSet<String>, cx: &Context) -> Result<BTreeSet<String>> {
    let (view, creating) = (View::Now(cx), Pattern::from(CreateUser::SPEC.address()));
    let held = HeldGrants::new(view.held_in(cx.caller().id(), cx.client()).await?);
    let mut managed = BTreeSet::new();
    for group in groups {
        let around = view.with_groups(group).await?;
        if held.groups_for(&creating).any(|granted| around.iter().any(|it| it == granted)) {
            managed.insert(group.clone());
        }
    }
    if managed.is_empty() && !cx.allowed_for(&creating).await?.is_all() {
        return Err(Error::forbidden("`groups` must name one whose members your grant covers"));
    }
    Ok(managed)
}
