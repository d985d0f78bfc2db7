//! Connections, and the rules for changing one.

use ebl_api::authn::RevokeSessionsByMethod;
use ebl_api::authz::{GetGroup, require_control};
use ebl_api::federation::*;
use ebl_api::user::FindAccount;
use ebl_api::{PublicUrl, Secret};
use ebl_bus::{
    CallerKind, ClientUid, Context, Error, ErrorKind, Handle, Page, Pattern, Result, Versioned,
};
use ebl_store::{Arrival, Kind, Record, Stored};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::identities::IdentityRecord;
use crate::{Records, provider};

/// Each is a button on one page, and all are read at each sign-in.
const MAX_CONNECTIONS: usize = 10;
const MAX_LISTED: usize = 200;
const MAX_SECRET_BYTES: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ConnectionRecord {
    pub(crate) connection: Connection,
    sealed_secret: String,
    /// Who has chosen its issuer. A restore forgets that, as a file may say anything.
    pub(crate) maker: Option<Maker>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Maker {
    pub(crate) kind: CallerKind,
    pub(crate) id: String,
    pub(crate) client_uid: ClientUid,
}

impl Record for ConnectionRecord {
    const KIND: Kind = Kind::new("connection");

    fn id(&self) -> String {
        self.connection.id.to_string()
    }

    fn audited(&self) -> Value {
        let mut fields = json!(self.connection.fields);
        fields["issuer"] = json!(self.connection.issuer);
        fields
    }
}

impl ConnectionRecord {
    fn purpose(&self) -> String {
        format!("federation secret {}", self.connection.id)
    }

    pub(crate) fn secret(&self, cx: &Context) -> Result<String> {
        String::from_utf8(cx.storage()?.vault().open(&self.purpose(), &self.sealed_secret)?)
            .map_err(Error::internal)
    }

    fn set_secret(&mut self, secret: &Secret, cx: &Context) -> Result<()> {
        if !(1..=MAX_SECRET_BYTES).contains(&secret.expose().len()) {
            return Err(Error::invalid(format!(
                "`client_secret` must have 1 to {MAX_SECRET_BYTES} bytes"
            )));
        }
        self.sealed_secret =
            cx.storage()?.vault().seal(&self.purpose(), secret.expose().as_bytes())?;
        Ok(())
    }

    pub(crate) fn reseal(&mut self, cx: &Context) -> Result<()> {
        cx.storage()?.vault().reseal(&self.purpose(), &mut self.sealed_secret)
    }

    /// The check of a client's backup.
    pub(crate) async fn arrive(self, _: Arrival) -> Result<Option<Self>> {
        Ok(Some(Self { maker: None, ..self }))
    }

    fn view(mut self, redirect_uri: &str) -> Connection {
        self.connection.redirect_uri = redirect_uri.into();
        self.connection
    }
}

pub(crate) fn redirect_uri(cx: &Context) -> Result<String> {
    Ok(format!("{}/callback", PublicUrl::issuer(cx)?))
}

async fn enabled(cx: &Context) -> Result<Vec<Connection>> {
    let all = cx
        .records::<ConnectionRecord>()
        .all()
        .filter(|it| it.connection.fields.enabled)
        .collect()
        .await?;
    Ok(all.into_iter().map(|record| record.connection).collect())
}

fn is_only_way(fields: &ConnectionFields) -> bool {
    fields.enabled && fields.exclusive
}

/// Checks a connection as a change leaves it. A group or a user that it had before may have gone since.
async fn check(old: Option<&ConnectionFields>, new: &Connection, cx: &Context) -> Result<()> {
    let fields = &new.fields;
    if [fields.groups.len(), fields.scopes.len(), fields.exceptions.len()]
        .iter()
        .any(|count| *count > MAX_LISTED)
    {
        return Err(Error::invalid(format!(
            "`groups`, `scopes` and `exceptions` may each have {MAX_LISTED} at most"
        )));
    }
    if provider::is_google(&new.issuer) && fields.hosted_domain.is_none() {
        return Err(Error::invalid(
            "Google needs `hosted_domain`, or else anybody with a Google account could sign in",
        ));
    }
    for (name, group) in fields
        .groups
        .iter()
        .filter(|(name, group)| old.is_none_or(|old| old.groups.get(*name) != Some(group)))
    {
        cx.as_service().call(GetGroup::new(group)).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::invalid(format!(
                "`groups.{name:.80}` must be the id of a group of this client"
            )),
            _ => error,
        })?;
        require_control::<UpdateConnection>(group, cx).await?;
    }
    for user in
        fields.exceptions.iter().filter(|user| old.is_none_or(|old| !old.exceptions.contains(user)))
    {
        if cx.as_service().call(FindAccount::new(user)).await?.is_none() {
            return Err(Error::invalid(format!(
                "`exceptions`: `{user:.80}` is not the id of a user of this client"
            )));
        }
    }
    if is_only_way(fields) { refuse_lockout(new, cx).await } else { Ok(()) }
}

async fn refuse_lockout(new: &Connection, cx: &Context) -> Result<()> {
    let (author, exceptions) = (cx.caller(), &new.fields.exceptions);
    let is_user_here =
        author.kind() == CallerKind::User && author.client().uid() == cx.client().uid();
    let detail = if cx.client().is_system() && exceptions.is_empty() {
        "nobody could mend `system` if its provider failed; name an operator in `exceptions`"
    } else if is_user_here
        && !exceptions.iter().any(|id| id == author.id())
        && IdentityRecord::at(&new.issuer, author.id(), cx).await?.is_none()
    {
        "this would lock you out, as you are not linked to this provider; link your user first, or name it in `exceptions`"
    } else {
        return Ok(());
    };
    Err(Error::conflict(detail).with_code("would_lock_out"))
}

