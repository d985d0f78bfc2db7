//! Opaque tokens: a prefix that says what one is for, and 192 random bits. Only a keyed digest is
//! stored, and it leads to the record in whichever client.

use ebl_api::Secret;
use ebl_bus::{Context, Error, Result};
use ebl_store::{Index, Record, Stored, random_secret};

const BY_TOKEN: &str = "token";

pub(crate) const SESSION: &str = "ebl_ses_";
pub(crate) const BROWSER: &str = "ebl_web_";
pub(crate) const LINK: &str = "ebl_lnk_";
pub(crate) const KEY: &str = "ebl_key_";

/// A new token, and its digest.
pub(crate) fn mint(prefix: &str, cx: &Context) -> Result<(Secret, String)> {
    let token = Secret::from(format!("{prefix}{}", random_secret()?));
    let digest = digest(&token, cx)?;
    Ok((token, digest))
}

pub(crate) fn digest(token: &Secret, cx: &Context) -> Result<String> {
    Ok(cx.storage()?.vault().digest("authn token", token.expose()))
}

/// Adds the entry by which [`find`] finds a record.
pub(crate) fn index(digest: &str, index: &mut Index) {
    index.across_clients(BY_TOKEN, [digest]);
}

pub(crate) async fn find<T: Record>(token: &Secret, cx: &Context) -> Result<Option<T>> {
    let matching = cx.records::<T>().across_clients(BY_TOKEN).is(&digest(token, cx)?);
    Ok(matching.first().await?.map(|found| found.value))
}

pub(crate) async fn is_taken<T: Record>(digest: &str, cx: &Context) -> Result<bool> {
    Ok(cx.records::<T>().across_clients(BY_TOKEN).is(digest).first().await?.is_some())
}

/// The one answer to a token that does not work, whatever the reason.
pub(crate) fn refused() -> Error {
    Error::unauthenticated("this token is unknown or has ended; sign in again")
}
