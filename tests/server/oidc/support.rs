//! A browser without scripts, and an app.

use std::collections::BTreeMap;

use data_encoding::{BASE64, BASE64URL_NOPAD};
use ebl::testing::{PASSWORD, Pending, Reply, Session, Value, json};
use url::Url;

use crate::authn::support::Acme;

pub(crate) const CALLBACK: &str = "https://shop.example/callback?shop=1";
/// The example of RFC 7636, appendix B.
pub(crate) const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

pub(crate) type Pairs<'a> = [(&'a str, &'a str)];

pub(crate) fn encoded(pairs: &Pairs) -> String {
    let last_of_each = BTreeMap::from_iter(pairs.iter().copied());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(last_of_each).finish()
}

pub(crate) fn with_form(request: Pending, pairs: &Pairs) -> Pending {
    request.body("application/x-www-form-urlencoded", encoded(pairs))
}

/// A parameter of the URL that `reply` redirects to.
pub(crate) fn returned(reply: &Reply, name: &str) -> Option<String> {
    let url = Url::parse(reply.header("location")?).unwrap();
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// The header (0) or the claims (1) of a token. Other programs check its signature.
pub(crate) fn part(token: &str, place: usize) -> Value {
    let part = token.split('.').nth(place).unwrap();
    serde_json::from_slice(&BASE64URL_NOPAD.decode(part.as_bytes()).unwrap()).unwrap()
}

#[track_caller]
pub(crate) fn expect_error(reply: Reply, status: u16, error: &str) {
    assert_eq!(reply.expect(status)["error"], error);
}

#[derive(Clone)]
pub(crate) struct Browser {
    server: Session,
    url: Url,
    cookies: BTreeMap<String, String>,
    pub(crate) html: String,
    pub(crate) accept_language: &'static str,
}

impl Browser {
    pub(crate) fn at(server: &Session, client: &str) -> Self {
        let url = format!("{}/oidc/{client}/", server.url()).parse().unwrap();
        Self {
            server: Session::at(server.url()),
            url,
            cookies: BTreeMap::new(),
            html: String::new(),
            accept_language: "*",
        }
    }

    pub(crate) fn cookie(&self, name: &str) -> String {
        self.cookies[name].clone()
    }

    /// What stands between `start` and `end` in the page, without HTML's escapes.
    pub(crate) fn between(&self, start: &str, end: &str) -> Option<String> {
        let text = self.html.split_once(start)?.1.split_once(end)?.0;
        Some(text.replace("&#x2f;", "/").replace("&amp;", "&"))
    }

    pub(crate) async fn open(&mut self, link: &str) -> Reply {
        let request = self.request("GET", link);
        self.load(request).await
    }

    /// Sends the page's form with these fields, and with its hidden ones unless they are among them.
    pub(crate) fn form(&mut self, fields: &Pairs) -> Pending {
        let hidden =
            |name| self.between(&format!(r#"name="{name}" value=""#), "\"").unwrap_or_default();
        let (csrf, ticket) = (hidden("csrf"), hidden("ticket"));
        let action = self.between(r#" action=""#, "\"").unwrap_or_default();
        with_form(
            self.request("POST", &action),
            &[&[("csrf", &*csrf), ("ticket", &ticket)], fields].concat(),
        )
    }

    pub(crate) async fn submit(&mut self, fields: &Pairs<'_>) -> Reply {
        let request = self.form(fields);
        self.load(request).await
    }

    /// Sends the form twice at once and then once more, and gives the three answers.
    pub(crate) async fn submit_thrice(&mut self, fields: &Pairs<'_>) -> [Reply; 3] {
        let [first, second, third] = [(); 3].map(|()| self.form(fields));
        let (first, second) = tokio::join!(first.into_future(), second.into_future());
        [first, second, self.load(third).await]
    }

    /// Follows the page's button.
    pub(crate) async fn go_on(&mut self) -> Reply {
        self.open(&self.between(r#"class="button" href=""#, "\"").unwrap()).await
    }

    /// Follows a redirect.
    pub(crate) async fn follow(&mut self, reply: Reply) -> Reply {
        self.open(reply.expect(303).header("location").unwrap()).await
    }

    #[track_caller]
    pub(crate) fn shows(&self, text: &str) {
        assert!(self.html.contains(text), "{text:?} is not in {}", self.html);
    }

    /// The username of whoever has signed in.
    pub(crate) async fn user(&self) -> Option<String> {
        let mut browser = self.clone();
        browser.open("signed-in?ui_locales=en").await;
        browser.between(r#"<p class="hint">as "#, "<")
    }

    pub(crate) fn authenticator_key(&self) -> String {
        self.between(r#"<code id="key">"#, "<").unwrap()
    }

    pub(crate) async fn sign_in(&mut self, username: &str) -> Reply {
        self.submit(&[("username", username), ("password", PASSWORD)]).await
    }

    fn request(&mut self, method: &str, link: &str) -> Pending {
        self.url = self.url.join(link).unwrap();
        let cookies =
            Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}")));
        let path = &self.url[url::Position::BeforePath..];
        self.server
            .request(method, path)
            .header("cookie", &cookies.join("; "))
            .header("accept-language", self.accept_language)
    }

    pub(crate) async fn load(&mut self, request: Pending) -> Reply {
        let reply = request.await;
        for line in reply.headers("set-cookie") {
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
        }
        self.html = String::from_utf8(reply.bytes().into()).unwrap();
        reply
    }
}

#[derive(Clone)]
pub(crate) struct RelyingParty {
    pub(crate) id: String,
    pub(crate) secret: String,
    /// The client at whose issuer it asks.
    pub(crate) client: &'static str,
    server: Session,
}

/// Acme, its app and Ada's browser.
pub(crate) async fn shop(fields: Value) -> (Acme, RelyingParty, Browser) {
    let acme = Acme::start().await;
    let shop = RelyingParty::register(&acme.admin, "acme", fields).await;
    let browser = Browser::at(&acme.guest, "acme");
    (acme, shop, browser)
}

impl RelyingParty {
    pub(crate) async fn register(admin: &Session, client: &'static str, mut fields: Value) -> Self {
        (fields["name"], fields["redirect_uris"]) = (json!("Shop"), json!([CALLBACK]));
        let app = admin.within(client).post("~/apps", fields).await.expect(201);
        let secret = app["secret"].as_str().unwrap_or_default().into();
        Self { id: app.text("id"), secret, client, server: Session::at(admin.url()) }
    }

    /// One that brings its id and secret from another provider.
    pub(crate) fn moved_to(server: &Session, client: &'static str, id: &str, secret: &str) -> Self {
        Self { id: id.into(), secret: secret.into(), client, server: Session::at(server.url()) }
    }

    pub(crate) fn at(&self, client: &'static str) -> Self {
        Self { client, ..self.clone() }
    }

    pub(crate) fn on(&self, server: &Session) -> Self {
        Self { server: Session::at(server.url()), ..self.clone() }
    }

    pub(crate) fn with_secret(&self, secret: &str) -> Self {
        Self { secret: secret.into(), ..self.clone() }
    }

    /// The link of a sound request, but for `changes`.
    pub(crate) fn link(&self, changes: &Pairs) -> String {
        let sound = [
            ("client_id", &*self.id),
            ("redirect_uri", CALLBACK),
            ("response_type", "code"),
            ("scope", "openid"),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
        ];
        format!("/oidc/{}/authorize?{}", self.client, encoded(&[&sound, changes].concat()))
    }

    /// Gets a code, signing in as Ada if that is asked for.
    pub(crate) async fn code(&self, browser: &mut Browser, changes: &Pairs<'_>) -> String {
        let mut reply = browser.open(&self.link(changes)).await;
        if reply.status() == 200 {
            reply = browser.sign_in("ada").await;
        }
        returned(&reply.expect(303), "code").unwrap()
    }

    pub(crate) async fn tokens(&self, browser: &mut Browser, scope: &str) -> Reply {
        self.redeem(&self.code(browser, &[("scope", scope)]).await).await.expect(200)
    }

    pub(crate) fn post(&self, endpoint: &str, form: &Pairs) -> Pending {
        let basic = BASE64.encode(format!("{}:{}", self.id, self.secret).as_bytes());
        let request = self.server.request("POST", &format!("/oidc/{}/{endpoint}", self.client));
        with_form(request.header("authorization", &format!("Basic {basic}")), form)
    }

    pub(crate) fn redeem(&self, code: &str) -> Pending {
        self.redeem_with(code, &[])
    }

    pub(crate) fn redeem_with(&self, code: &str, changes: &Pairs) -> Pending {
        let sound = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", CALLBACK),
            ("code_verifier", VERIFIER),
        ];
        self.post("token", &[&sound, changes].concat())
    }

    pub(crate) fn refresh(&self, tokens: &Reply) -> Pending {
        let token = tokens.text("refresh_token");
        self.post("token", &[("grant_type", "refresh_token"), ("refresh_token", &token)])
    }

    pub(crate) fn as_itself(&self, scope: &str) -> Pending {
        self.post("token", &[("grant_type", "client_credentials"), ("scope", scope)])
    }

    /// The bearer of the access token.
    pub(crate) fn bearer(&self, tokens: &Reply) -> Session {
        self.server.within(self.client).with_token(&tokens.text("access_token"))
    }

    pub(crate) fn userinfo(&self, tokens: &Reply) -> Pending {
        self.bearer(tokens).get(&format!("/oidc/{}/userinfo", self.client))
    }

    pub(crate) async fn is_active(&self, tokens: &Reply, name: &str) -> bool {
        self.post("introspect", &[("token", &tokens.text(name))]).await.expect(200)["active"]
            == true
    }
}
