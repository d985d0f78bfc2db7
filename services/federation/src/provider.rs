//! OpenID Connect as a relying party: the code flow with PKCE, a nonce and a secret.
//!
//! Nothing of a provider is cached, so its new keys and endpoints count at once.

use ebl_api::Name;
use ebl_api::federation::Connection;
use ebl_bus::{Context, Error, Result};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use reqwest::RequestBuilder;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Host, Url};

const GOOGLE: &str = "https://accounts.google.com";
const MAX_ANSWER_BYTES: usize = 256 << 10;
/// How far the two clocks may differ.
const LEEWAY_SECONDS: u64 = 300;
const MAX_KEYS_TRIED: usize = 8;

/// Its errors have the codes that the pages have messages for.
pub(crate) fn fault(code: &'static str, detail: impl Into<String>) -> Error {
    Error::conflict(detail).with_code(code)
}

fn invalid(detail: impl Into<String>) -> Error {
    fault("provider_invalid", detail)
}

pub(crate) fn is_google(issuer: &str) -> bool {
    issuer == GOOGLE
}

/// Whether `other` is `issuer`, which Google also writes without its scheme.
pub(crate) fn is_same_issuer(issuer: &str, other: &str) -> bool {
    other.trim_end_matches('/') == issuer
        || (is_google(issuer) && Some(other) == GOOGLE.strip_prefix("https://"))
}

/// Plain HTTP is for the server's own machine.
fn is_encrypted(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}

/// An issuer as it is stored, however it was pasted.
pub(crate) async fn checked_issuer(text: &str, cx: &Context) -> Result<String> {
    let text =
        text.trim().trim_end_matches("/.well-known/openid-configuration").trim_end_matches('/');
    let issuer = if is_same_issuer(GOOGLE, text) { GOOGLE } else { text };
    let url = ebl_outbound::check_url("issuer", issuer, cx).await?;
    if !is_encrypted(&url) || url.query().is_some() || url.fragment().is_some() {
        return Err(Error::invalid("`issuer` must be an https URL without a query"));
    }
    let is_shared =
        ["/common", "/organizations", "/consumers"].iter().any(|it| url.path().starts_with(it));
    if is_shared && url.host_str() == Some("login.microsoftonline.com") {
        return Err(Error::invalid(
            "`issuer` must be your tenant's own, https://login.microsoftonline.com/TENANT-ID/v2.0",
        ));
    }
    Ok(issuer.into())
}

/// What a sign-in needs of a provider's discovery document.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Endpoints {
    issuer: String,
    pub(crate) authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    #[serde(skip_serializing)]
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    #[serde(default)]
    wants_secret_in_form: bool,
}

/// The JSON of an answer. `what` names the endpoint in an error.
async fn fetch(
    what: &str,
    url: &str,
    build: impl FnOnce(&reqwest::Client, Url) -> RequestBuilder,
    cx: &Context,
) -> Result<Value> {
    let unavailable = |cause: String| {
        fault("provider_unavailable", format!("the provider's {what} cannot be reached: {cause}"))
    };
    let mut response = ebl_outbound::send(url, build, cx).await?.map_err(unavailable)?;
    let (status, mut body) = (response.status(), Vec::new());
    while let Some(chunk) =
        response.chunk().await.map_err(|error| unavailable(ebl_outbound::explain(error)))?
    {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(invalid(format!(
                "the provider's {what} has over {MAX_ANSWER_BYTES} bytes"
            )));
        }
    }
    match serde_json::from_slice::<Value>(&body) {
        _ if status.is_server_error() => Err(unavailable(status.to_string())),
        Ok(json) if status.is_success() => Ok(json),
        Ok(json) => Err(invalid(format!(
            "the provider's {what} has answered {status}: {:.100}",
            json["error"].to_string()
        ))),
        Err(_) => Err(invalid(format!("the provider's {what} has answered {status}, and no JSON"))),
    }
}

impl Endpoints {
    pub(crate) async fn discover(issuer: &str, cx: &Context) -> Result<Self> {
        let url = format!("{issuer}/.well-known/openid-configuration");
        let document = fetch("discovery document", &url, reqwest::Client::get, cx).await?;
        let mut found = Self::deserialize(document).map_err(|error| {
            invalid(format!("the provider's discovery document: {:.200}", error.to_string()))
        })?;
        if !is_same_issuer(issuer, &found.issuer) {
            return Err(invalid(format!(
                "the provider calls itself `{:.200}`; connect to that issuer",
                found.issuer
            )));
        }
        let urls = [&found.authorization_endpoint, &found.token_endpoint, &found.jwks_uri]
            .into_iter()
            .chain(&found.userinfo_endpoint);
        if !urls
            .into_iter()
            .all(|url| url.len() <= 2000 && Url::parse(url).is_ok_and(|url| is_encrypted(&url)))
        {
            return Err(invalid("each of the provider's endpoints must be an https URL"));
        }
        let methods = found.token_endpoint_auth_methods_supported.take();
        found.wants_secret_in_form =
            methods.is_some_and(|all| !all.iter().any(|it| it == "client_secret_basic"));
        Ok(found)
    }

