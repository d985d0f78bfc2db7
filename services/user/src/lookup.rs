//! What other services ask about a user.

use ebl_api::user::{Account, FindAccount, FindLogin, LocateUser};
use ebl_bus::{ClientUid, Context, Handle, Manifest, Result, Service, Versioned};
use ebl_store::Stored;

use crate::record::UserRecord;

pub(crate) struct Lookup;

impl Service for Lookup {
    const CONTEXT: &str = "user";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<FindAccount>().handle::<FindLogin>().handle::<LocateUser>();
    }
}

fn account(record: Versioned<UserRecord>) -> Account {
    let UserRecord { user, epoch, email_epoch, .. } = record.value;
    let mut account = Account::new(user, epoch);
    account.email_epoch = email_epoch;
    account
}

impl Handle<FindAccount> for Lookup {
    async fn handle(&mut self, find: FindAccount, cx: &Context) -> Result<Option<Account>> {
        Ok(cx.records().find(&find.id).await?.map(account))
    }
}

impl Handle<FindLogin> for Lookup {
    async fn handle(&mut self, find: FindLogin, cx: &Context) -> Result<Option<Account>> {
        Ok(UserRecord::by_login(&cx.records(), find.login.trim()).await?.map(account))
    }
}

impl Handle<LocateUser> for Lookup {
    async fn handle(&mut self, locate: LocateUser, cx: &Context) -> Result<Option<ClientUid>> {
        let found = cx.records::<UserRecord>().across_clients("id").is(&locate.id).first().await?;
        Ok(found.map(|record| record.value.client_uid))
    }
}
