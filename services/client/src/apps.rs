//! Apps: the programs that sign in to a client.

use std::future::ready;

use ebl_api::PublicUrl;
use ebl_api::client::{
    App, AppFields, AppSite, AppWithSecret, CreateApp, DeleteApp, GetApp, ListAppSites, ListApps,
    RotateAppSecret, UpdateApp,
};
use ebl_api::oidc::is_built_in;
use ebl_api::{Secret, authz};
use ebl_bus::{
    Client, ClientUid, Context, Error, Handle, Manifest, Page, Pattern, Result, Service, Versioned,
};
use ebl_migrations::KeyRotation;
use ebl_store::{
    Arrival, Index, Kind, Names, Record, SecretHash, Stored, Transfer, is_id, new_id, random_secret,
};
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Host, Url};

pub(crate) const ID_PREFIX: &str = "app";
const MAX_REDIRECT_URIS: usize = 32;
const MAX_PERMISSIONS: usize = 100;
const MAX_URI_BYTES: usize = 2000;
const MAX_SECRET_BYTES: usize = 512;
const DEFAULTABLE_SCOPES: [&str; 4] = ["profile", "email", "groups", "roles"];
const MAX_SITES: usize = 50;

#[derive(Serialize, Deserialize)]
pub(crate) struct AppRecord {
    pub(crate) app: App,
    pub(crate) client_uid: ClientUid,
    pub(crate) secret_digest: Option<SecretHash>,
}

impl Record for AppRecord {
    const KIND: Kind = Kind::new("app");

    fn id(&self) -> String {
        self.app.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.across_clients("id", [&self.app.id]);
        if let Some(client_id) = &self.app.client_id {
            index.unique("client_id", [client_id]);
        }
    }

    fn audited(&self) -> Value {
        json!(self.app.fields)
    }
}

impl AppRecord {
    fn accept_only(&mut self, secret: &Secret, cx: &Context) -> Result<()> {
        self.secret_digest =
            Some(SecretHash::new(&self.app.id, secret.expose(), cx.storage()?.vault())?);
        Ok(())
    }

    fn reseal(&mut self, cx: &Context) -> Result<()> {
        let vault = cx.storage()?.vault();
        self.secret_digest.iter_mut().try_for_each(|hash| hash.reseal(&self.app.id, vault))
    }

    /// The check of a client's backup. Apps are found by their ids from any client.
    async fn arrive(mut self, arrival: Arrival) -> Result<Option<Self>> {
        let (id, cx) = (&self.app.id, arrival.context());
        if !is_id(ID_PREFIX, id) || cx.call(authz::IsSubjectKnown::new(id)).await? {
            return Err(Arrival::taken("app", id));
        }
        check_app(&self.app.fields, false)?;
        check_client_id(&self.app)?;
        if self
            .secret_digest
            .take_if(|it| !it.is_portable() && !arrival.has_our_digests())
            .is_some()
        {
            arrival.report(
                "its secret, which is from release 0.1.0, works on its own server alone; rotate it",
            );
        }
        Ok(Some(Self { client_uid: cx.client().uid().into(), ..self }))
    }
}

fn new_secret() -> Result<Secret> {
    Ok(format!("ebl_app_{}", random_secret()?).into())
}

fn with_secret(record: AppRecord, secret: Option<Secret>) -> AppWithSecret {
    let mut reply = AppWithSecret::new(record.app);
    reply.secret = secret;
    reply
}

/// Checks the settings that lead to other people's accounts, if `new` changes any of them.
async fn check_sign_in(old: &AppFields, new: &AppFields, cx: &Context) -> Result<()> {
    let mut renamed = old.clone();
    renamed.name = new.name.clone();
    if json!(renamed) == json!(new) {
        return Ok(());
    }
    cx.require(&Pattern::ALL).await?;
    check_app(new, cx.client().is_system())?;
    if let Some(uri) = new
        .backchannel_logout_uri
        .as_ref()
        .filter(|it| Some(*it) != old.backchannel_logout_uri.as_ref())
    {
        ebl_outbound::check_url("backchannel_logout_uri", uri, cx).await?;
    }
    // RFC 9700, 2.6. A server that has no TLS itself is being tried out, and has nothing to protect.
    let has_tls = cx.bus().shared().is_ok_and(|url: &PublicUrl| url.as_str().starts_with("https:"));
    match new.redirect_uris.iter().position(|uri| has_tls && travels_in_clear(uri)) {
        Some(index) => Err(Error::invalid(format!(
            "`redirect_uris[{index}]` must use https, unless it is on the user's own machine"
        ))),
        None => Ok(()),
    }
}

