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
    build(reqwest::Client::builder().no_proxy(), ca_file, timeout)
}

/// The same for a service on the internet, which a cluster's hosts may reach only through `HTTPS_PROXY`.
pub fn internet_client(
    ca_file: Option<&Path>,
    timeout: Duration,
) -> anyhow::Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder().no_proxy();
    let address = ["HTTPS_PROXY", "https_proxy"].into_iter().find_map(|it| std::env::var(it).ok());
    if let Some(address) = address.filter(|address| !address.is_empty()) {
        // The address may hold a password, so no message repeats it.
        let proxy = reqwest::Proxy::https(address).ok().context("HTTPS_PROXY is not a URL")?;
        builder = builder.proxy(proxy.no_proxy(reqwest::NoProxy::from_env()));
    }
    build(builder, ca_file, timeout)
}

fn build(
    builder: reqwest::ClientBuilder,
    ca_file: Option<&Path>,
    timeout: Duration,
) -> anyhow::Result<reqwest::Client> {
    let builder = builder
        .tls_backend_preconfigured(tls_client(ca_file)?)
        .redirect(reqwest::redirect::Policy::none())
        .timeout(timeout)
        .user_agent(concat!("regionwatch/", env!("CARGO_PKG_VERSION")));
    builder.build().context("cannot set up an HTTP client")
}
