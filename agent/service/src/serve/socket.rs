//! The Unix socket: one line of JSON each way. Its file's permissions say who may use it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use nix::unistd::Gid;
use regionwatch_engine::protocol::Response;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixSocket, UnixStream};

use super::{ACCEPT_PAUSE, Agent, Connections, MAX_REQUEST};

const FILE: &str = "regionwatch.sock";

pub fn path_in(state_dir: &Path) -> PathBuf {
    state_dir.join(FILE)
}

/// Calls `with` on a name for the socket that fits the kernel's 108 bytes.
pub fn with_address<T>(
    state_dir: &Path,
    with: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let path = path_in(state_dir);
    if path.as_os_str().len() < 100 {
        return with(&path);
    }
    let folder = File::open(state_dir)?;
    with(Path::new(&format!("/proc/self/fd/{}/{FILE}", folder.as_raw_fd())))
}

pub struct Listener {
    listener: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// The caller must hold the lock on `state_dir`.
    pub fn bind(state_dir: &Path, group: Option<Gid>) -> anyhow::Result<Listener> {
        let path = path_in(state_dir);
        let cannot_listen = || format!("cannot listen on {}", path.display());
        let _ = fs::remove_file(&path);
        let socket = UnixSocket::new_stream()?;
        with_address(state_dir, |address| socket.bind(address)).with_context(cannot_listen)?;
        // Nobody can connect before `listen`, so the socket is never open to others.
        fs::set_permissions(&path, Permissions::from_mode(0o600)).with_context(cannot_listen)?;
        if let Some(group) = group {
            grant_access(group, state_dir, &path).with_context(|| {
                format!("cannot give {} to the configured group, of which the agent's user must be a member", path.display())
            })?;
        }
        Ok(Listener { listener: socket.listen(128).with_context(cannot_listen)?, path })
    }

    pub async fn serve(self, agent: impl Agent) {
        let mut connections = Connections::default();
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => connections.add(serve_connection(stream, agent.clone())),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn grant_access(group: Gid, state_dir: &Path, socket: &Path) -> io::Result<()> {
    let folder = state_dir.metadata()?;
    let anyone_may_enter = folder.mode() & 0o001 != 0;
    if !anyone_may_enter && (folder.gid(), folder.mode() & 0o050) != (group.as_raw(), 0o050) {
        chown(state_dir, None, Some(group.as_raw()))?;
        fs::set_permissions(state_dir, Permissions::from_mode(0o750))?;
    }
    chown(socket, None, Some(group.as_raw()))?;
    fs::set_permissions(socket, Permissions::from_mode(0o660))
}

async fn serve_connection(mut stream: UnixStream, agent: impl Agent) -> io::Result<()> {
    let mut line = Vec::new();
    BufReader::new((&mut stream).take(MAX_REQUEST as u64)).read_until(b'\n', &mut line).await?;
    let mut answer = serde_json::to_vec(&match serde_json::from_slice(&line) {
        Ok(request) => agent.answer(request).await,
        Err(error) => Response::Refused(format!("the agent does not understand this: {error}")),
    })?;
    answer.push(b'\n');
    stream.write_all(&answer).await
}
