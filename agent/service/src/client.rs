//! Asks a running agent, through its socket or over HTTPS. Each request makes its own connection,
//! so a client outlives a restart of the agent.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::Report;
use regionwatch_patterns::{clean, is_loopback};
use reqwest::Url;

use crate::config::Config;
use crate::serve::socket;
use crate::{net, text};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER: usize = 256 << 20;
const NO_AGENT: &str = "the answer is not that of a regionwatch agent";

/// How to reach an agent on another host.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct RemoteOptions {
    /// Ask the agent at this address, such as https://rs1.example.com:9460
    #[arg(long, value_name = "URL", help_heading = "Another host")]
    pub url: Option<Url>,
    /// A file with its read token or its write token
    #[arg(long, value_name = "FILE", requires = "url", help_heading = "Another host")]
    pub token_file: Option<PathBuf>,
    /// A file with its write token, which is sent only to acknowledge or silence
    #[arg(long, value_name = "FILE", requires = "url", help_heading = "Another host")]
    pub write_token_file: Option<PathBuf>,
    /// A PEM file with the authority that signed its certificate
    #[arg(long, value_name = "FILE", requires = "url", help_heading = "Another host")]
    pub ca_file: Option<PathBuf>,
}

pub enum Client {
    /// With the state folder.
    Local(PathBuf),
    Remote(Box<Remote>),
}

impl Client {
    /// Checks the options. Whether the agent is there shows at the first request.
    pub fn connect(config: &Config, options: &RemoteOptions) -> anyhow::Result<Client> {
        Ok(match &options.url {
            Some(url) => Client::Remote(Box::new(Remote::new(url, options)?)),
            None => Client::Local(config.state_dir.clone()),
        })
    }

    pub fn ask(&self, request: Request) -> anyhow::Result<Response> {
        let answer = match self {
            Client::Local(state_dir) => {
                ask_socket(state_dir, &request).map_err(|error| explain(state_dir, &error))?
            }
            Client::Remote(remote) => remote.runtime.block_on(remote.ask(&request))?,
        };
        ensure!(!has_too_many_objects(&answer), NO_AGENT);
        serde_json::from_slice(&answer).context(NO_AGENT)
    }

    pub fn report(&self) -> anyhow::Result<Report> {
        match self.ask(Request::Report)? {
            Response::Report(report) => Ok(*report),
            Response::Refused(reason) => bail!(reason),
            _ => bail!("the agent answered with something other than its report"),
        }
    }
}

/// Fields have defaults, so `{}` would become an incident of some hundred bytes. An agent writes
/// every field, and none of its objects is this short.
fn has_too_many_objects(json: &[u8]) -> bool {
    const BYTES_AN_OBJECT: usize = 32;
    let (mut objects, mut in_string, mut is_escaped) = (0, false, false);
    for byte in json {
        match byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'{' if !in_string => objects += 1,
            _ => {}
        }
    }
    objects > 10_000 + json.len() / BYTES_AN_OBJECT
}

fn ask_socket(state_dir: &Path, request: &Request) -> io::Result<Vec<u8>> {
    let mut stream = socket::with_address(state_dir, |address| UnixStream::connect(address))?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
    let mut answer = Vec::new();
    BufReader::new(stream.take(MAX_ANSWER as u64)).read_until(b'\n', &mut answer)?;
    if answer.ends_with(b"\n") { Ok(answer) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

fn explain(state_dir: &Path, error: &io::Error) -> anyhow::Error {
    let path = socket::path_in(state_dir);
    let path = path.display();
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => anyhow!(
            "no agent is running at {path}. Start one with `systemctl start regionwatch` or \
             `regionwatch run`, or look at the logs without one: `regionwatch watch`"
        ),
        ErrorKind::PermissionDenied => anyhow!(
            "you may not use {path}. Join the group that `group` names in the agent's \
             configuration, or use sudo"
        ),
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            anyhow!("the agent at {path} did not answer within {} s", TIMEOUT.as_secs())
        }
        _ => anyhow!("lost the agent at {path}: {error}"),
    }
}

pub struct Remote {
    url: Url,
    read_token: String,
    write_token: String,
    http: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl Remote {
    fn new(url: &Url, options: &RemoteOptions) -> anyhow::Result<Remote> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local =
            host == "localhost" || (host.parse::<std::net::IpAddr>().is_ok() && is_loopback(host));
        ensure!(
            url.scheme() == "https" || (url.scheme() == "http" && is_local),
            "--url must start with https://, or the token would cross the network in the clear"
        );
        let (read, write) = (options.token_file.as_deref(), options.write_token_file.as_deref());
        let token =
            |file: Option<&Path>| text::read_secret(file.context("--url needs --token-file")?);
        let mut url = url.clone();
        url.set_path(&format!("{}/ask", url.path().trim_end_matches('/')));
        Ok(Remote {
            url,
            read_token: token(read.or(write))?,
            write_token: token(write.or(read))?,
            http: net::http_client(options.ca_file.as_deref(), TIMEOUT)?,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        })
    }

    async fn ask(&self, request: &Request) -> anyhow::Result<Vec<u8>> {
        let agent = self.url.origin().ascii_serialization();
        let unreachable = |error: reqwest::Error| {
            let error = anyhow::Error::from(error);
            let cause = error.root_cause().to_string();
            let hint = match () {
                () if cause.contains("UnknownIssuer") => " (--ca-file names a private authority)",
                () if cause.contains("corrupt message") => " (it may have no certificate set)",
                () => "",
            };
            anyhow!("cannot ask the agent at {agent}: {cause}{hint}")
        };
        let token = if request.writes() { &self.write_token } else { &self.read_token };
        let sent = self.http.post(self.url.clone()).bearer_auth(token).json(request).send();
        let mut response = sent.await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            ensure!(body.len() + chunk.len() <= MAX_ANSWER, "{agent} sent more than 256 MiB");
            body.extend_from_slice(&chunk);
        }
        let status = response.status();
        let first_line = || clean(&body[..body.len().min(200)]).lines().next().map(str::to_owned);
        ensure!(
            status.is_success(),
            "{agent} answered {status}: {}",
            first_line().unwrap_or_default()
        );
        Ok(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_in_log_text_are_not_objects() {
        let braces = "{},".repeat(100_000);
        assert!(has_too_many_objects(format!(r#"["\\", {braces} 1]"#).as_bytes()));
        assert!(!has_too_many_objects(format!(r#"["\"{braces}"]"#).as_bytes()));
    }
}