    /// Exchanges the code in `form` for what the provider says of the person.
    pub(crate) async fn person(
        &self,
        connection: &Connection,
        secret: &str,
        form: &[(&str, &str)],
        nonce: &str,
        cx: &Context,
    ) -> Result<Person> {
        let client_id = &*connection.fields.client_id;
        let encoded =
            |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        let request = |http: &reqwest::Client, url| match self.wants_secret_in_form {
            true => http
                .post(url)
                .form(&[form, &[("client_id", client_id), ("client_secret", secret)]].concat()),
            false => {
                http.post(url).basic_auth(encoded(client_id), Some(encoded(secret))).form(form)
            }
        };
        let tokens = fetch("token endpoint", &self.token_endpoint, request, cx).await?;
        let id_token = tokens["id_token"]
            .as_str()
            .ok_or_else(|| invalid("the provider has given no ID token"))?;
        let mut claims = verify(
            id_token,
            &fetch("keys", &self.jwks_uri, reqwest::Client::get, cx).await?,
            client_id,
        )?;
        let is_ours =
            claims["iss"].as_str().is_some_and(|it| is_same_issuer(&connection.issuer, it))
                && claims["nonce"] == nonce
                && (claims["azp"].is_null() || claims["azp"] == client_id);
        if !is_ours {
            return Err(invalid(
                "the ID token has another `iss`, `nonce` or `azp` than this sign-in",
            ));
        }
        if connection.fields.hosted_domain.as_ref().is_some_and(|domain| {
            !claims["hd"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(domain))
        }) {
            return Err(fault(
                "provider_no_account",
                "the person is not of the connection's `hosted_domain`",
            ));
        }
        // Entra ID leaves the groups out where there are over 200.
        let mut knows_groups =
            claims["hasgroups"].is_null() && claims["_claim_names"]["groups"].is_null();
        // Okta's ID token can lack what its userinfo has.
        let wants_groups = !connection.fields.groups.is_empty() && claims["groups"].is_null();
        if let Some((url, token)) =
            self.userinfo_endpoint.as_ref().zip(tokens["access_token"].as_str())
            && (wants_groups || claims["email_verified"].is_null())
        {
            match fetch("userinfo", url, |http, url| http.get(url).bearer_auth(token), cx).await {
                Ok(info) if info["sub"] == claims["sub"] => add_missing(&mut claims, &info),
                _ => knows_groups &= !wants_groups,
            }
        }
        Person::new(&claims, knows_groups)
    }
}

fn add_missing(claims: &mut Value, info: &Value) {
    // That an address is verified holds only for that address.
    let is_same_address = claims["email"].is_null() || claims["email"] == info["email"];
    for name in [
        "email",
        "email_verified",
        "groups",
        "preferred_username",
        "name",
        "given_name",
        "family_name",
        "locale",
    ] {
        if claims[name].is_null() && (is_same_address || name != "email_verified") {
            claims[name] = info[name].clone();
        }
    }
}

/// The claims of an ID token for `client_id` that one of these keys has signed.
fn verify(token: &str, keys: &Value, client_id: &str) -> Result<Value> {
    // Unless told, the library panics where a program's own dependencies enable a second provider.
    let _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
    let header = jsonwebtoken::decode_header(token).ok();
    let header = header
        .filter(|it| !matches!(it.alg, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512));
    let header = header.ok_or_else(|| invalid("the ID token is not signed with a public key"))?;
    let mut validation = Validation::new(header.alg);
    (validation.leeway, validation.validate_nbf) = (LEEWAY_SECONDS, true);
    validation.set_audience(&[client_id]);
    validation.set_required_spec_claims(&["exp", "aud", "iss", "sub"]);

    let named = keys["keys"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|key| header.kid.as_ref().is_none_or(|kid| key["kid"] == *kid));
    let mut refusal = invalid("none of the provider's keys has signed the ID token");
    for key in named
        .filter_map(|key| DecodingKey::from_jwk(&Jwk::deserialize(key).ok()?).ok())
        .take(MAX_KEYS_TRIED)
    {
        match jsonwebtoken::decode(token, &key, &validation)
            .map_err(jsonwebtoken::errors::Error::into_kind)
        {
            Ok(token) => return Ok(token.claims),
            Err(ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature) => {
                refusal = fault(
                    "provider_clock",
                    format!(
                        "the provider's clock is over {LEEWAY_SECONDS} seconds from this server's"
                    ),
                );
            }
            Err(ErrorKind::InvalidAudience) => {
                refusal = invalid("the ID token is for another `client_id`")
            }
            Err(_) => {}
        }
    }
    Err(refusal)
}

/// What a provider says of somebody.
#[derive(Serialize)]
pub(crate) struct Person {
    pub(crate) subject: Name,
    pub(crate) username: Option<String>,
    pub(crate) email: Option<String>,
    pub(crate) email_verified: bool,
    pub(crate) name: Option<String>,
    pub(crate) given_name: Option<String>,
    pub(crate) family_name: Option<String>,
    pub(crate) locale: Option<String>,
    /// `None` if they are not known, which is not to say that there are none.
    pub(crate) groups: Option<Vec<String>>,
}

impl Person {
    fn new(claims: &Value, knows_groups: bool) -> Result<Self> {
        let text = |name: &str| claims[name].as_str().map(String::from);
        // Entra ID gives each app another `sub`, and the tenant is part of its issuer.
        let subject = text("tid").and(text("oid")).or(text("sub")).and_then(|it| it.parse().ok());
        let groups = claims["groups"]
            .as_array()
            .map_or(std::slice::from_ref(&claims["groups"]), Vec::as_slice);
        Ok(Self {
            subject: subject.ok_or_else(|| {
                invalid("the person's `sub` is not one line of 1 to 200 characters")
            })?,
            username: text("preferred_username"),
            email: text("email"),
            email_verified: ["email_verified", "xms_edov"]
                .iter()
                .any(|it| claims[it] == true || claims[it] == "true"),
            name: text("name"),
            given_name: text("given_name"),
            family_name: text("family_name"),
            locale: text("locale"),
            groups: knows_groups
                .then(|| groups.iter().filter_map(Value::as_str).map(Into::into).collect()),
        })
    }
}
