//! TLS and HTTP clients, set up the same way everywhere.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// The one TLS provider that we link.
#[allow(deprecated, reason = "it lacks post-quantum key exchange, but builds for old systems")]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Makes it the provider for libraries too. Calling this again does nothing.
pub fn install_crypto() {
    let _ = crypto().install_default();
}

/// Every certificate in a PEM file; at least one.
pub fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let name = path.display();
    let pem = crate::text::read(path).with_context(|| format!("cannot read {name}"))?;
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .with_context(|| format!("{name} is not valid PEM"))?;
    ensure!(!found.is_empty(), "{name} holds no PEM certificate");
    Ok(found)
}

/// Trusts this host's authorities, if it has any, and those in `ca_file`.
pub fn tls_client(ca_file: Option<&Path>) -> anyhow::Result<rustls::ClientConfig> {
    install_crypto();
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if let Some(path) = ca_file {
        for certificate in certificates(path)? {
            roots.add(certificate).with_context(|| format!("cannot use {}", path.display()))?;
        }
    }
    Ok(rustls::ClientConfig::builder_with_provider(crypto().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

/// A client that uses no proxy and follows no redirect. `timeout` covers a whole request.
pub fn http_client(ca_file: Option<&Path>, timeout: Duration) -> anyhow::Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls_client(ca_file)?)
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(timeout)
        .user_agent(concat!("regionwatch/", env!("CARGO_PKG_VERSION")));
    builder.build().context("cannot set up an HTTP client")
}
