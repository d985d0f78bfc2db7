//! Removes what has ended or has lost its owner, and says what is held about a person.

use std::time::Duration;

use ebl_api::{client, person_export, user};
use ebl_bus::{Context, Event, Handle, Manifest, Result, Service};
use ebl_store::Stored;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::attempts::Tally;
use crate::expiry::sweep;
use crate::key::Key;
use crate::password::{Hasher, Login, settle_prepared};
use crate::session::Session;
use crate::totp::Totp;

person_export!(ExportSignIn, "authn");

pub(crate) struct Upkeep {
    pub(crate) hasher: Hasher,
}

impl Service for Upkeep {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<ExportSignIn>()
            .subscribe_durably(user::DELETED, Self::forget_user)
            .subscribe_durably(client::APP_DELETED, Self::forget_app)
            .every(Duration::from_secs(60), Self::sweep);
    }
}

impl Upkeep {
    async fn forget_user(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = event.record_id else { return Ok(()) };
        Session::of(&id, cx).delete_all().await?;
        Key::of(&id, cx).delete_all().await?;
        cx.transact(async |tx| {
            tx.remove::<Login>(&id).await?;
            tx.remove::<Totp>(&id).await.map(drop)
        })
        .await
        .map(drop)
    }

    async fn forget_app(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = event.record_id else { return Ok(()) };
        Key::of(&id, cx).delete_all().await
    }

    async fn sweep(&mut self, now: Timestamp, cx: &Context) -> Result<()> {
        self.hasher.release_memory();
        sweep::<Session>(now, cx).await?;
        sweep::<Key>(now, cx).await?;
        sweep::<Tally>(now, cx).await?;
        settle_prepared(now, cx).await
    }
}

impl Handle<ExportSignIn> for Upkeep {
    async fn handle(&mut self, input: ExportSignIn, cx: &Context) -> Result<Value> {
        let id = &input.user_id;
        let sessions = Session::of(id, cx).collect().await?;
        let keys = Key::of(id, cx).collect().await?;
        Ok(json!({
            "has_password": Login::read(id, cx.records(), cx).await?.hash.is_some(),
            "totp": Totp::read(id, cx.records()).await?.status(),
            "sessions": Vec::from_iter(sessions.into_iter().map(|session| session.view(None))),
            "keys": Vec::from_iter(keys.into_iter().map(|key| key.shown)),
        }))
    }
}
