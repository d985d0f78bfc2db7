//! Credentials from another system. They fill a gap, and never replace one that a user has here.

use ebl_api::authn::{ImportCredentials, ImportedCredentials};
use ebl_bus::{Context, Handle, Result};
use ebl_store::Stored;

use crate::accounts::Accounts;
use crate::password::PasswordRecord;
use crate::totp::Totp;

impl Handle<ImportCredentials> for Accounts {
    async fn handle(
        &mut self,
        import: ImportCredentials,
        cx: &Context,
    ) -> Result<ImportedCredentials> {
        let ImportCredentials { user_id, password_hash, totp_secret, dry_run, .. } = import;
        let imported = cx.transact(async |tx| {
            let mut imported = ImportedCredentials::new();
            if let Some(hash) = &password_hash {
                let password = PasswordRecord::read(&user_id, tx.records()).await?;
                imported.password = Some(password.adopt(hash.expose().trim(), dry_run, &tx).await?);
            }
            if let Some(secret) = &totp_secret {
                let totp = Totp::read(&user_id, tx.records()).await?;
                imported.totp = Some(totp.adopt(secret, dry_run, &tx).await?);
            }
            Ok(imported)
        });
        Ok(imported.await?.value)
    }
}
