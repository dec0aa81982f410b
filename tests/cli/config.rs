//! The configuration file, and what every command does alike.

use crate::support::{Outcome, Sandbox, assert_contains};

fn check(content: impl AsRef<[u8]>) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("site.toml", content);
    sandbox.run(&["check-config", "--config", "site.toml"])
}

#[test]
fn each_mistake_is_shown_with_its_line() {
    for (content, line, words) in [
        ("cluster = 'a'\nstate_dri = '/x'\n", 2, "state_dri"),
        ("[logs]\n\npath = ['/x']\n", 3, "`paths`"),
        ("[logs]\r\ntimezone = 'Mars/Olympus'\r\n", 2, "not a time zone"),
        ("[logs]\ntimezone = 'UTC+2'\n", 2, "not a time zone"),
        ("[logs]\npaths = ['/var/log/[a']\n", 2, "not a valid pattern"),
        ("# notes\n[store]\nretention = 'soon'\n", 3, "duration"),
        ("[store]\nmax_size_mib = 8\nretention = '5s'\n", 3, "at least 1h"),
        ("[http]\nlisten = '9460'\n", 2, "127.0.0.1:9460"),
        ("[http]\nread_token_file = 't'\nlisten = '0.0.0.0:9460'\n", 3, "in the clear"),
        ("[http]\ncert_file = 'c.pem'\n", 2, "key_file"),
        ("\n\ncluster = prod\n", 3, "cluster = prod"),
        ("cluster =\u{a0}'prod'\n", 1, "no-break"),
        ("cluster = “prod”\n", 1, "curly quotes"),
    ] {
        let message = check(content).error();
        assert_contains(&message, &format!("site.toml, line {line}:"));
        assert_contains(&message, words);
    }
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let text = "\u{feff}# Zürich\r\ncluster = 'prod'\r\n\t[logs] \r\ntimezone = '+02:00'";
    assert_contains(&check(text).success(), "is valid");
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_contains(&check(utf16).success(), "is valid");
    assert_contains(&check(b"# Z\xfcrich\ncluster = 'prod'\n").success(), "is valid");
}

#[test]
fn a_value_in_another_encoding_is_refused_not_garbled() {
    let message = check(b"# Z\xfcrich\ncluster = 'Z\xfcrich'\n").error();
    assert_contains(&message, "line 2: a value is not UTF-8");
}

#[test]
fn a_quoted_line_gives_no_password_away() {
    let message = check("[email]\npassword = \"hunter2\"\n").error();
    assert!(message.contains("line 2") && !message.contains("hunter2"), "{message}");
}

#[test]
fn a_missing_file_is_named() {
    let message = Sandbox::new().run(&["--config", "absent.toml", "check-config"]).error();
    assert_contains(&message, "absent.toml");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = Sandbox::new();
    sandbox.write("site.toml", "");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let outcome =
        Outcome::of(sandbox.command(&["check-config", "--config", "site.toml"]).stdout(writer));
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
}
