//! Reading an SMTP URL. No message here quotes it, as it may hold a password.

use ebl_bus::{Error, Result};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::transport::smtp::{SMTP_PORT, SUBMISSION_PORT, SUBMISSIONS_PORT};
use percent_encoding::percent_decode_str;
use url::Url;

/// The SMTP server that takes all mail.
pub(crate) struct Relay {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) tls: Tls,
    pub(super) hello: ClientId,
    pub(super) credentials: Option<Credentials>,
}

impl Relay {
    /// It is greeted with the URL's path, or else with `own_domain`.
    pub(crate) fn new(url: &str, own_domain: &str) -> Result<Self> {
        let refused = || {
            Error::invalid(
                "an SMTP URL is smtps://user:password@host, smtp://user:password@host?tls=required \
                 or smtp://host:port",
            )
        };
        let url: Url = url.parse().map_err(|_| refused())?;
        let host = url.host_str().ok_or_else(refused)?.trim_matches(['[', ']']).to_owned();
        let parameters =
            || TlsParameters::new(host.clone()).map_err(|error| Error::invalid(error.to_string()));
        // A password must not cross a network in clear.
        let needs_tls =
            url.password().is_some() && !matches!(&*host, "localhost" | "127.0.0.1" | "::1");
        let asked = url.query_pairs().find(|(name, _)| name == "tls").map(|(_, mode)| mode);
        let (tls, port) = match (url.scheme(), asked.as_deref().or(needs_tls.then_some("required")))
        {
            ("smtps", _) => (Tls::Wrapper(parameters()?), SUBMISSIONS_PORT),
            ("smtp", Some("required")) => (Tls::Required(parameters()?), SUBMISSION_PORT),
            ("smtp", Some("opportunistic")) => (Tls::Opportunistic(parameters()?), SUBMISSION_PORT),
            ("smtp", None) => (Tls::None, SMTP_PORT),
            _ => return Err(refused()),
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials =
            url.password().map(|it| Credentials::new(decode(url.username()), decode(it)));
        let hello = Some(url.path().trim_matches('/')).filter(|name| !name.is_empty());
        let hello = ClientId::Domain(hello.unwrap_or(own_domain).into());
        Ok(Self { host, port: url.port().unwrap_or(port), tls, hello, credentials })
    }

    pub(crate) fn host(&self) -> &str {
        &self.host
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_for_another_host_brings_tls_with_it() {
        let relay = |url| Relay::new(url, "example.com").unwrap();
        let remote = relay("smtp://ebl:secret@mail.example");
        assert!(matches!((remote.tls, remote.port), (Tls::Required(_), 587)));
        assert!(matches!(relay("smtps://ebl:secret@mail.example").tls, Tls::Wrapper(_)));
        for url in ["smtp://ebl:secret@[::1]:1025", "smtp://mail.example"] {
            assert!(matches!(relay(url).tls, Tls::None), "{url}");
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_being_repeated() {
        let refusal = Relay::new("https://ebl:hunter2@mail.example", "example.com").err();
        assert!(!format!("{:#}", refusal.unwrap()).contains("hunter2"));
    }
}
