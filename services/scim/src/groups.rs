//! Groups and their members. Apps in a group are no resources, so a directory neither sees nor removes them.

use std::collections::BTreeSet;

use ebl_api::Name;
use ebl_api::authz::{
    CheckMember, CreateGroup, DeleteGroup, DeleteMember, GetGroup, Group, GroupFields, ListMembers,
    Member, SetMember, UpdateGroup, require_rights_of,
};
use ebl_api::scim::{ResourceType, UpdateResource};
use ebl_bus::{Context, Error, ErrorKind, MergePatch, Paging, Result};
use ebl_store::Stored;
use serde_json::{Value, json};

use crate::document::{Document, type_of};
use crate::filter::Filter;
use crate::patch::{Change, Op};
use crate::refusal;
use crate::resource::{Edit, View, location, not_found};
use crate::schema::Schema;
use crate::values::{accepted, each, member, member_mut, missing, parsed};

const GROUP: ResourceType = ResourceType::Group;
/// That one request adds and removes.
const MAX_CHANGED: usize = 10_000;
/// That a reply shows, or that a request can replace.
const MAX_READ: usize = 50_000;

/// `None` for an error of this kind.
fn unless<T>(kind: ErrorKind, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == kind => Ok(None),
        outcome => outcome.map(Some),
    }
}

async fn find(id: &str, cx: &Context) -> Result<Option<Group>> {
    Ok(unless(ErrorKind::NotFound, cx.as_service().call(GetGroup::new(id)).await)?
        .map(|found| found.value))
}

async fn members(id: &str, cx: &Context) -> Result<Vec<Member>> {
    let (mut members, mut cursor) = (Vec::new(), None);
    loop {
        let mut list = ListMembers::new(id);
        list.paging = Paging::after(cursor);
        let page = cx.as_service().call(list).await?;
        // One that has just been deleted has no name, and goes in a moment.
        members.extend(
            page.items.into_iter().filter(|it| it.name.is_some() && !it.member.starts_with("app_")),
        );
        if members.len() > MAX_READ {
            return Err(refusal(
                "too_many",
                format!(
                    "the group has over {MAX_READ} members; read it with excludedAttributes=members, and add or remove them by id"
                ),
            ));
        }
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(members);
        }
    }
}

fn shown(Member { member: id, name, .. }: &Member, cx: &Context) -> Result<Value> {
    Ok(
        json!({"value": id, "$ref": location(id, cx)?, "type": Schema::of(type_of(id)).name, "display": name}),
    )
}

fn name(attributes: &Value) -> Result<Name> {
    parsed(&attributes["displayName"], "displayName")?.ok_or_else(|| missing("displayName"))
}

/// What a directory has sent, with the name that the group has now.
fn attributes(group: &Group, document: &Document) -> Value {
    let mut attributes = document.attributes.clone();
    if name(&attributes).ok().as_ref() != Some(&group.fields.name) {
        *member_mut(&mut attributes, "displayName") = json!(group.fields.name);
    }
    attributes
}

pub(crate) async fn view(id: &str, with_members: bool, cx: &Context) -> Result<Option<View>> {
    let Some(group) = find(id, cx).await? else { return Ok(None) };
    let document = Document::read(id, cx).await?;
    let mut attributes = attributes(&group, &document);
    if with_members {
        attributes["members"] =
            members(id, cx).await?.iter().map(|it| shown(it, cx)).collect::<Result<_>>()?;
    }
    View::new(attributes, with_members, group.created_at, &document, cx).map(Some)
}

/// What a request does to a group's members. It is found without reading them, where that can be.
#[derive(Default)]
struct Moves {
    /// Whether all go who are not among `added`.
    replaces: bool,
    added: BTreeSet<String>,
    removed: BTreeSet<String>,
}

impl Moves {
    fn replacing(members: &Value) -> Result<Self> {
        Ok(Self { replaces: true, added: ids(members)?, removed: BTreeSet::new() })
    }

    fn take_in(&mut self, Change { op, filter, sub, value, .. }: &Change) -> Result<()> {
        let gone = match (op, filter, sub) {
            (Op::Replace, None, None) if value.is_null() => return Err(missing("value")),
            (Op::Replace, None, None) => return Self::replacing(value).map(|moves| *self = moves),
            (Op::Remove, None, None) if value.is_null() => {
                return Self::replacing(value).map(|moves| *self = moves);
            }
            (Op::Add, None, None) => return ids(value).map(|ids| self.added.extend(ids)),
            // Entra ID lists those who are to go, and all others stay.
            (Op::Remove, None, None) => ids(value)?,
            (Op::Remove, Some(filter), None) => named_by(filter).ok_or_else(|| {
                refusal(
                    "invalid_filter",
                    r#"name the members to remove by id, as in members[value eq "usr_…"]"#,
                )
            })?,
            _ => {
                return Err(refusal(
                    "mutability",
                    "a member can be added or removed, and not changed",
                ));
            }
        };
        gone.iter().for_each(|id| _ = self.added.remove(id));
        self.removed.extend(gone);
        Ok(())
    }

