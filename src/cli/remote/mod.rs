//! The client of a running server.
//!
//! A saved token goes only to the URL that it came from, and no redirect is followed.

mod logins;
mod refusal;
pub(super) mod transfer;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use ebl_api::authn::Identity;
use ebl_api::{Secret, Slug};
use ebl_bus::{Address, Operation, Page, Paging};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use url::{Host, Url};

pub(super) use self::logins::{Logins, SavedLogin};
pub(super) use self::refusal::{Refusal, or_none};

pub(super) const TOKEN_VARIABLE: &str = "EBL_TOKEN";
const DEFAULT_URL: &str = "http://127.0.0.1:8080";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Which server a command talks to.
#[derive(Args)]
#[command(next_help_heading = "Server")]
pub(super) struct Connection {
    /// The server [default: that of the last login, or http://127.0.0.1:8080]
    #[arg(long, env = "EBL_URL", value_parser = server_url)]
    url: Option<Url>,

    /// A PEM file of the certificate authorities to trust, in place of the system's
    #[arg(long, env = "EBL_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
}

impl Connection {
    /// The server, as whoever has signed in to it or holds the key in `EBL_TOKEN`.
    pub(super) fn open(&self) -> Result<Remote> {
        // A key comes with no word of its server, so an earlier login must not choose one for it.
        if let Some(key) = key_from_environment() {
            return Ok(self.reach(&Logins::default())?.with_token(key));
        }
        let logins = Logins::load()?;
        let remote = self.reach(&logins)?;
        let login = logins.get(&remote.url).with_context(|| {
            format!("you are not signed in to {}; run `ebl login`, or set EBL_TOKEN", remote.name())
        })?;
        Ok(remote.with_token(login.token.clone()))
    }

    /// The server, as a stranger. `logins` gives the defaults.
    pub(super) fn reach(&self, logins: &Logins) -> Result<Remote> {
        let url = self.url(logins)?;
        let ca_cert = self.ca_cert.as_ref().or_else(|| logins.get(&url)?.ca_cert.as_ref());
        Remote::new(url, ca_cert.map(std::path::absolute).transpose()?)
    }

    pub(super) fn url(&self, logins: &Logins) -> Result<Url> {
        let named = self.url.as_ref().or(logins.last());
        Ok(named.cloned().map_or_else(|| DEFAULT_URL.parse(), Ok)?)
    }
}

/// Which client a command acts in.
#[derive(Args)]
pub(super) struct Scope {
    /// The client to act in [default: your own]
    #[arg(long, env = "EBL_CLIENT")]
    pub(super) client: Option<Slug>,
}

impl Scope {
    pub(super) async fn client(&self, remote: &Remote) -> Result<Slug> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        let me = remote.identity().await?;
        Ok(me
            .context("this key may not ask whose it is; name its client with --client")?
            .client
            .parse()?)
    }
}

/// The client in which server-wide operations are called.
pub(super) fn system() -> Result<Slug> {
    Ok(ebl_bus::Client::system().id().parse()?)
}

/// A secret comes from the environment alone, because flags show in the process list.
pub(super) fn key_from_environment() -> Option<Secret> {
    env::var(TOKEN_VARIABLE).ok().map(|key| key.trim().into()).filter(|key| *key != "".into())
}

fn server_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("give a whole URL, such as https://portal.example.com")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err("give the server's URL without a user, a password or a query");
    }
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(&path);
    url.set_fragment(None);
    Ok(url)
}

/// A running server, and who is talking to it.
pub(super) struct Remote {
    http: reqwest::Client,
    pub(super) url: Url,
    pub(super) ca_cert: Option<PathBuf>,
    token: Option<Secret>,
}

