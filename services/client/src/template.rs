//! What a new client takes from another: its roles, groups, settings and books, and nobody's data.
//!
//! All is read and written with the caller's rights, so a template is no way up.

use std::collections::HashMap;

use ebl_api::address::{Book, CreateBook, ExportContacts, ImportContacts, ListBooks};
use ebl_api::authz::{
    CreateGrant, CreateGroup, Grant, Group, ListGrants, ListGroups, ListMembers, ListRoles, Member,
    Role, RoleSource, SetMember, SetRole,
};
use ebl_api::config::{ListSettings, SetSetting, Setting, Source};
use ebl_api::{pages, user};
use ebl_bus::{ByteStream, Context, Error, ErrorKind, Operation, Page, Result};
use ebl_store::is_id;
use futures_util::{StreamExt, TryStreamExt, future};
use serde::de::DeserializeOwned;

/// The copy is one commit, which is held in memory. This is for each list.
const MAX_ITEMS: usize = 1000;
const MAX_VCARD_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Template {
    roles: Vec<Role>,
    groups: Vec<Group>,
    /// Of groups in groups.
    members: Vec<Member>,
    /// Those that groups hold.
    grants: Vec<Grant>,
    settings: Vec<Setting>,
    /// Each with its contacts as vCard.
    books: Vec<(Book, Vec<u8>)>,
}

/// Nothing, where the server does not have the list's service.
async fn read<T, O>(list: O, keep: impl Fn(&T) -> bool, cx: &Context) -> Result<Vec<T>>
where
    T: DeserializeOwned + Send + 'static,
    O: Operation<Reply = Page<T>>,
{
    let address = O::SPEC.address();
    if cx.bus().entry(address.as_str()).is_none() {
        return Ok(Vec::new());
    }
    let kept = pages::items(&list, cx).try_filter(|item| future::ready(keep(item)));
    let items: Vec<T> = kept.take(MAX_ITEMS + 1).try_collect().await?;
    if items.len() > MAX_ITEMS {
        return Err(too_large(format!("{MAX_ITEMS} items of {address}")));
    }
    Ok(items)
}

fn too_large(limit: String) -> Error {
    Error::invalid(format!("a `template` may have {limit} at most"))
}

impl Template {
    /// That of the context's client.
    pub(crate) async fn read(cx: &Context) -> Result<Self> {
        let groups = read(ListGroups::new(), |_| true, cx).await?;
        let is_group = |id: &str| groups.iter().any(|group| group.id == id);
        let mut members = Vec::new();
        for group in &groups {
            members.extend(read(ListMembers::new(&group.id), |it| is_group(&it.member), cx).await?);
            if members.len() > MAX_ITEMS {
                return Err(too_large(format!("{MAX_ITEMS} groups within groups")));
            }
        }
        // The new client's administrator could reveal a secret.
        let is_own = |setting: &Setting| setting.source == Source::Client && !setting.secret;
        Ok(Self {
            roles: read(ListRoles::new(), |role| role.source == RoleSource::Client, cx).await?,
            grants: read(ListGrants::new(), |grant| is_group(&grant.subject), cx).await?,
            settings: read(ListSettings::new(), is_own, cx).await?,
            books: read_books(cx).await?,
            groups,
            members,
        })
    }

    /// Writes all but the [schema of users' attributes](Self::constrain_users).
    pub(crate) async fn copy_into(&self, cx: &Context) -> Result<()> {
        let mut ids = HashMap::new();
        for group in &self.groups {
            ids.insert(&*group.id, cx.call(CreateGroup::new(group.fields.clone())).await?.value.id);
        }
        for (book, vcards) in &self.books {
            let id = cx.call(CreateBook::new(book.fields.clone())).await?.value.id;
            if !vcards.is_empty() {
                // The check of an upload looks past this commit, and so would not find the client.
                cx.require(&ImportContacts::SPEC.address().into()).await?;
                let import =
                    ImportContacts::new(&id, ByteStream::whole("text/vcard", vcards.clone()));
                if let Some(problem) = cx.as_service().call(import).await?.problems.pop() {
                    let (name, why) = (&book.fields.name, problem.message);
                    return Err(Error::invalid(format!(
                        "the book `{name}` of the `template`: {why}"
                    )));
                }
            }
            ids.insert(&book.id, id);
        }
        self.copy_rights(&ids, cx).await?;
        self.copy_settings(false, cx).await
    }

    /// Comes after the first administrator, whose invitation has no attributes.
    pub(crate) async fn constrain_users(&self, cx: &Context) -> Result<()> {
        self.copy_settings(true, cx).await
    }

    /// `ids` has the copy's id for that of each group and book.
    async fn copy_rights(&self, ids: &HashMap<&str, String>, cx: &Context) -> Result<()> {
        let copy_of = |id: &str| ids.get(id).map_or(id, String::as_str).to_owned();
        for role in &self.roles {
            cx.call(SetRole::new(role.name.clone(), role.permissions.clone())).await?;
        }
        for Member { group, member, .. } in &self.members {
            cx.call(SetMember::new(copy_of(group), copy_of(member))).await?;
        }
        // A path that names anything else of the template's would lead nowhere.
        let is_copied = |part: &str| {
            ids.contains_key(part)
                || !part.split_once('_').is_some_and(|(kind, _)| is_id(kind, part))
        };
        let leads_here =
            |it: &&Grant| it.resource.iter().all(|path| path.as_str().split('/').all(is_copied));
        for grant in self.grants.iter().filter(leads_here) {
            let mut copy = CreateGrant::new(copy_of(&grant.subject), &grant.role);
            let segments =
                grant.resource.as_ref().map(|path| path.as_str().split('/').map(copy_of));
            copy.resource = segments.map(|segments| Vec::from_iter(segments).join("/"));
            (copy.own_only, copy.expires_at) = (grant.own_only, grant.expires_at);
            cx.call(copy).await?;
        }
        for role in self.roles.iter().filter(|role| !role.assigns.is_empty()) {
            let mut copy = SetRole::new(role.name.clone(), role.permissions.clone());
            copy.assigns.roles.clone_from(&role.assigns.roles);
            copy.assigns
                .groups
                .extend(role.assigns.groups.iter().filter_map(|id| ids.get(&**id).cloned()));
            cx.call(copy).await?;
        }
        Ok(())
    }

    async fn copy_settings(&self, of_users: bool, cx: &Context) -> Result<()> {
        let key = user::ATTRIBUTES_SCHEMA.declaration().key;
        for setting in self.settings.iter().filter(|it| (*it.key == *key) == of_users) {
            let mut copy = SetSetting::new(setting.key.clone(), setting.value.clone());
            (copy.schema, copy.open_to_users) =
                (setting.schema.clone(), Some(setting.open_to_users));
            cx.call(copy).await?;
        }
        Ok(())
    }
}

async fn read_books(cx: &Context) -> Result<Vec<(Book, Vec<u8>)>> {
    let (mut books, mut room) = (Vec::new(), MAX_VCARD_BYTES);
    for book in read(ListBooks::default(), |_| true, cx).await? {
        let vcards = match cx.call(ExportContacts::new(&book.id, None)).await?.read_all(room).await
        {
            Err(error) if error.kind() == ErrorKind::TooLarge => {
                return Err(too_large(format!("{MAX_VCARD_BYTES} bytes of contacts")));
            }
            vcards => vcards?,
        };
        room -= vcards.len();
        books.push((book, vcards));
    }
    Ok(books)
}