    /// Says whether there were any to make. `is_open` if the caller may put anybody into the group.
    async fn make(mut self, id: &str, is_open: bool, cx: &Context) -> Result<bool> {
        self.removed.retain(|member| !self.added.contains(member) && !member.starts_with("app_"));
        if self.replaces {
            let present = members(id, cx).await?.into_iter().map(|it| it.member);
            self.removed = present.filter(|member| !self.added.remove(member)).collect();
        }
        if self.added.len() + self.removed.len() > MAX_CHANGED {
            return Err(Error::too_large(format!(
                "a request may add and remove {MAX_CHANGED} members at most"
            )));
        }
        let service = cx.as_service();
        for member in &self.removed {
            unless(ErrorKind::NotFound, service.call(DeleteMember::new(id, member)).await)?;
        }
        for member in &self.added {
            let unknown = || {
                refusal(
                    "invalid_value",
                    format!("`members`: there is no user or group `{member:.80}`"),
                )
            };
            if member.starts_with("app_") {
                return Err(unknown());
            }
            if !is_open {
                service.call(CheckMember::new(id, member)).await?;
            }
            unless(ErrorKind::NotFound, service.call(SetMember::new(id, member)).await)?
                .ok_or_else(unknown)?;
        }
        Ok(!self.added.is_empty() || !self.removed.is_empty())
    }
}

fn ids(members: &Value) -> Result<BTreeSet<String>> {
    let id = |entry: &Value| entry.as_str().or(member(entry, "value").as_str()).map(Into::into);
    let ids = each(members).iter().map(id).collect::<Option<_>>();
    ids.ok_or_else(|| refusal("invalid_value", "each of `members` must have an id as its `value`"))
}

/// The ids in a filter that is nothing but ids.
fn named_by(filter: &Filter) -> Option<BTreeSet<String>> {
    match filter {
        Filter::Or(filters) => Some(
            filters
                .iter()
                .map(named_by)
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .flatten()
                .collect(),
        ),
        Filter::Compare(..) => {
            Some(filter.keys(&["value"])?.into_iter().map(|(_, id)| id.into()).collect())
        }
        _ => None,
    }
}

pub(crate) async fn create(sent: &Value, cx: &Context) -> Result<String> {
    let attributes = accepted(sent, GROUP)?;
    let id = cx
        .as_service()
        .call(CreateGroup::new(GroupFields::new(name(&attributes)?)))
        .await?
        .value
        .id;
    Moves { added: ids(member(sent, "members"))?, ..Moves::default() }.make(&id, true, cx).await?;
    Document { is_provisioned: true, ..Document::blank(&id) }.save(attributes, true, cx).await?;
    Ok(id)
}

/// The document of a group that a directory has made, or else of one that gives no right that the caller lacks.
async fn document_to_change(id: &str, cx: &Context) -> Result<Document> {
    let document = Document::read(id, cx).await?;
    if !document.is_provisioned
        && unless(ErrorKind::Forbidden, require_rights_of::<UpdateResource>(id, cx).await)?
            .is_none()
    {
        let detail = "this group has rights and was not made by the directory, which therefore cannot change it; \
                      an administrator can make one of the directory's groups a member of it";
        return Err(Error::forbidden(detail).with_code("not_held"));
    }
    Ok(document)
}

pub(crate) async fn edit(id: &str, edit: &Edit, cx: &Context) -> Result<()> {
    let group = find(id, cx).await?.ok_or_else(|| not_found(GROUP))?;
    let document = document_to_change(id, cx).await?;
    let (new, moves) = match edit {
        Edit::Replace(sent) => (accepted(sent, GROUP)?, Moves::replacing(member(sent, "members"))?),
        Edit::Patch(changes) => {
            let (mut attributes, mut moves) = (attributes(&group, &document), Moves::default());
            for change in changes {
                match change {
                    change if change.path.is(&["members"]) => moves.take_in(change)?,
                    change => change.apply(&mut attributes, GROUP)?,
                }
            }
            (attributes, moves)
        }
    };
    let name = name(&new)?;
    if name != group.fields.name {
        cx.as_service()
            .call(UpdateGroup::new(id, MergePatch::default().set("name", &*name)))
            .await?;
    }
    let has_moved = moves.make(id, document.is_provisioned, cx).await?;
    document.save(new, has_moved, cx).await
}

pub(crate) async fn delete(id: &str, cx: &Context) -> Result<()> {
    document_to_change(id, cx).await?;
    cx.transact(async |tx| tx.remove::<Document>(id).await).await?;
    cx.as_service().call(DeleteGroup::new(id)).await
}
