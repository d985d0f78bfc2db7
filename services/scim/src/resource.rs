//! The operations on one resource, whichever type it has.

use aws_lc_rs::digest::{SHA256, digest};
use ebl_api::scim::*;
use ebl_bus::{Context, Error, Handle, Precondition, Result, Revision};
use ebl_store::Stored;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::document::{Document, type_of};
use crate::patch::{self, Change};
use crate::path::Shown;
use crate::schema::Schema;
use crate::values::{Object, prune};
use crate::{Changes, Reads, base_url, groups, require_directory, require_own_client, users};

/// What a request asks of an existing resource.
pub(crate) enum Edit {
    Replace(Value),
    Patch(Vec<Change>),
}

/// A resource as it stands now.
pub(crate) struct View {
    pub(crate) attributes: Value,
    version: Option<u64>,
}

impl View {
    /// Adds `id` and `meta`. The version stands for `attributes`, so it needs them whole.
    pub(crate) fn new(
        mut attributes: Value,
        is_whole: bool,
        created: Timestamp,
        document: &Document,
        cx: &Context,
    ) -> Result<Self> {
        prune(&mut attributes);
        let version = is_whole.then(|| {
            let digest = digest(&SHA256, attributes.to_string().as_bytes());
            // JavaScript's numbers have 53 bits.
            digest.as_ref().iter().take(6).fold(0, |number, byte| number << 8 | u64::from(*byte))
        });
        attributes["schemas"] = schemas(&document.id, &attributes);
        attributes["id"] = json!(document.id);
        attributes["meta"] = json!({
            "resourceType": Schema::of(type_of(&document.id)).name,
            "created": created,
            "lastModified": document.modified_at.unwrap_or(created),
            "location": location(&document.id, cx)?,
            "version": version.map(|version| format!("\"{version}\"")),
        });
        Ok(Self { attributes, version })
    }

    /// `None` if there is none. Of `groups` and `members`, only what `wants` accepts is read.
    pub(crate) async fn find(
        id: &str,
        wants: impl Fn(&str) -> bool,
        cx: &Context,
    ) -> Result<Option<Self>> {
        match type_of(id) {
            ResourceType::User => users::view(id, wants("groups"), cx).await,
            ResourceType::Group => groups::view(id, wants("members"), cx).await,
        }
    }

    pub(crate) fn show(mut self, id: &str, shown: &Shown) -> Object {
        shown.apply(&mut self.attributes);
        prune(&mut self.attributes);
        let always = [("schemas".into(), schemas(id, &self.attributes)), ("id".into(), id.into())];
        let Value::Object(mut attributes) = self.attributes else { return Object::new() };
        attributes.shift_remove("schemas");
        always.into_iter().chain(attributes).collect()
    }
}

fn schemas(id: &str, attributes: &Value) -> Value {
    let names = attributes.as_object().into_iter().flat_map(Object::keys).map(String::as_str);
    [Schema::of(type_of(id)).id]
        .into_iter()
        .chain(names.filter(|name| name.starts_with("urn:")))
        .collect()
}

pub(crate) fn location(id: &str, cx: &Context) -> Result<String> {
    Ok(format!("{}/{}s/{id}", base_url(cx)?, Schema::of(type_of(id)).name))
}

pub(crate) fn not_found(of: ResourceType) -> Error {
    Error::not_found(format!("there is no such {}", Schema::of(of).name.to_lowercase()))
}

async fn get(of: ResourceType, id: &str, shown: &Shown, cx: &Context) -> Result<ScimResource> {
    let view = View::find(id, |name| shown.includes(name), cx).await?;
    let view = view.filter(|_| type_of(id) == of).ok_or_else(|| not_found(of))?;
    let version = view.version;
    let mut reply = ScimResource::new(view.show(id, shown), location(id, cx)?);
    reply.version = version;
    Ok(reply)
}

