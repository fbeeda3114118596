//! Unix sockets: how users name them, and how cripace listens on one.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, ErrorKind},
    os::unix::{
        fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt},
        net,
    },
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use nix::{
    sys::stat::{Mode, fchmod},
    unistd::geteuid,
};
use tokio::net::{UnixListener, UnixSocket, UnixStream};

const RETRY: Duration = Duration::from_millis(50);

/// A path, with or without `unix://`.
pub fn parse(text: &str) -> Result<PathBuf, String> {
    let path = text.strip_prefix("unix://").unwrap_or(text);
    if path.is_empty() || path.contains("://") {
        return Err("give a unix socket, as a path or as unix://path".to_owned());
    }
    std::path::absolute(path).map_err(|error| error.to_string())
}

/// Where the daemon that serves CRI on `listen` takes commands.
pub fn control(listen: &Path) -> PathBuf {
    listen.with_added_extension("ctl")
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

pub fn is_same(a: &Path, b: &Path) -> bool {
    a == b || identity(a).is_some_and(|a| Some(a) == identity(b))
}

pub fn is_served(path: &Path) -> bool {
    net::UnixStream::connect(path).is_ok()
}

/// Listens on a socket that only its owner can open. It takes the place of one that nobody answers on.
pub fn listen(path: &Path) -> Result<UnixListener> {
    Ok(claim(path, false)?.0)
}

/// As `listen`. With `take_over`, it takes the place of a socket that is being served too.
pub fn claim(path: &Path, take_over: bool) -> Result<(UnixListener, Claim)> {
    let bind = || {
        if let Some(folder) = path.parent() {
            DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        }
        let _turn = take_turn(path);
        make_way(path, take_over)?;
        let socket = UnixSocket::new_stream()?;
        // The file takes this mode as it is made, so it is never more open, even for an instant.
        fchmod(&socket, Mode::S_IRUSR | Mode::S_IWUSR)?;
        socket.bind(path)?;
        let listener = socket.listen(1024)?.into_std()?;
        let claim = Claim { path: path.to_owned(), identity: identity(path), _open: listener.try_clone()? };
        anyhow::Ok((UnixListener::from_std(listener)?, claim))
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

/// Listens on a socket that systemd made, and returns its path. systemd's default mode lets anybody in.
pub fn inherit(listener: net::UnixListener) -> Result<(UnixListener, PathBuf)> {
    let address = listener.local_addr()?;
    let path = address.as_pathname().context("the inherited socket has no path, so anybody could open it")?;
    fs::set_permissions(path, Permissions::from_mode(0o600)).ok();
    listener.set_nonblocking(true)?;
    Ok((UnixListener::from_std(listener)?, path.to_owned()))
}

/// The next connection from root or from this process's user. Whoever can call the runtime owns the node, so this
/// does not rest on the file's mode alone.
pub async fn accept(listener: &UnixListener) -> UnixStream {
    loop {
        match listener.accept().await.and_then(|(stream, _)| Ok((stream.peer_cred()?.uid(), stream))) {
            Ok((user, stream)) if user == 0 || user == geteuid().as_raw() => return stream,
            Ok((user, _)) => tracing::warn!(user, "refused a connection from another user"),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(2 * RETRY).await;
            }
        }
    }
}

/// A socket file that this process made.
pub struct Claim {
    path: PathBuf,
    identity: Option<(u64, u64)>,
    /// This keeps the socket open, so that no other file can be given its inode.
    _open: net::UnixListener,
}

impl Claim {
    /// Whether a successor has put its own socket in this one's place.
    pub fn is_taken_over(&self) -> bool {
        identity(&self.path).is_some_and(|now| Some(now) != self.identity)
    }

    /// Removes the file, unless it is a successor's.
    pub fn give_up(self) {
        let _turn = take_turn(&self.path);
        if !self.is_taken_over() {
            fs::remove_file(&self.path).ok();
        }
    }
}

/// Keeps two daemons from removing each other's sockets. Anybody can lock a folder, so the wait is short.
fn take_turn(socket: &Path) -> Option<File> {
    let folder = File::open(socket.parent()?).ok()?;
    (0..20).any(|_| folder.try_lock().inspect_err(|_| thread::sleep(RETRY)).is_ok()).then_some(folder)
}

fn make_way(path: &Path, take_over: bool) -> Result<()> {
    let Ok(file) = fs::symlink_metadata(path) else { return Ok(()) };
    if !file.file_type().is_socket() {
        bail!("it exists, and is not a socket");
    }
    match net::UnixStream::connect(path).as_ref().map_err(io::Error::kind) {
        Ok(_) if !take_over => bail!("another process is serving it"),
        Ok(_) | Err(ErrorKind::ConnectionRefused) => Ok(fs::remove_file(path)?),
        Err(kind) => Err(io::Error::from(kind).into()),
    }
}
