//! Removes what has ended or has lost its owner, and says what is held about a person.

use ebl_api::authn::KEY_DELETED;
use ebl_api::{client, person_export, user};
use ebl_bus::{Context, Event, Handle, Manifest, Pattern, Result, Service};
use ebl_migrations::{KeyRotation, Migration};
use ebl_store::{ManifestExt, Names, Stored};
use serde_json::{Value, json};

use crate::attempts::Tally;
use crate::impersonation::ImpersonationRecord;
use crate::key::{self, Key};
use crate::link::Link;
use crate::passkey::{Passkeys, SpentCeremony};
use crate::password::{PasswordRecord, settle_prepared};
use crate::requirement;
use crate::session::Session;
use crate::totp::Totp;

person_export!(ExportSignIn, "authn");

pub(crate) struct Upkeep;

impl Service for Upkeep {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        // Steps 3, 9 and 10 are those of OpenID Connect, which shares this context.
        manifest
            .annex(Migration::run(1, "note where each key came from", key::migration::note_origins))
            .annex(Migration::rewrite::<PasswordRecord>(
                2,
                "index hashes by their cost",
                |_| Ok(()),
            ))
            .annex(Migration::count::<Key>(4))
            .annex(Migration::run(5, "list the methods of sessions", Session::list_methods))
            .annex(Migration::reindex::<Key>(6, "have the store expire keys", &[]))
            .annex(Migration::reindex::<Tally>(7, "have the store expire tallies", &[]))
            .annex(Migration::reindex::<Link>(8, "have the store expire links", &[]))
            .annex(Names::of(|key: &Key| Some(key.shown.name.to_string())))
            .annex(KeyRotation::rewrite(Totp::reseal));
        manifest.expire::<Session>().expire::<Key>().expire::<Tally>().expire::<Link>();
        manifest
            .on_expiry(settle_prepared)
            .expire::<ImpersonationRecord>()
            .expire::<SpentCeremony>();
        for transfer in crate::transfer::all() {
            manifest.annex(transfer);
        }
        manifest
            .handle::<ExportSignIn>()
            .subscribe_durably(user::DELETED, Self::forget_user)
            .subscribe_durably(client::APP_DELETED, Self::end_keys_of_subject)
            .subscribe_durably(Pattern::new("authn/changed/password"), Self::end_keys_of_subject)
            // As when an administrator has removed a passkey.
            .subscribe_durably(Pattern::new("authn/cleared/session"), Self::end_keys_of_subject)
            .subscribe_durably(Pattern::new("user/updated/user"), Self::end_keys_of_maker)
            .subscribe_durably(KEY_DELETED, Self::end_keys_of_parent)
            .subscribe_durably(Pattern::new("config/*/*"), Self::enforce_second_factor);
    }
}

impl Upkeep {
    async fn forget_user(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = event.record_id else { return Ok(()) };
        Session::of(&id, cx).delete_all().await?;
        key::cleanup::of_subject(&id, cx).await?;
        Link::forget_user(&id, cx).await?;
        ImpersonationRecord::of(&id, cx).delete_all().await?;
        cx.transact(async |tx| {
            tx.remove::<PasswordRecord>(&id).await?;
            tx.remove::<Passkeys>(&id).await?;
            tx.remove::<Totp>(&id).await.map(drop)
        })
        .await
        .map(drop)
    }

    async fn end_keys_of_subject(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = event.record_id else { return Ok(()) };
        key::cleanup::of_subject(&id, cx).await
    }

    async fn end_keys_of_maker(&mut self, event: Event, cx: &Context) -> Result<()> {
        key::cleanup::after_user_change(&event, cx).await
    }

    async fn end_keys_of_parent(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = event.record_id else { return Ok(()) };
        key::cleanup::of_parent(&id, cx).await
    }

    async fn enforce_second_factor(&mut self, event: Event, cx: &Context) -> Result<()> {
        requirement::end_sessions_after(&event, cx).await
    }
}

