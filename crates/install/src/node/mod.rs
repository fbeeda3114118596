//! The node's files, under a root that tests replace. Paths everywhere else are as the node sees them.

mod callers;
mod gpu;
pub mod probe;
pub mod systemd;

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use cripace_node::{socket, store::atomic::replace};
use nix::{
    sched::{CloneFlags, setns, unshare},
    sys::statvfs::{FsFlags, statvfs},
    unistd::{AccessFlags, access},
};

/// Where the installed service serves CRI.
pub const SOCKET: &str = "/run/cripace/cri.sock";
pub const RUN_DIR: &str = "/run/cripace";
pub const STATE_DIR: &str = "/var/lib/cripace";
/// In the state's folder: the observer's settings, and the name from which that of its control socket is made.
pub const OBSERVER_CONFIG: &str = "observer.toml";
pub const OBSERVER_SOCKET: &str = "observer.sock";
/// The kubelet's default too.
pub const CONTAINERD: &str = "/run/containerd/containerd.sock";

/// Set in the agent's pod, so that `kubectl exec` acts on the node and not on the container.
const IN_POD: &str = "CRIPACE_IN_POD";
const LOCK: &str = "/run/cripace/install.lock";
const MAX_TEXT: u64 = 1 << 20;
const POLL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Node {
    pub root: PathBuf,
    /// How long a restarted process must stay well before it is believed.
    pub settle: Duration,
}

impl Node {
    /// The node on which this process runs, which in the agent's pod is outside of the container.
    pub fn here() -> Self {
        let root = if std::env::var_os(IN_POD).is_some() { "/proc/1/root" } else { "/" };
        Self { root: root.into(), settle: Duration::ZERO }
    }

    /// Whom to ask in place of the daemon that serves `listen`: that daemon, or on a node with none the observer.
    pub fn answerer(&self, listen: &Path) -> PathBuf {
        let observer = Path::new(STATE_DIR).join(OBSERVER_SOCKET);
        let takes_commands = |path: &Path| self.has(socket::control(path));
        let is_observed = listen == Path::new(SOCKET) && !takes_commands(listen) && takes_commands(&observer);
        self.path(if is_observed { &observer } else { listen })
    }

    pub fn is_real(&self) -> bool {
        self.root == Path::new("/")
    }

    /// In a pod, gives the calling thread and its children the node's mounts. Other threads keep the container's.
    pub fn enter(&self) -> Result<()> {
        if !self.is_real() || std::env::var_os(IN_POD).is_none() {
            return Ok(());
        }
        let enter = || {
            let mounts = File::open("/proc/1/ns/mnt")?;
            unshare(CloneFlags::CLONE_FS)?;
            anyhow::Ok(setns(mounts, CloneFlags::CLONE_NEWNS)?)
        };
        enter().context("cannot enter the node from this pod, which must be privileged and have hostPID")
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }

    /// A link counts, wherever it leads.
    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn is_same(&self, a: impl AsRef<Path>, b: impl AsRef<Path>) -> bool {
        socket::is_same(&self.path(a), &self.path(b))
    }

    /// `None` for a file that does not exist.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Option<String>> {
        let (name, mut bytes) = (path.as_ref().display(), Vec::new());
        let read = File::open(self.path(&path)).and_then(|file| file.take(MAX_TEXT + 1).read_to_end(&mut bytes));
        let Some(size) = found(read).with_context(|| format!("cannot read {name}"))? else { return Ok(None) };
        ensure!(size as u64 <= MAX_TEXT, "{name} is larger than the limit of 1 MiB");
        String::from_utf8(bytes).map(Some).map_err(|_| anyhow!("{name} is not UTF-8 text; save it as UTF-8"))
    }

    /// Every file below a folder, in the order of their names.
    pub fn files(&self, folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = entries.map(|entry| folder.join(entry.file_name())).collect();
        paths.sort();
        let is_folder = |path: &Path| self.path(path).symlink_metadata().is_ok_and(|it| it.is_dir());
        paths.into_iter().flat_map(|path| if is_folder(&path) { self.files(&path) } else { vec![path] }).collect()
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>, mode: u32) -> Result<()> {
        replace(&self.path(path), bytes.as_ref(), mode)
    }

    /// Whether a file could be made at `path`, with the folders that it lacks.
    pub fn can_write(&self, path: impl AsRef<Path>) -> bool {
        let existing = path.as_ref().ancestors().skip(1).find(|folder| self.has(folder));
        existing.is_some_and(|folder| access(&self.path(folder), AccessFlags::W_OK).is_ok())
    }

    /// Whether a folder exists, and its mount lets programs run.
    pub fn can_run_from(&self, folder: impl AsRef<Path>) -> bool {
        statvfs(&self.path(folder)).is_ok_and(|mount| !mount.flags().contains(FsFlags::ST_NOEXEC))
    }

    pub fn enforces_selinux(&self) -> bool {
        self.read("/sys/fs/selinux/enforce").is_ok_and(|text| text.is_some_and(|it| it.trim() == "1"))
    }

    /// A file, or a folder with all that is in it.
    pub fn remove(&self, path: impl AsRef<Path>) -> Result<()> {
        let file = self.path(&path);
        let is_folder = file.symlink_metadata().is_ok_and(|it| it.is_dir());
        let removed = if is_folder { fs::remove_dir_all(file) } else { fs::remove_file(file) };
        found(removed).map(drop).with_context(|| format!("cannot remove {}", path.as_ref().display()))
    }

    pub fn remove_if_empty(&self, folder: impl AsRef<Path>) {
        fs::remove_dir(self.path(folder)).ok();
    }

    /// Keeps other installers out for as long as the file is open.
    pub fn lock(&self) -> Result<File> {
        let open = || {
            fs::create_dir_all(self.path(RUN_DIR))?;
            File::options().append(true).create(true).mode(0o600).open(self.path(LOCK))
        };
        let file = open().with_context(|| format!("cannot open {LOCK}; run this as root"))?;
        let locked = wait(Duration::from_secs(2), || Ok(file.try_lock()?));
        locked.map_err(|_| anyhow!("another cripace install or uninstall is running on this node"))?;
        Ok(file)
    }
}

pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Tries until it succeeds. When the time is up, the last error says what was missing.
pub fn wait<T>(patience: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(_) if began.elapsed() < patience => sleep(POLL),
            result => return result,
        }
    }
}
