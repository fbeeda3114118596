//! Only root can make cgroups, so the files that the daemon reads are ordinary ones here, kept true from /proc.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use cripace_node::store::atomic::replace_unsynced;
use procfs::process::Process;

/// Several times for each of the daemon's samples.
pub const REFRESH: Duration = Duration::from_millis(50);
const CONTAINER: &str = "container";

/// A cgroup v2 root.
#[derive(Clone)]
pub struct Cgroups(PathBuf);

impl Cgroups {
    pub fn new(root: PathBuf, cpus: &[usize]) -> io::Result<Self> {
        fs::create_dir(&root)?;
        let cpus: Vec<String> = cpus.iter().map(usize::to_string).collect();
        fs::write(root.join("cpuset.cpus.effective"), cpus.join(","))?;
        Ok(Self(root))
    }

    pub fn pod(&self, cgroup_parent: &str) -> io::Result<PodCgroup> {
        let folder = self.0.join(cgroup_parent.trim_start_matches('/'));
        fs::create_dir_all(folder.join(CONTAINER))?;
        let cgroup = PodCgroup { folder, ended: 0, running: 0, threads: String::new() };
        cgroup.write_usage()?;
        Ok(cgroup)
    }
}

pub struct PodCgroup {
    folder: PathBuf,
    /// Clock ticks of CPU time, used by the pod's earlier processes and by its present one.
    ended: u64,
    running: u64,
    threads: String,
}

impl PodCgroup {
    pub fn refresh(&mut self, pid: u32) -> Result<()> {
        let process = Process::new(pid.try_into()?)?;
        let stat = process.stat()?;
        if stat.utime + stat.stime != self.running {
            self.running = stat.utime + stat.stime;
            self.write_usage()?;
        }
        // A thread may end while they are being listed.
        Ok(self.set_threads(process.tasks()?.flatten().map(|task| format!("{}\n", task.tid)).collect())?)
    }

    /// A cgroup's count goes on across restarts.
    pub fn vacate(&mut self) -> io::Result<()> {
        self.ended += std::mem::take(&mut self.running);
        self.set_threads(String::new())
    }

    fn write_usage(&self) -> io::Result<()> {
        let micros = (self.ended + self.running) * 1_000_000 / procfs::ticks_per_second();
        replace(&self.folder.join("cpu.stat"), &format!("usage_usec {micros}\n"))
    }

    fn set_threads(&mut self, threads: String) -> io::Result<()> {
        if threads != self.threads {
            replace(&self.folder.join(CONTAINER).join("cgroup.threads"), &threads)?;
            self.threads = threads;
        }
        Ok(())
    }
}

/// The daemon must never see half a file.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    replace_unsynced(path, text.as_bytes(), 0o644).map_err(io::Error::other)
}
