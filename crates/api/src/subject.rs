//! What is known of a user or an app from its id alone.

use ebl_bus::{Actor, CallerKind, ClientUid, Context, Result};

use crate::client::FindApp;
use crate::user::{FindAccount, LocateUser};

/// A user or an app, as people know it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subject {
    /// The client that it belongs to.
    pub home: ClientUid,
    /// What it is called.
    pub name: String,
    /// What a user signs in with.
    pub username: Option<String>,
}

impl Subject {
    /// The one with this id, in any client.
    pub async fn find(id: &str, cx: &Context) -> Result<Option<Self>> {
        let cx = cx.as_service();
        let Some(home) = cx.call(LocateUser::new(id)).await? else {
            let app = cx.call(FindApp::new(id)).await?;
            return Ok(app.map(|it| Self {
                home: it.client_uid,
                name: it.app.fields.name.to_string(),
                username: None,
            }));
        };
        let account = cx.in_client((&home).into()).call(FindAccount::new(id)).await?;
        Ok(account.map(|it| Self {
            home,
            name: it.user.name(),
            username: Some(it.user.fields.username.to_string()),
        }))
    }

    /// Gives `actor` its present name, and whoever acted in that name theirs. With `home`, those of
    /// other clients get none.
    pub async fn name(actor: &mut Actor, home: Option<&ClientUid>, cx: &Context) -> Result<()> {
        let mut next = Some(actor);
        while let Some(actor) = next {
            let is_subject = matches!(actor.kind, CallerKind::User | CallerKind::App);
            let found = if is_subject { Self::find(&actor.id, cx).await? } else { None };
            let found = found.filter(|it| home.is_none_or(|home| *home == it.home));
            (actor.name, actor.username) =
                found.map_or((None, None), |it| (Some(it.name), it.username));
            next = actor.acted_by.as_deref_mut();
        }
        Ok(())
    }
}
