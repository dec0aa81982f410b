//! `[http]`: the listener for metrics, health checks and other hosts.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};

use super::{Mistake, require};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Http {
    #[serde(deserialize_with = "address")]
    pub listen: Option<SocketAddr>,
    /// Opens everything that holds log text.
    pub read_token_file: Option<PathBuf>,
    /// Also allows acknowledging and silencing.
    pub write_token_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl Http {
    pub(super) fn check(&self) -> Result<(), Mistake> {
        let (cert, key) = (self.cert_file.is_some(), self.key_file.is_some());
        require(key || !cert, "http.cert_file", "it needs key_file beside it")?;
        require(cert || !key, "http.key_file", "it needs cert_file beside it")?;
        let has_token = self.read_token_file.is_some() || self.write_token_file.is_some();
        let exposed = self.listen.is_some_and(|address| !address.ip().is_loopback());
        require(
            cert || !(exposed && has_token),
            "http.listen",
            "tokens and log text would cross the network in the clear: set cert_file and \
             key_file, or listen on 127.0.0.1",
        )
    }
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SocketAddr>, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.trim().replacen("localhost:", "127.0.0.1:", 1).parse().map(Some).map_err(|_| {
        de::Error::custom(format!("`{text}` is not an IP address and port, like 127.0.0.1:9460"))
    })
}
