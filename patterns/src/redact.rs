//! Makes log text safe to store, show and send.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::{Captures, Regex};

use crate::bytes::{Ranges, all_in, copy_folded};

/// Most lines are no longer than this.
const SHORT: usize = 384;

/// Text with none of these cannot hold anything that `SECRETS` would find.
const HINTS: [&str; 14] = [
    "pass",
    "pwd",
    "secret",
    "token",
    "credential",
    "key",
    "authoriz",
    "bearer",
    "://",
    "signature",
    "sig=",
    "akia",
    "eyj",
    "cookie",
];

/// Each alternative captures the secret, and nothing else.
const SECRETS: &str = r#"(?xi-u)
    (?: password | passwd | passphrase | [_.-]pass | [_.-]pwd | \bpwd | secret | credentials?
      | (?:access|secret|private|account|api|auth|encryption|master)[_.-]?key | token | signature | \bsig )
    (?: [_.-] [\w.-]{0,80} | s )?
    (?: ["']? \x20* = \x20* | ["'] \x20* : \x20* | : \x20* | </name>\s*<value> )
    (?u: "([^"\n]*)" | '([^'\n]*)' | ([^\s"'<&]+) )
  | -- [\w-]{0,40} (?: password | secret | token ) \x20+ (?u: (\S+) )
  | (?: authorization | cookie ) ["']? \x20* [:=] \x20* (?u: ([^\n]+) )
  | \b bearer \x20+ ( [\w.~+/=-]{12,} )
  | :// (?u: [^\s/:@]+ : ([^\s/]+) ) @
  | ( (?-i: \b AKIA [0-9A-Z]{16} | \b eyJ [\w-]{8,} \. [\w-]+ \. [\w-]* ) )
  | PRIVATE\ KEY----- (?u: ([^-]+) )
"#;

static HINT_SEARCH: LazyLock<AhoCorasick> = LazyLock::new(|| {
    // Only a leftmost search that heeds case is vectorised.
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(HINTS)
        .expect("valid literals")
});
static SECRET_SEARCH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(SECRETS).expect("a valid regex"));

/// Replaces passwords, keys and tokens with `[redacted]`.
pub fn redact(text: &str) -> Cow<'_, str> {
    let has_hint = match text.len() {
        0..=SHORT => HINT_SEARCH.is_match(copy_folded(text.as_bytes(), &mut [0; SHORT])),
        _ => HINT_SEARCH.is_match(&text.to_ascii_lowercase()),
    };
    if !has_hint {
        return Cow::Borrowed(text);
    }
    SECRET_SEARCH.replace_all(text, |found: &Captures| {
        let whole = found.get_match();
        let secret = found.iter().skip(1).flatten().next().unwrap_or(whole);
        let (before, after) =
            (&text[whole.start()..secret.start()], &text[secret.end()..whole.end()]);
        format!("{before}[redacted]{after}")
    })
}

/// Log bytes as redacted text that cannot move a cursor or reorder a line. Line breaks stay.
pub fn clean(bytes: &[u8]) -> String {
    cleaned(bytes).into_owned()
}

/// As `clean`, with no copy of text that is clean already.
pub(crate) fn cleaned(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = text_of(bytes, [(b' ', b'~'), (b'\n', b'\n')]) {
        return redact(text);
    }
    let is_directional = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_unsafe = |c: char| c.is_control() && c != '\n' || is_directional(c);
    let text = String::from_utf8_lossy(bytes);
    let text = text.replace('\t', "    ").replace('\r', "").replace(is_unsafe, "\u{fffd}");
    redact(&text).into_owned().into()
}

/// As `cleaned`, and quicker for a name or a number, which has nothing to clean.
pub(crate) fn cleaned_name(bytes: &[u8]) -> Cow<'_, str> {
    let plain = [(b'a', b'z'), (b'0', b'9'), (b'A', b'Z'), (b',', b'.'), (b'_', b'_')];
    text_of(bytes, plain).map_or_else(|| cleaned(bytes), Cow::Borrowed)
}

#[inline(always)]
fn text_of<const N: usize>(bytes: &[u8], plain: Ranges<N>) -> Option<&str> {
    all_in(bytes, plain).then(|| simdutf8::basic::from_utf8(bytes).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_removed_in_every_form() {
        for text in [
            "env:AWS_SECRET_ACCESS_KEY=hunter2",
            "env:DB_PASS=hunter2",
            "-Djavax.net.ssl.keyStorePassword=hunter2, -Xmx4g",
            "fs.azure.account.key.store1.blob.example.net=hunter2",
            r#"{"api_token": "one hunter2 three"}"#,
            "password: hunter2",
            "<name>ssl.server.keystore.password</name><value>hunter2</value>",
            "jdbc:mysql://app:hunter2@db.example.com/x",
            "s3n://AKIAABCDEFGHIJKLMNOP:hunter2@bucket/x",
            "GET /x?user=a&token=hunter2&b=1",
            "Authorization: Basic hunter2",
            "sqoop import --password hunter2 --table t",
            "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
        ] {
            let redacted = redact(text);
            assert!(!redacted.contains("hunter2") && redacted.contains("[redacted]"), "{redacted}");
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        for text in [
            "Master passed us hostname to use. Was=a, Now=b",
            "88966ms passed since the last invocation",
            "STARTKEY => 'a', row key=17 in hdfs://nn1.example.com:8020/hbase",
            "No valid credentials provided (Mechanism level: no ticket)",
        ] {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn control_characters_cannot_reach_a_terminal() {
        assert_eq!(clean(b"a\x1b]0;x\x07\xff\tb\nc"), "a\u{fffd}]0;x\u{fffd}\u{fffd}    b\nc");
    }
}
