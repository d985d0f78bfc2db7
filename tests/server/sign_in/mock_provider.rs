//! An OpenID Connect provider that says whatever a test tells it to.

use std::collections::HashMap;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Json, Router};
use data_encoding::{BASE64, BASE64URL_NOPAD};
use ebl::testing::{Pending, Reply, Session, Value, json};
use parking_lot::Mutex;
use url::Url;

use crate::oidc::support::{Browser, encoded};

#[derive(Clone)]
pub(crate) struct MockProvider {
    pub(crate) issuer: String,
    pub(crate) state: Arc<Mutex<Behaviour>>,
}

pub(crate) struct Behaviour {
    key: EcdsaKeyPair,
    /// The PKCE challenge and the ID token of each code.
    codes: HashMap<String, (String, String)>,
    pub(crate) userinfo: Value,
    pub(crate) is_down: bool,
}

fn new_key() -> EcdsaKeyPair {
    EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap()
}

impl MockProvider {
    pub(crate) async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let behaviour = Behaviour {
            key: new_key(),
            codes: HashMap::new(),
            userinfo: json!({}),
            is_down: false,
        };
        let provider = Self {
            issuer: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::new(behaviour.into()),
        };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(answer).with_state(provider.clone()))
                .into_future(),
        );
        provider
    }

    pub(crate) fn connect(&self, admin: &Session, id: &str, mut more: Value) -> Pending {
        (more["id"], more["name"], more["issuer"]) =
            (json!(id), json!("Staff"), json!(self.issuer));
        (more["client_id"], more["client_secret"]) = (json!("ebl"), json!("a secret"));
        admin.post("~/connections", more)
    }

    pub(crate) fn rotate_key(&self) {
        self.state.lock().key = new_key();
    }

    /// The link back from the authorization request `url`, for a person with these claims.
    pub(crate) fn approve(&self, url: &str, person: Value) -> String {
        let request: HashMap<_, _> = Url::parse(url).unwrap().query_pairs().into_owned().collect();
        let now = jiff::Timestamp::now().as_second();
        let mut claims = json!({ "iss": self.issuer, "aud": "ebl", "iat": now, "exp": now + 60, "nonce": request["nonce"] });
        claims.as_object_mut().unwrap().extend(person.as_object().cloned().unwrap());
        let signed = [json!({ "alg": "ES256" }), claims]
            .map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes()))
            .join(".");
        let mut state = self.state.lock();
        let signature = BASE64URL_NOPAD
            .encode(state.key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap().as_ref());
        let code = state.codes.len().to_string();
        state.codes.insert(
            code.clone(),
            (request["code_challenge"].clone(), format!("{signed}.{signature}")),
        );
        format!(
            "{}?{}",
            request["redirect_uri"],
            encoded(&[("code", &code), ("state", &request["state"])])
        )
    }

    /// Follows `link` to this provider, and comes back as `person`.
    pub(crate) async fn sign_in(&self, browser: &mut Browser, link: &str, person: Value) -> Reply {
        let away = browser.open(link).await.expect(303);
        browser.open(&self.approve(away.header("location").unwrap(), person)).await
    }
}

async fn answer(
    State(provider): State<MockProvider>,
    uri: Uri,
    headers: HeaderMap,
    form: String,
) -> Result<Json<Value>, StatusCode> {
    let (state, issuer) = (provider.state.lock(), &provider.issuer);
    Ok(Json(match uri.path() {
        _ if state.is_down => return Err(StatusCode::BAD_GATEWAY),
        "/.well-known/openid-configuration" => json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/authorize"),
            "token_endpoint": format!("{issuer}/token"),
            "userinfo_endpoint": format!("{issuer}/userinfo"),
            "jwks_uri": format!("{issuer}/keys"),
        }),
        "/keys" => {
            let (x, y) = state.key.public_key().as_ref()[1..].split_at(32);
            json!({ "keys": [{ "kty": "EC", "crv": "P-256", "x": BASE64URL_NOPAD.encode(x), "y": BASE64URL_NOPAD.encode(y) }] })
        }
        "/token" => {
            let form: HashMap<_, _> = form_urlencoded::parse(form.as_bytes()).collect();
            let (challenge, id_token) = &state.codes[&*form["code"]];
            let is_ours = *challenge
                == BASE64URL_NOPAD
                    .encode(digest(&SHA256, form["code_verifier"].as_bytes()).as_ref());
            if !is_ours
                || headers["authorization"] != format!("Basic {}", BASE64.encode(b"ebl:a+secret"))
            {
                return Err(StatusCode::UNAUTHORIZED);
            }
            json!({ "id_token": id_token, "access_token": "opaque" })
        }
        _ => state.userinfo.clone(),
    }))
}