fn travels_in_clear(uri: &str) -> bool {
    Url::parse(uri).is_ok_and(|url| url.scheme() == "http" && !is_loopback(&url))
}

fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

/// A public app on loopback is a program on the user's machine, which serves no page.
fn site(app: &App) -> Option<AppSite> {
    let mut urls = app.fields.redirect_uris.iter().filter_map(|uri| Url::parse(uri).ok());
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
    let url = urls.find(|url| is_web(url) && !(app.public && is_loopback(url)))?;
    Some(AppSite::new(app.fields.name.clone(), url.origin().ascii_serialization()))
}

/// Fails unless an app can have these fields, in `system` or in another client.
pub fn check_app(new: &AppFields, in_system: bool) -> Result<()> {
    if new.all_clients && !in_system {
        return Err(Error::invalid("only an app of `system` can have `all_clients`"));
    }
    if new.permissions.len() > MAX_PERMISSIONS {
        return Err(Error::invalid(format!("`permissions` may have {MAX_PERMISSIONS} at most")));
    }
    let scopes = &new.default_scopes;
    if scopes.len() > DEFAULTABLE_SCOPES.len()
        || scopes.iter().any(|it| !DEFAULTABLE_SCOPES.contains(&&**it))
    {
        return Err(Error::invalid("`default_scopes` may have profile, email, groups and roles"));
    }
    crate::claims::check(&new.claims)?;
    check_uris("redirect_uris", &new.redirect_uris)?;
    check_uris("post_logout_redirect_uris", &new.post_logout_redirect_uris)
}

/// A `client_id` from another provider holds at its client's issuer alone, and must hide no other app.
fn check_client_id(app: &App) -> Result<()> {
    match app.client_id.as_deref() {
        Some(id) if is_built_in(id) || is_id(ID_PREFIX, id) => {
            Err(Error::invalid("`client_id` must not look like one that this server gives"))
        }
        Some(_) if app.fields.all_clients => {
            Err(Error::invalid("an app with its own `client_id` cannot have `all_clients`"))
        }
        _ => Ok(()),
    }
}

fn check_uris(field: &str, uris: &[String]) -> Result<()> {
    if uris.len() > MAX_REDIRECT_URIS {
        return Err(Error::invalid(format!("`{field}` may have {MAX_REDIRECT_URIS} at most")));
    }
    let is_usable = |uri: &String| {
        uri.len() <= MAX_URI_BYTES
            && uri.bytes().all(|byte| byte.is_ascii_graphic())
            && Url::parse(uri).is_ok_and(|url| url.fragment().is_none() && !url.cannot_be_a_base())
    };
    match uris.iter().position(|uri| !is_usable(uri)) {
        Some(index) => Err(Error::invalid(format!(
            "`{field}[{index}]` must be an absolute URL in ASCII, without a fragment"
        ))),
        None => Ok(()),
    }
}

pub(crate) struct Apps;

impl Service for Apps {
    const CONTEXT: &str = "client";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<CreateApp>()
            .handle::<ListApps>()
            .handle::<GetApp>()
            .handle::<UpdateApp>()
            .handle::<RotateAppSecret>()
            .handle::<DeleteApp>()
            .handle::<ListAppSites>()
            .annex(Names::of(|record: &AppRecord| Some(record.app.fields.name.to_string())))
            .annex(KeyRotation::rewrite(AppRecord::reseal))
            .annex(Transfer::check(AppRecord::arrive));
    }
}

