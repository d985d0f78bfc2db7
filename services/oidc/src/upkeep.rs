//! Removes what has ended or has lost its user, and rotates the signing keys.

use std::time::Duration;

use ebl_bus::{Context, Event, Manifest, Pattern, Result, Service};
use ebl_migrations::{KeyRotation, Migration};
use ebl_store::{ManifestExt, Transfer};
use jiff::Timestamp;

use crate::access::Revocation;
use crate::device::DeviceRequest;
use crate::grant::Grant;
use crate::keys::{replace_signing_keys, rotate_if_due};

pub(crate) struct Upkeep;

impl Service for Upkeep {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        // The other steps of this context are the authentication service's.
        manifest
            .annex(Migration::run(3, "seal the salts of grants", Grant::upgrade))
            .annex(Migration::reindex::<Revocation>(9, "have the store expire revocations", &[]))
            .annex(Migration::run(10, "list the methods of grants", Grant::upgrade))
            .annex(KeyRotation::rewrite(Grant::renew_salt))
            .annex(KeyRotation::run(replace_signing_keys));
        manifest
            .expire::<Grant>()
            .expire::<Revocation>()
            .expire::<DeviceRequest>()
            .annex(Transfer::skip::<DeviceRequest>());
        // The tokens of a client end with its restore.
        manifest.annex(Transfer::skip::<Grant>()).annex(Transfer::skip::<Revocation>());
        // A context has one cursor for each pattern, and `user/deleted/user` is taken.
        manifest
            .subscribe_durably(Pattern::new("user/deleted/*"), Self::forget_user)
            .every(Duration::from_secs(60), Self::rotate_keys);
    }
}

impl Upkeep {
    async fn forget_user(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = event.record_id else { return Ok(()) };
        Grant::of(&id, cx).delete_all().await
    }

    async fn rotate_keys(&mut self, now: Timestamp, cx: &Context) -> Result<()> {
        rotate_if_due(now, cx).await
    }
}

#[cfg(test)]
mod tests {
    use ebl_bus::Bus;
    use ebl_store::{SledOptions, Storage, Vault};
    use jiff::SignedDuration;

    use super::*;
    use crate::keys::KeySet;

    #[tokio::test]
    async fn signing_keys_are_rotated_when_they_fall_due() -> Result<()> {
        let (folder, vault) = (tempfile::tempdir().unwrap(), Vault::new(&Vault::generate_key()?)?);
        let storage = Storage::open(&folder.path().join("store"), vault, &SledOptions::default());
        let bus = storage.unwrap().attach(Bus::builder()).build().unwrap();
        let cx = &bus.context_of(crate::CONTEXT);
        let generations_after = async |days: i64| -> Result<_> {
            Upkeep
                .rotate_keys(Timestamp::now() + SignedDuration::from_hours(24 * days), cx)
                .await?;
            Ok(KeySet::get(cx).await?.published().count())
        };
        assert_eq!(generations_after(0).await?, 2);
        assert_eq!(generations_after(89).await?, 2);
        assert_eq!(generations_after(91).await?, 3);
        Ok(())
    }
}
