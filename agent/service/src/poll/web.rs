//! Fetches a daemon's web pages, with limits, and through `curl` where it asks for Kerberos.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use regionwatch_patterns::{Time, clean};
use reqwest::header::{
    ACCEPT, CONTENT_RANGE, HeaderMap, HeaderName, LAST_MODIFIED, RANGE, WWW_AUTHENTICATE,
};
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
const SMALL_REPLY: usize = 64 << 10;
const JSON: &str = "application/json, */*;q=0.1";

/// The daemon gave no whole reply in time.
#[derive(Debug, thiserror::Error)]
#[error("no whole reply within {}", regionwatch_patterns::spoken(*.0))]
pub struct TooSlow(pub Duration);

/// The daemon answered, and would not serve the page.
#[derive(Debug, thiserror::Error)]
#[error("it answers {0}{hint}", hint = hint_for(*.0))]
pub struct Declined(pub StatusCode);

fn hint_for(status: StatusCode) -> &'static str {
    match status {
        StatusCode::FORBIDDEN => {
            ": with hadoop.security.authorization on, add this user to \
             hbase.security.authentication.spnego.admin.users for HBase, or to \
             dfs.cluster.administrators for HDFS"
        }
        _ if status.is_redirection() => "; give the address that it redirects to",
        _ => "",
    }
}

struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

/// Some bytes of a file.
#[derive(Default)]
pub struct Part {
    pub bytes: Vec<u8>,
    /// That of the whole file. It is 0 if the range began past its end.
    pub size: u64,
    pub modified: Option<Time>,
}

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
        let Reply { status, body, .. } = self.fetch_in_time(url, None).await?;
        ensure!(status.is_success(), Declined(status));
        Ok(String::from_utf8(body)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }

    /// `range` is as in HTTP: `10-19`.
    pub async fn get_part(&self, url: &Url, range: &str) -> anyhow::Result<Part> {
        let Reply { status, headers, body } = self.fetch_in_time(url, Some(range)).await?;
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let size = header(CONTENT_RANGE).and_then(|range| range.rsplit_once('/')?.1.parse().ok());
        let modified = header(LAST_MODIFIED).and_then(|text| jiff::fmt::rfc2822::parse(text).ok());
        let modified = modified.map(|time| time.timestamp().into());
        match (status, size) {
            (StatusCode::PARTIAL_CONTENT, Some(size)) => Ok(Part { bytes: body, size, modified }),
            (StatusCode::RANGE_NOT_SATISFIABLE, _) => Ok(Part::default()),
            // Some versions answer so for a file that is empty.
            (StatusCode::OK, _) if header(reqwest::header::CONTENT_LENGTH) == Some("0") => {
                Ok(Part::default())
            }
            _ if status.is_success() => bail!("it does not serve parts of files"),
            _ => bail!(Declined(status)),
        }
    }

    /// Whether anything answers. A refusal of the page will do, so no ticket is needed.
    pub async fn touch(&self, url: &Url) -> anyhow::Result<()> {
        let mut response =
            self.client.get(url.clone()).send().await.map_err(|it| self.explain(it))?;
        // The connection is used again only if the reply has been read.
        let mut read = 0;
        while read < SMALL_REPLY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            read += chunk.len();
        }
        Ok(())
    }

    async fn fetch_in_time(&self, url: &Url, range: Option<&str>) -> anyhow::Result<Reply> {
        let reply = tokio::time::timeout(self.timeout, self.fetch(url, range)).await;
        reply.map_err(|_| TooSlow(self.timeout))?
    }

    async fn fetch(&self, url: &Url, range: Option<&str>) -> anyhow::Result<Reply> {
        let mut request = self.client.get(url.clone()).header(ACCEPT, JSON);
        if let Some(range) = range {
            request = request.header(RANGE, format!("bytes={range}"));
        }
        let mut response = request.send().await.map_err(|error| self.explain(error))?;
        let mut challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let negotiates =
            challenges.any(|value| value.as_bytes().to_ascii_lowercase().starts_with(b"negotiate"));
        let (status, headers) = (response.status(), response.headers().clone());
        if status == StatusCode::UNAUTHORIZED && negotiates {
            return self.fetch_with_kerberos(url, range).await;
        }
        // With a range that it cannot serve, a daemon may send the whole file.
        if !status.is_success() || range.is_some() && status != StatusCode::PARTIAL_CONTENT {
            return Ok(Reply { status, headers, body: Vec::new() });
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
        Ok(Reply { status, headers, body })
    }

    /// The innermost error is the one that says what happened.
    fn explain(&self, error: reqwest::Error) -> anyhow::Error {
        if error.is_timeout() {
            return TooSlow(self.timeout).into();
        }
        let cause = anyhow::Error::from(error).root_cause().to_string();
        match cause.contains("UnknownIssuer") {
            true => anyhow!("its certificate is from an unknown authority: set hbase.ca_file"),
            false => anyhow!(cause),
        }
    }

    async fn fetch_with_kerberos(&self, url: &Url, range: Option<&str>) -> anyhow::Result<Reply> {
        let (mut curl, heads) = (Command::new("curl"), tempfile::NamedTempFile::new()?);
        // `--disable` must come first. It keeps the user's .curlrc out.
        curl.args(["--disable", "--silent", "--show-error", "--fail", "--globoff"])
            .args(["--negotiate", "--user", ":", "--noproxy", "*", "--proto", "=http,https"])
            .args(["--header", &format!("Accept: {JSON}"), "--url", url.as_str()]);
        curl.arg("--dump-header").arg(heads.path());
        curl.args(range.into_iter().flat_map(|range| ["--range", range]));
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
        let head = last_head(&std::fs::read_to_string(heads.path())?);
        match head.filter(|(status, _)| end.status.success() || !status.is_success()) {
            Some((status, headers)) => Ok(Reply { status, headers, body }),
            None => bail!("it asks for Kerberos, and curl failed: {complaint}"),
        }
    }
}

/// The last of the replies whose heads curl has written out.
fn last_head(heads: &str) -> Option<(StatusCode, HeaderMap)> {
    let mut lines = heads.trim_end().rsplit("\r\n\r\n").next()?.lines();
    let status = lines.next()?.split(' ').nth(1)?.parse().ok()?;
    let headers = lines.filter_map(|line| {
        let (name, value) = line.split_once(':')?;
        Some((name.parse::<HeaderName>().ok()?, value.trim().parse().ok()?))
    });
    Some((status, headers.collect()))
}

fn within_limit(bytes: usize) -> anyhow::Result<()> {
    ensure!(bytes <= MAX_REPLY, "its reply is larger than the limit of {} MiB", MAX_REPLY >> 20);
    Ok(())
}
