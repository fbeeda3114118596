//! Unix sockets: how users name them, and how cripace listens on one.

use std::{
    fs,
    io::ErrorKind,
    os::unix::{
        fs::{FileTypeExt, MetadataExt},
        net::UnixStream,
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use nix::sys::stat::{Mode, fchmod};
use tokio::net::{UnixListener, UnixSocket};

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

pub fn is_same(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    a == b || identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// Listens on a socket that only its owner can open. It takes the place of one that nobody answers on.
pub fn listen(path: &Path) -> Result<UnixListener> {
    let bind = || {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        remove_stale(path)?;
        let socket = UnixSocket::new_stream()?;
        // The file takes this mode as it is made, so it is never more open, even for an instant.
        fchmod(&socket, Mode::S_IRUSR | Mode::S_IWUSR)?;
        socket.bind(path)?;
        anyhow::Ok(socket.listen(1024)?)
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

fn remove_stale(path: &Path) -> Result<()> {
    let Ok(file) = fs::symlink_metadata(path) else { return Ok(()) };
    if !file.file_type().is_socket() {
        bail!("it exists, and is not a socket");
    }
    match UnixStream::connect(path) {
        Ok(_) => bail!("another process is serving it"),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(fs::remove_file(path)?),
        Err(error) => Err(error.into()),
    }
}
