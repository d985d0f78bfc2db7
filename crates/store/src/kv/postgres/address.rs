//! Reading a `postgres://` URL. No message here quotes the URL, which may hold a password.

use std::net::IpAddr;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::Fault;

/// Where the server is, and how to know it.
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// As an identifier in SQL. Without one, the role's search path decides.
    pub(super) schema: Option<String>,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let url = url.trim();
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err("write it as postgres://USER:PASSWORD@HOST/DATABASE".into());
        }
        // The rest of such a password would be taken for a host or an option, and be shown.
        if url.matches('@').count() > 1 {
            return Err("write an @ within a name or a password as %40".into());
        }
        let (credentials, rest) = url.split_at(url.find('@').unwrap_or_default());
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut options: Vec<_> = query.split('&').filter(|option| !option.is_empty()).collect();
        let [mode, roots, schema] =
            ["sslmode=", "sslrootcert=", "schema="].map(|name| take(name, &mut options));
        let mut config: Config = format!("{credentials}{place}?{}", options.join("&"))
            .parse()
            .map_err(|error| Fault::from(error).to_string())?;

        let uses_tls = match mode.as_deref() {
            None => roots.is_some() || !is_on_this_machine(&config),
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => return Err("`sslmode` must be `verify-full` or `disable`".into()),
        };
        config.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        // A standby's reads may be stale.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("ebl");
        }
        let tls = tls(uses_tls, roots.as_deref().filter(|roots| *roots != "system"))?;
        let schema = schema.map(|name| format!("\"{}\"", name.replace('"', "\"\"")));
        Ok(Self { config, tls: MakeRustlsConnect::new(tls), schema })
    }
}

/// Removes an option that tokio-postgres does not know, or knows only in part.
fn take(name: &str, options: &mut Vec<&str>) -> Option<String> {
    let last = options.extract_if(.., |option| option.starts_with(name)).last()?;
    Some(percent_decode_str(&last[name.len()..]).decode_utf8_lossy().into())
}

fn is_on_this_machine(config: &Config) -> bool {
    config.get_hostaddrs().iter().all(IpAddr::is_loopback)
        && config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            Host::Unix(_) => true,
        })
}

/// Trusts the authorities in the file `roots`, or else those that the system trusts.
fn tls(is_used: bool, roots: Option<&str>) -> Result<ClientConfig, String> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let builder = match roots {
        _ if !is_used => builder.with_root_certificates(RootCertStore::empty()),
        Some(path) => builder.with_root_certificates(authorities(path).map_err(|error| {
            format!("`sslrootcert` must name a file of certificates in PEM ({path}: {error})")
        })?),
        None => builder.with_platform_verifier().map_err(|error| error.to_string())?,
    };
    Ok(builder.with_no_client_auth())
}

fn authorities(path: &str) -> Result<RootCertStore, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path)? {
        roots.add(certificate?)?;
    }
    if roots.is_empty() { Err("it has none".into()) } else { Ok(roots) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_the_url_says_so() {
        for (url, is_local) in [
            ("postgres://ebl@localhost/ebl", true),
            ("postgresql://ebl@[::1]:5433,127.0.0.1/ebl", true),
            ("postgres:///ebl?host=/run/postgresql", true),
            ("postgres://ebl@db.example/ebl", false),
            ("postgres://ebl@localhost,db.example/ebl", false),
            ("postgres://ebl@localhost/ebl?hostaddr=192.0.2.1", false),
        ] {
            assert_eq!(is_on_this_machine(&url.parse().unwrap()), is_local, "{url}");
        }
        let plain = Address::parse("postgres://ebl@db.example/ebl?sslmode=disable").unwrap();
        assert_eq!(plain.config.get_ssl_mode(), SslMode::Disable);
    }

    #[test]
    fn a_password_may_look_like_options_and_a_schema_like_sql() {
        let url = "postgres://ebl:a?schema=b&c%40@localhost/ebl?schema=x%22;y&connect_timeout=3";
        let address = Address::parse(url).unwrap();
        assert_eq!(address.config.get_password(), Some(&b"a?schema=b&c@"[..]));
        assert_eq!(address.schema.as_deref(), Some(r#""x"";y""#));
    }

    #[test]
    fn a_refusal_names_the_cause_and_never_the_password() {
        for (url, cause) in [
            ("mysql://ebl:hunter2@localhost/ebl", "postgres://"),
            ("postgres://ebl:a@hunter2@localhost/ebl", "%40"),
            ("postgres://ebl:hunter2/ebl", "port"),
            ("postgres://ebl:hunter2@localhost/ebl?sslmode=prefer", "verify-full"),
            ("postgres://ebl:hunter2@localhost/ebl?colour=red", "colour"),
            ("postgres://ebl:hunter2@localhost/ebl?sslrootcert=/dev/null", "it has none"),
        ] {
            let message = Address::parse(url).err().unwrap();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
