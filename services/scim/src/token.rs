//! A directory's credential: an app, its role and its key, made in one commit.

use ebl_api::authn::{CreateAppKey, KeyFields};
use ebl_api::authz::{CreateGrant, GetRole, SetRole};
use ebl_api::client::{AppFields, CreateApp};
use ebl_api::scim::{CreateScimToken, ScimToken};
use ebl_bus::{Context, Error, ErrorKind, Handle, Pattern, Result};
use ebl_store::Stored;

use crate::{Changes, PERMISSION, base_url};

const ROLE: &str = "scim-provisioning";

impl Handle<CreateScimToken> for Changes {
    async fn handle(&mut self, create: CreateScimToken, cx: &Context) -> Result<ScimToken> {
        // Its holder can deactivate anybody.
        cx.require(&Pattern::ALL).await?;
        let mut key = KeyFields::new(create.name.map_or_else(|| "SCIM".parse(), Ok)?);
        (key.permissions, key.expires_at) = (Some(vec![PERMISSION]), create.expires_at);
        let key = &key;
        let created = cx.atomically(|cx| async move {
            ensure_role(&cx).await?;
            let app = cx.call(CreateApp::new(AppFields::new(key.name.clone()))).await?.value.app;
            cx.call(CreateGrant::new(&app.id, ROLE)).await?;
            let made = cx.call(CreateAppKey::new(&app.id, key.clone())).await?.value;
            Ok(ScimToken::new(base_url(&cx)?, made.token, app.id, made.key.expires_at))
        });
        Ok(created.await?.value)
    }
}

async fn ensure_role(cx: &Context) -> Result<()> {
    match cx.call(GetRole::new(ROLE)).await {
        Ok(role) if role.permissions == [PERMISSION] && role.assigns.is_empty() => Ok(()),
        Ok(_) => Err(Error::conflict(format!(
            "the role `{ROLE}` must have {PERMISSION} and nothing else"
        ))),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            cx.call(SetRole::new(ROLE.parse()?, vec![PERMISSION])).await.map(drop)
        }
        Err(error) => Err(error),
    }
}
