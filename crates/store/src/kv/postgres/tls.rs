//! Whom a connection to PostgreSQL trusts, and the certificate that it shows.

use std::error::Error;
use std::sync::Arc;

use rustls::CertificateError::{self, NotValidForNameContext};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore, SignatureScheme,
};
use rustls_platform_verifier::BuilderVerifierExt;

/// The paths in `sslrootcert`, `sslcert` and `sslkey`.
pub(super) struct TlsFiles {
    pub(super) roots: Option<String>,
    pub(super) certificate: Option<String>,
    pub(super) key: Option<String>,
}

impl TlsFiles {
    pub(super) fn has_any(&self) -> bool {
        self.roots.is_some() || self.certificate.is_some() || self.key.is_some()
    }

    /// Without `roots`, the system's authorities are trusted. No file is read unless TLS `is_used`.
    pub(super) fn config(&self, is_used: bool) -> Result<ClientConfig, String> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        if !is_used {
            return Ok(builder
                .with_root_certificates(RootCertStore::empty())
                .with_no_client_auth());
        }
        let builder = match self.roots.as_deref().filter(|roots| *roots != "system") {
            Some(path) => {
                let trusted =
                    Trusted::read(path, provider.clone()).map_err(unusable("sslrootcert", path))?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(trusted))
            }
            None => builder.with_platform_verifier().map_err(|error| error.to_string())?,
        };
        match (&self.certificate, &self.key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (None, Some(_)) => Err("`sslkey` needs `sslcert`".into()),
            (Some(path), key) => {
                let chain = certificates(path).map_err(unusable("sslcert", path))?;
                let key = key.as_ref().unwrap_or(path);
                let key = PrivateKeyDer::from_pem_file(key).map_err(|error| {
                    format!("`sslkey` must name an unencrypted private key in PEM ({key}: {error})")
                })?;
                let key = provider.key_provider.load_private_key(key);
                let key = key.map_err(|error| format!("`sslkey` cannot be used: {error}"))?;
                let identity = CertifiedKey::new(chain, key);
                // Other faults are for the server to judge. rustls cannot read X.509 version 1,
                // which `openssl x509 -req` writes and PostgreSQL takes.
                if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
                    return Err("`sslkey` does not go with `sslcert`".into());
                }
                Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
            }
        }
    }
}

fn unusable(option: &str, path: &str) -> impl FnOnce(Box<dyn Error>) -> String {
    move |error| format!("`{option}` must name a file of certificates in PEM ({path}: {error})")
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, Box<dyn Error>> {
    let certificates = CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?;
    if certificates.is_empty() { Err("it has none".into()) } else { Ok(certificates) }
}

/// Trusts the certificates of a file as authorities, and each as a server's own.
///
/// `openssl req -x509` marks a self-signed certificate as an authority, which rustls does not
/// accept from a server.
#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    as_authorities: Arc<WebPkiServerVerifier>,
}

impl Trusted {
    fn read(path: &str, provider: Arc<CryptoProvider>) -> Result<Self, Box<dyn Error>> {
        let (certificates, mut roots) = (certificates(path)?, RootCertStore::empty());
        certificates.iter().try_for_each(|certificate| roots.add(certificate.clone()))?;
        let as_authorities = WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
        Ok(Self { certificates, as_authorities: as_authorities.build()? })
    }
}

impl ServerCertVerifier for Trusted {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.as_authorities.verify_server_cert(shown, intermediates, name, ocsp, now) {
            // Its dates are checked first, so one that has expired still fails.
            Err(rustls::Error::InvalidCertificate(fault))
                if !is_about_dates(&fault) && self.certificates.contains(shown) =>
            {
                verify_listed_names(shown, name)
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.as_authorities.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.as_authorities.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.as_authorities.supported_verify_schemes()
    }
}

fn is_about_dates(fault: &CertificateError) -> bool {
    use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
    matches!(fault, Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. })
}

/// A pinned certificate need not list any name: the one of PostgreSQL's manual has only a subject.
fn verify_listed_names(
    pinned: &CertificateDer<'_>,
    name: &ServerName<'_>,
) -> Result<ServerCertVerified, rustls::Error> {
    match verify_server_name(&ParsedCertificate::try_from(pinned)?, name) {
        Err(rustls::Error::InvalidCertificate(NotValidForNameContext { presented, .. }))
            if presented.is_empty() => {}
        verdict => verdict?,
    }
    Ok(ServerCertVerified::assertion())
}
