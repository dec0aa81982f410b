//! Fetches a daemon's web pages, with limits, and through `curl` where it asks for Kerberos.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use regionwatch_patterns::clean;
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{StatusCode, Url};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::config::Hbase;

/// A server with 3,000 regions describes them in about 10 MiB.
const MAX_REPLY: usize = 64 << 20;
/// Only `LARGE_AT_ONCE` replies are read past this size at a time, so that many large ones
/// together cannot take all the memory.
const LARGE_REPLY: usize = 4 << 20;
const LARGE_AT_ONCE: usize = 2;
const JSON: &str = "application/json, */*;q=0.1";

pub struct Web {
    client: reqwest::Client,
    timeout: Duration,
    ca_file: Option<PathBuf>,
    keytab: Option<PathBuf>,
    /// Holds the tickets got from the keytab, so that each request need not ask the KDC.
    tickets: OnceLock<std::io::Result<TempDir>>,
    large_replies: Semaphore,
}

impl Web {
    pub fn new(config: &Hbase) -> anyhow::Result<Web> {
        Ok(Web {
            client: crate::net::http_client(config.ca_file.as_deref(), config.timeout)?,
            timeout: config.timeout,
            ca_file: config.ca_file.clone(),
            keytab: config.keytab.clone(),
            tickets: OnceLock::new(),
            large_replies: Semaphore::new(LARGE_AT_ONCE),
        })
    }

    pub async fn get(&self, url: &Url) -> anyhow::Result<String> {
        let body = tokio::time::timeout(self.timeout, self.fetch(url)).await;
        let body = body.map_err(|_| self.too_slow())??;
        Ok(String::from_utf8(body)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }

    fn too_slow(&self) -> anyhow::Error {
        anyhow!("no whole reply within {}", regionwatch_patterns::spoken(self.timeout))
    }

    async fn fetch(&self, url: &Url) -> anyhow::Result<Vec<u8>> {
        let request = self.client.get(url.clone()).header(ACCEPT, JSON);
        let mut response = request.send().await.map_err(|error| self.explain(error))?;
        let mut challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let negotiates =
            challenges.any(|value| value.as_bytes().to_ascii_lowercase().starts_with(b"negotiate"));
        match response.status() {
            StatusCode::UNAUTHORIZED if negotiates => return self.fetch_with_kerberos(url).await,
            status if status.is_redirection() => {
                bail!("it answers {status}; give the address that it redirects to")
            }
            status => ensure!(status.is_success(), "it answers {status}"),
        }
        within_limit(response.content_length().unwrap_or(0).try_into().unwrap_or(usize::MAX))?;
        let (mut body, mut turn) = (Vec::new(), None);
        while let Some(chunk) = response.chunk().await.map_err(|error| self.explain(error))? {
            within_limit(body.len() + chunk.len())?;
            body.extend_from_slice(&chunk);
            if body.len() > LARGE_REPLY && turn.is_none() {
                turn = Some(self.large_replies.acquire().await?);
            }
        }
        Ok(body)
    }

    /// The innermost error is the one that says what happened.
    fn explain(&self, error: reqwest::Error) -> anyhow::Error {
        if error.is_timeout() {
            return self.too_slow();
        }
        let cause = anyhow::Error::from(error).root_cause().to_string();
        match cause.contains("UnknownIssuer") {
            true => anyhow!("its certificate is from an unknown authority: set hbase.ca_file"),
            false => anyhow!(cause),
        }
    }

    async fn fetch_with_kerberos(&self, url: &Url) -> anyhow::Result<Vec<u8>> {
        let mut curl = Command::new("curl");
        // `--disable` must come first. It keeps the user's .curlrc out.
        curl.args(["--disable", "--silent", "--show-error", "--fail", "--globoff"])
            .args(["--negotiate", "--user", ":", "--noproxy", "*", "--proto", "=http,https"])
            .args(["--header", &format!("Accept: {JSON}"), "--url", url.as_str()]);
        if let Some(ca_file) = &self.ca_file {
            curl.arg("--cacert").arg(ca_file);
        }
        if let Some(keytab) = &self.keytab {
            let tickets = self.tickets.get_or_init(TempDir::new).as_ref();
            let tickets = tickets.map_err(|error| anyhow!("cannot keep tickets: {error}"))?;
            curl.env("KRB5_CLIENT_KTNAME", keytab).env("KRB5CCNAME", tickets.path().join("cache"));
        }
        curl.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = curl.spawn().context("it asks for Kerberos, and curl cannot be run")?;

        let mut body = Vec::new();
        let mut output = child.stdout.take().context("curl has no output")?;
        if (&mut output).take(LARGE_REPLY as u64).read_to_end(&mut body).await? == LARGE_REPLY {
            let _turn = self.large_replies.acquire().await?;
            output.take((MAX_REPLY - LARGE_REPLY) as u64 + 1).read_to_end(&mut body).await?;
        }
        within_limit(body.len())?;
        let end = child.wait_with_output().await?;
        let complaint = clean(end.stderr.trim_ascii());
        ensure!(
            !complaint.contains("error: 401"),
            "it asks for Kerberos and no ticket was accepted: run kinit, or set hbase.keytab"
        );
        ensure!(end.status.success(), "it asks for Kerberos, and curl failed: {complaint}");
        Ok(body)
    }
}

fn within_limit(bytes: usize) -> anyhow::Result<()> {
    ensure!(bytes <= MAX_REPLY, "its reply is larger than the limit of {} MiB", MAX_REPLY >> 20);
    Ok(())
}