impl Handle<ExportSignIn> for Upkeep {
    async fn handle(&mut self, input: ExportSignIn, cx: &Context) -> Result<Value> {
        let id = &input.user_id;
        let sessions = Session::of(id, cx).collect().await?;
        let keys = Key::of(id, cx).collect().await?;
        let impersonations = ImpersonationRecord::of(id, cx).collect().await?;
        Ok(json!({
            "has_password": PasswordRecord::read(id, cx.records()).await?.hash.is_some(),
            "totp": Totp::read(id, cx.records()).await?.status(),
            "passkeys": Passkeys::read(id, cx.records()).await?.shown(),
            "sessions": Vec::from_iter(sessions.into_iter().map(|session| session.view(None))),
            "keys": Vec::from_iter(keys.into_iter().map(|key| key.shown)),
            "impersonations": Vec::from_iter(impersonations.into_iter().map(|it| it.shown)),
        }))
    }
}

#[cfg(test)]
mod tests {
    use ebl_api::authn::{CreateSession, HasPassword, PreparePassword};
    use ebl_api::client::{ClientState, ClientStatus, FindClientByUid};
    use ebl_api::user::{Account, FindAccount, FindLogin, User, UserFields};
    use ebl_bus::{Bus, Workers};
    use ebl_store::{SledOptions, Storage, Vault};
    use jiff::{SignedDuration, Timestamp};
    use tempfile::TempDir;

    use super::*;

    /// Stand-ins that know one client, and in it the one user `ada`.
    struct Clients;
    struct Users;

    impl Service for Clients {
        const CONTEXT: &str = "client";

        fn declare(manifest: &mut Manifest<Self>) {
            manifest.handle::<FindClientByUid>();
        }
    }

    impl Handle<FindClientByUid> for Clients {
        async fn handle(
            &mut self,
            it: FindClientByUid,
            _: &Context,
        ) -> Result<Option<ClientState>> {
            Ok(Some(ClientState::new(&*it.uid, &it.uid, "", ClientStatus::Active, 0)))
        }
    }

    impl Service for Users {
        const CONTEXT: &str = "user";

        fn declare(manifest: &mut Manifest<Self>) {
            manifest.handle::<FindAccount>().handle::<FindLogin>();
        }
    }

    impl Handle<FindAccount> for Users {
        async fn handle(&mut self, find: FindAccount, _: &Context) -> Result<Option<Account>> {
            let user =
                User::new("ada", "system", UserFields::new("ada".parse()?), Timestamp::now());
            Ok((find.id == "ada").then(|| Account::new(user, 0)))
        }
    }

    impl Handle<FindLogin> for Users {
        async fn handle(&mut self, find: FindLogin, cx: &Context) -> Result<Option<Account>> {
            self.handle(FindAccount::new(find.login), cx).await
        }
    }

    fn start(folder: &TempDir) -> Result<Bus> {
        let vault = Vault::new(&Vault::generate_key()?)?;
        let storage = Storage::open(&folder.path().join("store"), vault, &SledOptions::default());
        let mut services = crate::services();
        services.extend([Workers::single(|| Clients), Workers::single(|| Users)]);
        let builder = storage.unwrap().attach(Bus::builder());
        Ok(services.into_iter().fold(builder, |bus, it| bus.service(it)).start().unwrap())
    }

    #[tokio::test]
    async fn what_has_ended_and_passwords_without_a_user_are_swept() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let bus = start(&folder)?;
        let cx = &bus.context_of(crate::CONTEXT);

        for user in ["ada", "never-created"] {
            let mut prepare = PreparePassword::new(user, user);
            prepare.password = Some("plum orchard at dusk".into());
            cx.call(prepare).await?;
        }
        cx.call(CreateSession::new("ada", "plum orchard at dusk")).await?;
        let left_after = async |hours| -> Result<_> {
            let then = Timestamp::now() + SignedDuration::from_hours(hours);
            Storage::remove_expired(then, cx).await?;
            Ok((
                cx.call(HasPassword::new("ada")).await?,
                cx.call(HasPassword::new("never-created")).await?,
                Session::of("ada", cx).collect().await?.len(),
                cx.records::<Tally>().all().collect().await?.len(),
            ))
        };
        assert_eq!(left_after(1).await?, (true, true, 1, 1));
        assert_eq!(left_after(3).await?, (true, false, 0, 1));
        assert_eq!(left_after(31 * 24).await?, (true, false, 0, 0));
        Ok(())
    }
}
