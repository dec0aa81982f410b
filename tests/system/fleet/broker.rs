//! A real `nats-server` on a loopback address of its own, and a bare client for it.
// The benchmark includes this file too, and uses a part of it.
#![allow(dead_code)]

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

/// Below the ports that the kernel hands out, so that it is still free after a restart.
pub const PORT: u16 = 14222;

pub struct Broker {
    pub address: String,
    folder: tempfile::TempDir,
    child: Option<Child>,
}

impl Broker {
    /// Not yet configured or started.
    pub fn new() -> Broker {
        static COUNT: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let address = format!("127.{}.{low}.{}", high | 128, COUNT.fetch_add(1, Ordering::Relaxed));
        Broker { address, folder: tempfile::tempdir().unwrap(), child: None }
    }

    /// A single broker, running, with `more` in its configuration.
    pub fn single(more: &str) -> Broker {
        let mut broker = Broker::new();
        let (address, store) = (&broker.address, broker.path("store"));
        broker.configure(&format!(
            "listen: {address}:{PORT}\njetstream {{ store_dir: {store:?} }}\n{more}"
        ));
        broker.start();
        broker
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn url(&self) -> String {
        format!("nats://{}:{PORT}", self.address)
    }

    pub fn configure(&self, text: &str) {
        fs::write(self.path("nats-server.conf"), text).unwrap();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn start(&mut self) {
        let program = ["/usr/sbin/nats-server"].into_iter().find(|path| fs::exists(path).unwrap());
        let child = Command::new(program.unwrap_or("nats-server"))
            .arg("-c")
            .arg(self.path("nats-server.conf"))
            .stderr(File::create(self.path("log")).unwrap())
            .spawn();
        self.child = Some(child.expect("nats-server is needed: run .ci/install/fleet.sh"));
        let deadline = Instant::now() + Duration::from_secs(60);
        while !self.log().contains("Server is ready") {
            let has_ended = self.child.as_mut().unwrap().try_wait().unwrap().is_some();
            assert!(!has_ended && Instant::now() < deadline, "{}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    /// SIGKILL.
    pub fn crash(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub fn client(&self) -> Client {
        let stream = TcpStream::connect((self.address.as_str(), PORT)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.set_nodelay(true).unwrap();
        let mut client = Client(BufReader::new(stream));
        client.write(b"CONNECT {\"verbose\":false}\r\nSUB answer 1\r\n");
        client
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.crash();
        if std::thread::panicking() {
            eprintln!("---- the broker at {}\n{}", self.address, self.log());
        }
    }
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    fn write(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    /// `subjects` is the subject, and perhaps the one for the answer.
    pub fn publish(&mut self, subjects: &str, payload: &[u8]) {
        let head = format!("PUB {subjects} {}\r\n", payload.len());
        self.write(&[head.as_bytes(), payload, b"\r\n"].concat());
    }

    pub fn request(&mut self, subject: &str, payload: &[u8]) -> Value {
        self.publish(&format!("{subject} answer"), payload);
        loop {
            let mut line = String::new();
            assert!(self.0.read_line(&mut line).unwrap() > 0, "the broker has hung up");
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["PING"] => self.write(b"PONG\r\n"),
                ["MSG", .., size] => {
                    let mut body = vec![0; size.parse::<usize>().unwrap() + 2];
                    self.0.read_exact(&mut body).unwrap();
                    return serde_json::from_slice(&body).unwrap();
                }
                _ => {}
            }
        }
    }
}
