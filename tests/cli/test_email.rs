//! `test-email`, and through it the ways in which SMTP clients are known to go wrong.

use crate::support::smtp::{Reply, Smtp};
use crate::support::{Outcome, Sandbox, assert_contains};

const TO: &str = "to = ['ops@example.com']\n";

fn test_email(config: String) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("rw.toml", format!("cluster = 'prod'\n{config}"));
    sandbox.write("credentials/smtp", "\u{feff}s3cret\r\n");
    let mut command = sandbox.command(&["test-email", "--config", "rw.toml"]);
    Outcome::of(command.env("CREDENTIALS_DIRECTORY", sandbox.path("credentials")))
}

fn refusing(command: &'static str, answer: &'static str) -> Smtp {
    Smtp::scripted(move |line| line.starts_with(command).then_some(Reply::Say(answer)))
}

#[test]
fn it_mails_everyone_with_a_message_id_and_a_qualified_hello() {
    let smtp = Smtp::start();
    let route = "[[alerts.route]]\nseverity = 'critical'\nto = ['pager@example.com']";
    let said = test_email(smtp.section("none") + TO + route).success();
    assert_contains(&said, "pager@example.com");
    let [mail] = &smtp.mails()[..] else { panic!("{:?}", smtp.mails()) };
    assert_eq!(mail.to, ["ops@example.com", "pager@example.com"]);
    assert_eq!(mail.subject(), "[prod] Test message");
    assert!(mail.header("Message-ID").unwrap().ends_with("@example.com>"));
    assert!(smtp.commands()[1].starts_with("EHLO ") && smtp.commands()[1].contains('.'));
}

#[test]
fn a_strict_relay_is_explained_and_hello_name_satisfies_it() {
    let smtp = Smtp::scripted(|line| {
        let wrong = line.starts_with("EHLO") && line != "EHLO gate.example.com";
        wrong.then_some(Reply::Say("504 5.5.2 Helo command rejected"))
    });
    assert_contains(&test_email(smtp.section("none") + TO).error(), "Set email.hello_name");
    test_email(smtp.section("none") + TO + "hello_name = 'gate.example.com'").success();
}

#[test]
fn starttls_is_the_default_and_is_never_given_up() {
    let login = "username = 'rw'\npassword_credential = 'smtp'\n";
    let without = Smtp::start();
    let config = without.section("x").replace("tls = 'x'\n", "") + TO + login;
    assert_contains(&test_email(config).error(), "does not offer STARTTLS. Nothing was sent");

    let broken = Smtp::scripted(|line| match line {
        "STARTTLS" => Some(Reply::Say("454 TLS not available")),
        _ => line.starts_with("EHLO").then_some(Reply::Say("250-mail\r\n250 STARTTLS")),
    });
    assert_contains(&test_email(broken.section("starttls") + TO + login).error(), "answered 454");
    for command in [without.commands(), broken.commands()].concat() {
        assert!(!command.starts_with("AUTH") && !command.starts_with("MAIL"), "{command}");
    }
}

#[test]
fn implicit_tls_on_a_plain_port_is_explained() {
    let error = test_email(Smtp::start().section("tls") + TO).error();
    assert_contains(&error, "This port does not begin with TLS: set email.tls = \"starttls\"");
}

#[test]
fn a_server_that_stalls_or_trickles_at_any_point_meets_the_deadline() {
    std::thread::scope(|scope| {
        for (command, stage) in
            [("CONNECT", "connecting"), ("MAIL", "giving the sender"), (".", "handing the message")]
        {
            for reply in [|| Reply::Stall, || Reply::Trickle] {
                scope.spawn(move || {
                    let smtp = Smtp::scripted(move |line| line.starts_with(command).then(reply));
                    let error = test_email(smtp.section("none") + TO + "timeout = '3s'").error();
                    assert_contains(&error, &format!("Timed out after 3 s while {stage}"));
                });
            }
        }
    });
}

#[test]
fn a_server_that_stalls_at_the_goodbye_has_the_mail() {
    let smtp = Smtp::scripted(|line| (line == "QUIT").then_some(Reply::Stall));
    test_email(smtp.section("none") + TO).success();
}

#[test]
fn one_refused_recipient_does_not_stop_the_others() {
    let smtp = refusing("RCPT TO:<gone@", "550 5.1.1 no such \x1b[2Juser");
    let to = "to = ['gone@example.com', 'ops@example.com']";
    let outcome = test_email(smtp.section("none") + to);
    assert_contains(&outcome.stdout, "took the message for ops@example.com");
    let error = outcome.error();
    assert_contains(&error, "no mail was sent to gone@example.com");
    assert!(error.contains("550 5.1.1 no such") && !error.contains('\x1b'), "{error}");
    assert_eq!(smtp.mails()[0].to, ["ops@example.com"]);
}

#[test]
fn the_password_comes_from_a_file_or_a_systemd_credential() {
    for source in ["password_file = 'credentials/smtp'", "password_credential = 'smtp'"] {
        let smtp = Smtp::start();
        test_email(smtp.section("none") + TO + "username = 'rw'\n" + source).success();
        // "\0rw\0s3cret"
        assert_eq!(smtp.commands()[2], "AUTH PLAIN AHJ3AHMzY3JldA==");
    }
}

#[test]
fn other_failures_name_what_to_change() {
    let login = "username = 'rw'\npassword_credential = 'smtp'";
    for (smtp, more, wanted) in [
        (refusing("AUTH", "535 5.7.8 no"), login, "Check email.username and the password"),
        (refusing("MAIL", "530 5.7.0 Authentication required"), "", "wants a login"),
        (refusing("MAIL", "530 5.7.0 Must issue a STARTTLS command"), "", "wants encryption"),
        (refusing("RCPT", "554 5.7.1 Relay access denied"), "", "does not relay for this host"),
        (refusing(".", "552 5.3.4 too large"), "", "answered 552 5.3.4 too large"),
        (Smtp::scripted(|_| Some(Reply::HangUp)), "", "the server hung up"),
        (Smtp::start(), "username = 'rw'\npassword_file = 'absent'", "cannot read absent"),
    ] {
        let error = test_email(smtp.section("none") + TO + more).error();
        assert_contains(&error, wanted);
        assert!(!error.contains("s3cret") && smtp.mails().is_empty());
    }
    assert_contains(&test_email(String::new()).error(), "there is no [email] section");
}