/// Fails unless the resource is there, and as the caller's precondition wants it.
async fn admit(
    of: ResourceType,
    id: &str,
    precondition: &Precondition,
    cx: &Context,
) -> Result<()> {
    let wants_version = matches!(precondition, Precondition::OneOf(_));
    let view = View::find(id, |_| wants_version, cx).await?;
    let view = view.filter(|_| type_of(id) == of).ok_or_else(|| not_found(of))?;
    precondition.check(Some(Revision(view.version.unwrap_or_default())))
}

async fn edit(of: ResourceType, id: &str, edit: &Edit, cx: &Context) -> Result<()> {
    let precondition = cx.precondition();
    let edited = cx.atomically(|cx| async move {
        admit(of, id, precondition, &cx).await?;
        match of {
            ResourceType::User => users::edit(id, edit, &cx).await,
            ResourceType::Group => groups::edit(id, edit, &cx).await,
        }
    });
    match edited.await {
        Ok(_) => Ok(()),
        Err(error) => salvage(of, id, edit, error, cx).await,
    }
}

/// Of an edit that is refused, a deactivation is made all the same.
async fn salvage(
    of: ResourceType,
    id: &str,
    edit: &Edit,
    refusal: Error,
    cx: &Context,
) -> Result<()> {
    if of == ResourceType::User
        && users::deactivates_despite(&refusal, edit)
        && users::deactivate(id, cx).await?
    {
        return Ok(());
    }
    Err(refusal)
}

impl Handle<GetResource> for Reads {
    async fn handle(&mut self, input: GetResource, cx: &Context) -> Result<ScimResource> {
        require_own_client(cx).await?;
        get(
            input.resource_type,
            &input.id,
            &Shown::new(&input.projection, input.resource_type)?,
            cx,
        )
        .await
    }
}

impl Handle<CreateResource> for Changes {
    async fn handle(&mut self, input: CreateResource, cx: &Context) -> Result<ScimResource> {
        require_directory(cx).await?;
        let (of, sent) = (input.resource_type, &Value::from(input.resource));
        let shown = Shown::new(&input.projection, of)?;
        let created = cx.atomically(|cx| async move {
            match of {
                ResourceType::User => users::create(sent, &cx).await,
                ResourceType::Group => groups::create(sent, &cx).await,
            }
        });
        get(of, &created.await?, &shown, cx).await
    }
}

impl Handle<SetResource> for Changes {
    async fn handle(&mut self, input: SetResource, cx: &Context) -> Result<ScimResource> {
        require_directory(cx).await?;
        let SetResource { resource_type: of, id, resource, projection, .. } = input;
        let shown = Shown::new(&projection, of)?;
        edit(of, &id, &Edit::Replace(resource.into()), cx).await?;
        get(of, &id, &shown, cx).await
    }
}

impl Handle<UpdateResource> for Changes {
    async fn handle(
        &mut self,
        input: UpdateResource,
        cx: &Context,
    ) -> Result<Option<ScimResource>> {
        require_directory(cx).await?;
        let UpdateResource { resource_type: of, id, changes, projection, .. } = input;
        let shown = Shown::new(&projection, of)?;
        match patch::changes(changes, of)? {
            (changes, None) => edit(of, &id, &Edit::Patch(changes), cx).await?,
            (changes, Some(fault)) => salvage(of, &id, &Edit::Patch(changes), fault, cx).await?,
        }
        // To add one member must not cost as much as to read them all.
        if of == ResourceType::Group
            && projection.attributes.is_empty()
            && projection.excluded_attributes.is_empty()
        {
            return Ok(None);
        }
        get(of, &id, &shown, cx).await.map(Some)
    }
}

impl Handle<DeleteResource> for Changes {
    async fn handle(&mut self, input: DeleteResource, cx: &Context) -> Result<()> {
        require_directory(cx).await?;
        let (of, id, precondition) = (input.resource_type, &*input.id, cx.precondition());
        let deleted = cx.atomically(|cx| async move {
            admit(of, id, precondition, &cx).await?;
            match of {
                ResourceType::User => users::delete(id, &cx).await,
                ResourceType::Group => groups::delete(id, &cx).await.map(Ok),
            }
        });
        deleted.await?.value
    }
}
