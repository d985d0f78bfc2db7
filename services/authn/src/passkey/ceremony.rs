//! WebAuthn's two ceremonies. Each always asks for a passkey that is discoverable and unlocked by its user.
//!
//! The browser holds a ceremony's state, and the commit that accepts its answer notes it as spent.

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64URL_NOPAD;
use ebl_api::PublicUrl;
use ebl_api::authn::{Ceremony, PasskeyAnswer};
use ebl_api::config::lifetime::from_now;
use ebl_bus::{Context, Error, Result};
use ebl_store::{Kind, Record, Tx, new_id};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use webauthn_rs::prelude::{
    DiscoverableAuthentication, DiscoverableKey, Passkey, PasskeyRegistration, PublicKeyCredential,
    RegisterPublicKeyCredential, Url, Uuid, Webauthn, WebauthnBuilder,
};

use crate::sealed;
use crate::session::{Epochs, Holder};

/// A page that offers autofill may stand open for a while.
const LIFETIME_SECONDS: u32 = 1800;
const REGISTRATION: &str = "passkey registration";
const AUTHENTICATION: &str = "passkey authentication";
/// Room for a certificate chain, which some authenticators send unasked.
const MAX_CREDENTIAL_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct SpentCeremony {
    id: String,
    expires_at: Timestamp,
}

impl Record for SpentCeremony {
    const KIND: Kind = Kind::new("ceremony").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

/// The server as passkeys know it. All clients share it, as they share its origin.
pub(super) struct RelyingParty {
    webauthn: Webauthn,
    pub(super) host: String,
}

impl RelyingParty {
    /// `None` if the public URL has no host name.
    pub(super) fn find(cx: &Context) -> Option<Self> {
        let origin =
            Url::parse(cx.bus().shared::<PublicUrl>().ok()?.as_str()).ok()?.join("/").ok()?;
        let host = origin.domain()?;
        Some(Self {
            webauthn: WebauthnBuilder::new(host, &origin).ok()?.build().ok()?,
            host: host.into(),
        })
    }

    pub(super) fn get(cx: &Context) -> Result<Self> {
        let detail = "passkeys need a host name, and this server's public URL has none; set one with --public-url";
        Self::find(cx).ok_or_else(|| Error::conflict(detail).with_code("no_host_name"))
    }

    pub(super) fn begin_registration(
        &self,
        holder: &Holder,
        known: Vec<Vec<u8>>,
        cx: &Context,
    ) -> Result<Ceremony> {
        // Browsers offer one client's passkeys on another's page, so the label tells them apart.
        let (user, client) = (&holder.account.user, &holder.client.name);
        let [name, shown] =
            [&*user.fields.username, &user.name()].map(|name| format!("{name} ({client})"));
        let begun =
            self.webauthn.start_passkey_registration(handle(&user.id), &name, &shown, Some(known));
        let (options, state) = begun.map_err(Error::internal)?;
        let mut options = json!(options.public_key);
        options["authenticatorSelection"] = json!({"residentKey": "required", "requireResidentKey": true, "userVerification": "required"});
        ceremony(REGISTRATION, options, &(holder.user_id(), holder.epochs(), state), cx)
    }

    pub(super) async fn finish_registration(
        &self,
        holder: &Holder,
        answer: &PasskeyAnswer,
        tx: &Tx,
    ) -> Result<Passkey> {
        let (user_id, epochs, state): (String, Epochs, PasskeyRegistration) =
            spend(REGISTRATION, answer, tx).await?;
        if user_id != holder.user_id() || epochs != holder.epochs() {
            return Err(refused());
        }
        let credential: RegisterPublicKeyCredential = credential(answer).ok_or_else(refused)?;
        self.webauthn.finish_passkey_registration(&credential, &state).map_err(|_| refused())
    }

    /// With none `allowed`, the browser offers any.
    pub(super) fn begin_authentication(
        &self,
        allowed: &[Vec<u8>],
        cx: &Context,
    ) -> Result<Ceremony> {
        let (options, state) =
            self.webauthn.start_discoverable_authentication().map_err(Error::internal)?;
        let mut options = json!(options.public_key);
        options["allowCredentials"] = allowed
            .iter()
            .map(|id| json!({"type": "public-key", "id": BASE64URL_NOPAD.encode(id)}))
            .collect();
        ceremony(AUTHENTICATION, options, &state, cx)
    }

    /// Fails unless `answer` is from this passkey of this user, whose counter it then moves on.
    pub(super) async fn finish_authentication(
        &self,
        user_id: &str,
        passkey: &mut Passkey,
        answer: &PasskeyAnswer,
        tx: &Tx,
    ) -> Result<()> {
        let state: DiscoverableAuthentication = spend(AUTHENTICATION, answer, tx).await?;
        let is_theirs = |it: &PublicKeyCredential| {
            it.get_user_unique_id()
                .is_none_or(|it| it.is_empty() || it == handle(user_id).as_bytes())
        };
        let credential = credential(answer).filter(is_theirs).ok_or_else(refused)?;
        let result = self.webauthn.finish_discoverable_authentication_v2(
            &credential,
            state,
            DiscoverableKey::from(&*passkey),
        );
        passkey.update_credential(&result.map_err(|_| refused())?).map(drop).ok_or_else(refused)
    }
}

/// The id of the credential that an answer claims to be from.
pub(super) fn credential_id(answer: &PasskeyAnswer) -> Option<Vec<u8>> {
    credential::<PublicKeyCredential>(answer).map(|it| it.raw_id)
}

fn credential<T: DeserializeOwned>(answer: &PasskeyAnswer) -> Option<T> {
    let text = answer.credential.as_str().map_or_else(|| answer.credential.to_string(), Into::into);
    (text.len() <= MAX_CREDENTIAL_BYTES).then(|| serde_json::from_str(&text).ok()).flatten()
}

/// Unique across clients, as an authenticator keeps one passkey for each, and nothing personal.
fn handle(user_id: &str) -> Uuid {
    let digest = digest(&SHA256, user_id.as_bytes());
    Uuid::from_bytes(std::array::from_fn(|at| digest.as_ref()[at]))
}

fn ceremony(
    purpose: &str,
    mut options: Value,
    state: &impl Serialize,
    cx: &Context,
) -> Result<Ceremony> {
    // Some browsers refuse the library's extensions, and none of them is needed.
    options
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|name, value| name != "extensions" && !value.is_null()));
    Ok(Ceremony::new(
        options,
        sealed::seal(purpose, &(new_id("cer"), state), LIFETIME_SECONDS, cx)?,
    ))
}

async fn spend<T: DeserializeOwned>(purpose: &str, answer: &PasskeyAnswer, tx: &Tx) -> Result<T> {
    let (id, state): (String, T) =
        sealed::open(purpose, &answer.state, tx.context())?.ok_or_else(refused)?;
    if tx.find::<SpentCeremony>(&id).await?.is_some() {
        return Err(refused());
    }
    tx.put(&SpentCeremony { id, expires_at: from_now(LIFETIME_SECONDS) }).await.map(|()| state)
}

pub(crate) const REFUSED: &str = "invalid_passkey";

pub(super) fn refused() -> Error {
    Error::invalid("this passkey is not accepted here, or its `state` is old or used")
        .with_code(REFUSED)
}
