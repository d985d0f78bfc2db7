//! A user's layer. Users see only the keys that are open to them.

use ebl_api::config::{
    DeletePreference, GetPreference, ListPreferences, RevealPreference, SetPreference, Setting,
};
use ebl_api::{person_export, user};
use ebl_bus::{
    CallerKind, Context, Error, Event, Handle, Manifest, Page, Result, Service, Versioned,
};
use ebl_migrations::Migration;
use ebl_store::{Query, Stored};
use serde_json::{Value, json};

use crate::effective::{self, Layers, Viewpoint};
use crate::entry::{self, Entry, OfUser};
use crate::write::{self, Wish};

person_export!(ExportPreferences, "config");

pub(crate) struct Preferences;

impl Service for Preferences {
    const CONTEXT: &str = "config";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<SetPreference>()
            .handle::<GetPreference>()
            .handle::<DeletePreference>()
            .handle::<ListPreferences>()
            .handle::<RevealPreference>()
            .handle::<ExportPreferences>()
            .annex(Migration::count::<Entry<OfUser>>(2))
            .subscribe_durably(user::DELETED, Self::forget_user);
    }
}

fn all_of(user: &str, cx: &Context) -> Query<Entry<OfUser>> {
    cx.records().all().starting_with(&entry::id(Some(user), ""))
}

impl Preferences {
    async fn forget_user(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(user) = &event.record_id else { return Ok(()) };
        all_of(user, cx).delete_all().await
    }
}

impl Handle<SetPreference> for Preferences {
    async fn handle(&mut self, set: SetPreference, cx: &Context) -> Result<Versioned<Setting>> {
        if cx.caller().kind() != CallerKind::User {
            return Err(Error::forbidden("only a user has settings of their own"));
        }
        let SetPreference { key, value, secret, .. } = set;
        write::set::<OfUser>(
            Wish { key, value, secret, schema: None, locked: None, open_to_users: None },
            cx,
        )
        .await
    }
}

impl Handle<GetPreference> for Preferences {
    async fn handle(&mut self, get: GetPreference, cx: &Context) -> Result<Versioned<Setting>> {
        let layers = Layers::read(&get.key, Viewpoint::User(cx.caller().id()), cx, None).await?;
        if layers.is_open_to_users() { layers.versioned() } else { Err(effective::not_set()) }
    }
}

impl Handle<DeletePreference> for Preferences {
    async fn handle(&mut self, delete: DeletePreference, cx: &Context) -> Result<()> {
        write::delete::<OfUser>(&delete.key, cx).await
    }
}

impl Handle<ListPreferences> for Preferences {
    async fn handle(&mut self, list: ListPreferences, cx: &Context) -> Result<Page<Setting>> {
        let own = Viewpoint::User(cx.caller().id());
        effective::list(&list.prefix, own, &list.paging, |setting| setting.open_to_users, cx).await
    }
}

impl Handle<RevealPreference> for Preferences {
    async fn handle(&mut self, reveal: RevealPreference, cx: &Context) -> Result<Setting> {
        Entry::<OfUser>::reveal(&entry::id(Some(cx.caller().id()), &reveal.key), cx).await
    }
}

impl Handle<ExportPreferences> for Preferences {
    async fn handle(&mut self, export: ExportPreferences, cx: &Context) -> Result<Value> {
        let entries = all_of(&export.user_id, cx).collect().await?;
        Ok(json!({ "settings": entries.iter().map(Entry::masked).collect::<Vec<_>>() }))
    }
}
