//! Says why mail failed, in words that name the setting to change.

use std::error::Error as _;

use lettre::transport::smtp::Error;
use regionwatch_patterns::spoken;

use crate::config::{Email, Tls};
use crate::outbox::message::{clip, one_line};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Settings,
    Greeting,
    StartTls,
    Login,
    Sender,
    Recipients,
    Message,
}

const HELLO: &str = "Set email.hello_name to this host's full name.";
const LOGIN: &str = "The server wants a login: set email.username and email.password_file.";
const IMPLICIT_TLS: &str = "If this port expects TLS from the first byte, set email.tls = \"tls\".";

/// The first entry whose words are in the error, in lower case, gives the advice.
const ADVICE: &[(&str, &str)] = &[
    ("corrupt message", "This port does not begin with TLS: set email.tls = \"starttls\"."),
    (
        "does not offer starttls",
        "Nothing was sent unencrypted. Use a port that offers it, usually 587, or set \
         email.tls = \"none\" if you trust the network.",
    ),
    (
        "causedasendentity",
        "The server presents an authority's certificate as its own. Give it one that is marked \
         CA:FALSE, and put that one, or its authority, in email.ca_file.",
    ),
    ("unknownissuer", "Put the authority that signed the server's certificate in email.ca_file."),
    ("not valid for name", "email.host must be a name that is in the server's certificate."),
    ("expired", "Renew what has expired, and check this host's clock."),
    ("handshakefailure", "The server must offer TLS 1.2 or later, with forward secrecy."),
    ("connection refused", "Nothing listens there: check email.host and email.port."),
    ("lookup address", "The name does not resolve: check email.host."),
    ("no compatible authentication", "The server offers neither a PLAIN nor a LOGIN login here."),
    ("starttls", "The server wants encryption: set email.tls = \"starttls\"."),
    ("answered 535", "Check email.username and the password."),
    ("answered 530", LOGIN),
    ("helo", HELLO),
    ("ehlo", HELLO),
    ("relay", "The server does not relay for this host: log in, or have this host allowed."),
];

impl Stage {
    fn doing(self, email: &Email) -> String {
        let server = format!("{} port {}", email.host, email.port());
        match self {
            Stage::Settings => "reading the mail settings".into(),
            Stage::Greeting => format!("connecting to {server}"),
            Stage::StartTls => format!("starting TLS with {server}"),
            Stage::Login => format!("logging in to {server}"),
            Stage::Sender => format!("giving the sender to {server}"),
            Stage::Recipients => format!("giving the recipient to {server}"),
            Stage::Message => format!("handing the message to {server}"),
        }
    }
}

pub fn explain(email: &Email, stage: Stage, error: &anyhow::Error) -> String {
    let cause = match error.downcast_ref::<Error>() {
        Some(error) => {
            let detail = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            match error.status() {
                Some(code) => format!("the server answered {code} {detail}"),
                None if detail == "incomplete response" => "the server hung up".into(),
                None => detail,
            }
        }
        None => format!("{error:#}"),
    };
    let words = cause.to_lowercase();
    let known = ADVICE.iter().find(|(sign, _)| words.contains(sign)).map(|(_, advice)| *advice);
    let advice = match stage {
        Stage::Settings => "",
        Stage::Greeting if words.contains("hung up") && email.tls != Tls::Tls => IMPLICIT_TLS,
        _ => known.unwrap_or_default(),
    };
    let cause = clip(cause.trim_end_matches('.'), 300);
    one_line(&format!("Failed while {}: {cause}. {advice}", stage.doing(email)))
}

pub fn explain_timeout(email: &Email, stage: Stage) -> String {
    let advice = match (stage, email.tls) {
        (Stage::Greeting, Tls::Tls) => "A firewall may be dropping the connection.".into(),
        (Stage::Greeting, _) => {
            format!("A firewall may be dropping the connection. {IMPLICIT_TLS}")
        }
        _ => "If the server is only slow, raise email.timeout.".into(),
    };
    format!("Timed out after {} while {}. {advice}", spoken(email.timeout), stage.doing(email))
}
