//! Where people reach the server.

use ebl_bus::{Context, Result};

/// The URL at which people reach the server, shared on the bus. Every link and issuer is built from
/// it, and never from a request's `Host`, which its sender chooses.
#[derive(Clone, Debug)]
pub struct PublicUrl(String);

impl PublicUrl {
    /// Takes a whole URL, such as `https://portal.example.com/`.
    pub fn new(url: &str) -> Self {
        Self(url.trim_end_matches('/').into())
    }

    /// The URL, without a slash at its end.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The issuer of the context's client, below which its pages and OpenID Connect endpoints lie.
    pub fn issuer(cx: &Context) -> Result<String> {
        Ok(format!("{}/oidc/{}", cx.bus().shared::<Self>()?.0, cx.client().id()))
    }
}
