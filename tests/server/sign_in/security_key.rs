//! An authenticator in software, with one passkey (WebAuthn, section 6).

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use data_encoding::BASE64URL_NOPAD;
use ebl::testing::{PASSWORD, Reply, Session, Value, json};

use crate::oidc::support::{Browser, Pairs};

pub(crate) const PUBLIC_URL: &str = "--public-url=http://localhost";
const PRESENT: u8 = 0x01;
const VERIFIED: u8 = 0x04;
const HAS_CREDENTIAL: u8 = 0x40;

pub(crate) struct SecurityKey {
    key: EcdsaKeyPair,
    user_handle: Value,
    pub(crate) origin: &'static str,
    pub(crate) is_unlocked: bool,
    pub(crate) counter: u32,
}

impl SecurityKey {
    pub(crate) fn new() -> Self {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
        Self {
            key,
            user_handle: Value::Null,
            origin: "http://localhost",
            is_unlocked: true,
            counter: 0,
        }
    }

    /// Adds one to `user` through the API, and gives it with its id.
    pub(crate) async fn add_to(user: &Session) -> (Self, String) {
        let mut key = Self::new();
        let ceremony =
            user.post("/v1/me/passkey-options", json!({ "password": PASSWORD })).await.expect(200);
        let answer =
            json!({ "state": ceremony["state"], "credential": key.answer(&ceremony["options"]) });
        (key, user.post("/v1/me/passkeys", answer).await.expect(201).text("id"))
    }

    /// Does what the page's script would.
    pub(crate) async fn use_in(&mut self, browser: &mut Browser, more: &Pairs<'_>) -> Reply {
        let options = serde_json::from_str(
            &browser.between(r#"data-options=""#, "\"").unwrap().replace("&quot;", "\""),
        )
        .unwrap();
        let hidden =
            |name| browser.between(&format!(r#"name="{name}" value=""#), "\"").unwrap_or_default();
        let (state, creates, credential) =
            (hidden("state"), hidden("creates"), self.answer(&options).to_string());
        browser
            .submit(
                &[&[("state", &*state), ("creates", &creates), ("credential", &credential)], more]
                    .concat(),
            )
            .await
    }

    pub(crate) fn answer(&mut self, options: &Value) -> Value {
        let is_new = options["user"].is_object();
        let kind = if is_new { "webauthn.create" } else { "webauthn.get" };
        let client_data =
            json!({ "type": kind, "challenge": options["challenge"], "origin": self.origin })
                .to_string();
        let flags = PRESENT
            | if self.is_unlocked { VERIFIED } else { 0 }
            | if is_new { HAS_CREDENTIAL } else { 0 };
        self.counter += 1;
        let data = [digest(&SHA256, b"localhost").as_ref(), &[flags], &self.counter.to_be_bytes()]
            .concat();
        let (x, y) = self.key.public_key().as_ref()[1..].split_at(32);
        let id = &x[..16];
        let mut response = if is_new {
            self.user_handle = options["user"]["id"].clone();
            // CBOR: a COSE key for ES256, and around it an attestation of the format `none`.
            let key = [b"\xa5\x01\x02\x03\x26\x20\x01\x21\x58\x20", x, b"\x22\x58\x20", y].concat();
            let data = [&data, &[0; 16][..], &[0, 16], id, &key].concat();
            let object = [
                b"\xa3\x63fmt\x64none\x67attStmt\xa0\x68authData\x58",
                &[data.len() as u8][..],
                &data,
            ]
            .concat();
            json!({ "attestationObject": BASE64URL_NOPAD.encode(&object) })
        } else {
            let signed = [&data, digest(&SHA256, client_data.as_bytes()).as_ref()].concat();
            let signature = BASE64URL_NOPAD
                .encode(self.key.sign(&SystemRandom::new(), &signed).unwrap().as_ref());
            json!({ "authenticatorData": BASE64URL_NOPAD.encode(&data), "signature": signature, "userHandle": self.user_handle })
        };
        response["clientDataJSON"] = BASE64URL_NOPAD.encode(client_data.as_bytes()).into();
        let id = BASE64URL_NOPAD.encode(id);
        json!({ "id": id, "rawId": id, "type": "public-key", "response": response })
    }
}
