//! Real receivers of alerts, on loopback: Mailpit and Alertmanager.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::{Outcome, Sandbox, wait_for};

pub struct Server {
    child: Child,
    pub http_port: u16,
}

impl Server {
    fn start(command: &mut Command, http_port: u16, other_port: u16) -> Server {
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let server = Server { child: child.expect("run .ci/install/alerts.sh"), http_port };
        for port in [http_port, other_port] {
            wait_for("the server to listen", || TcpStream::connect(("127.0.0.1", port)).ok());
        }
        server
    }

    /// With the certificate `server.pem`, and the login `rw`, `s3cret`.
    pub fn mailpit(sandbox: &Sandbox, smtp_port: u16, requirement: &str) -> Server {
        let home = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
        let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
        let http_port = free_port();
        let mut command = Command::new(cache.join("regionwatch/mailpit/bin/mailpit"));
        command
            .current_dir(sandbox.path(""))
            .args(["--disable-version-check", "--smtp-disable-rdns", "--smtp-strict-rfc-headers"])
            .args(["--database", "mail.db", "--listen", &format!("127.0.0.1:{http_port}")])
            .args(["--smtp", &format!("127.0.0.1:{smtp_port}"), requirement])
            .args(["--smtp-tls-cert", "server.pem", "--smtp-tls-key", "server.key"])
            .arg("--smtp-auth-file")
            .arg(sandbox.write("users", "rw:s3cret\n"));
        Server::start(&mut command, http_port, smtp_port)
    }

    /// It passes alerts on to the webhook, at once.
    pub fn alertmanager(sandbox: &Sandbox, port: u16, webhook: &str) -> Server {
        let config = format!(
            "route: {{receiver: hook, group_by: [incident], group_wait: 0s, group_interval: 1s}}\n\
             receivers: [{{name: hook, webhook_configs: [{{url: '{webhook}'}}]}}]\n"
        );
        sandbox.write("alertmanager.yml", config);
        let mut command = Command::new("prometheus-alertmanager");
        command
            .current_dir(sandbox.path(""))
            .args(["--config.file=alertmanager.yml", "--storage.path=alertmanager"])
            .args(["--cluster.listen-address=", &format!("--web.listen-address=127.0.0.1:{port}")]);
        Server::start(&mut command, port, port)
    }

    pub fn get(&self, path: &str) -> Value {
        let url = format!("http://127.0.0.1:{}{path}", self.http_port);
        Outcome::of(Command::new("curl").args(["-fsS", "--noproxy", "*", &url])).json()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Writes `<name>.pem` and `<name>.key` for 127.0.0.1.
pub fn certificate(sandbox: &Sandbox, name: &str, is_authority: bool, signer: Option<&str>) {
    let mut command = Command::new("openssl");
    command
        .current_dir(sandbox.path(""))
        .args(["req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"])
        .args(["-subj", &format!("/CN={name}"), "-addext", "subjectAltName=IP:127.0.0.1"])
        .args(["-addext", &format!("basicConstraints=critical,CA:{is_authority}")])
        .args(["-keyout", &format!("{name}.key"), "-out", &format!("{name}.pem")]);
    if let Some(signer) = signer {
        command.args(["-CA", &format!("{signer}.pem"), "-CAkey", &format!("{signer}.key")]);
    }
    Outcome::of(&mut command).success();
}
