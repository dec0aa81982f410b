//! One attempt to reach a daemon, which tells a dead one from a frozen one and from a lost host.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use regionwatch_engine::stack::Answer;
use regionwatch_engine::stack::read::{self, Reply};
use regionwatch_patterns::Daemon;
use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::web::{TooSlow, Web};

/// Every JVM has this, and it takes none of the daemon's locks.
const SMALLEST_PAGE: &str = "jmx?get=java.lang:type=Runtime::StartTime";
const CONNECT: Duration = Duration::from_secs(2);
/// A port that is open is tried no more often than this.
const RETRY_OPEN: Duration = Duration::from_secs(5);
/// The same for one that has never been open.
const RETRY_NEVER_OPEN: Duration = Duration::from_secs(5 * 60);
const LONGEST_SRVR: u64 = 4096;

pub struct Prober {
    pub role: Daemon,
    pub patience: Duration,
    /// Stands in while the name service fails, which says nothing of the daemon.
    pub addresses: Vec<SocketAddr>,
    /// When its RPC port is next to be tried.
    pub rpc_due: Instant,
    pub rpc_was_open: bool,
}

fn is_our_fault(error: &io::Error) -> bool {
    use nix::libc::{EADDRNOTAVAIL, EMFILE, ENFILE};
    matches!(error.raw_os_error(), Some(EMFILE | ENFILE | EADDRNOTAVAIL))
}

impl Prober {
    /// None if the fault is ours, such as too many open files.
    pub async fn ask(&mut self, web: &Web, root: &Url) -> Option<Reply> {
        let (role, patience) = (self.role, self.patience);
        let page = async {
            match read::state_query(role) {
                _ if role == Daemon::ZooKeeper => self.srvr(root).await,
                Some(query) => web.get(&root.join(&format!("jmx?qry={query}"))?).await,
                // A ZKFC has only an RPC port, which answers HTTP with a short refusal.
                None => web.touch(&root.join(SMALLEST_PAGE)?).await.map(|()| String::new()),
            }
        };
        let is_slow = match timeout(patience, page).await {
            Ok(Ok(page)) => return Some(read::reply(role, &page)),
            Ok(Err(error)) => error.is::<TooSlow>(),
            Err(_) => true,
        };
        let answer = match self.connect(root, root.port_or_known_default()?).await {
            Ok(_) if is_slow => Answer::Silent,
            // It runs, and will not say more: it is starting or stopping, or wants a ticket.
            Ok(_) => Answer::NotServing,
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => Answer::Refused,
            Err(error) if is_our_fault(&error) => None?,
            Err(_) => Answer::Unreachable,
        };
        Some(Reply { answer, ..Reply::default() })
    }

    /// Whether an RPC port that used to take connections takes none. One that never did may just be
    /// closed to us.
    pub async fn has_closed(&mut self, root: &Url, port: u16) -> bool {
        let now = Instant::now();
        if now < self.rpc_due {
            return false;
        }
        match self.connect(root, port).await {
            Ok(_) => (self.rpc_was_open, self.rpc_due) = (true, now + RETRY_OPEN),
            Err(error) if self.rpc_was_open => return !is_our_fault(&error),
            Err(_) => self.rpc_due = now + RETRY_NEVER_OPEN,
        }
        false
    }

    async fn srvr(&mut self, root: &Url) -> anyhow::Result<String> {
        let mut stream =
            self.connect(root, root.port_or_known_default().unwrap_or_default()).await?;
        stream.write_all(b"srvr").await?;
        let mut reply = String::new();
        stream.take(LONGEST_SRVR).read_to_string(&mut reply).await?;
        Ok(reply)
    }

    /// Connects to `port` on the host of `root`.
    pub async fn connect(&mut self, root: &Url, port: u16) -> io::Result<TcpStream> {
        let host = root.host_str().unwrap_or_default().trim_matches(['[', ']']);
        match timeout(CONNECT, lookup_host((host, port))).await.unwrap_or_else(|it| Err(it.into()))
        {
            Ok(found) => self.addresses = found.collect(),
            Err(error) if self.addresses.is_empty() => return Err(error),
            Err(_) => self.addresses.iter_mut().for_each(|address| address.set_port(port)),
        }
        timeout(CONNECT, TcpStream::connect(&self.addresses[..])).await?
    }
}
