//! The server's certificate, which can be renewed while it runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use parking_lot::RwLock;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(Args, Clone, Debug)]
pub(crate) struct TlsSettings {
    /// Serve HTTPS with this PEM file: the certificate, then its chain. SIGHUP reads it again
    #[arg(long, env = "EBL_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The PEM file with the certificate's private key
    #[arg(long, env = "EBL_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub(crate) struct Tls {
    cert: PathBuf,
    key: PathBuf,
    acceptor: RwLock<TlsAcceptor>,
}

impl Tls {
    pub(crate) fn load(settings: &TlsSettings) -> Result<Option<Arc<Self>>> {
        let TlsSettings { tls_cert: Some(cert), tls_key: Some(key) } = settings.clone() else {
            return Ok(None);
        };
        Ok(Some(Arc::new(Self { acceptor: read(&cert, &key)?.into(), cert, key })))
    }

    /// After a failure the certificate in use stays.
    pub(crate) fn reload(&self) -> Result<()> {
        *self.acceptor.write() = read(&self.cert, &self.key)?;
        Ok(())
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.read().clone()
    }
}

fn read(cert: &Path, key: &Path) -> Result<TlsAcceptor> {
    let no_chain = || format!("--tls-cert: cannot read a PEM certificate from {}", cert.display());
    let chain: Vec<_> =
        CertificateDer::pem_file_iter(cert).and_then(Iterator::collect).with_context(no_chain)?;
    ensure!(!chain.is_empty(), no_chain());
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| {
        format!("--tls-key: cannot read an unencrypted PEM key from {}", key.display())
    })?;
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("--tls-cert and --tls-key are no usable pair")?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config).into())
}
