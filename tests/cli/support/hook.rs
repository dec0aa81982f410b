//! An HTTP server on loopback that notes what it is sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use serde_json::Value;

use super::wait_for;

#[derive(Clone, Debug)]
pub struct Call {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
    pub answer: u16,
    pub time: Instant,
}

#[derive(Clone)]
pub struct Hook {
    pub url: String,
    status: Arc<AtomicU16>,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Hook {
    pub fn start(status: u16) -> Hook {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/secret-path", listener.local_addr().unwrap());
        let hook = Hook { url, status: Arc::new(status.into()), calls: Arc::default() };
        let server = hook.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|it| _ = server.serve(it)));
        hook
    }

    pub fn answer(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// Waits for an accepted call with these words in its body.
    #[track_caller]
    pub fn wait_for(&self, words: &str) -> Call {
        let fits = |call: &Call| call.answer < 300 && call.body.to_string().contains(words);
        wait_for(words, || self.calls().into_iter().find(fits))
    }

    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let (mut reader, mut head) = (BufReader::new(&stream), String::new());
        while reader.read_line(&mut head)? > 2 {}
        let head = head.to_lowercase();
        let length = head.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let (body, answer) =
            (serde_json::from_slice(&body).unwrap_or_default(), self.status.load(Ordering::SeqCst));
        self.calls.lock().unwrap().push(Call { head, body, answer, time: Instant::now() });
        let rest = if answer == 429 { "retry-after: 7\r\n" } else { "" };
        write!(
            &stream,
            "HTTP/1.1 {answer} X\r\n{rest}content-length: 0\r\nconnection: close\r\n\r\n"
        )
    }
}
