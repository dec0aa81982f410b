//! An SMTP server on loopback, which can be told to misbehave.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::wait_for;

/// What to do instead of the usual answer.
pub enum Reply {
    Say(&'static str),
    HangUp,
    Stall,
    /// Sends an answer that never ends, a little at a time.
    Trickle,
}

/// Is given each command, `CONNECT` before the greeting, and `.` after a message.
type Script = Arc<dyn Fn(&str) -> Option<Reply> + Send + Sync>;

#[derive(Clone, Debug, Default)]
pub struct Mail {
    pub to: Vec<String>,
    pub raw: String,
    /// Whether the server said that it had it.
    pub accepted: bool,
}

impl Mail {
    pub fn header(&self, name: &str) -> Option<String> {
        let headers = self.raw.split("\r\n\r\n").next().unwrap().replace("\r\n ", " ");
        headers.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(": ")?.into()))
    }

    pub fn subject(&self) -> String {
        self.header("Subject").unwrap()
    }

    /// The plain part, with as much of quoted-printable undone as ASCII needs.
    pub fn text(&self) -> String {
        let part = self.raw.split("Content-Type: text/").nth(1).unwrap();
        part.replace("=\r\n", "").replace("=3D", "=")
    }
}

#[derive(Clone)]
pub struct Smtp {
    pub port: u16,
    script: Arc<Mutex<Script>>,
    commands: Arc<Mutex<Vec<String>>>,
    mails: Arc<Mutex<Vec<Mail>>>,
}

impl Smtp {
    pub fn start() -> Smtp {
        Smtp::scripted(|_| None)
    }

    pub fn scripted(script: impl Fn(&str) -> Option<Reply> + Send + Sync + 'static) -> Smtp {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let smtp = Smtp {
            port: listener.local_addr().unwrap().port(),
            script: Arc::new(Mutex::new(Arc::new(script))),
            commands: Arc::default(),
            mails: Arc::default(),
        };
        let server = smtp.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.serve(stream));
            }
        });
        smtp
    }

    pub fn recover(&self) {
        *self.script.lock().unwrap() = Arc::new(|_| None);
    }

    /// An `[email]` section without recipients.
    pub fn section(&self, tls: &str) -> String {
        let port = self.port;
        format!(
            "[email]\nhost = '127.0.0.1'\nport = {port}\ntls = '{tls}'\nfrom = 'rw@example.com'\n"
        )
    }

    pub fn commands(&self) -> Vec<String> {
        self.commands.lock().unwrap().clone()
    }

    /// Every message that was handed over, accepted or not.
    pub fn attempts(&self) -> Vec<Mail> {
        self.mails.lock().unwrap().clone()
    }

    pub fn mails(&self) -> Vec<Mail> {
        self.attempts().into_iter().filter(|mail| mail.accepted).collect()
    }

    /// Waits for a mail with these words in its subject.
    #[track_caller]
    pub fn wait_for(&self, words: &str) -> Mail {
        wait_for(words, || self.mails().into_iter().find(|mail| mail.subject().contains(words)))
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut lines = BufReader::new(stream.try_clone()?).lines();
        let (mut command, mut mail) = ("CONNECT".to_owned(), Mail::default());
        loop {
            self.commands.lock().unwrap().push(command.clone());
            let usual = match command.split(' ').next().unwrap_or_default() {
                "CONNECT" => "220 mail.example.com ready",
                "EHLO" => "250-mail.example.com\r\n250 AUTH PLAIN",
                "AUTH" => "235 welcome",
                "DATA" => "354 go on",
                "QUIT" => "221 bye",
                _ => "250 ok",
            };
            let script = self.script.lock().unwrap().clone();
            let reply = script(&command).unwrap_or(Reply::Say(usual));
            let agreed = matches!(reply, Reply::Say(text) if text == usual);
            if let Some(address) = command.strip_prefix("RCPT TO:").filter(|_| agreed) {
                mail.to.push(address.trim_matches(['<', '>']).into());
            }
            if command == "." {
                let mail = Mail { accepted: agreed, ..std::mem::take(&mut mail) };
                self.mails.lock().unwrap().push(mail);
            }
            match reply {
                Reply::Say(text) => stream.write_all(format!("{text}\r\n").as_bytes())?,
                Reply::HangUp => return Ok(()),
                Reply::Stall => return lines.try_for_each(|line| line.map(drop)),
                Reply::Trickle => loop {
                    stream.write_all(b"250-wait\r\n")?;
                    thread::sleep(Duration::from_millis(100));
                },
            }
            let in_message = command == "DATA" && agreed;
            loop {
                command = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
                if !in_message || command == "." {
                    break;
                }
                mail.raw += &format!("{}\r\n", command.strip_prefix('.').unwrap_or(&command));
            }
        }
    }
}
