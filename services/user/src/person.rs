//! A person's own profile, and the export of all that is held about them.

use ebl_api::authz::require_control;
use ebl_api::user::{ExportPerson, GetProfile, UpdateProfile, User};
use ebl_bus::{Access, Context, Error, Handle, Manifest, Output, Result, Service, Versioned};
use ebl_store::Stored;
use serde_json::{Map, Value, json};

use crate::record::UserRecord;

pub(crate) struct Person;

impl Service for Person {
    const CONTEXT: &str = "user";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<GetProfile>().handle::<UpdateProfile>().handle::<ExportPerson>();
    }
}

impl Handle<GetProfile> for Person {
    async fn handle(&mut self, _: GetProfile, cx: &Context) -> Result<Versioned<User>> {
        Ok(cx.records::<UserRecord>().get(cx.caller().id()).await?.map(UserRecord::view))
    }
}

impl Handle<UpdateProfile> for Person {
    async fn handle(&mut self, update: UpdateProfile, cx: &Context) -> Result<Versioned<User>> {
        let change = |record: &mut UserRecord| {
            record.user.fields.profile = update.patch.apply(&record.user.fields.profile)?;
            Ok(())
        };
        Ok(cx.records().update(cx.caller().id(), change).await?.map(UserRecord::view))
    }
}

impl Handle<ExportPerson> for Person {
    async fn handle(&mut self, export: ExportPerson, cx: &Context) -> Result<Value> {
        let record = cx.records::<UserRecord>().get(&export.id).await?;
        require_control::<ExportPerson>(&export.id, cx).await?;
        let mut parts = json!({ "user": record.user });
        let contributors = cx.bus().catalogue().entries().filter(|entry| {
            let address = entry.address();
            entry.access() == Access::Internal
                && (address.verb(), address.noun()) == ("export", "person")
        });
        for address in contributors.map(|entry| entry.address().clone()).collect::<Vec<_>>() {
            let input = Map::from_iter([("user_id".into(), export.id.clone().into())]);
            let answer = cx.as_service().call_json(&address, input, None).await?;
            let Output::Json { body, .. } = answer.encode()? else {
                return Err(Error::internal(format!("{address} must reply with JSON")));
            };
            parts[address.context()] = serde_json::from_slice(&body).map_err(Error::internal)?;
        }
        Ok(parts)
    }
}
