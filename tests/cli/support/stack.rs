//! Stand-ins for daemons that can be killed and frozen, and that serve a log folder by ranges.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// A body for a path, or None for 404.
type Pages = dyn Fn(&str) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub struct Daemon(Arc<Inner>);

struct Inner {
    address: SocketAddr,
    logs: PathBuf,
    pages: Box<Pages>,
    is_dead: AtomicBool,
    is_frozen: AtomicBool,
    log_bytes_sent: AtomicU64,
}

impl Daemon {
    /// Listens on `127.0.0.1`, or on a loopback address of its own if `host` is not 1.
    pub fn start(
        host: u16,
        logs: PathBuf,
        pages: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Daemon {
        let [high, low] = host.to_be_bytes();
        let listener =
            TcpListener::bind(SocketAddr::from(([127, 77 * u8::from(host != 1), high, low], 0)))
                .unwrap();
        let daemon = Daemon(Arc::new(Inner {
            address: listener.local_addr().unwrap(),
            logs,
            pages: Box::new(pages),
            is_dead: false.into(),
            is_frozen: false.into(),
            log_bytes_sent: 0.into(),
        }));
        daemon.accept(listener);
        daemon
    }

    fn accept(&self, listener: TcpListener) {
        let own = self.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !own.0.is_dead.load(SeqCst))
            {
                let own = own.clone();
                std::thread::spawn(move || own.answer(stream));
            }
        });
    }

    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// As a region server whose web port this is.
    pub fn server_name(&self) -> String {
        format!("{},{},1700000000000", self.0.address.ip(), self.0.address.port() - 10)
    }

    pub fn log_bytes_sent(&self) -> u64 {
        self.0.log_bytes_sent.load(SeqCst)
    }

    pub fn kill(&self) {
        self.0.is_dead.store(true, SeqCst);
        while TcpStream::connect(self.0.address).is_ok() {}
    }

    pub fn revive(&self) {
        self.0.is_dead.store(false, SeqCst);
        self.accept(TcpListener::bind(self.0.address).unwrap());
    }

    pub fn freeze(&self) {
        self.0.is_frozen.store(true, SeqCst);
    }

    fn answer(&self, mut stream: TcpStream) -> Option<()> {
        if self.0.is_frozen.load(SeqCst) {
            return stream.read_to_end(&mut Vec::new()).ok().map(drop);
        }
        let (mut reader, mut word) = (BufReader::new(stream.try_clone().ok()?), [0; 4]);
        reader.read_exact(&mut word).ok()?;
        if &word == b"srvr" {
            return stream.write_all(b"Zookeeper version: 3.8.4\nMode: follower\n").ok();
        }
        let head = Vec::from_iter(
            reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
        );
        let path = head.first()?.split(' ').next()?;
        let range =
            head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
        let (status, body) = match ((self.0.pages)(path), path.strip_prefix("/logs/")) {
            (Some(page), _) if page == "403" => ("403 Forbidden".into(), Vec::new()),
            (Some(page), _) => ("200 OK".into(), page.into_bytes()),
            (None, Some(name)) => {
                self.log(name, range).unwrap_or(("404 Not Found".into(), Vec::new()))
            }
            (None, None) => ("404 Not Found".into(), Vec::new()),
        };
        write!(
            stream,
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        )
        .ok()?;
        stream.write_all(&body).ok()
    }

    fn log(&self, name: &str, range: Option<(&str, &str)>) -> Option<(String, Vec<u8>)> {
        if name.is_empty() {
            let names = self.0.logs.read_dir().ok()?.flatten().map(|entry| entry.file_name());
            let links =
                names.map(|name| format!("<a href=\"/logs/{}\">a file</a>\n", name.display()));
            return Some(("200 OK".into(), String::from_iter(links).into_bytes()));
        }
        let (whole, (from, to)) = (std::fs::read(self.0.logs.join(name)).ok()?, range?);
        let (size, to) = (whole.len(), to.parse::<usize>().ok()?);
        let (from, end) =
            from.parse().map_or((size.saturating_sub(to), size), |from| (from, size.min(to + 1)));
        // As HBase 1.4 and 2.2 do.
        if from >= size {
            return Some(("416 Range Not Satisfiable".into(), whole));
        }
        self.0.log_bytes_sent.fetch_add((end - from) as u64, SeqCst);
        let status =
            format!("206 Partial Content\r\nContent-Range: bytes {from}-{}/{size}", end - 1);
        Some((status, whole[from..end].to_vec()))
    }
}

/// A page of `/jmx` with the one bean that `path` asks for.
pub fn bean(path: &str, mut bean: serde_json::Value) -> Option<String> {
    bean["name"] = path.split_once("qry=")?.1.into();
    Some(serde_json::json!({"beans": [bean]}).to_string())
}