impl Handle<CreateApp> for Apps {
    async fn handle(
        &mut self,
        create: CreateApp,
        cx: &Context,
    ) -> Result<Versioned<AppWithSecret>> {
        check_sign_in(&AppFields::new(create.fields.name.clone()), &create.fields, cx).await?;
        if create.client_id.is_some() || create.secret.is_some() {
            cx.require(&Pattern::ALL).await?;
        }
        let mut app = App::new(new_id(ID_PREFIX), create.fields, create.public, Timestamp::now());
        app.client_id = create.client_id;
        check_client_id(&app)?;
        let mut record =
            AppRecord { app, client_uid: cx.client().uid().into(), secret_digest: None };
        let secret = match create.secret {
            None => (!create.public).then(new_secret).transpose()?,
            Some(_) if create.public => return Err(Error::invalid("a public app has no `secret`")),
            Some(given) if (1..=MAX_SECRET_BYTES).contains(&given.expose().len()) => Some(given),
            Some(_) => {
                return Err(Error::invalid(format!(
                    "`secret` must have 1 to {MAX_SECRET_BYTES} bytes"
                )));
            }
        };
        if let Some(secret) = &secret {
            record.accept_only(secret, cx)?;
        }
        let written = cx.transact(async |tx| {
            tx.insert(&record).await?;
            if authz::is_control_noted(cx) {
                tx.as_service().call(authz::NoteControl::new(&record.app.id)).await?;
            }
            Ok(())
        });
        Ok(written.await?.map(|()| with_secret(record, secret)))
    }
}

impl Handle<ListApps> for Apps {
    async fn handle(&mut self, list: ListApps, cx: &Context) -> Result<Page<App>> {
        Ok(cx
            .records::<AppRecord>()
            .all()
            .containing(list.q.as_deref(), |it| &it.app.fields.name)
            .page(&list.paging)
            .await?
            .map(|record| record.app))
    }
}

impl Handle<GetApp> for Apps {
    async fn handle(&mut self, get: GetApp, cx: &Context) -> Result<Versioned<App>> {
        Ok(cx.records::<AppRecord>().get(&get.id).await?.map(|record| record.app))
    }
}

impl Handle<UpdateApp> for Apps {
    async fn handle(&mut self, update: UpdateApp, cx: &Context) -> Result<Versioned<App>> {
        cx.transact(async |tx| {
            let mut record: AppRecord = tx.edit(&update.id).await?;
            let new = update.patch.apply(&record.app.fields)?;
            check_sign_in(&record.app.fields, &new, cx).await?;
            record.app.fields = new;
            check_client_id(&record.app)?;
            tx.put(&record).await?;
            Ok(record.app)
        })
        .await
    }
}

impl Handle<RotateAppSecret> for Apps {
    async fn handle(
        &mut self,
        rotate: RotateAppSecret,
        cx: &Context,
    ) -> Result<Versioned<AppWithSecret>> {
        let apps = cx.records::<AppRecord>();
        if apps.get(&rotate.id).await?.app.public {
            return Err(Error::conflict("a public app has no secret"));
        }
        authz::take_control::<RotateAppSecret>(&rotate.id, cx).await?;
        let secret = new_secret()?;
        let record = apps.update(&rotate.id, |record| record.accept_only(&secret, cx)).await?;
        Ok(record.map(|record| with_secret(record, Some(secret))))
    }
}

impl Handle<DeleteApp> for Apps {
    async fn handle(&mut self, delete: DeleteApp, cx: &Context) -> Result<()> {
        let apps = cx.records::<AppRecord>();
        apps.get(&delete.id).await?;
        authz::require_rights_of::<DeleteApp>(&delete.id, cx).await?;
        apps.delete(&delete.id).await
    }
}

impl Handle<ListAppSites> for Apps {
    async fn handle(&mut self, _: ListAppSites, cx: &Context) -> Result<Vec<AppSite>> {
        let mut apps = cx.records::<AppRecord>().all().stream();
        if !cx.client().is_system() {
            let of_system = cx.in_client(Client::system()).records::<AppRecord>().all();
            apps = apps.chain(of_system.filter(|it| it.app.fields.all_clients).stream()).boxed();
        }
        let sites = apps.try_filter_map(|record| ready(Ok(site(&record.app))));
        sites.take(MAX_SITES).try_collect().await
    }
}
