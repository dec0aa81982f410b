//! The files that `[http]` names.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use tokio_rustls::TlsAcceptor;

use super::Http;
use crate::{net, text};

const SHORTEST_TOKEN: usize = 16;

/// The tokens and the certificate, as read at the last start or reload.
pub struct Access {
    pub read_token: Option<String>,
    pub write_token: Option<String>,
    pub tls: Option<TlsAcceptor>,
}

impl Access {
    pub fn load(config: &Http) -> anyhow::Result<Access> {
        let read_token = config.read_token_file.as_deref().map(token).transpose()?;
        let write_token = config.write_token_file.as_deref().map(token).transpose()?;
        ensure!(
            read_token.is_none() || read_token != write_token,
            "[http]: the read token and the write token must differ"
        );
        let files = config.cert_file.as_deref().zip(config.key_file.as_deref());
        let tls = files.map(|(cert, key)| acceptor(cert, key)).transpose()?;
        Ok(Access { read_token, write_token, tls })
    }
}

fn token(path: &Path) -> anyhow::Result<String> {
    let token = text::read_secret(path)?;
    ensure!(
        token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "the token in {} must be {SHORTEST_TOKEN} or more ASCII characters without spaces, such as \
         the output of `openssl rand -hex 32`",
        path.display()
    );
    Ok(token)
}

fn acceptor(cert_file: &Path, key_file: &Path) -> anyhow::Result<TlsAcceptor> {
    let name = key_file.display();
    let pem = text::read(key_file).with_context(|| format!("cannot read {name}"))?;
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok();
    let key = key.with_context(|| format!("{name} holds no unencrypted PEM private key"))?;
    let config = rustls::ServerConfig::builder_with_provider(net::crypto().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(net::certificates(cert_file)?, key)
        .with_context(|| format!("cannot use {name} with {}", cert_file.display()))?;
    Ok(Arc::new(config).into())
}
