//! A person's own profile.

use ebl_api::user::{GetProfile, UpdateProfile, User};
use ebl_bus::{Context, Handle, Manifest, Result, Service, Versioned};
use ebl_store::Stored;

use crate::record::UserRecord;
use crate::rules;

pub(crate) struct Profiles;

impl Service for Profiles {
    const CONTEXT: &str = "user";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<GetProfile>().handle::<UpdateProfile>();
    }
}

impl Handle<GetProfile> for Profiles {
    async fn handle(&mut self, _: GetProfile, cx: &Context) -> Result<Versioned<User>> {
        Ok(cx.records::<UserRecord>().get(cx.caller().id()).await?.map(|record| record.view(cx)))
    }
}

impl Handle<UpdateProfile> for Profiles {
    async fn handle(&mut self, update: UpdateProfile, cx: &Context) -> Result<Versioned<User>> {
        let change = |record: &mut UserRecord| {
            let profile = &mut record.user.fields.profile;
            let new = update.patch.apply(profile)?;
            rules::check_profile(Some(profile), &new)?;
            *profile = new;
            Ok(())
        };
        Ok(cx.records().update(cx.caller().id(), change).await?.map(|record| record.view(cx)))
    }
}