impl Remote {
    fn new(url: Url, ca_cert: Option<PathBuf>) -> Result<Self> {
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("ebl/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        // By default an upload is given up after 30 seconds in which it waits for its turn.
        #[cfg(target_os = "linux")]
        {
            http = http.tcp_user_timeout(None);
        }
        if is_loopback(&url) {
            http = http.no_proxy();
        }
        if let Some(path) = &ca_cert {
            let unusable = || format!("{} is not usable as --ca-cert", path.display());
            http = http.tls_certs_only(certificates(path).with_context(unusable)?);
        } else if url.scheme() == "http" {
            // Plain HTTP must work on a machine that has no certificates.
            http = http.tls_certs_only([]);
        }
        let no_authority =
            "cannot set up TLS; install CA certificates, or name a CA with --ca-cert";
        Ok(Self { http: http.build().context(no_authority)?, url, ca_cert, token: None })
    }

    pub(super) fn with_token(self, token: Secret) -> Self {
        Self { token: Some(token), ..self }
    }

    /// The URL as people write it.
    pub(super) fn name(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// Whether what is sent crosses a network unencrypted.
    pub(super) fn is_exposed(&self) -> bool {
        self.url.scheme() == "http" && !is_loopback(&self.url)
    }

    /// A request with the token, for a path such as `/v1/me`.
    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.name()));
        if let Some(token) = &self.token { request.bearer_auth(token.expose()) } else { request }
    }

    /// A request for the operation at `address`, still without its input.
    pub(super) fn operation(&self, client: &Slug, address: &str) -> RequestBuilder {
        self.request(Method::POST, &format!("/v1/clients/{client}/bus/{address}"))
    }

    /// Sends a request. Any answer but a success is an error that holds a [`Refusal`].
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.no_answer(error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        Err(Refusal::read(response).await.into())
    }

    /// Sends a request, and reads its answer as JSON.
    pub(super) async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let answer = self.send(request).await?.json().await;
        answer.with_context(|| format!("{} does not answer as an EBL server does", self.name()))
    }

    /// Calls an operation in `client`.
    pub(super) async fn call<O>(&self, client: &Slug, input: &O) -> Result<O::Reply>
    where
        O: Operation<Reply: DeserializeOwned>,
    {
        self.call_as(client, input).await
    }

    /// Calls an operation in `client`, and reads its reply as `T`.
    pub(super) async fn call_as<T: DeserializeOwned>(
        &self,
        client: &Slug,
        input: &impl Operation,
    ) -> Result<T> {
        self.json(self.operation(client, address_of(input).as_str()).json(input)).await
    }

    /// The items of all pages of a list.
    pub(super) async fn list<O, T>(&self, client: &Slug, input: &O) -> Result<Vec<T>>
    where
        O: Operation<Reply = Page<T>>,
        T: DeserializeOwned,
    {
        let (mut input, mut items) = (serde_json::to_value(input)?, Vec::new());
        input["limit"] = Paging::after(None).limit.into();
        loop {
            let request = self.operation(client, O::SPEC.address().as_str()).json(&input);
            let page: Page<T> = self.json(request).await?;
            items.extend(page.items);
            let Some(cursor) = page.next_cursor else { return Ok(items) };
            input["cursor"] = cursor.into();
        }
    }

    /// Who the token stands for, or `None` for a key whose permissions do not include asking.
    pub(super) async fn identity(&self) -> Result<Option<Identity>> {
        or_none("forbidden", self.json(self.request(Method::GET, "/v1/me")).await)
    }

    fn no_answer(&self, error: reqwest::Error) -> anyhow::Error {
        let what = if error.is_connect() { "cannot reach" } else { "got no answer from" };
        let cause = anyhow::Error::new(error).root_cause().to_string();
        let advice = if cause.contains("UnknownIssuer") {
            "; name its CA with --ca-cert"
        } else if cause.contains("CaUsedAsEndEntity") {
            "; the server's certificate is marked as an authority's, so make it again with \
             `-addext basicConstraints=CA:FALSE`"
        } else if self.url.scheme() == "http" && cause.contains("invalid HTTP version") {
            "; if the server uses TLS, give --url with https://"
        } else {
            ""
        };
        anyhow!("{what} {}: {cause}{advice}", self.name())
    }
}

fn address_of<O: Operation>(_: &O) -> Address {
    O::SPEC.address()
}

fn certificates(path: &Path) -> Result<Vec<Certificate>> {
    let certificates = Certificate::from_pem_bundle(&fs::read(path)?)?;
    ensure!(!certificates.is_empty(), "it has no certificate in PEM");
    Ok(certificates)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
