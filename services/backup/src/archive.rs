//! All of a client's data in open formats, for a customer who leaves.
//!
//! It is read through the operations that the caller could call too. So it has no secret, and the
//! lists of any other service are in it with no code of theirs.

use ebl_api::address::{ExportContacts, GetClientCard, GetUserCard, ListBooks, ListPersonalBooks};
use ebl_api::authz::{ListGroups, ListMembers, require_control};
use ebl_api::client::GetClient;
use ebl_api::config::{ListSettings, Source};
use ebl_api::pages;
use ebl_api::user::{ExportPerson, ListUsers};
use ebl_bus::{
    Access, Address, ByteStream, Caller, CallerKind, Context, Entry, ErrorKind, Event, Handle,
    Manifest, Method, Operation, Paging, Pattern, Result, Revision, Service, operation, produce,
};
use futures_util::TryStreamExt;
use serde_json::{Map, Value, json};

use crate::zipper::Zipper;

/// Download all of a client's data as a ZIP file of JSON Lines and vCard.
///
/// It has no secrets, and cannot be restored. This needs `*/*/*` in the client.
#[operation("store/archive/client" -> ByteStream, in_person, get = "~/archive")]
struct ArchiveClient {}

pub(crate) struct Archives;

impl Service for Archives {
    const CONTEXT: &str = "store";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ArchiveClient>();
    }
}

impl Handle<ArchiveClient> for Archives {
    async fn handle(&mut self, _: ArchiveClient, cx: &Context) -> Result<ByteStream> {
        // With less, a list would leave records out and not say so.
        cx.require(&Pattern::ALL).await?;
        crate::log(&Event::new(Address::new("store/archived/client"), cx), cx).await?;
        let (name, cx) = (format!("{}.zip", cx.client().id()), cx.detached());
        let pieces = produce(|out| Archive { zip: Zipper::new(out), cx }.write());
        Ok(ByteStream::new("application/zip", pieces).with_file_name(name))
    }
}

struct Archive {
    zip: Zipper,
    cx: Context,
}

/// The file for a list of the client's that needs no input: `users.jsonl` for `~/users`.
fn file_of(entry: &Entry) -> Option<String> {
    let route = entry.route().filter(|route| route.method == Method::Get)?;
    let is_whole_list = entry.access() == Access::Granted
        && entry.address().verb() == "list"
        && entry.fields().contains_key("cursor")
        && !entry.fields().keys().any(|field| entry.requires(field))
        && route.fields().next().is_none();
    let name = route.path.strip_prefix("~/").filter(|_| is_whole_list)?;
    Some(format!("{}.jsonl", name.replace(['/', '\\'], ".")))
}

impl Archive {
    async fn write(mut self) -> Result<()> {
        self.zip.begin("client.json")?;
        self.line(json!(self.cx.call(GetClient::new()).await?.value)).await?;
        let catalogue = self.cx.bus().current_catalogue();
        for (name, entry) in
            Vec::from_iter(catalogue.exposed().filter_map(|it| Some((file_of(it)?, it))))
        {
            self.zip.begin(&name)?;
            let mut items = pages::json_items(entry.address().clone(), Map::new(), &self.cx);
            while let Some(item) = items.try_next().await? {
                self.line(item).await?;
            }
        }
        self.members().await?;
        if self.serves::<ListSettings>() {
            self.preferences().await?;
        }
        if self.serves::<ListBooks>() {
            self.cards().await?;
            self.books().await?;
        }
        self.zip.finish().await
    }

    fn serves<O: Operation>(&self) -> bool {
        self.cx.bus().entry(O::SPEC.address().as_str()).is_some()
    }

    async fn line(&mut self, item: Value) -> Result<()> {
        self.zip.write(format!("{item}\n").as_bytes()).await
    }

    async fn members(&mut self) -> Result<()> {
        self.zip.begin("groups/members.jsonl")?;
        let mut groups = pages::items(&ListGroups::new(), &self.cx);
        while let Some(group) = groups.try_next().await? {
            let mut members = pages::items(&ListMembers::new(group.id), &self.cx);
            while let Some(member) = members.try_next().await? {
                self.line(json!(member)).await?;
            }
        }
        Ok(())
    }

    async fn preferences(&mut self) -> Result<()> {
        self.zip.begin("users/config.jsonl")?;
        let mut users = pages::items(&ListUsers::new(), &self.cx);
        while let Some(user) = users.try_next().await? {
            let mut list = ListSettings::new();
            list.user = Some(user.id.clone());
            let mut settings = pages::items(&list, &self.cx);
            while let Some(setting) = settings.try_next().await? {
                if setting.source == Source::User {
                    self.line(json!({"user": user.id, "key": setting.key, "value": setting.value}))
                        .await?;
                }
            }
        }
        Ok(())
    }

    async fn cards(&mut self) -> Result<()> {
        self.zip.begin("card.json")?;
        self.line(json!(self.cx.call(GetClientCard::new()).await?.value)).await?;
        self.zip.begin("users/cards.jsonl")?;
        let mut users = pages::items(&ListUsers::new(), &self.cx);
        while let Some(user) = users.try_next().await? {
            let card = self.cx.call(GetUserCard::new(&user.id)).await?;
            if card.revision != Revision::default() {
                self.line(json!({"user": user.id, "card": card.value})).await?;
            }
        }
        Ok(())
    }

    /// A personal book is shown to those who may export its owner's data.
    async fn books(&mut self) -> Result<()> {
        let shared = pages::items(&ListBooks::default(), &self.cx).map_ok(|book| book.id);
        let mut ids: Vec<_> = shared.try_collect().await?;
        self.zip.begin("users/books.jsonl")?;
        let mut users = pages::items(&ListUsers::new(), &self.cx);
        while let Some(user) = users.try_next().await? {
            let owner = Caller::new(CallerKind::User, &*user.id, self.cx.client().clone());
            let books = self
                .cx
                .as_caller(owner)
                .call(ListPersonalBooks::new(Paging::after(None)))
                .await?
                .items;
            if books.is_empty() {
                continue;
            }
            match require_control::<ExportPerson>(&user.id, &self.cx).await {
                Err(error) if error.kind() == ErrorKind::Forbidden => {
                    self.line(json!({"owner": user.id, "left_out": error.detail()})).await?;
                    continue;
                }
                checked => checked?,
            }
            for book in books {
                self.line(json!(book)).await?;
                ids.push(book.id);
            }
        }
        for id in ids {
            self.zip.begin(&format!("books/{id}.vcf"))?;
            let mut vcards = self.cx.as_service().call(ExportContacts::new(id, None)).await?;
            while let Some(piece) = vcards.try_next().await? {
                self.zip.write(&piece).await?;
            }
        }
        Ok(())
    }
}
