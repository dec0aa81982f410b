//! Mail through a real SMTP server, with TLS and a login.

use crate::receivers::{Server, certificate, free_port};
use crate::support::{Outcome, Sandbox, assert_contains};

const STARTTLS: &str = "--smtp-require-starttls";

struct Relay {
    server: Server,
    sandbox: Sandbox,
    settings: String,
}

impl Relay {
    fn start(requirement: &str) -> Relay {
        let sandbox = Sandbox::new();
        certificate(&sandbox, "ca", true, None);
        certificate(&sandbox, "server", false, Some("ca"));
        Relay::with_certificates(sandbox, requirement)
    }

    fn with_certificates(sandbox: Sandbox, requirement: &str) -> Relay {
        let port = free_port();
        sandbox.write("password", "s3cret\n");
        let settings = format!(
            "[email]\nhost = '127.0.0.1'\nport = {port}\nfrom = 'rw@example.com'\n\
             to = ['ops@example.com']\nca_file = 'ca.pem'\n\
             username = 'rw'\npassword_file = 'password'\n"
        );
        Relay { server: Server::mailpit(&sandbox, port, requirement), sandbox, settings }
    }

    /// With one piece of the right settings replaced.
    fn test_email(&self, old: &str, new: &str) -> Outcome {
        self.sandbox.write("rw.toml", self.settings.replacen(old, new, 1));
        self.sandbox.run(&["test-email", "--config", "rw.toml"])
    }

    fn count(&self) -> u64 {
        self.server.get("/api/v1/messages")["total"].as_u64().unwrap()
    }
}

#[test]
#[ignore = "needs Mailpit"]
fn starttls_with_a_private_authority_and_a_login() {
    let relay = Relay::start(STARTTLS);
    let login = "username = 'rw'\npassword_file = 'password'";
    for (old, new, wanted) in [
        ("ca_file = 'ca.pem'", "", "in email.ca_file"),
        ("127.0.0.1", "localhost", "email.host must be a name that is in the server's certificate"),
        ("username = 'rw'", "username = 'other'", "Check email.username and the password"),
        (login, "", "The server wants a login"),
        (login, "tls = 'none'", "The server wants encryption"),
        (login, "tls = 'tls'", "This port does not begin with TLS"),
    ] {
        assert_contains(&relay.test_email(old, new).error(), wanted);
    }
    assert_eq!(relay.count(), 0);
    relay.test_email("", "").success();
    let mail = relay.server.get("/api/v1/message/latest");
    assert_eq!(mail["Username"], "rw");
    assert_contains(mail["Text"].as_str().unwrap(), "This is a test");
}

#[test]
#[ignore = "needs Mailpit"]
fn implicit_tls() {
    let relay = Relay::start("--smtp-require-tls");
    let error = relay.test_email("port", "timeout = '2s'\nport").error();
    assert_contains(&error, "set email.tls = \"tls\"");
    relay.test_email("port", "tls = 'tls'\nport").success();
    assert_eq!(relay.count(), 1);
}

#[test]
#[ignore = "needs Mailpit"]
fn the_hosts_own_authorities_are_trusted_beside_ca_file() {
    let relay = Relay::start(STARTTLS);
    certificate(&relay.sandbox, "unrelated", true, None);
    assert_contains(&relay.test_email("ca.pem", "unrelated.pem").error(), "UnknownIssuer");
    let mut command = relay.sandbox.command(&["test-email", "--config", "rw.toml"]);
    Outcome::of(command.env("SSL_CERT_FILE", "ca.pem")).success();
}

#[test]
#[ignore = "needs Mailpit"]
fn a_self_signed_certificate_works_unless_it_is_an_authoritys() {
    for is_authority in [false, true] {
        let sandbox = Sandbox::new();
        certificate(&sandbox, "server", is_authority, None);
        let relay = Relay::with_certificates(sandbox, STARTTLS);
        let outcome = relay.test_email("ca.pem", "server.pem");
        if is_authority {
            assert_contains(&outcome.error(), "Give it one that is marked CA:FALSE");
        } else {
            outcome.success();
        }
    }
}
