//! Polling through TLS with a private authority, and through SPNEGO with a real KDC. Apache serves
//! the pages and checks the tickets.

use std::fs::{self, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use crate::support::hbase::{master_page, server_name, server_page};
use crate::support::{Outcome, Sandbox, assert_contains, wait_for};

struct Daemon(Child);

impl Daemon {
    fn start(mut command: Command, port: u16) -> Daemon {
        let mut daemon = Daemon(command.spawn().unwrap());
        wait_for("a daemon to listen", || {
            assert_eq!(daemon.0.try_wait().unwrap(), None, "{command:?}");
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn free_ports() -> [u16; 3] {
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

/// Makes a command know of the sandbox's realm and no other.
fn in_realm(sandbox: &Sandbox, mut command: Command) -> Command {
    command.current_dir(sandbox.path("")).env("KRB5CCNAME", sandbox.path("tickets"));
    command
        .env("KRB5_CONFIG", sandbox.path("krb5.conf"))
        .env("KRB5_KDC_PROFILE", sandbox.path("krb5.conf"));
    command.env("KRB5RCACHETYPE", "none");
    command
}

fn tool(sandbox: &Sandbox, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = in_realm(sandbox, Command::new(words.next().unwrap()));
    command.args(words);
    command
}

fn run(sandbox: &Sandbox, lines: &[&str]) {
    lines.iter().for_each(|line| drop(Outcome::of(&mut tool(sandbox, line)).success()));
}

fn start_kdc(sandbox: &Sandbox, port: u16) -> Daemon {
    let root = sandbox.path("").display().to_string();
    sandbox.write(
        "krb5.conf",
        format!(
            "[libdefaults]\ndefault_realm = EXAMPLE.COM\ndns_lookup_kdc = false\nrdns = false\n\
             dns_canonicalize_hostname = false\nqualify_shortname = \"\"\n\
             [realms]\nEXAMPLE.COM = {{\nkdc = 127.0.0.1:{port}\n\
             kdc_listen = 127.0.0.1:{port}\nkdc_tcp_listen = 127.0.0.1:{port}\n\
             database_name = {root}principals\nkey_stash_file = {root}stash\n}}\n"
        ),
    );
    run(
        sandbox,
        &[
            "/usr/sbin/kdb5_util create -s -P test-only",
            "/usr/sbin/kadmin.local addprinc -randkey HTTP/127.0.0.1",
            "/usr/sbin/kadmin.local ktadd -k web.keytab HTTP/127.0.0.1",
            "/usr/sbin/kadmin.local addprinc -randkey regionwatch",
            "/usr/sbin/kadmin.local ktadd -k agent.keytab regionwatch",
        ],
    );
    fs::set_permissions(sandbox.path("web.keytab"), Permissions::from_mode(0o644)).unwrap();
    Daemon::start(tool(sandbox, "/usr/sbin/krb5kdc -n"), port)
}

/// Serves a master and one region server over TLS. `access` says who may see them.
fn start_web(sandbox: &Sandbox, [master, server]: [u16; 2], access: &str) -> Daemon {
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    run(
        sandbox,
        &[
            &format!("openssl req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem"),
            &format!(
                "openssl req -x509 {key} -subj /CN=web -keyout web.key -out web.pem -CA ca.pem \
                 -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
            ),
        ],
    );
    sandbox.write(&format!("{master}/jmx"), master_page(true, &[server]).to_string());
    sandbox.write(&format!("{server}/jmx"), server_page(&server_name(server), 7, 0).to_string());
    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o755)).unwrap();
    let root = sandbox.path("").display().to_string();
    let mut conf = format!(
        "ServerRoot {root}\nServerName 127.0.0.1\nUser nobody\nGroup nogroup\nPidFile pid\n\
         ErrorLog errors\n"
    );
    for module in ["mpm_worker", "authn_core", "authz_core", "authz_user", "auth_gssapi", "ssl"] {
        conf += &format!("LoadModule {module}_module /usr/lib/apache2/modules/mod_{module}.so\n");
    }
    for port in [server, master] {
        conf += &format!(
            "Listen 127.0.0.1:{port}\n<VirtualHost 127.0.0.1:{port}>\nDocumentRoot {root}{port}\n\
             SSLEngine on\nSSLCertificateFile web.pem\nSSLCertificateKeyFile web.key\n\
             <Location />\n{access}\n</Location>\n</VirtualHost>\n"
        );
    }
    sandbox.write("web.conf", conf);
    Daemon::start(tool(sandbox, &format!("/usr/sbin/apache2 -X -f {root}web.conf")), master)
}

fn ask(sandbox: &Sandbox, master: u16, settings: &str) -> Outcome {
    sandbox.write("regionwatch.toml", format!("[hbase]\ntimeout = '60s'\n{settings}"));
    let url = format!("https://127.0.0.1:{master}");
    let args = ["balance", "--json", "--master", &url, "--config", "regionwatch.toml"];
    Outcome::of(&mut in_realm(sandbox, sandbox.command(&args)))
}

#[test]
#[ignore = "needs Apache and OpenSSL"]
fn https_needs_the_private_authority() {
    let (sandbox, [master, server, _]) = (Sandbox::new(), free_ports());
    let _web = start_web(&sandbox, [master, server], "Require all granted");
    assert_contains(&ask(&sandbox, master, "").error(), "set hbase.ca_file");
    assert_eq!(ask(&sandbox, master, "ca_file = 'ca.pem'").json()["servers"][0]["regions"], 7);
}

#[test]
#[ignore = "needs a KDC, Apache, OpenSSL and curl"]
fn spnego_works_with_a_keytab_or_the_users_ticket() {
    let (sandbox, [master, server, kdc]) = (Sandbox::new(), free_ports());
    let _kdc = start_kdc(&sandbox, kdc);
    let access = format!(
        "AuthType GSSAPI\nAuthName hbase\nGssapiCredStore keytab:{}\n\
         Require user regionwatch@EXAMPLE.COM",
        sandbox.path("web.keytab").display()
    );
    let _web = start_web(&sandbox, [master, server], &access);
    let regions =
        |settings| ask(&sandbox, master, settings).json()["servers"][0]["regions"].clone();

    assert_contains(&ask(&sandbox, master, "ca_file = 'ca.pem'").error(), "run kinit");
    assert_eq!(regions("ca_file = 'ca.pem'\nkeytab = 'agent.keytab'"), 7);
    assert!(!sandbox.path("tickets").exists(), "the user's ticket cache must be left alone");
    run(&sandbox, &["kinit -k -t agent.keytab regionwatch"]);
    assert_eq!(regions("ca_file = 'ca.pem'"), 7);
}
