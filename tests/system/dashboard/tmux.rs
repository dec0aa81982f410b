//! The binary in a terminal of its own.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Sandbox, wait_for};

/// Runs the binary, and then tells how it ended and whether the terminal is as it was.
const SCRIPT: &str = r#"
before=$(stty -g)
sh -c 'echo $$ > "$0.pid"; exec "$@"' "$0" "$@"
status=$?
[ "$before" = "$(stty -g)" ] && echo "terminal restored"
echo "exit status $status"
read -r _
"#;

pub struct Terminal {
    socket: PathBuf,
}

impl Terminal {
    pub fn open(sandbox: &Sandbox, name: &str, args: &[&str]) -> Terminal {
        let terminal = Terminal { socket: sandbox.path(name) };
        let (home, binary) = (sandbox.path(""), crate::support::binary());
        let mut command = terminal.command(&["new-session", "-d", "-x", "80", "-y", "24", "-c"]);
        command.arg(&home).args(["sh", "-c", SCRIPT, name, binary]).args(args);
        command.envs([("TZ", "UTC"), ("LC_ALL", "C.UTF-8"), ("SUDO_USER", "sam")]);
        command.env("XDG_CONFIG_HOME", &home).env("TMPDIR", &home);
        assert!(command.status().expect("tmux is installed").success());
        terminal
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket).args(args);
        command
    }

    pub fn tmux(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Keys by tmux's names; anything else is typed.
    pub fn press(&self, keys: &[&str]) -> &Terminal {
        self.tmux(&[&["send-keys"], keys].concat());
        self
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"])
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> &Terminal {
        let deadline = Instant::now() + Duration::from_secs(90);
        while !holds(&self.screen()) {
            assert!(Instant::now() < deadline, "gave up waiting for {what}:\n{}", self.screen());
            std::thread::sleep(Duration::from_millis(50));
        }
        self
    }

    #[track_caller]
    pub fn shows(&self, wanted: &str) -> &Terminal {
        self.until(wanted, |screen| screen.contains(wanted))
    }

    pub fn signal(&self, signal: Signal) {
        let file = self.socket.with_extension("pid");
        let pid = wait_for("a pid", || std::fs::read_to_string(&file).ok()?.trim().parse().ok());
        kill(Pid::from_raw(pid), signal).unwrap();
    }

    /// Waits for the binary to end well, and to leave the terminal as it found it.
    #[track_caller]
    pub fn expect_clean_exit(&self) {
        self.shows("exit status 0").shows("terminal restored");
        let modes = "#{alternate_on} #{mouse_any_flag} #{cursor_flag}";
        assert_eq!(self.tmux(&["display-message", "-p", modes]).trim(), "0 0 1");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.command(&["kill-server"]).output();
    }
}