/// Ends the sessions that could not begin any more.
async fn end_sessions(
    old: Option<&ConnectionFields>,
    new: Option<&ConnectionFields>,
    cx: &Context,
) -> Result<()> {
    if old.is_some_and(|old| old.enabled) && new.is_none_or(|new| !new.enabled) {
        cx.as_service().call(RevokeSessionsByMethod::new(true, Vec::new())).await?;
    }
    if new.is_some_and(is_only_way) {
        let exceptions = enabled(cx)
            .await?
            .into_iter()
            .filter(|it| it.fields.exclusive)
            .flat_map(|it| it.fields.exceptions);
        cx.as_service().call(RevokeSessionsByMethod::new(false, exceptions.collect())).await?;
    }
    Ok(())
}

impl Handle<CreateConnection> for Records {
    async fn handle(
        &mut self,
        create: CreateConnection,
        cx: &Context,
    ) -> Result<Versioned<Connection>> {
        cx.require(&Pattern::ALL).await?;
        let issuer = provider::checked_issuer(&create.issuer, cx).await?;
        let connection = Connection::new(create.id, issuer, create.fields, Timestamp::now());
        check(None, &connection, cx).await?;
        let caller = cx.caller();
        let maker = Maker {
            kind: caller.kind(),
            id: caller.id().into(),
            client_uid: caller.client().uid().into(),
        };
        let mut record =
            ConnectionRecord { connection, sealed_secret: String::new(), maker: Some(maker) };
        record.set_secret(&create.client_secret, cx)?;
        let written = cx.transact(async |tx| {
            tx.hold(tx.guard("connections").await?);
            if tx.records::<ConnectionRecord>().all().collect().await?.len() >= MAX_CONNECTIONS {
                return Err(Error::conflict(format!(
                    "a client may have {MAX_CONNECTIONS} connections; delete one first"
                )));
            }
            tx.insert(&record).await
        });
        let (written, uri) = (written.await?, redirect_uri(cx)?);
        end_sessions(None, Some(&record.connection.fields), cx).await?;
        Ok(written.map(|()| record.view(&uri)))
    }
}

impl Handle<ListConnections> for Records {
    async fn handle(&mut self, list: ListConnections, cx: &Context) -> Result<Page<Connection>> {
        let uri = redirect_uri(cx)?;
        Ok(cx
            .records::<ConnectionRecord>()
            .page(&list.paging)
            .await?
            .map(|record| record.view(&uri)))
    }
}

impl Handle<GetConnection> for Records {
    async fn handle(&mut self, get: GetConnection, cx: &Context) -> Result<Versioned<Connection>> {
        let uri = redirect_uri(cx)?;
        Ok(cx.records::<ConnectionRecord>().get(&get.id).await?.map(|record| record.view(&uri)))
    }
}

impl Handle<UpdateConnection> for Records {
    async fn handle(
        &mut self,
        update: UpdateConnection,
        cx: &Context,
    ) -> Result<Versioned<Connection>> {
        cx.require(&Pattern::ALL).await?;
        let updated = cx.transact(async |tx| {
            let mut record: ConnectionRecord = tx.edit(&update.id).await?;
            let old = record.connection.fields.clone();
            let ConnectionChanges { fields, client_secret, .. } =
                update.patch.apply(&ConnectionChanges::new(old.clone()))?;
            record.connection.fields = fields;
            check(Some(&old), &record.connection, cx).await?;
            client_secret.iter().try_for_each(|secret| record.set_secret(secret, cx))?;
            if !record.connection.fields.enabled {
                tx.exempt_from_quota();
            }
            tx.put(&record).await.map(|()| (old, record))
        });
        let (updated, uri) = (updated.await?, redirect_uri(cx)?);
        end_sessions(Some(&updated.0), Some(&updated.1.connection.fields), cx).await?;
        Ok(updated.map(|(_, record)| record.view(&uri)))
    }
}

impl Handle<DeleteConnection> for Records {
    async fn handle(&mut self, delete: DeleteConnection, cx: &Context) -> Result<()> {
        cx.require(&Pattern::ALL).await?;
        let deleted = cx.transact(async |tx| {
            let record: ConnectionRecord = tx.edit(&delete.id).await?;
            tx.delete(&record).await.map(|()| record.connection.fields)
        });
        end_sessions(Some(&deleted.await?.value), None, cx).await
    }
}

impl Handle<ListProviders> for Records {
    async fn handle(&mut self, _: ListProviders, cx: &Context) -> Result<Vec<Provider>> {
        Ok(enabled(cx)
            .await?
            .into_iter()
            .map(|it| Provider::new(it.id, it.fields.name, it.fields.exclusive))
            .collect())
    }
}

impl Handle<GetProviderStanding> for Records {
    async fn handle(
        &mut self,
        GetProviderStanding { user_id, .. }: GetProviderStanding,
        cx: &Context,
    ) -> Result<ProviderStanding> {
        let (connections, mut is_linked) = (enabled(cx).await?, false);
        for connection in &connections {
            is_linked =
                is_linked || IdentityRecord::at(&connection.issuer, &user_id, cx).await?.is_some();
        }
        let mut exclusive = connections.iter().filter(|it| it.fields.exclusive).peekable();
        let is_required = exclusive.peek().is_some()
            && !exclusive.any(|it| it.fields.exceptions.contains(&user_id));
        let by_name = connections.iter().any(|it| it.fields.match_by == MatchBy::ScimUsername);
        Ok(ProviderStanding::new(is_linked, is_required, by_name && !is_linked))
    }
}
