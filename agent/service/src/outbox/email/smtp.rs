//! One SMTP session.
//!
//! This drives lettre's connection, not its transport. The transport's timeout covers the connect
//! alone, and it does not tell which recipients were refused.

use std::error::Error as _;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use lettre::Address;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::ClientId;

use super::explain::{Stage, explain, explain_timeout};
use crate::config::{Email, Tls};
use crate::outbox::{Outcome, Refusal};

const QUIT_TIMEOUT: Duration = Duration::from_secs(5);
/// Enhanced status codes, of RFC 3463 and RFC 7505.
const NO_SUCH_ADDRESS: [&str; 5] = ["5.1.1", "5.1.2", "5.1.3", "5.1.6", "5.1.10"];

pub async fn send(email: &Email, from: &Address, to: &[Address], message: &[u8]) -> Outcome {
    let mut session = Session { email, stage: Stage::Greeting };
    match tokio::time::timeout(email.timeout, session.run(from, to, message)).await {
        Ok(Ok(refusals)) => Outcome::Answered(refusals),
        Ok(Err(error)) => Outcome::Failed(explain(email, session.stage, &error)),
        Err(_) => Outcome::Failed(explain_timeout(email, session.stage)),
    }
}

struct Session<'a> {
    email: &'a Email,
    stage: Stage,
}

impl Session<'_> {
    async fn run(
        &mut self,
        from: &Address,
        to: &[Address],
        message: &[u8],
    ) -> anyhow::Result<Vec<Refusal>> {
        let mut connection = self.open(from).await?;
        self.stage = Stage::Sender;
        connection.command(Mail::new(Some(from.clone()), Vec::new())).await?;

        self.stage = Stage::Recipients;
        let (mut accepted, mut refusals) = (Vec::new(), Vec::new());
        for address in to {
            match connection.command(Rcpt::new(address.clone(), Vec::new())).await {
                Ok(_) => accepted.push(address),
                Err(error) => refusals.extend(self.refuse(&[address], error)?),
            }
        }
        if !accepted.is_empty() {
            self.stage = Stage::Message;
            let transfer = async {
                let reply = connection.command(Data).await?;
                let reply = if reply.has_code(354) {
                    connection.message(message).await?
                } else {
                    return Ok(false);
                };
                Ok(reply.has_code(250))
            };
            match transfer.await {
                Ok(taken) => ensure!(taken, "the server's replies are out of step"),
                Err(error) => refusals.extend(self.refuse(&accepted, error)?),
            }
        }
        // The mail is delivered. That must be recorded at once, even if QUIT fails.
        tokio::spawn(async move { tokio::time::timeout(QUIT_TIMEOUT, connection.quit()).await });
        Ok(refusals)
    }

    async fn open(&mut self, from: &Address) -> anyhow::Result<AsyncSmtpConnection> {
        let email = self.email;
        self.stage = Stage::Settings;
        let login = match email.username.clone().zip(email.password_path()) {
            Some((user, path)) => Some(Credentials::new(user, crate::text::read_secret(&path)?)),
            None => None,
        };
        let (implicit, upgrade) = match email.tls {
            Tls::Tls => (Some(tls_parameters(email)?), None),
            Tls::Starttls => (None, Some(tls_parameters(email)?)),
            Tls::None => (None, None),
        };
        let hello = hello_name(email, &crate::hostname(), from);

        self.stage = Stage::Greeting;
        let server = (email.host.as_str(), email.port());
        let mut connection =
            AsyncSmtpConnection::connect_tokio1(server, None, &hello, implicit, None).await?;
        if let Some(parameters) = upgrade {
            self.stage = Stage::StartTls;
            if !connection.can_starttls() {
                bail!("the server does not offer STARTTLS");
            }
            connection.starttls(parameters, &hello).await?;
        }
        if let Some(credentials) = login {
            self.stage = Stage::Login;
            connection.auth(&[Mechanism::Plain, Mechanism::Login], &credentials).await?;
        }
        Ok(connection)
    }

    /// Turns the server's "no" into refusals. Anything else that went wrong ends the session.
    fn refuse(&self, addresses: &[&Address], error: Error) -> Result<Vec<Refusal>, Error> {
        if error.status().is_none_or(|code| u16::from(code) == 421) {
            return Err(error);
        }
        // Servers refuse our name, login or network with the same 550 as an unknown address. Those
        // can be fixed, and the alert should still be there when they are.
        let reply = error.source().map(ToString::to_string).unwrap_or_default();
        let status = reply.split_whitespace().next().unwrap_or_default();
        let is_final = self.stage == Stage::Recipients && NO_SUCH_ADDRESS.contains(&status);
        let reason = explain(self.email, self.stage, &error.into());
        let refusal =
            |to: &&Address| Refusal { to: to.to_string(), reason: reason.clone(), is_final };
        Ok(addresses.iter().map(refusal).collect())
    }
}

/// Trusts this host's authorities, and those in `ca_file`.
fn tls_parameters(email: &Email) -> anyhow::Result<TlsParameters> {
    crate::net::install_crypto();
    let mut builder = TlsParameters::builder(email.host.clone());
    if let Some(path) = &email.ca_file {
        for certificate in crate::net::certificates(path)? {
            builder = builder.add_root_certificate(Certificate::from_der(certificate.to_vec())?);
        }
    }
    builder.build().context("cannot set up TLS")
}

/// Strict relays refuse a name without a domain, so a bare host name gets the sender's.
pub fn hello_name(email: &Email, host: &str, from: &Address) -> ClientId {
    let name = match &email.hello_name {
        Some(name) => name.clone(),
        None if host.contains('.') => host.to_owned(),
        None => format!("{host}.{}", from.domain()),
    };
    match name.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => ClientId::Ipv4(address),
        Ok(IpAddr::V6(address)) => ClientId::Ipv6(address),
        Err(_) => ClientId::Domain(name),
    }
}
