//! What is held about a subject or a client: removed when that is deleted, and exported on request.

use std::time::Duration;

use ebl_api::{authz, client, person_export, user};
use ebl_bus::{Context, Event, Handle, Manifest, Result, Service};
use ebl_store::Stored;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::delegation::Controllers;
use crate::records::{GrantRecord, GroupRecord, MemberRecord};
use crate::rights::View;
use crate::transfer;

person_export!(ExportRights, "authz");

pub(crate) struct Cleanup;

impl Service for Cleanup {
    const CONTEXT: &str = "authz";

    fn declare(manifest: &mut Manifest<Self>) {
        transfer::declare(manifest);
        manifest
            .handle::<ExportRights>()
            .subscribe_durably(user::DELETED, Self::forget_subject)
            .subscribe_durably(client::APP_DELETED, Self::forget_subject)
            .subscribe_durably(authz::GROUP_DELETED, Self::forget_subject)
            .subscribe_durably(client::DELETED, Self::forget_client)
            .every(Duration::from_secs(3600), Self::sweep_expired);
    }
}

impl Cleanup {
    async fn forget_subject(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(subject) = &event.record_id else { return Ok(()) };
        let members = cx.records::<MemberRecord>();
        cx.records::<GrantRecord>().by("subject").is(subject).delete_all().await?;
        members.all().starting_with(&MemberRecord::id_of(subject, "")).delete_all().await?;
        members.by("group").is(&event.client_uid).is(subject).delete_all().await?;
        let over = cx.records::<GrantRecord>().by("over").is(&event.client_uid).is(subject);
        over.delete_all().await?;
        cx.transact(async |tx| tx.remove::<Controllers>(subject).await).await.map(drop)
    }

    async fn forget_client(&mut self, event: Event, cx: &Context) -> Result<()> {
        let uid = &event.client_uid;
        cx.records::<GrantRecord>().by("client").is(uid).delete_all().await?;
        cx.records::<GrantRecord>().by("guest_from").is(uid).delete_all().await?;
        cx.records::<MemberRecord>().by("group").is(uid).delete_all().await?;
        cx.records::<GroupRecord>().by("client").is(uid).delete_all().await
    }

    async fn sweep_expired(&mut self, _: Timestamp, cx: &Context) -> Result<()> {
        cx.records::<GrantRecord>()
            .by("expiry")
            .filter(|record| !record.is_live())
            .delete_all()
            .await
    }
}

impl Handle<ExportRights> for Cleanup {
    async fn handle(&mut self, export: ExportRights, cx: &Context) -> Result<Value> {
        let view = View::Now(cx);
        // Where else a person works is no business of this client's.
        let here =
            cx.records::<GrantRecord>().by("subject").is(&export.user_id).is(cx.client().uid());
        let grants: Vec<_> =
            here.collect().await?.into_iter().map(|record| record.view(cx)).collect();
        Ok(json!({ "grants": grants, "groups": view.with_groups(&export.user_id).await?[1..] }))
    }
}
