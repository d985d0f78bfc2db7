//! Passkeys. One is a whole sign-in, as its user must unlock it, and so it is a second factor too.

mod ceremony;
mod handlers;

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64URL_NOPAD;
use ebl_api::Name;
use ebl_api::authn::{Ceremony, Passkey, PasskeyAnswer};
use ebl_bus::{Context, Error, Result};
use ebl_store::{Arrival, Index, Kind, Record, Records, Stored, Tx, new_id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::ceremony::{REFUSED, SpentCeremony};
use self::ceremony::{RelyingParty, credential_id, refused};
use crate::audit;
use crate::session::Holder;

const MAX_PASSKEYS: usize = 20;
const BY_CREDENTIAL: &str = "credential";

/// All of one user's.
#[derive(Serialize, Deserialize)]
pub(crate) struct Passkeys {
    user_id: String,
    all: Vec<StoredPasskey>,
}

#[derive(Serialize, Deserialize)]
struct StoredPasskey {
    shown: Passkey,
    credential: webauthn_rs::prelude::Passkey,
}

impl Record for Passkeys {
    const KIND: Kind = Kind::new("passkey").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.user_id.clone()
    }

    fn index(&self, index: &mut Index) {
        self.all
            .iter()
            .for_each(|it| index.unique(BY_CREDENTIAL, [index_entry(it.credential.cred_id())]));
    }
}

/// A credential's id may have a thousand bytes.
fn index_entry(credential_id: &[u8]) -> String {
    BASE64URL_NOPAD.encode(digest(&SHA256, credential_id).as_ref())
}

/// Whether it was made for the server's present host name.
pub(crate) fn is_usable(passkey: &Passkey, cx: &Context) -> bool {
    RelyingParty::find(cx).is_some_and(|party| party.host == passkey.host)
}

impl Passkeys {
    pub(crate) async fn read(user_id: &str, from: Records<Self>) -> Result<Self> {
        Ok(from
            .find(user_id)
            .await?
            .map_or_else(|| Self { user_id: user_id.into(), all: Vec::new() }, |found| found.value))
    }

    pub(crate) fn shown(self) -> Vec<Passkey> {
        self.all.into_iter().map(|it| it.shown).collect()
    }

    /// The ids of the credentials that [are usable](is_usable).
    fn usable(&self, cx: &Context) -> Vec<Vec<u8>> {
        let here = self.all.iter().filter(|it| is_usable(&it.shown, cx));
        here.map(|it| it.credential.cred_id().clone()).collect()
    }

    pub(crate) fn has_usable(&self, cx: &Context) -> bool {
        !self.usable(cx).is_empty()
    }

    /// The check of a client's backup.
    pub(crate) async fn arrive(mut self, arrival: Arrival) -> Result<Option<Self>> {
        self.all.truncate(MAX_PASSKEYS);
        if self.usable(arrival.context()).len() < self.all.len() {
            arrival.report("its passkeys were made for another host name, and work there alone");
        }
        Ok(Some(self))
    }

    fn log(&self, address: &'static str, id: &str, tx: &Tx) -> Result<()> {
        tx.log(audit::event(address, audit::user_path(&self.user_id), id, tx.context()))
    }
}

/// A ceremony for any passkey. `None` if this server has no host name.
pub(crate) fn offer_any(cx: &Context) -> Result<Option<Ceremony>> {
    RelyingParty::find(cx).map(|party| party.begin_authentication(&[], cx)).transpose()
}

/// A ceremony for this user's passkeys, if they have any.
pub(crate) async fn offer(user_id: &str, cx: &Context) -> Result<Option<Ceremony>> {
    let usable = Passkeys::read(user_id, cx.records()).await?.usable(cx);
    let party = RelyingParty::find(cx).filter(|_| !usable.is_empty());
    party.map(|party| party.begin_authentication(&usable, cx)).transpose()
}

/// A ceremony that makes one for `holder`. `None` if this server has no host name.
pub(crate) async fn offer_new(holder: &Holder, cx: &Context) -> Result<Option<Ceremony>> {
    let known = Passkeys::read(holder.user_id(), cx.records()).await?.usable(cx);
    RelyingParty::find(cx).map(|party| party.begin_registration(holder, known, cx)).transpose()
}

/// The user of this client whose passkey an answer claims to be from, and a name for that passkey.
pub(crate) async fn claimed_by(
    answer: &PasskeyAnswer,
    cx: &Context,
) -> Result<(Option<String>, String)> {
    let entry = index_entry(&credential_id(answer).unwrap_or_default());
    let found = cx.records::<Passkeys>().find_by(BY_CREDENTIAL, [&entry]).await?;
    Ok((found.map(|it| it.value.user_id), entry))
}

/// Fails unless `answer` is from a passkey of this user's, and uses it up.
pub(crate) async fn check(user_id: &str, answer: &PasskeyAnswer, cx: &Context) -> Result<()> {
    let (party, id) =
        (RelyingParty::find(cx).ok_or_else(refused)?, credential_id(answer).ok_or_else(refused)?);
    let checked = cx.transact(async |tx| {
        let mut passkeys = Passkeys::read(user_id, tx.records()).await?;
        let passkey = passkeys
            .all
            .iter_mut()
            .find(|it| *it.credential.cred_id() == id)
            .ok_or_else(refused)?;
        party.finish_authentication(user_id, &mut passkey.credential, answer, &tx).await?;
        passkey.shown.last_used_at = Some(Timestamp::now());
        tx.count_as_sign_in(user_id);
        tx.put(&passkeys).await
    });
    checked.await.map(drop)
}

/// Gives `holder` the passkey that a browser has made.
pub(crate) async fn add(
    holder: &Holder,
    answer: &PasskeyAnswer,
    name: Option<Name>,
    tx: &Tx,
) -> Result<Passkey> {
    let (party, mut passkeys) =
        (RelyingParty::get(tx.context())?, Passkeys::read(holder.user_id(), tx.records()).await?);
    if passkeys.all.len() >= MAX_PASSKEYS {
        let detail = format!("a user may have {MAX_PASSKEYS} passkeys; remove one first");
        return Err(Error::conflict(detail).with_code("too_many_passkeys"));
    }
    let credential = party.finish_registration(holder, answer, tx).await?;
    if tx
        .records::<Passkeys>()
        .find_by(BY_CREDENTIAL, [index_entry(credential.cred_id())])
        .await?
        .is_some()
    {
        return Err(refused());
    }
    let name = name.map_or_else(|| "Passkey".parse(), Ok)?;
    let shown = Passkey::new(new_id("psk"), name, party.host, Timestamp::now());
    passkeys.log("authn/created/passkey", &shown.id, tx)?;
    passkeys.all.push(StoredPasskey { shown: shown.clone(), credential });
    tx.count_as_sign_in(holder.user_id());
    tx.put(&passkeys).await.map(|()| shown)
}
